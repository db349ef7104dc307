//! One SQLite transaction shared by several jobs, each inside a savepoint of its own.
//!
//! A job learns its [`Fate`] when the group ends. Nothing that a job runs can commit the group,
//! and a job that aborts it costs the others only a retry.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use rusqlite::{Connection, ErrorCode, ffi};
use tokio::sync::watch;

use crate::tenant::Slot;
use crate::{Error, ErrorKind};

/// Whether a job's work, or its decision to undo it, stands.
#[derive(Clone)]
pub(crate) struct Fate(watch::Receiver<Option<Result<(), Error>>>);

pub(super) type Verdict = watch::Sender<Option<Result<(), Error>>>;

impl Fate {
    pub(super) fn pending() -> (Verdict, Self) {
        let (verdict, fate) = watch::channel(None);
        (verdict, Self(fate))
    }

    pub(crate) async fn known(mut self) -> Result<(), Error> {
        let known = self.0.wait_for(Option::is_some).await.ok().and_then(|fate| fate.clone());
        known.unwrap_or_else(|| Err(Error::new(ErrorKind::Uncertain, "the writer stopped")))
    }

    fn failed(&self) -> bool {
        matches!(*self.0.borrow(), Some(Err(_)))
    }
}

/// Answers whether to keep what it wrote.
pub(super) type Work = Box<dyn for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, bool> + Send>;

/// How a job is to be run.
#[derive(Default)]
pub(super) struct Terms {
    /// After this long, a statement that is still running is interrupted.
    pub(super) time: Option<Duration>,
    /// The job does not run if this one has failed.
    pub(super) after: Option<Fate>,
    /// Another job is about to follow, and is worth a short wait.
    pub(super) more_follow: bool,
    /// The key stays in flight until the group ends.
    pub(super) in_flight: Option<Slot>,
}

pub(super) struct Job {
    pub(super) work: Work,
    pub(super) terms: Terms,
    pub(super) verdict: Verdict,
}

struct Member(Option<Slot>, Verdict);

impl Member {
    fn tell(self, fate: Result<(), Error>) {
        // First, so that a client which retries at once does not find its own key in flight.
        drop(self.0);
        self.1.send_replace(Some(fate));
    }
}

pub(super) struct Group {
    db: Connection,
    members: Vec<Member>,
    /// The last job's sender is not waiting for the commit, but sending another.
    pub(super) expects_more: bool,
    committing: Arc<AtomicBool>,
    deadline: Arc<Mutex<Option<Instant>>>,
}

fn aborted() -> Error {
    Error::new(ErrorKind::Unavailable, "a transaction that this write shared was rolled back")
}

impl Group {
    #[allow(unused_mut, reason = "older versions of rusqlite need no `mut` here")]
    pub(super) fn new(mut db: Connection) -> Self {
        let committing = Arc::new(AtomicBool::new(false));
        let deadline = Arc::new(Mutex::new(None::<Instant>));
        let (allowed, limit) = (committing.clone(), deadline.clone());
        let overdue =
            move || limit.lock().is_ok_and(|limit| limit.is_some_and(|at| at < Instant::now()));
        // These fail only on a borrowed connection, and return nothing in older rusqlite.
        let _ = db.commit_hook(Some(move || !allowed.load(Relaxed)));
        let _ = db.progress_handler(10_000, Some(overdue));
        Self { db, members: Vec::new(), expects_more: false, committing, deadline }
    }

    fn execute(&self, statement: &str) -> rusqlite::Result<()> {
        self.db.prepare_cached(statement)?.execute([]).map(drop)
    }

    fn interrupt_after(&self, time: Option<Duration>) {
        let deadline = time.map(|time| Instant::now() + time);
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    /// Runs `job` in a savepoint, beginning the transaction if none is open.
    pub(super) async fn add(&mut self, Job { work, terms, verdict }: Job) {
        let member = Member(terms.in_flight, verdict);
        self.expects_more = false;
        if terms.after.is_some_and(|earlier| earlier.failed()) {
            return member.tell(Err(aborted()));
        }
        let begun = if self.db.is_autocommit() { self.execute("BEGIN IMMEDIATE") } else { Ok(()) };
        if let Err(error) = begun.and_then(|()| self.execute("SAVEPOINT sendoff_job")) {
            self.abort();
            return member.tell(Err(error.into()));
        }

        self.interrupt_after(terms.time);
        let keep = AssertUnwindSafe(work(&mut self.db)).catch_unwind().await.unwrap_or(false);
        self.interrupt_after(None);

        let dangling = keep && self.breaks_a_deferred_key();
        let undone =
            if keep && !dangling { Ok(()) } else { self.execute("ROLLBACK TO sendoff_job") };
        if self.db.is_autocommit()
            || undone.and_then(|()| self.execute("RELEASE sendoff_job")).is_err()
        {
            let fate = match (keep, self.members.is_empty()) {
                (true, _) => Err(Error::new(ErrorKind::Other, "a handler ended its transaction")),
                // Its refusal rests on nothing that was lost.
                (false, true) => Ok(()),
                (false, false) => Err(aborted()),
            };
            self.abort();
            member.tell(fate);
        } else if dangling {
            member.tell(Err(Error::new(ErrorKind::Constraint, "a deferred foreign key is broken")));
        } else {
            self.members.push(member);
            self.expects_more = keep && terms.more_follow;
        }
    }

    /// Left to COMMIT, one job's broken key would fail the whole group.
    fn breaks_a_deferred_key(&self) -> bool {
        let (mut broken, mut peak) = (0, 0);
        // SAFETY: the handle is open and used by this thread alone, and both pointers are valid.
        unsafe {
            let what = ffi::SQLITE_DBSTATUS_DEFERRED_FKS;
            ffi::sqlite3_db_status(self.db.handle(), what, &mut broken, &mut peak, 0);
        }
        broken != 0
    }

    pub(super) fn commit(&mut self) {
        if self.db.is_autocommit() {
            return;
        }
        self.committing.store(true, Relaxed);
        let committed = self.execute("COMMIT");
        self.committing.store(false, Relaxed);
        self.end(committed.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::DatabaseBusy) => error.into(),
            // After a failed sync the commit may be on the disk all the same.
            _ => Error::from(error).with_kind(ErrorKind::Uncertain),
        }));
    }

    pub(super) fn abort(&mut self) {
        self.end(Err(aborted()));
    }

    fn end(&mut self, fate: Result<(), Error>) {
        if !self.db.is_autocommit()
            && let Err(error) = self.execute("ROLLBACK")
        {
            tracing::error!(%error, "cannot roll back");
        }
        self.members.drain(..).for_each(|member| member.tell(fate.clone()));
    }
}
