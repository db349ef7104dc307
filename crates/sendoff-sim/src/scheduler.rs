//! A host's scheduler at its least helpful: it keeps existing work of the same name and ignores the
//! new, counts a job as running for a while after its run, and forgets everything at a kill.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt as _;
use sendoff::push::Push;
use sendoff::{Conditions, Runner, Until, Wake};
use tokio::sync::{mpsc, oneshot};

use crate::coverage::Point;
use crate::event::Millis;
use crate::process::Process;
use crate::world::{MINUTE, SECOND, lock, sleep, span};

/// What a job runs.
#[derive(Clone)]
pub(crate) enum Worker {
    Account(Runner),
    Push(Push),
}

pub(crate) struct Job {
    account: String,
    /// Without a name it is never ignored.
    name: Option<String>,
    delay: Millis,
    needs: Conditions,
    /// It stands in for the account's earlier delayed job with these needs.
    replaces: bool,
}

impl Process {
    pub(crate) fn ask(&self, wake: &Wake) {
        let sim = &self.sim;
        sim.note(format_args!("store {} asks for {} in {:?}", self.store, wake.key(), wake.delay));
        if sim.is_dead(self.pid) {
            return;
        }
        if sim.rolls(Point::KilledBeforeWake, 2) {
            return self.kill(Point::KilledBeforeWake);
        }
        if sim.hits(Point::WakeDropped, 10) {
            lock(&self.device).owes_sweep = true;
            return;
        }
        let delay = wake.delay.as_millis() as Millis;
        if sim.hits(Point::WakeRepeated, 6) {
            self.run_uninvited(&wake.account, delay + sim.draw(0..=SECOND));
        }
        let late = if sim.hits(Point::WakeDelayed, 10) { 2 * MINUTE } else { 200 };
        self.submit(Job {
            account: wake.account.clone(),
            name: Some(wake.key()),
            delay: delay + sim.draw(0..=late),
            needs: wake.needs,
            replaces: delay > 0,
        });
    }

    /// A run that no one asked for.
    pub(crate) fn run_uninvited(&self, account: &str, delay: Millis) {
        let account = account.to_owned();
        self.submit(Job { account, name: None, delay, needs: Conditions::NONE, replaces: false });
    }

    fn submit(&self, job: Job) {
        // A dead process has no scheduler left to tell.
        drop(self.jobs.send(job));
    }

    pub(crate) async fn schedule(
        self: Arc<Self>,
        mut jobs: mpsc::UnboundedReceiver<Job>,
        workers: BTreeMap<String, Worker>,
    ) {
        let names = Arc::new(Mutex::new(BTreeSet::new()));
        let mut delayed = BTreeMap::new();
        while let Some(job) = jobs.recv().await {
            // A second process leaves push to the main one.
            let Some(worker) = workers.get(&job.account).cloned() else { continue };
            if job.name.clone().is_some_and(|name| !lock(&names).insert(name)) {
                self.sim.reach(Point::WakeIgnored);
                continue;
            }
            let (replace, replaced) = oneshot::channel();
            if job.replaces {
                let earlier = delayed.insert((job.account.clone(), job.needs), replace);
                earlier.map(|earlier| earlier.send(()));
            }
            let (process, names) = (self.clone(), names.clone());
            self.sim.spawn(self.pid, async move {
                tokio::select! {
                    biased;
                    Ok(()) = replaced => {}
                    () = sleep(job.delay) => process.work(&job, &worker).await,
                }
                job.name.map(|name| lock(&names).remove(&name));
            });
        }
    }

    async fn work(&self, job: &Job, worker: &Worker) {
        let sim = &self.sim;
        drop(self.conditions.subscribe().wait_for(|now| now.contains(job.needs)).await);
        let time =
            if sim.hits(Point::RunCutShort, 10) { sim.draw(0..=2 * SECOND) } else { 5 * MINUTE };
        let until = if sim.chance(20) { Until::drained() } else { Until::idle() };
        self.run(worker, until.within(span(time))).await;
        sleep(sim.draw(0..=3 * SECOND)).await;
    }

    pub(crate) async fn run(&self, worker: &Worker, until: Until) {
        let sim = &self.sim;
        let (name, run) = match worker {
            Worker::Account(runner) => (format!("{runner:?}"), runner.run(until).boxed()),
            Worker::Push(push) => ("push".to_owned(), push.run(until).boxed()),
        };
        sim.note(format_args!("store {} begins {name}", self.store));
        let ran = run.await;
        if !sim.is_dead(self.pid) {
            sim.note(format_args!("store {} ends {name}", self.store));
            sim.insist(ran);
        }
    }
}
