//! Settling: recording what an attempt met. A result counts only while its claim stands.

use std::sync::Arc;

use super::claim::{Claim, Plan, because};
use super::gate::Gate;
use super::phase::Phase;
use super::push::BIND;
use super::row::Row;
use super::timeline::Stamp;
use super::txn::Txn;
use crate::clock::millis;
use crate::error::Result;
use crate::outcome::{Evidence, Outcome};
use crate::state::OutcomeKind;

#[derive(Clone)]
pub(crate) struct Settlement {
    pub(crate) claim: Arc<Claim>,
    pub(crate) outcome: Outcome,
    /// Milliseconds.
    pub(crate) took: i64,
    /// False for the rest of a batch that failed as a whole: that is one failure, not many.
    pub(crate) tells_of_server: bool,
}

impl Txn<'_> {
    /// While a claim stands, nothing but a restore's mark changes its row.
    pub(super) fn still_claimed(&self, claim: &Claim) -> Result<Option<Row>> {
        let sql = "SELECT mark_at, mark_wall FROM sendoff_operations
            WHERE seq = ? AND account = ? AND claim = ? AND phase = 7";
        let Row { seq, account, claim: number, .. } = claim.row;
        let mark = self.first(sql, [seq, account, number], |row| row.try_into())?;
        Ok(mark.map(|(at, wall)| Row { mark: Some(Stamp { at, wall }), ..claim.row.clone() }))
    }

    /// Answers whether it confirmed the operation, which a late result never does.
    pub(super) fn settle(
        &mut self,
        settlement: &Settlement,
        gate: &mut Gate,
        plan: &Plan,
    ) -> Result<bool> {
        let Settlement { claim, outcome, took, .. } = settlement;
        let Some(mut row) = self.still_claimed(claim)? else { return Ok(false) };
        self.tell_gate(settlement, gate, plan)?;
        self.remember(&mut row, outcome, *took)?;
        let is_bind = claim.spec.kind.as_ref().is_some_and(|kind| kind.starts_with(BIND));
        if let Some(schedule) = plan.push.as_ref().filter(|_| is_bind) {
            self.settle_bind(&mut row, outcome, schedule)?;
        } else if outcome.kind == OutcomeKind::Delivered {
            self.put_reply(row.seq, outcome.reply.as_ref())?;
            self.end(&mut row, Phase::Delivered)?;
        } else {
            self.fail(&mut row, settlement, plan)?;
        }
        Ok(outcome.kind == OutcomeKind::Delivered)
    }

    fn fail(&mut self, row: &mut Row, settlement: &Settlement, plan: &Plan) -> Result<()> {
        use OutcomeKind::*;
        let Settlement { claim, outcome, took, .. } = settlement;
        let applied = matches!(outcome.kind, Maybe | Cancelled | Expired);
        if !applied && (claim.repeat_age.is_none() || outcome.evidence == Evidence::NeverApplied) {
            row.mark = None;
        }
        row.guarded |= outcome.evidence == Evidence::InFlight;
        row.conflicts += u32::from(outcome.evidence == Evidence::StillRunning);
        let spends = matches!(outcome.kind, Retry | Maybe);
        if spends {
            row.spent = row.spent.saturating_add(1);
            row.failing += took;
        }
        if outcome.kind == Skipped {
            row.attempts = row.attempts.saturating_sub(1);
        }

        let retry = &claim.settings.retry;
        let risk = self.replay_risk(row, &claim.settings, plan).filter(|_| applied);
        let hold = match outcome.kind {
            Conflict => Some(Phase::Conflict),
            Rejected => Some(Phase::Rejected),
            Expired => Some(Phase::OutcomeUnknown),
            _ if risk.is_some() => Some(Phase::OutcomeUnknown),
            _ if !spends => None,
            _ if retry.max_attempts.is_some_and(|most| row.spent >= most) => {
                Some(Phase::TooManyAttempts)
            }
            _ if row.failing >= millis(retry.max_age.0) => Some(Phase::TooOld),
            _ => None,
        };
        let backs_off = hold.is_none() && (spends || outcome.kind == Unreachable);
        let backoff =
            if backs_off { retry.pick(row.attempts, self.host.random.fraction()) } else { 0 };
        let pause = outcome.retry_after.filter(|_| spends || backs_off).map(millis);
        let wait = backoff.max(pause.unwrap_or(0));
        row.wait_until = if wait == 0 { 0 } else { self.now.at + wait };
        row.wait_phase = match pause {
            // The gate keeps a busy server's pause, so the longer wait is ours to end.
            Some(pause) if pause < backoff && outcome.evidence == Evidence::ServerBusy => {
                Phase::Backoff
            }
            Some(_) => Phase::RetryAfter,
            None if lacked_network(outcome) => Phase::Unreachable,
            None => Phase::Backoff,
        };
        if spends {
            // Only planned waits count as failing: the device may be off or offline beyond them.
            row.failing += wait;
        }

        if let Some(phase) = hold {
            self.put_reply(row.seq, outcome.reply.as_ref())?;
            let risk = risk.filter(|_| outcome.kind != Expired);
            let cause =
                risk.map_or_else(|| outcome.cause.clone(), |risk| because(&outcome.cause, risk));
            return self.hold(row, phase, cause);
        }
        self.requeue(row)?;
        if matches!(outcome.kind, Skipped | Cancelled) || !settlement.tells_of_server {
            return Ok(());
        }
        self.report_failure("attempt-failed", row)
    }

    fn tell_gate(&mut self, settlement: &Settlement, gate: &mut Gate, plan: &Plan) -> Result<()> {
        use OutcomeKind::*;
        let Settlement { claim, outcome, tells_of_server, .. } = settlement;
        let (now, random) = (self.now.at, &self.host.random);
        let backoff = claim.endpoint.as_ref().and_then(|endpoint| endpoint.promises.retry.as_ref());
        let next_probe =
            |failures| now + backoff.unwrap_or(&plan.retry).pick(failures, random.fraction());
        self.change_gate(gate, |state| {
            if claim.probe.is_some() {
                state.probe_returned();
            }
            if let Some(pause) =
                outcome.retry_after.filter(|_| outcome.evidence == Evidence::ServerBusy)
            {
                state.closed_until = state.closed_until.max(now + millis(pause));
            }
            match outcome.kind {
                _ if !tells_of_server => {}
                Delivered | Conflict | Rejected | Expired => state.answered(),
                Maybe if outcome.evidence == Evidence::InFlight => state.answered(),
                Unreachable | Retry | Maybe => {
                    state.unreachable = lacked_network(outcome);
                    state.failed(claim.row.seq, claim.probe, next_probe);
                }
                Unauthorized | Cancelled | Skipped => {}
            }
        })
    }

    /// Takes back an operation whose lease has run out. Its mark stays.
    pub(super) fn recover(&mut self, seq: i64) -> Result<()> {
        let mut row = self.row(seq)?;
        let outcome = Outcome::maybe("the attempt's process died or froze");
        let took = row.wait_until - row.claimed_at;
        self.remember(&mut row, &outcome, took)?;
        (row.spent, row.wait_until) = (row.spent.saturating_add(1), 0);
        self.requeue(&mut row)?;
        self.report_failure("attempt-failed", &row)
    }
}

/// Whether a better network could have changed the outcome.
fn lacked_network(outcome: &Outcome) -> bool {
    outcome.kind == OutcomeKind::Unreachable
        || (outcome.kind == OutcomeKind::Maybe && outcome.reply.is_none())
}
