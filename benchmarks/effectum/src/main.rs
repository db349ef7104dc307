//! effectum as a contestant. It ships without WAL and fixes `synchronous` at NORMAL, so both are
//! set from outside, with the published crate unchanged.

use std::ffi::{c_char, c_int};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use effectum::{Job, JobRunner, RunningJob, Worker};
use rusqlite::{Connection, ffi};
use sendoff_bench::{Durability, Handler, Queue, Result};

const KIND: &str = "job";

/// The first connection that effectum opens, which is the one that writes.
static WRITER: AtomicPtr<ffi::sqlite3> = AtomicPtr::new(null_mut());

extern "C" fn note_writer(
    db: *mut ffi::sqlite3,
    _: *mut *const c_char,
    _: *const ffi::sqlite3_api_routines,
) -> c_int {
    WRITER.compare_exchange(null_mut(), db, SeqCst, SeqCst).ok();
    ffi::SQLITE_OK
}

/// Never dropped, as its writer's thread then sometimes panics for want of a runtime.
struct Effectum(ManuallyDrop<effectum::Queue>);

impl Queue for Effectum {
    async fn open(file: &Path, durability: Durability) -> Result<Self> {
        Connection::open(file)?.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
        // SAFETY: the function has an extension's signature, and only keeps a pointer.
        unsafe { ffi::sqlite3_auto_extension(Some(note_writer)) };
        let queue = effectum::Queue::new(file).await?;
        // SAFETY: the queue keeps the connection open, and its thread leaves it alone until the
        // first job. A borrowed handle is not closed on drop.
        let writer = unsafe { Connection::from_handle(WRITER.load(SeqCst)) }?;
        writer.execute_batch(&durability.pragma())?;
        Ok(Self(ManuallyDrop::new(queue)))
    }

    async fn enqueue(&self, payload: String) -> Result {
        Job::builder(KIND).payload(payload.into()).add_to(&self.0).await?;
        Ok(())
    }

    async fn work(&self, width: usize, handler: Handler) -> Result {
        let run = |_: RunningJob, handler: Handler| async move {
            handler.call();
            Ok::<_, String>(())
        };
        let worker =
            Worker::builder(&self.0, handler).jobs([JobRunner::builder(KIND, run).build()]);
        let _worker = worker.max_concurrency(width.try_into()?).build().await?;
        std::future::pending().await
    }

    async fn unfinished(&self) -> Result<u64> {
        let active = self.0.num_active_jobs().await?;
        Ok(active.pending + active.running)
    }
}

fn main() -> Result {
    sendoff_bench::peer_main::<Effectum>()
}
