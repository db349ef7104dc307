//! Seeing an account's queue.

use std::io::Write;

use super::Account;
use crate::diagnostics::{Diagnostics, Redaction};
use crate::error::Result;
use crate::view::{Details, OperationInfo, Query, Status};
use crate::watch::Watch;

impl Account {
    /// The account's counts. It costs the same behind any backlog.
    pub async fn status(&self) -> Result<Status> {
        self.read(|txn, name| txn.status(Some(name))).await
    }

    /// [`status`](Self::status), and each change to it.
    pub fn watch_status(&self) -> Watch<Status> {
        let name = self.name.clone();
        Watch::new(self.store.clone(), move |txn| txn.status(Some(&name)))
    }

    /// The account's operations.
    pub async fn list(&self, query: Query) -> Result<Vec<OperationInfo>> {
        self.read(move |txn, name| txn.list(Some(name), &query)).await
    }

    /// [`list`](Self::list), and each change to it. With a [subject](Query::subject), this is what
    /// a screen shows beside one note: an empty list means that nothing of it is unsent.
    pub fn watch(&self, query: Query) -> Watch<Vec<OperationInfo>> {
        let name = self.name.clone();
        Watch::new(self.store.clone(), move |txn| txn.list(Some(&name), &query))
    }

    /// One operation, ended or not, with its attempts and its reply.
    pub async fn get(&self, id: &str) -> Result<Option<Details>> {
        let id = id.to_owned();
        self.read(move |txn, name| txn.details(name, &id)).await
    }

    /// [`Outbox::diagnostics`](crate::Outbox::diagnostics) for this account alone.
    pub async fn diagnostics(&self, redaction: Redaction) -> Result<Diagnostics> {
        self.read(move |txn, name| txn.diagnose(Some(name), redaction)).await
    }

    /// [`Outbox::export`](crate::Outbox::export) for this account alone.
    pub async fn export(&self, output: impl Write + Send + 'static) -> Result<u64> {
        self.read(move |txn, name| txn.export(Some(name), output)).await
    }
}
