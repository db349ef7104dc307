//! The loop of one run. It steps the store whenever something has happened, and otherwise sleeps.

use std::collections::BTreeSet;
use std::future::{Future, pending};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tracing::Instrument as _;

use super::collect::collect;
use super::flights::{Flights, Landed, Ticket};
use super::keyring::Keys;
use crate::error::{Error, ErrorKind, Result};
use crate::guard::lock;
use crate::host::Host;
use crate::outcome::Outcome;
use crate::report::ErrorReport;
use crate::runner::Runner;
use crate::state::OutcomeKind;
use crate::store::{Close, LoginEvent, Parked, Plan, SOURCE_RETRY, Settlement, Step, Stepped};
use crate::until::{RunReport, Until};

/// How many steps in a row may fail before a run that is meant to end gives up.
const STORE_TRIES: u32 = 3;
/// How long after its grace a stopping run still waits for a locked store.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

type Slot<'a, T> = Option<BoxFuture<'a, T>>;

/// The output of the slot's future, which empties the slot. An empty slot never answers.
async fn finished<T>(slot: &mut Slot<'_, T>) -> T {
    let Some(future) = slot else { return pending().await };
    let output = future.await;
    *slot = None;
    output
}

pub(crate) fn run(runner: &Runner, until: Until) -> impl Future<Output = Result<RunReport>> + Send {
    let run = async move {
        let (plan, host) = (Arc::new(runner.plan()?), runner.account.host());
        let mut run = Run {
            runner,
            host,
            plan: &plan,
            close: until.close,
            report: RunReport::default(),
            changes: host.changes.subscribe(),
            seen: 0,
            cancelled: until.cancelled,
            deadline: until.within.map(|time| host.clock.sleep_until(host.after(time))),
            stopping: false,
            begun: false,
            rechecked: false,
            due: true,
            failures: 0,
            marked: BTreeSet::new(),
            last_receipt: 0,
            settled: take(&mut *lock(&runner.unsaved)),
            login_events: Vec::new(),
            source: SourceState::Unread,
            source_seen: 0,
            flights: Flights::default(),
            sent: None,
            parked: None,
            stepping: None,
            fetching: None,
            collecting: None,
            timer: None,
            source_timer: None,
            grace: None,
            patience: None,
        };
        run.drive().await.map(|()| run.report)
    };
    run.instrument(tracing::debug_span!("run"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SourceState {
    Unread,
    Emptied,
    Failed,
}

/// What the step that is out was given, to take back if it fails.
struct Sent {
    settled: Arc<Vec<Settlement>>,
    login_events: Vec<(i64, LoginEvent)>,
    keys: Option<Arc<Keys>>,
}

struct Run<'a> {
    runner: &'a Runner,
    host: &'a Host,
    plan: &'a Arc<Plan>,
    close: Close,
    report: RunReport,
    changes: watch::Receiver<u64>,
    /// The count of changes that the last step took into account, its own included.
    seen: u64,
    stopping: bool,
    begun: bool,
    /// It has looked again after its last empty read, and has claimed nothing since.
    rechecked: bool,
    /// A step is wanted.
    due: bool,
    failures: u32,
    marked: BTreeSet<i64>,
    last_receipt: i64,
    settled: Vec<Settlement>,
    login_events: Vec<(i64, LoginEvent)>,
    source: SourceState,
    /// The source's count of changes when this run last began to collect.
    source_seen: u64,
    flights: Flights<'a>,
    sent: Option<Sent>,
    /// Set while the step that is out waits for a change.
    parked: Option<Parked>,
    stepping: Slot<'a, Result<Stepped>>,
    fetching: Slot<'a, (i64, LoginEvent)>,
    collecting: Slot<'a, bool>,
    cancelled: Slot<'static, ()>,
    deadline: Slot<'static, ()>,
    timer: Slot<'static, ()>,
    source_timer: Slot<'static, ()>,
    grace: Slot<'static, ()>,
    patience: Slot<'static, ()>,
}

impl Run<'_> {
    async fn drive(&mut self) -> Result<()> {
        loop {
            self.start_what_is_due();
            tokio::select! {
                biased;
                () = finished(&mut self.cancelled) => self.stop(),
                () = finished(&mut self.deadline) => self.stop(),
                () = finished(&mut self.grace) => self.flights.cancel(|_, _| true),
                stepped = finished(&mut self.stepping) => {
                    if self.stepped(stepped)? && self.may_end().await {
                        return Ok(());
                    }
                }
                landed = self.flights.next() => self.landed(landed),
                event = finished(&mut self.fetching) => {
                    self.login_events.push(event);
                    self.due = true;
                }
                emptied = finished(&mut self.collecting) => self.collected(emptied),
                () = finished(&mut self.timer) => self.due = true,
                () = finished(&mut self.source_timer) => self.source = SourceState::Unread,
                _ = self.changes.changed() => {
                    let conditions = self.host.conditions();
                    self.flights.cancel(|needs, _| !conditions.contains(needs));
                }
                () = finished(&mut self.patience) => {
                    return Err(Error::new(ErrorKind::Busy, "the run stopped while the store was locked"));
                }
            }
        }
    }

    fn start_what_is_due(&mut self) {
        let source = self.host.source(self.runner.account.name());
        // The source is read only once the run has begun, so that a later row asks for another run.
        let may_collect = self.begun && !self.stopping && self.collecting.is_none();
        if let Some(attached) = source.clone().filter(|_| may_collect) {
            let changed = attached.changed.load(Ordering::SeqCst);
            if changed != self.source_seen || self.source == SourceState::Unread {
                self.source_seen = changed;
                self.collecting = Some(Box::pin(collect(&self.runner.account, attached)));
            }
        }
        let changes = *self.changes.borrow();
        let wanted = self.due || changes != self.seen;
        if wanted && self.parked.take().is_some_and(|parked| parked.withdraw()) {
            self.stepping = None;
        }
        let (store, resting) =
            (self.runner.account.store(), self.failures > 0 && self.timer.is_some());
        if self.stepping.is_some() || resting {
            return;
        }
        if wanted {
            (self.due, self.seen, self.timer) = (false, changes, None);
            let step = self.step(source.is_some());
            self.stepping = Some(Box::pin(store.write_checked(|txn| txn.step(step))));
        } else if self.close == Close::No && self.is_quiet() {
            let step = self.step(source.is_some());
            let (parked, stepped) = store.park(|txn| txn.step(step));
            self.parked = Some(parked);
            self.stepping = Some(Box::pin(stepped));
        }
    }

    fn is_quiet(&self) -> bool {
        self.flights.is_empty() && self.fetching.is_none() && self.collecting.is_none()
    }

    fn step(&mut self, has_source: bool) -> Step {
        // What the source holds may replace what is queued, so it is collected first.
        let awaits_source = has_source && self.source == SourceState::Unread;
        let sent = Sent {
            settled: Arc::new(take(&mut self.settled)),
            login_events: take(&mut self.login_events),
            keys: self.runner.keyring.current(),
        };
        let free = self.runner.concurrency.saturating_sub(self.flights.len());
        let session = sent.keys.as_ref().map(|keys| keys.session);
        let step = Step {
            account: self.runner.account.name().to_owned(),
            plan: self.plan.clone(),
            begins_run: !self.begun,
            settled: sent.settled.clone(),
            login_events: sent.login_events.clone(),
            slots: if self.stopping || awaits_source { 0 } else { free },
            credentials: self.runner.credentials.is_some().then_some(session),
            close: match (self.is_quiet(), self.stopping) {
                (true, true) => Close::Now,
                (true, false) if !awaits_source => self.close,
                _ => Close::No,
            },
            source_failed: has_source && self.source != SourceState::Emptied,
            marked: self.marked.clone(),
            last_receipt: self.last_receipt,
        };
        self.sent = Some(sent);
        step
    }

    /// Answers whether the step ended the run.
    fn stepped(&mut self, stepped: Result<Stepped>) -> Result<bool> {
        self.parked = None;
        let Some(sent) = self.sent.take() else { return Ok(false) };
        let stepped = match stepped {
            Ok(stepped) => stepped,
            Err(error) => return self.step_failed(sent, error).map(|()| false),
        };
        (self.begun, self.failures, self.marked) = (true, 0, stepped.marked);
        self.last_receipt = stepped.last_receipt;
        self.seen += u64::from(stepped.wrote);
        self.report.delivered += stepped.delivered;
        self.rechecked &= stepped.parcels.is_empty();
        self.flights.cancel(|_, session| session < stepped.cancels_before);
        if sent.keys.as_ref().is_some_and(|keys| keys.session != stepped.session) {
            self.runner.keyring.drop_older_than(stepped.session);
        }
        let (runner, session, conditions) = (self.runner, stepped.session, self.host.conditions());
        for parcel in stepped.parcels {
            let possible = parcel.iter().all(|claim| conditions.contains(claim.row.bucket.needs()));
            if self.stopping || !possible {
                let outcome =
                    Outcome::new(OutcomeKind::Skipped, "the run let it go before it was sent");
                let unsent = |claim| Settlement {
                    claim,
                    outcome: outcome.clone(),
                    took: 0,
                    tells_of_server: false,
                };
                self.settled.extend(parcel.into_iter().map(unsent));
                self.due = true;
            } else {
                self.report.attempts += parcel.len() as u64;
                self.flights.start(
                    runner,
                    self.plan,
                    parcel,
                    Ticket { session, keys: sent.keys.clone() },
                );
            }
        }
        if stepped.wants_credentials
            && self.fetching.is_none()
            && self.login_events.is_empty()
            && !self.stopping
        {
            self.fetching = Some(Box::pin(
                runner.keyring.fetch(runner, session).map(move |event| (session, event)),
            ));
        }
        self.timer = stepped.next_step.map(|uptime| self.host.clock.sleep_until(uptime));
        Ok(stepped.next_runs.map(|next| self.report.next = next).is_some())
    }

    /// Nothing new is claimed until the results in hand are stored, so nothing is sent twice.
    fn step_failed(&mut self, sent: Sent, error: Error) -> Result<()> {
        self.settled.splice(..0, sent.settled.iter().cloned());
        self.login_events.splice(..0, sent.login_events);
        (self.failures, self.due) = (self.failures.saturating_add(1), true);
        if self.failures == 1 && error.kind() != ErrorKind::Closed {
            self.host.report(ErrorReport::new(
                "store-failed",
                self.runner.account.name(),
                error.to_string(),
            ));
        }
        let out_of_tries = self.failures >= STORE_TRIES && self.close != Close::No;
        if error.kind() == ErrorKind::Closed
            || (self.flights.is_empty() && (self.stopping || out_of_tries || !error.is_passing()))
        {
            lock(&self.runner.unsaved).append(&mut self.settled);
            return Err(error);
        }
        let rest = Duration::from_millis(125 << self.failures.min(5));
        self.timer = Some(self.host.clock.sleep_until(self.host.after(rest)));
        Ok(())
    }

    /// A scheduler may ignore a wake-up while this run still counts as running, so a change made in
    /// this process since the last read is looked at now.
    async fn may_end(&mut self) -> bool {
        if let Some(pause) = &self.runner.after_last_read {
            pause().await;
        }
        if self.stopping || self.rechecked || *self.changes.borrow() == self.seen {
            return true;
        }
        (self.rechecked, self.begun, self.source) = (true, false, SourceState::Unread);
        false
    }

    fn landed(&mut self, first: Landed) {
        // Whatever else has ended shares the next commit.
        let mut next = Some(first);
        while let Some(landed) = next {
            self.settled.extend(landed.settlements);
            self.login_events.extend(landed.login_event);
            next = self.flights.next().now_or_never();
        }
        self.due = true;
    }

    fn collected(&mut self, emptied: bool) {
        self.source = if emptied { SourceState::Emptied } else { SourceState::Failed };
        self.source_timer =
            (!emptied).then(|| self.host.clock.sleep_until(self.host.after(SOURCE_RETRY)));
        self.due = true;
    }

    fn stop(&mut self) {
        if self.collecting.take().is_some() {
            self.source = SourceState::Failed;
        }
        (self.stopping, self.report.stopped, self.due) = (true, true, true);
        (self.cancelled, self.deadline, self.fetching, self.timer) = (None, None, None, None);
        let grace = self.host.after(self.runner.grace);
        self.grace = Some(self.host.clock.sleep_until(grace));
        self.patience = Some(self.host.clock.sleep_until(grace.saturating_add(STORE_PATIENCE)));
    }
}
