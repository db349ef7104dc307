//! Gates protect a server from one account's backlog.
//!
//! `Retry-After` closes a gate. Failures of several different operations in a row narrow it to one
//! probe at a time, and any real answer opens it again. Probes come from two turns, each with its
//! own backoff: one rotates through everything that is ready, and one is kept for operations that
//! the server has never failed, so that a few bad operations cannot make a new one wait.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::accounts::Owner;
use super::payload::{from_json, to_json};
use super::row::Bucket;
use super::txn::Txn;
use crate::error::{Error, Result};

/// How many different operations must fail in a row to narrow a gate.
const NARROW_AFTER: usize = 5;
/// How many more may then fail their first try before that turn slows down: a dozen bad operations
/// are not yet a dead server.
const BENEFIT_OF_DOUBT: u32 = 8;

#[derive(Clone)]
pub(super) struct Gate {
    pub(super) id: i64,
    pub(super) route: String,
    pub(super) state: GateState,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct GateState {
    pub(super) closed_until: i64,
    /// The operations that have failed since the last real answer.
    suspects: Vec<i64>,
    rotation: Turn,
    untried: Turn,
    /// The rank and sequence number of the rotation's last probe.
    last_probe: (i64, i64),
    /// The lease of the probe that is out.
    probing_until: i64,
    /// The last failure was for want of a connection.
    pub(super) unreachable: bool,
    /// The last run could not send to this route.
    pub(super) unhandled: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Turn {
    failures: u32,
    next_at: i64,
}

/// Which turn a probe was sent on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probe {
    Rotation,
    Untried,
}

impl GateState {
    pub(super) fn is_narrow(&self) -> bool {
        self.suspects.len() >= NARROW_AFTER
    }

    /// When the gate next lets an operation through.
    pub(super) fn opens_at(&self, for_untried: bool) -> i64 {
        if !self.is_narrow() {
            return self.closed_until;
        }
        let untried = if for_untried { self.untried.next_at } else { i64::MAX };
        self.closed_until.max(self.probing_until).max(self.rotation.next_at.min(untried))
    }

    /// The server gave a real answer. A pause that it asked for still holds.
    pub(super) fn answered(&mut self) {
        *self =
            Self { closed_until: self.closed_until, unhandled: self.unhandled, ..Self::default() };
    }

    /// `next_at` gives the time of the next probe after so many failures.
    pub(super) fn failed(&mut self, seq: i64, probe: Option<Probe>, next_at: impl Fn(u32) -> i64) {
        if !self.is_narrow() && !self.suspects.contains(&seq) {
            self.suspects.push(seq);
            if self.is_narrow() {
                self.rotation = Turn { failures: 1, next_at: next_at(1) };
                self.untried = self.rotation;
            }
        } else if let Some(probe) = probe {
            let turn = if probe == Probe::Untried { &mut self.untried } else { &mut self.rotation };
            turn.failures = turn.failures.saturating_add(1);
            let doubt =
                if probe == Probe::Untried && !self.unreachable { BENEFIT_OF_DOUBT } else { 0 };
            turn.next_at = next_at(turn.failures.saturating_sub(doubt).max(1));
        }
    }

    pub(super) fn probe_left(&mut self, lease_end: i64) {
        self.probing_until = lease_end;
    }

    pub(super) fn probe_returned(&mut self) {
        self.probing_until = 0;
    }

    /// Lets the next probe go at once.
    pub(super) fn hurry(&mut self) {
        (self.rotation, self.untried) = Default::default();
    }
}

impl Txn<'_> {
    pub(super) fn gate_id(&mut self, owner: &Owner, route: &str) -> Result<i64> {
        if let Some((account, known, id)) = &self.known.gate
            && (*account, known.as_str()) == (owner.id, route)
        {
            return Ok(*id);
        }
        let sql = "SELECT id FROM sendoff_gates WHERE account = ? AND route = ?";
        let id = match self.value(sql, params![owner.id, route])? {
            Some(id) => id,
            None => {
                let sql = "INSERT INTO sendoff_gates (account, route) VALUES (?, ?)";
                self.execute(sql, params![owner.id, route])?;
                self.db.last_insert_rowid()
            }
        };
        self.known.gate = Some((owner.id, route.to_owned(), id));
        Ok(id)
    }

