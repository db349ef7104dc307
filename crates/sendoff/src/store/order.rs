//! Lanes, unique keys and dependencies. Readiness is kept on write, so claiming never looks at a
//! blocked operation. An operation only ever waits for earlier ones, so there can be no cycle.

use rusqlite::params;

use super::phase::Phase;
use super::row::Row;
use super::txn::Txn;
use crate::error::Result;
use crate::report::{ErrorReport, Measure};
use crate::state::State;

/// What keeps an operation from going.
pub(super) struct Blocker {
    /// `Lane`, `Dependency` or `DependencyFailed`.
    pub(super) phase: Phase,
    pub(super) id: String,
}

impl Txn<'_> {
    /// The first unfinished operation of the row's lane after `seq`.
    pub(super) fn next_in_lane(&self, row: &Row, seq: i64) -> Result<Option<(i64, String)>> {
        let Some(lane) = &row.lane else { return Ok(None) };
        let sql = "SELECT seq, id FROM sendoff_operations INDEXED BY sendoff_by_lane
            WHERE account = ? AND lane = ? AND receipt IS NULL AND seq > ? ORDER BY seq LIMIT 1";
        self.first(sql, params![row.account, lane, seq], |row| row.try_into())
    }

    fn first_with_key(&self, row: &Row) -> Result<Option<(i64, String)>> {
        let Some(key) = &row.unique_key else { return Ok(None) };
        let sql = "SELECT seq, id FROM sendoff_operations INDEXED BY sendoff_by_unique_key
            WHERE account = ? AND unique_key = ? AND receipt IS NULL ORDER BY seq LIMIT 1";
        self.first(sql, params![row.account, key], |row| row.try_into())
    }

    pub(super) fn blocker(&self, row: &Row) -> Result<Option<Blocker>> {
        let outside = self.blocker_outside_lane(row)?;
        if outside.as_ref().is_some_and(|blocker| blocker.phase == Phase::DependencyFailed) {
            return Ok(outside);
        }
        let head = self.next_in_lane(row, 0)?.filter(|(seq, _)| *seq < row.seq);
        Ok(head.map(|(_, id)| Blocker { phase: Phase::Lane, id }).or(outside))
    }

    pub(super) fn blocker_outside_lane(&self, row: &Row) -> Result<Option<Blocker>> {
        if row.has_edges {
            let sql =
                "SELECT phase, id FROM sendoff_edges JOIN sendoff_operations ON seq = dependency
                WHERE waiter = ? AND phase <> 20 ORDER BY phase < 20, seq LIMIT 1";
            let found = self.first(sql, [row.seq], |row| <(Phase, String)>::try_from(row))?;
            if let Some((phase, id)) = found {
                let phase =
                    if phase.is_ended() { Phase::DependencyFailed } else { Phase::Dependency };
                return Ok(Some(Blocker { phase, id }));
            }
        }
        let head = self.first_with_key(row)?.filter(|(seq, _)| *seq < row.seq);
        Ok(head.map(|(_, id)| Blocker { phase: Phase::Dependency, id }))
    }

    /// The phase of a row that nothing blocks.
    pub(super) fn free_phase(&self, row: &Row) -> Phase {
        if row.wait_until > self.now.at { row.wait_phase } else { Phase::Ready }
    }

    /// Saves a row that is to be queued, in whichever phase its blockers and its wait give it.
    pub(super) fn requeue(&mut self, row: &mut Row) -> Result<()> {
        match self.blocker(row)? {
            Some(Blocker { phase: Phase::DependencyFailed, id }) => self.hold(
                row,
                Phase::DependencyFailed,
                format!("its dependency {id} was discarded"),
            ),
            Some(blocker) => {
                // It failed in its predecessor's batch, whose backoff is enough for both.
                if matches!(row.wait_phase, Phase::Backoff | Phase::Unreachable) {
                    row.wait_until = 0;
                }
                self.move_to(row, blocker.phase)
            }
            None => self.move_to(row, self.free_phase(row)),
        }
    }

    pub(super) fn hold(&mut self, row: &mut Row, phase: Phase, cause: String) -> Result<()> {
        row.cause = Some(cause);
        self.move_to(row, phase)?;
        if let Some(reason) = phase.reason() {
            self.measure(Measure::Held(reason));
        }
        self.report_failure("operation-held", row)
    }

    pub(super) fn report_failure(&mut self, label: &'static str, row: &Row) -> Result<()> {
        let owner = self.owner_by_id(row.account)?;
        let mut report =
            ErrorReport::new(label, &owner.name, row.cause.clone().unwrap_or_default());
        if owner.is_reserved() {
            report.label = if row.phase.state() == State::Held {
                "push-failed"
            } else {
                "push-attempt-failed"
            };
            report.account = self.push_account_of(row)?.unwrap_or(owner.name);
            report.provider.clone_from(&row.subject);
        }
        self.report(ErrorReport {
            operation: Some(row.id.clone()),
            attempt: Some(row.attempts),
            state: Some(row.phase.state()),
            reason: row.phase.reason(),
            ..report
        });
        Ok(())
    }

    /// Ends the operation, and lets go of whatever waited for it.
    pub(super) fn end(&mut self, row: &mut Row, phase: Phase) -> Result<()> {
        self.seal(row, phase)?;
        if let Some(lane) = row.lane.as_ref().filter(|_| phase == Phase::Delivered) {
            let sql = "INSERT OR REPLACE INTO sendoff_lanes VALUES (?, ?, ?)";
            self.execute(sql, params![row.account, lane, row.seq])?;
        }
        let mut waiting = self.dependants(row.seq)?;
        waiting.extend(self.next_in_lane(row, 0)?.map(|(seq, _)| seq));
        waiting.extend(self.first_with_key(row)?.map(|(seq, _)| seq));
        for seq in waiting {
            let mut waiter = self.row(seq)?;
            if waiter.phase.is_blocked() {
                self.requeue(&mut waiter)?;
            }
        }
        Ok(())
    }

    fn dependants(&mut self, seq: i64) -> Result<Vec<i64>> {
        if self.known.has_edges.is_none() {
            self.known.has_edges = self.value("SELECT EXISTS (SELECT 1 FROM sendoff_edges)", [])?;
        }
        if self.known.has_edges == Some(false) {
            return Ok(Vec::new());
        }
        self.all("SELECT waiter FROM sendoff_edges WHERE dependency = ?", [seq], |row| row.get(0))
    }

    pub(super) fn has_dependants(&self, seq: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM sendoff_edges WHERE dependency = ? LIMIT 1";
        Ok(self.value::<i64>(sql, [seq])?.is_some())
    }

    /// The operation that the app's `named` stands for among the row's dependencies; without a
    /// name, the last delivered one of its lane.
    pub(super) fn predecessor(&self, row: &Row, named: Option<&str>) -> Result<Option<i64>> {
        match named {
            Some(named) => {
                let sql = "SELECT dependency FROM sendoff_edges WHERE waiter = ? AND named = ?";
                self.value(sql, params![row.seq, named])
            }
            None => {
                let sql = "SELECT seq FROM sendoff_lanes WHERE account = ? AND lane = ?";
                self.value(sql, params![row.account, row.lane])
            }
        }
    }
}
