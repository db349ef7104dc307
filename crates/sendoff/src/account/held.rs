//! The four ways out of `held`.

use rusqlite::Connection;

use super::Account;
use crate::error::Result;
use crate::operation::Operation;

impl Account {
    /// Queues a held operation again under the same id, with fresh budgets.
    ///
    /// Naming an operation takes its risk on: "may have been applied" is cleared, and it no longer
    /// waits for a dependency that was discarded.
    pub async fn retry(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(move |txn, name| txn.retry(name, &id)).await
    }

    /// Queues the held operations again, and answers how many. Those held as `outcome-unknown` or
    /// `dependency-failed`, and a source's invalid rows, stay held, and no "may have been applied" is cleared.
    pub async fn retry_all(&self) -> Result<u64> {
        let name = self.name.clone();
        self.store.write_alone(move |txn| txn.retry_all(&name)).await
    }

    /// Supersedes a held operation with `new`, which takes its place in its lane, its unique key and
    /// its dependants, and its subject unless it has one. This is how a conflict is merged. Answers
    /// the new id.
    ///
    /// What waited behind the held operation still goes afterwards, so replace or discard a later
    /// save that the merge already includes.
    pub async fn resolve(&self, id: &str, new: Operation) -> Result<String> {
        let id = id.to_owned();
        self.write(move |txn, name| txn.resolve(name, &id, new)).await
    }

    /// [`resolve`](Self::resolve) inside the app's own transaction, so that a merge and its upload
    /// commit together. See [`enqueue_in`](Self::enqueue_in).
    pub fn resolve_in(&self, transaction: &Connection, id: &str, new: Operation) -> Result<String> {
        self.store.write_in(transaction, |txn| txn.resolve(&self.name, id, new))
    }

    /// Ends a held operation as delivered, for when the server is known to have it. Its receipt has
    /// no reply.
    pub async fn mark_delivered(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(move |txn, name| txn.mark_delivered(name, &id, None)).await
    }

    /// Gives up a queued or held operation, and answers whether it may have been applied all the
    /// same. Its dependants are held. It is refused while an attempt is running.
    pub async fn discard(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        self.write(move |txn, name| txn.discard(name, &id)).await
    }

    /// [`discard`](Self::discard) inside the app's own transaction. See
    /// [`enqueue_in`](Self::enqueue_in).
    pub fn discard_in(&self, transaction: &Connection, id: &str) -> Result<bool> {
        self.store.write_in(transaction, |txn| txn.discard(&self.name, id))
    }
}
