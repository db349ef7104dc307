//! One step of a run, in one transaction: settle what has ended, take back dead leases, wake due
//! timers, claim, and say when to step next. Each part is bounded.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::accounts::{Login, LoginEvent, Owner};
use super::claim::{Parcel, Plan};
use super::outlook::{Survey, Tally};
use super::phase::Phase;
use super::row::Bucket;
use super::settle::Settlement;
use super::timeline::Now;
use super::txn::Txn;
use crate::clock::millis;
use crate::conditions::Conditions;
use crate::error::Result;
use crate::wake::Wake;

/// The most timers or leases of one bucket that a step handles, and the receipts that it prunes.
const CHUNK: usize = 256;
/// How long a source that failed is left alone.
pub(crate) const SOURCE_RETRY: Duration = Duration::from_secs(30);

pub(crate) struct Step {
    pub(crate) account: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) begins_run: bool,
    pub(crate) settled: Arc<Vec<Settlement>>,
    pub(crate) login_events: Vec<(i64, LoginEvent)>,
    pub(crate) slots: usize,
    /// The session that the runner's credentials belong to; `Some(None)` if it has yet to fetch them.
    pub(crate) credentials: Option<Option<i64>>,
    pub(crate) close: Close,
    pub(crate) source_failed: bool,
    /// What the step before found.
    pub(crate) last_receipt: i64,
    /// Gates that this run has already marked as unhandled. Marking them once keeps two runners
    /// with different handlers from waking each other for ever.
    pub(crate) marked: BTreeSet<i64>,
}

/// When the step ends the run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Close {
    No,
    IfNothingIsDue,
    IfNothingWaits,
    Now,
}

#[derive(Default)]
pub(crate) struct Stepped {
    pub(crate) parcels: Vec<Parcel>,
    pub(crate) session: i64,
    /// Attempts of sessions before this one are to be cancelled.
    pub(crate) cancels_before: i64,
    /// Work is ready, and only credentials are missing.
    pub(crate) wants_credentials: bool,
    /// The uptime of the next step, unless something happens sooner.
    pub(crate) next_step: Option<Duration>,
    /// Set if the run has ended.
    pub(crate) next_runs: Option<Vec<Wake>>,
    pub(crate) delivered: u64,
    pub(crate) last_receipt: i64,
    pub(crate) marked: BTreeSet<i64>,
    /// Whether this step counts among the host's changes.
    pub(crate) wrote: bool,
}

