//! Learning what became of operations.

use std::sync::Arc;

use rusqlite::Connection;

use super::Account;
use crate::error::{BoxError, Result};
use crate::guard::lock;
use crate::store::Txn;
use crate::view::Receipt;
use crate::watch::Watch;

/// The most receipts that [`Cursor::next`] answers at once.
const PAGE: usize = 256;

fn position(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

impl Account {
    /// Up to `limit` of the kept receipts whose numbers are above `after`, oldest first. A page
    /// with large replies may be shorter.
    pub async fn receipts(&self, after: u64, limit: usize) -> Result<Vec<Receipt>> {
        self.read(move |txn, name| match txn.find_owner(name)? {
            Some(owner) => txn.receipts(&owner, position(after), limit),
            None => Ok(Vec::new()),
        })
        .await
    }

    /// Waits until the operation has ended. A held operation has not: it waits for a decision.
    pub async fn ended(&self, id: &str) -> Result<Receipt> {
        let (name, id) = (self.name.clone(), id.to_owned());
        let mut watch = Watch::new(self.store.clone(), move |txn| txn.receipt(&name, &id));
        loop {
            if let Some(receipt) = watch.next().await? {
                return Ok(receipt);
            }
        }
    }

    /// The durable cursor of this name. A new one starts at the oldest kept receipt. No receipt is
    /// pruned before every cursor has acknowledged it.
    pub async fn cursor(&self, name: &str) -> Result<Cursor> {
        let cursor = Cursor { account: self.clone(), name: name.into() };
        let name = cursor.name.clone();
        self.write(move |txn, account| {
            let owner = txn.app_owner(account)?;
            txn.register_cursor(&owner, &name)
        })
        .await?;
        Ok(cursor)
    }

    /// Calls `confirm` for each receipt inside the transaction that records it, so that the app's
    /// own tables on the outbox's file change together with the outbox. Register it at each start.
    /// Superseded and discarded operations leave receipts too, so check [`Receipt::state`].
    ///
    /// It is a [cursor](Self::cursor) called `name`, so it also gets, at a runner's next step, what
    /// ended on another connection or while it was not registered. If it fails, its writes are
    /// undone, the failure is reported, and it gets the same receipt again at the next run or
    /// receipt. It runs on the store's thread: it may call [`enqueue_in`](Self::enqueue_in), but must
    /// not wait for the outbox or end the transaction.
    pub async fn on_receipt<F>(&self, name: &str, confirm: F) -> Result<()>
    where
        F: Fn(&Connection, &Receipt) -> Result<(), BoxError> + Send + Sync + 'static,
    {
        let name = name.to_owned();
        self.write(move |txn, account| {
            let owner = txn.app_owner(account)?;
            txn.register_cursor(&owner, &name)?;
            let mut callbacks = lock(&txn.host.receipt_callbacks);
            callbacks.entry(owner.name).or_default().insert(name, Arc::new(confirm));
            Ok(())
        })
        .await
    }
}

/// A named, durable place in an account's receipts. Each receipt is read at least once: read, apply
/// it to the app's own data, then acknowledge.
#[derive(Clone, Debug)]
pub struct Cursor {
    account: Account,
    name: Arc<str>,
}

impl Cursor {
    fn page(&self, limit: usize) -> impl Fn(&mut Txn<'_>) -> Result<Vec<Receipt>> + use<> {
        let (account, name) = (self.account.name.clone(), self.name.clone());
        move |txn| {
            let owner = txn.owner(&account)?;
            txn.receipts(&owner, txn.cursor(&owner, &name)?, limit)
        }
    }

    /// Up to `limit` receipts that are not acknowledged, oldest first.
    pub async fn read(&self, limit: usize) -> Result<Vec<Receipt>> {
        self.account.store.read(self.page(limit)).await
    }

    /// Like [`read`](Self::read), but waits until there is at least one.
    pub async fn next(&self) -> Result<Vec<Receipt>> {
        let mut watch = Watch::new(self.account.store.clone(), self.page(PAGE));
        loop {
            let receipts = watch.next().await?;
            if !receipts.is_empty() {
                return Ok(receipts);
            }
        }
    }

    /// Moves the cursor past the receipt with this [number](Receipt::number), and all before it.
    pub async fn acknowledge(&self, number: u64) -> Result<()> {
        let name = self.name.clone();
        self.account
            .write(move |txn, account| {
                let owner = txn.owner(account)?;
                txn.acknowledge(&owner, &name, position(number))
            })
            .await
    }

    /// Deletes the cursor, so that it keeps no receipt from being pruned.
    pub async fn remove(self) -> Result<()> {
        let name = self.name;
        self.account
            .write(move |txn, account| {
                let owner = txn.owner(account)?;
                txn.remove_cursor(&owner, &name)
            })
            .await
    }
}
