//! One account's part of the outbox: enqueueing, runners and login. Looking at operations, deciding
//! about held ones and reading receipts have files of their own.

mod held;
mod look;
mod receipts;

use std::fmt;
use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::Connection;
use serde::Serialize;

pub use self::receipts::Cursor;
use crate::conditions::Conditions;
use crate::error::Result;
use crate::guard::lock;
use crate::host::Host;
use crate::message::Transport;
use crate::operation::Operation;
use crate::runner::Runner;
use crate::source::{Attached, Source};
use crate::store::{Store, Txn};

/// The operations of one user. Ids, lanes and unique keys are per account, and an operation travels
/// only with its own account's credentials.
#[derive(Clone)]
pub struct Account {
    store: Arc<Store>,
    name: Arc<str>,
}

/// What [signing out](Account::sign_out) does with unfinished operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unsent {
    /// They wait, and go when the account signs in again.
    Keep,
    /// They are discarded, each with a receipt.
    Discard,
}

/// What was unfinished when an account signed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SignOutReport {
    /// How many operations. Rows that are still in a [`Source`] are neither counted nor touched.
    pub unsent: u64,
    /// How many of them may have been applied.
    pub maybe_applied: u64,
}

impl Account {
    pub(crate) fn new(store: Arc<Store>, name: &str) -> Self {
        Self { store, name: name.into() }
    }

    /// The account's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Stores the operation durably, and answers its id. Calls that are made at the same time share
    /// a commit. Under [`IfQueued::Keep`](crate::IfQueued) the id may be that of the kept operation.
    pub async fn enqueue(&self, operation: Operation) -> Result<String> {
        let (valid, name) = (operation.validate()?, self.name.clone());
        let enqueue = move |txn: &mut Txn<'_>| {
            let owner = txn.app_owner(&name)?;
            txn.enqueue(&owner, &valid)
        };
        self.store.write_checked(enqueue).await
    }

    /// Stores all of the operations in order, or none, and answers their ids.
    pub async fn enqueue_all(
        &self,
        operations: impl IntoIterator<Item = Operation>,
    ) -> Result<Vec<String>> {
        let place =
            |index: usize| move |error: crate::Error| error.at(format!("operation {}", index + 1));
        let validate =
            |(index, operation): (usize, Operation)| operation.validate().map_err(place(index));
        let all: Vec<_> =
            operations.into_iter().enumerate().map(validate).collect::<Result<_>>()?;
        self.write(move |txn, name| {
            let owner = txn.app_owner(name)?;
            let enqueue = |(index, valid)| txn.enqueue(&owner, valid).map_err(place(index));
            all.iter().enumerate().map(enqueue).collect()
        })
        .await
    }

    /// Stores the operation inside the app's own transaction on the outbox's file, so that a change
    /// and its upload commit together or not at all. An error leaves that transaction as it was,
    /// unless SQLite itself ended it, as it may on a full disk.
    ///
    /// Begin the transaction as `IMMEDIATE`, and await no write of the outbox while it is open. The
    /// commit is as durable as the app's connection makes it: keep `synchronous` at `FULL`.
    pub fn enqueue_in(&self, transaction: &Connection, operation: Operation) -> Result<String> {
        let valid = operation.validate()?;
        self.store.write_in(transaction, |txn| {
            let owner = txn.app_owner(&self.name)?;
            txn.enqueue(&owner, &valid)
        })
    }

    /// A runner that sends HTTP operations through `transport`.
    pub fn runner(&self, transport: impl Transport) -> Runner {
        Runner::new(self.clone(), Some(Arc::new(transport)))
    }

    /// A runner for the app's own [handlers](Runner::handler) alone. HTTP operations wait.
    pub fn runner_without_transport(&self) -> Runner {
        Runner::new(self.clone(), None)
    }

    /// Says that the account has a login, which ends "needs login". Runners fetch its credentials
    /// afresh. A new account needs no call.
    pub async fn sign_in(&self) -> Result<()> {
        self.write(|txn, name| txn.sign_in(name)).await
    }

    /// Cancels the account's running attempts, and sends nothing of it until it signs in again.
    /// If [push registration](crate::push) is for this account, that signs out too.
    pub async fn sign_out(&self, unsent: Unsent) -> Result<SignOutReport> {
        let name = self.name.clone();
        let (unsent, maybe_applied) =
            self.store.write_alone(move |txn| txn.sign_out(&name, unsent)).await?;
        Ok(SignOutReport { unsent, maybe_applied })
    }

    /// Ends every backoff of the account, as for a "send now" button. A delay that the app set, and
    /// a pause that a server asked for, stay.
    pub async fn send_now(&self) -> Result<()> {
        self.write(|txn, name| txn.send_now(name)).await
    }

    /// Has every run of this account collect from `source`, in place of any earlier one. Attach it
    /// at each start.
    pub async fn attach_source(&self, source: impl Source) -> Result<()> {
        let old = self.host().source(&self.name);
        let changed = AtomicU64::new(old.map_or(0, |old| old.changed.load(Ordering::SeqCst)));
        let attached = Attached { source: Box::new(source), changed };
        lock(&self.host().sources).insert(self.name.to_string(), Arc::new(attached));
        self.source_changed().await
    }

    /// Says that the app has committed rows to the source, which asks for a run. If the call is
    /// lost, the next run or [sweep](crate::Outbox::sweep) finds them.
    pub async fn source_changed(&self) -> Result<()> {
        if let Some(attached) = self.host().source(&self.name) {
            attached.changed.fetch_add(1, Ordering::SeqCst);
        }
        self.host().signal(1);
        self.write(|txn, name| txn.app_owner(name).map(|owner| txn.wake(&owner, Conditions::NONE)))
            .await
    }

    pub(crate) fn shared_name(&self) -> Arc<str> {
        self.name.clone()
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub(crate) fn host(&self) -> &Host {
        &self.store.host
    }

    pub(crate) fn read<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Txn<'_>, &str) -> Result<T> + Send + 'static,
    {
        let name = self.name.clone();
        self.store.read(move |txn| work(txn, &name))
    }

    pub(crate) fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Txn<'_>, &str) -> Result<T> + Send + 'static,
    {
        let name = self.name.clone();
        self.store.write(move |txn| work(txn, &name))
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name).finish()
    }
}
