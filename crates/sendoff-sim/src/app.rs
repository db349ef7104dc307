//! Starting the app on a device: it opens the real outbox, and wires it to the simulated host.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use sendoff::push::{self, Push};
use sendoff::{Account, Confirm, Endpoint, Outbox, Query, Reason, RetryPolicy, Runner, Until};
use tokio::sync::{mpsc, watch};

use crate::coverage::Point;
use crate::device::{Device, Habits};
use crate::event::{Event, Line};
use crate::process::{Process, ProcessClock};
use crate::scheduler::Worker;
use crate::source::Table;
use crate::wire::ORIGIN;
use crate::world::{ACCOUNTS, LEASE, MINUTE, RETENTION, SECOND, Sim, TIMEOUT, lock, span};
use crate::{Checked, at_once};

pub(crate) const KIND: &str = "own";
const CURSOR: &str = "screen";

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) sim: Sim,
    pub(crate) process: Arc<Process>,
    pub(crate) outbox: Outbox,
    pub(crate) habits: Habits,
    pub(crate) runners: BTreeMap<String, Runner>,
    pub(crate) push: Option<Push>,
}

impl App {
    /// Opens the store in a new process. Only the main one has sources, push and resident runners.
    pub(crate) fn start(sim: &Sim, device: &Arc<Mutex<Device>>, is_main: bool) -> Checked<Self> {
        let (pid, (jobs, inbox)) = (sim.new_process(), mpsc::unbounded_channel());
        lock(device).processes.push(pid);
        let Device { store, path, habits, conditions, has_handler, .. } = lock(device).clone();
        let process = Arc::new(Process {
            sim: sim.clone(),
            pid,
            store,
            device: device.clone(),
            conditions: watch::Sender::new(conditions),
            jobs,
        });
        sim.emit(Event::Opened { store, forgets_receipts: habits.forgets_receipts });
        let (reporter, asker) = (process.clone(), process.clone());
        let mut builder = Outbox::builder()
            .deterministic(sim.draw(0..=u64::MAX))
            .clock(ProcessClock(process.clone()))
            .device_id(store.to_string())
            .conditions(conditions)
            .busy_timeout(span(0))
            .on_error(move |report| reporter.report(report));
        if !habits.resident {
            builder = builder.scheduler(move |wake| asker.ask(wake));
        }
        if habits.forgets_receipts {
            builder = builder.receipt_retention(span(10 * SECOND));
        }
        let outbox = builder.open(path)?;
        let push = (is_main && habits.has_push).then(|| process.start_push(&outbox)).transpose()?;
        let mut app =
            Self { sim: sim.clone(), process, outbox, habits, runners: BTreeMap::new(), push };
        app.set_endpoints()?;
        for name in ACCOUNTS {
            let (account, told) = (app.outbox.account(name), app.process.clone());
            at_once(account.on_receipt("app", move |_, receipt| {
                // The record cannot roll back as the app's tables would, so this transaction commits.
                told.sim.with(|world| world.tasks.spared = true);
                told.tell(receipt);
                Ok(())
            }))?;
            at_once(account.cursor(CURSOR))?;
            if is_main && habits.has_source {
                at_once(account.attach_source(Table(app.process.clone(), name)))?;
            }
            app.runners.insert(name.to_owned(), app.runner(&account, has_handler));
        }
        let runners =
            app.runners.iter().map(|(name, it)| (name.clone(), Worker::Account(it.clone())));
        let push = app.push.clone().map(|push| (push::ACCOUNT.to_owned(), Worker::Push(push)));
        let workers: BTreeMap<_, _> = runners.chain(push).collect();
        for worker in workers.values().filter(|_| is_main && habits.resident) {
            let (process, worker) = (app.process.clone(), worker.clone());
            sim.spawn(pid, async move { process.run(&worker, Until::stopped()).await });
        }
        sim.spawn(pid, app.process.clone().schedule(inbox, workers));
        Ok(app)
    }

    pub(crate) fn set_endpoints(&self) -> sendoff::Result<()> {
        let mut endpoint = Endpoint::new(ORIGIN)?.confirm(Confirm::Echo);
        if self.habits.batches {
            endpoint = endpoint.batch();
        }
        self.outbox.set_endpoint("windowed", endpoint.clone().dedupe_window(span(RETENTION)))?;
        self.outbox.set_endpoint("undeclared", endpoint.bare_key())
    }

    fn runner(&self, account: &Account, has_handler: bool) -> Runner {
        let (login, handler) = (self.process.clone(), self.process.clone());
        let runner = account
            .runner(self.process.clone())
            .credentials(move |request| login.clone().credentials(request))
            .concurrency(self.habits.concurrency)
            .timeout(span(TIMEOUT))
            .lease(span(LEASE))
            .retry(RetryPolicy::exponential(span(SECOND), span(5 * MINUTE)));
        if has_handler {
            runner.handler(KIND, move |attempt| handler.clone().handle(attempt))
        } else {
            runner
        }
    }

    /// Shows the checkers what a person would see.
    pub(crate) fn look(&self) -> Checked<Vec<Line>> {
        let status = at_once(self.outbox.status())?;
        let line = |info: sendoff::OperationInfo| {
            self.sim.with(|world| world.outcome.coverage.count(point_of(info.reason)));
            Line {
                account: info.account,
                id: info.id,
                state: info.state,
                reason: info.reason,
                maybe_applied: info.maybe_applied,
                waiting_for: info.waiting_for,
                has_until: info.until.is_some(),
            }
        };
        let lines: Vec<_> =
            at_once(self.outbox.list(Query::new()))?.into_iter().map(line).collect();
        let (store, counts) = (self.process.store, [status.queued, status.sending, status.held]);
        self.sim.emit(Event::Listed { store, lines: lines.clone(), counts });
        Ok(lines)
    }

    /// Reads the durable cursor, and acknowledges a part of what it gave.
    pub(crate) fn read_cursor(&self, account: &'static str) -> Checked {
        let (cursor, store) =
            (at_once(self.outbox.account(account).cursor(CURSOR))?, self.process.store);
        let numbers: Vec<_> =
            at_once(cursor.read(1000))?.iter().map(|receipt| receipt.number).collect();
        let done = self.sim.pick(&numbers);
        self.sim.emit(Event::CursorRead { store, account, numbers });
        if let Some(number) = done {
            at_once(cursor.acknowledge(number))?;
            self.sim.emit(Event::Acknowledged { store, account, number });
        }
        if self.habits.forgets_receipts && at_once(self.outbox.prune())? > 0 {
            self.sim.reach(Point::ReceiptsPruned);
        }
        Ok(())
    }
}

fn point_of(reason: Option<Reason>) -> Point {
    match reason {
        None => Point::Sending,
        Some(Reason::Backoff) => Point::Backoff,
        Some(Reason::RetryAfter) => Point::RetryAfter,
        Some(Reason::Delay) => Point::Delayed,
        Some(Reason::Lane) => Point::BehindLane,
        Some(Reason::Dependency) => Point::BehindDependency,
        Some(Reason::Constraint) => Point::Constrained,
        Some(Reason::Login) => Point::Login,
        Some(Reason::NoHandler) => Point::NoHandler,
        Some(Reason::Rejected) => Point::Rejected,
        Some(Reason::Conflict) => Point::Conflict,
        Some(Reason::OutcomeUnknown) => Point::OutcomeUnknown,
        Some(Reason::TooManyAttempts) => Point::TooManyAttempts,
        Some(Reason::TooOld) => Point::TooOld,
        Some(Reason::DependencyFailed) => Point::DependencyFailed,
        Some(_) => Point::Ready,
    }
}