    pub(super) fn gate(&self, id: i64) -> Result<Gate> {
        let sql = "SELECT route, state FROM sendoff_gates WHERE id = ?";
        let stored = self.first(sql, [id], |row| <(String, Option<String>)>::try_from(row))?;
        let (route, state) = stored.ok_or_else(|| Error::damaged("a gate is missing"))?;
        let state = state.map(|state| from_json("gate", &state)).transpose()?.unwrap_or_default();
        Ok(Gate { id, route, state })
    }

    /// Applies `change`, and writes only if it changed something.
    pub(super) fn change_gate(
        &mut self,
        gate: &mut Gate,
        change: impl FnOnce(&mut GateState),
    ) -> Result<()> {
        let before = gate.state.clone();
        change(&mut gate.state);
        if gate.state != before {
            let state =
                (gate.state != GateState::default()).then(|| to_json(&gate.state)).transpose()?;
            self.execute(
                "UPDATE sendoff_gates SET state = ? WHERE id = ?",
                params![state, gate.id],
            )?;
        }
        Ok(())
    }

    /// A ready operation that the server has never failed, from near one end of the bucket.
    /// The ends take turns.
    pub(super) fn untried(&self, gate: &Gate, bucket: Bucket) -> Result<Option<i64>> {
        let mut ends = [
            "SELECT seq FROM (SELECT seq, spent FROM sendoff_operations INDEXED BY sendoff_by_phase
                WHERE receipt IS NULL AND bucket = ? AND phase = 0 ORDER BY rank, seq LIMIT 64)
            WHERE spent = 0",
            "SELECT seq FROM (SELECT seq, spent FROM sendoff_operations INDEXED BY sendoff_by_phase
                WHERE receipt IS NULL AND bucket = ? AND phase = 0 ORDER BY rank DESC, seq DESC LIMIT 64)
            WHERE spent = 0",
        ];
        ends.rotate_left(gate.state.untried.failures as usize % 2);
        ends.into_iter().find_map(|sql| self.value(sql, [bucket.0]).transpose()).transpose()
    }

    /// The operation to probe a narrow gate with now, from these ready buckets.
    pub(super) fn pick_probe(
        &mut self,
        gate: &mut Gate,
        buckets: &[Bucket],
    ) -> Result<Option<(i64, Probe)>> {
        if gate.state.opens_at(true) > self.now.at {
            return Ok(None);
        }
        if gate.state.untried.next_at <= self.now.at {
            for bucket in buckets {
                if let Some(seq) = self.untried(gate, *bucket)? {
                    return Ok(Some((seq, Probe::Untried)));
                }
            }
        }
        if gate.state.rotation.next_at > self.now.at {
            return Ok(None);
        }
        let last = gate.state.last_probe;
        let mut nearest = Vec::new();
        for bucket in buckets {
            for (sql, values) in [
                (
                    "SELECT rank, seq FROM sendoff_operations INDEXED BY sendoff_by_phase
                    WHERE receipt IS NULL AND bucket = ?1 AND phase = 0 AND rank = ?2 AND seq > ?3
                    ORDER BY seq LIMIT 1",
                    &[bucket.0, last.0, last.1][..],
                ),
                (
                    "SELECT rank, seq FROM sendoff_operations INDEXED BY sendoff_by_phase
                    WHERE receipt IS NULL AND bucket = ?1 AND phase = 0 AND rank > ?2
                    ORDER BY rank, seq LIMIT 1",
                    &[bucket.0, last.0],
                ),
            ] {
                let values = rusqlite::params_from_iter(values);
                nearest.extend(self.first(sql, values, |row| <(i64, i64)>::try_from(row))?);
            }
            nearest.extend(self.front(*bucket, super::Phase::Ready, i64::MAX, 1)?);
        }
        // The first after the last probe, or else round to the very first.
        let Some(next) = nearest.into_iter().min_by_key(|place| (*place <= last, *place)) else {
            return Ok(None);
        };
        self.change_gate(gate, |state| state.last_probe = next)?;
        Ok(Some((next.1, Probe::Rotation)))
    }
}