impl Txn<'_> {
    pub(crate) fn step(&mut self, step: Step) -> Result<Stepped> {
        // Leases count from now, not from the start of a long import in the same group.
        self.now = Now::read(self.db, || self.host.clock.now())?;
        let writes = self.effects.writes;
        let mut owner = self.owner(&step.account)?;
        let mut stepped = Stepped { marked: step.marked.clone(), ..Stepped::default() };
        if step.begins_run {
            self.next_generation(&mut owner)?;
        }
        if step.begins_run || step.last_receipt != self.last_receipt(owner.id)? {
            // Another connection may have left receipts that the callbacks have not seen.
            self.pending.unconfirmed.insert(owner.id);
        }
        stepped.delivered = self.settle_all(&step.settled, &step.plan)?;
        stepped.last_receipt = self.last_receipt(owner.id)?;
        // What a callback enqueues is then claimed by this very step.
        self.confirm_receipts()?;
        // A 401 to push registration is about the app's account, not the reserved one.
        for event in step.login_events.iter().filter(|_| step.plan.push.is_none()) {
            self.note_login(&mut owner, event, &step.plan.retry)?;
        }
        if step.begins_run || !step.settled.is_empty() {
            self.prune(&owner, CHUNK.max(2 * step.settled.len()))?;
        }
        (stepped.session, stepped.cancels_before) = (owner.session, owner.cancels_before);

        let conditions = self.host.conditions();
        if step.slots > 0 {
            let mut survey = self.survey(&owner)?;
            self.mark_unhandled(&mut survey, &step.plan, &mut stepped.marked)?;
            let ready = self.ready_buckets(&owner, &survey, &step.plan, conditions)?;
            if step.credentials.is_none_or(|session| session == Some(owner.session)) {
                stepped.parcels =
                    self.claim(&owner, &step.plan, &mut survey, &ready, step.slots)?;
            } else {
                stepped.wants_credentials = !ready.is_empty();
            }
        }
        let busy = stepped.wants_credentials || stepped.parcels.len() == step.slots;
        if !busy || step.close == Close::Now {
            self.look_ahead(&mut owner, &step, conditions, &mut stepped)?;
        }
        stepped.wrote = self.effects.writes > writes;
        Ok(stepped)
    }

    fn settle_all(&mut self, settled: &[Settlement], plan: &Plan) -> Result<u64> {
        let (mut gates, mut delivered) = (BTreeMap::new(), 0);
        for settlement in settled {
            let gate = match gates.entry(settlement.claim.row.bucket.gate()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let gate = self.gate(*entry.key())?;
                    entry.insert(gate)
                }
            };
            delivered += u64::from(self.settle(settlement, gate, plan)?);
        }
        Ok(delivered)
    }

    fn mark_unhandled(
        &mut self,
        survey: &mut Survey,
        plan: &Plan,
        marked: &mut BTreeSet<i64>,
    ) -> Result<()> {
        for gate in survey.gates.values_mut() {
            let unhandled = !plan.can_send(self.host, gate);
            if !unhandled || marked.insert(gate.id) {
                self.change_gate(gate, |state| state.unhandled = unhandled)?;
            }
        }
        Ok(())
    }

    /// Takes back dead leases and wakes due timers; answers the buckets that can be claimed from.
    fn ready_buckets(
        &mut self,
        owner: &Owner,
        survey: &Survey,
        plan: &Plan,
        conditions: Conditions,
    ) -> Result<Vec<Bucket>> {
        let now = self.now.at;
        let mut ready = BTreeSet::new();
        for (Tally { phase, bucket, .. }, gate) in survey.unfinished() {
            let open = owner.login == Login::Usable
                && owner.fetch_at <= now
                && conditions.contains(bucket.needs())
                && gate.state.opens_at(true) <= now
                && plan.can_send(self.host, gate);
            let mut has_ready = phase == Phase::Ready;
            if phase == Phase::Sending {
                for (_, seq) in self.front(bucket, phase, now, CHUNK)? {
                    self.recover(seq)?;
                    has_ready = true;
                }
            } else if open && phase.is_timer() {
                for (_, seq) in self.front(bucket, phase, now, CHUNK)? {
                    self.move_to(&mut self.row(seq)?, Phase::Ready)?;
                    has_ready = true;
                }
            }
            if open && has_ready {
                ready.insert(bucket);
            }
        }
        Ok(ready.into_iter().collect())
    }

    fn look_ahead(
        &mut self,
        owner: &mut Owner,
        step: &Step,
        conditions: Conditions,
        stepped: &mut Stepped,
    ) -> Result<()> {
        let host = self.host;
        let mut outlook = self.outlook(owner, |gate| step.plan.can_send(host, gate))?;
        let possible = outlook.iter().filter(|(needs, _)| conditions.contains(**needs));
        let due = possible.map(|(_, due)| *due).min();
        stepped.next_step = due.map(|due| self.now.uptime_at(due));
        let closes = match step.close {
            Close::No => false,
            Close::IfNothingIsDue => {
                stepped.parcels.is_empty() && due.is_none_or(|due| due > self.now.at)
            }
            Close::IfNothingWaits => due.is_none(),
            Close::Now => true,
        };
        if closes {
            // This shares a transaction with the last empty read: whatever is enqueued later sees
            // the new generation, and so asks for another run.
            self.next_generation(owner)?;
            if step.source_failed {
                let retry = self.now.at + millis(SOURCE_RETRY);
                outlook
                    .entry(Conditions::NONE)
                    .and_modify(|due| *due = retry.min(*due))
                    .or_insert(retry);
            }
            let wakes = self.wakes(owner, outlook);
            wakes.iter().for_each(|wake| self.ask(wake.clone(), false));
            stepped.next_runs = Some(wakes);
        }
        Ok(())
    }

    fn next_generation(&mut self, owner: &mut Owner) -> Result<()> {
        owner.generation += 1;
        let sql = "UPDATE sendoff_accounts SET generation = ?, last_run_wall = ? WHERE id = ?";
        self.update_account(sql, [owner.generation, self.now.wall, owner.id])
    }
}
