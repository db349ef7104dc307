//! Pruning old receipts, in small steps. Only ended operations are ever deleted, and none that a
//! dependant, a lane or a cursor has yet to use.

use rusqlite::params;

use super::accounts::Owner;
use super::row::Row;
use super::txn::Txn;
use crate::clock::millis;
use crate::error::Result;

impl Txn<'_> {
    /// Answers how many receipts it pruned, which is `limit` if there may be more.
    pub(super) fn prune(&mut self, owner: &Owner, limit: usize) -> Result<usize> {
        let cutoff = self.now.proven() - millis(self.host.receipt_retention);
        let (mut pruned, mut last, mut read_up_to) = (0, 0, None);
        while pruned < limit {
            let sql = "SELECT seq, receipt, ended_at FROM sendoff_operations
                WHERE account = ? AND receipt > ? ORDER BY receipt LIMIT 1";
            let oldest =
                self.first(sql, [owner.id, last], |row| <(i64, i64, i64)>::try_from(row))?;
            let Some((seq, receipt, _)) = oldest.filter(|oldest| oldest.2 < cutoff) else { break };
            if read_up_to.is_none() {
                let sql = "SELECT min(receipt) FROM sendoff_cursors WHERE account = ?";
                read_up_to = Some(self.value(sql, [owner.id])?.unwrap_or(i64::MAX));
            }
            if Some(receipt) > read_up_to {
                break;
            }
            last = receipt;
            let row = self.row(seq)?;
            if !self.is_needed(&row)? {
                self.delete(&row)?;
                pruned += 1;
            }
        }
        Ok(pruned)
    }

    /// One step for every account.
    pub(crate) fn prune_all(&mut self, limit: usize) -> Result<usize> {
        self.all_owners()?
            .iter()
            .try_fold(0, |pruned, owner| Ok(pruned + self.prune(owner, limit)?))
    }

    fn is_needed(&self, row: &Row) -> Result<bool> {
        let feeds_lane =
            self.next_in_lane(row, 0)?.is_some() && self.predecessor(row, None)? == Some(row.seq);
        Ok(feeds_lane || self.has_dependants(row.seq)?)
    }

    fn delete(&mut self, row: &Row) -> Result<()> {
        self.execute(
            "DELETE FROM sendoff_operations WHERE seq = ? AND receipt IS NOT NULL",
            [row.seq],
        )?;
        self.execute("DELETE FROM sendoff_attempts WHERE seq = ?", [row.seq])?;
        self.drop_reply(row.seq)?;
        let sql = "DELETE FROM sendoff_lanes WHERE account = ? AND lane = ? AND seq = ?";
        self.execute(sql, params![row.account, row.lane, row.seq])?;
        self.tally(row.account, row.phase, 0, -1);
        Ok(())
    }
}
