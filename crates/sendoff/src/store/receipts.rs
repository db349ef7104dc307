//! Receipts, and the durable cursors through which the app reads them at least once.

use rusqlite::params;

use super::accounts::Owner;
use super::phase::Phase;
use super::txn::Txn;
use crate::clock::date;
use crate::error::{Error, ErrorKind, Result};
use crate::guard::{lock, shielded};
use crate::host::ReceiptCallback;
use crate::operation::check_name;
use crate::report::ErrorReport;
use crate::text::chain;
use crate::view::Receipt;

/// A page of receipts ends early once its replies pass this many bytes.
const PAGE_BYTES: usize = 8 << 20;

impl Txn<'_> {
    /// Up to `limit` receipts with numbers above `after`.
    pub(crate) fn receipts(&self, owner: &Owner, after: i64, limit: usize) -> Result<Vec<Receipt>> {
        let sql = "SELECT seq, receipt, id, subject, version, phase, mark_at, successor, ended_wall
            FROM sendoff_operations WHERE account = ? AND receipt > ? ORDER BY receipt";
        let rows = self.some(sql, [owner.id, after], limit, |row| {
            let receipt = Receipt {
                number: row.get::<_, i64>(1)?.unsigned_abs(),
                id: row.get(2)?,
                account: owner.name.clone(),
                subject: row.get(3)?,
                version: row.get(4)?,
                state: row.get::<_, Phase>(5)?.state(),
                maybe_applied: row.get::<_, Option<i64>>(6)?.is_some(),
                superseded_by: row.get(7)?,
                reply: None,
                ended_at: date(row.get(8)?),
            };
            Ok((row.get(0)?, receipt))
        })?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        for (seq, receipt) in rows {
            let reply = self.reply(seq)?;
            bytes += reply.as_ref().map_or(0, |reply| reply.body.len());
            page.push(Receipt { reply, ..receipt });
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// The receipt of the operation, if it has ended.
    pub(crate) fn receipt(&self, account: &str, id: &str) -> Result<Option<Receipt>> {
        let row = self.named(account, id)?;
        let sql = "SELECT receipt FROM sendoff_operations WHERE seq = ?";
        let Some(number) = self.value::<i64>(sql, [row.seq])? else { return Ok(None) };
        Ok(self.receipts(&self.owner_by_id(row.account)?, number - 1, 1)?.pop())
    }

    /// A new cursor starts before the oldest receipt that is kept.
    pub(crate) fn register_cursor(&mut self, owner: &Owner, name: &str) -> Result<()> {
        check_name("cursor's name", name)?;
        self.pending.unconfirmed.insert(owner.id);
        let sql = "INSERT OR IGNORE INTO sendoff_cursors VALUES (?, ?, 0)";
        self.execute(sql, params![owner.id, name]).map(drop)
    }

    pub(crate) fn cursor(&self, owner: &Owner, name: &str) -> Result<i64> {
        let sql = "SELECT receipt FROM sendoff_cursors WHERE account = ? AND name = ?";
        let position = self.value(sql, params![owner.id, name])?;
        position
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no cursor {name:?}")))
    }

    pub(crate) fn acknowledge(&mut self, owner: &Owner, name: &str, number: i64) -> Result<()> {
        if number > self.last_receipt(owner.id)? {
            return Err(Error::invalid(format!("there is no receipt {number} yet")));
        }
        if number > self.cursor(owner, name)? {
            let sql = "UPDATE sendoff_cursors SET receipt = ? WHERE account = ? AND name = ?";
            self.execute(sql, params![number, owner.id, name])?;
        }
        Ok(())
    }

    pub(crate) fn remove_cursor(&mut self, owner: &Owner, name: &str) -> Result<()> {
        let sql = "DELETE FROM sendoff_cursors WHERE account = ? AND name = ?";
        self.execute(sql, params![owner.id, name]).map(drop)
    }

    /// Hands new receipts to the app's callbacks, inside this transaction.
    pub(super) fn confirm_receipts(&mut self) -> Result<()> {
        let callbacks = lock(&self.host.receipt_callbacks).clone();
        let accounts = std::mem::take(&mut self.pending.unconfirmed);
        if callbacks.is_empty() {
            return Ok(());
        }
        // A callback may enqueue, which reads the counts.
        self.flush()?;
        for account in accounts {
            let owner = self.owner_by_id(account)?;
            for (name, callback) in callbacks.get(&owner.name).into_iter().flatten() {
                self.confirm(&owner, name, callback)?;
            }
        }
        Ok(())
    }

    /// A callback that fails leaves its cursor at that receipt, and gets it again later. The
    /// delivery itself is recorded all the same, or the operation would be sent again.
    fn confirm(&mut self, owner: &Owner, name: &str, callback: &ReceiptCallback) -> Result<()> {
        let sql = "SELECT receipt FROM sendoff_cursors WHERE account = ? AND name = ?";
        let Some(mut done) = self.value::<i64>(sql, params![owner.id, name])? else {
            return Ok(());
        };
        'pages: loop {
            let page = self.receipts(owner, done, 256)?;
            if page.is_empty() {
                break;
            }
            for receipt in page {
                let confirmed =
                    self.atomically(|txn| match shielded(|| callback(txn.db, &receipt)) {
                        Some(result) => result.map_err(|error| Error::invalid(chain(&*error))),
                        None => Err(Error::invalid("the callback panicked")),
                    });
                match confirmed {
                    Ok(()) => done = receipt.number.cast_signed(),
                    Err(_) if self.db.is_autocommit() => return Err(super::rolled_back()),
                    Err(error) => {
                        let report = ErrorReport::new(
                            "receipt-callback-failed",
                            &owner.name,
                            error.to_string(),
                        );
                        self.report(ErrorReport { operation: Some(receipt.id), ..report });
                        break 'pages;
                    }
                }
            }
        }
        self.acknowledge(owner, name, done)
    }
}
