//! Claiming. A claim takes a lease and a fresh claim number, and records "may have been applied"
//! before any byte leaves. This is also where a repeat is judged safe or not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::accounts::Owner;
use super::gate::{Gate, Probe};
use super::outlook::Survey;
use super::phase::Phase;
use super::row::{Bucket, Row};
use super::txn::Txn;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::guard::lock;
use crate::host::Host;
use crate::operation::{Route, Settings, Spec};
use crate::push::Schedule;
use crate::retry::RetryPolicy;

/// The most operations in one batch, until the server refuses that many.
const BATCH_OPERATIONS: usize = 250;
/// The most bytes of payload in one batch.
const BATCH_BYTES: usize = 1 << 20;
/// After a boot with the clock behind, how long a repeat waits for the device to learn the time,
/// and how often it looks.
const CLOCK_PATIENCE: i64 = 15 * 60_000;
const CLOCK_RECHECK: i64 = 15_000;

/// What a runner can send, and how. Times are in milliseconds.
pub(crate) struct Plan {
    pub(crate) timeout: i64,
    pub(crate) lease: i64,
    pub(crate) retry: RetryPolicy,
    pub(crate) kinds: BTreeSet<String>,
    pub(crate) has_transport: bool,
    /// Batches to plain URLs too, not only to endpoints that ask for it.
    pub(crate) batch: bool,
    pub(crate) push: Option<Schedule>,
    /// The server skips the rest of a lane by its own idea of failure, which a classifier overrules.
    pub(crate) has_classifier: bool,
    /// By route, what servers have shown in this run that they take.
    pub(crate) batch_limits: Mutex<BTreeMap<String, usize>>,
}

impl Plan {
    pub(super) fn can_send(&self, host: &Host, gate: &Gate) -> bool {
        match Route::parse(&gate.route) {
            Route::Origin(_) => self.has_transport,
            Route::Endpoint(name) => self.has_transport && host.endpoint(name).is_some(),
            Route::Kind(kind) => self.kinds.contains(kind),
        }
    }

    fn batch_limit(&self, claim: &Claim) -> usize {
        let wanted = self.batch || claim.endpoint.as_ref().is_some_and(|endpoint| endpoint.batch);
        if !wanted || claim.spec.kind.is_some() || claim.probe.is_some() {
            return 1;
        }
        lock(&self.batch_limits).get(&claim.spec.route()).copied().unwrap_or(BATCH_OPERATIONS)
    }
}

/// An operation under a lease, with all that an attempt needs.
pub(crate) struct Claim {
    pub(crate) row: Row,
    pub(crate) spec: Spec,
    pub(crate) body: Vec<u8>,
    pub(crate) settings: Settings,
    pub(crate) endpoint: Option<Arc<Endpoint>>,
    /// Milliseconds since the first earlier attempt that may have been applied.
    pub(crate) repeat_age: Option<i64>,
    /// The uptime at which the attempt must have ended.
    pub(crate) deadline: Duration,
    pub(super) probe: Option<Probe>,
}

impl Claim {
    fn size(&self) -> usize {
        let headers = self.spec.headers.iter().map(|(name, value)| name.len() + value.len());
        self.body.len() + self.spec.path.len() + headers.sum::<usize>()
    }
}

/// Operations that travel in one request, or one that goes to a handler.
pub(crate) type Parcel = Vec<Arc<Claim>>;

impl Txn<'_> {
    /// Claims up to `slots` parcels from these ready buckets, by priority and then by age.
    pub(super) fn claim(
        &mut self,
        owner: &Owner,
        plan: &Plan,
        survey: &mut Survey,
        ready: &[Bucket],
        slots: usize,
    ) -> Result<Vec<Parcel>> {
        let mut candidates = Vec::new();
        for buckets in ready.chunk_by(|a, b| a.gate() == b.gate()) {
            let Some(gate) = survey.gates.get_mut(&buckets[0].gate()) else { continue };
            if gate.state.is_narrow() {
                let probe = self.pick_probe(gate, buckets)?;
                candidates.extend(probe.map(|(seq, probe)| ((i64::MIN, seq), Some(probe))));
                continue;
            }
            for bucket in buckets {
                let front = self.front(*bucket, Phase::Ready, i64::MAX, slots)?;
                candidates.extend(front.into_iter().map(|place| (place, None)));
            }
        }
        candidates.sort_unstable_by_key(|(place, _)| *place);

        let (number, mut parcels) = (owner.last_claim + 1, Vec::new());
        for ((_, seq), probe) in candidates {
            if parcels.len() == slots {
                break;
            }
            // An earlier batch may have taken it.
            let row = Some(self.row(seq)?).filter(|row| row.phase == Phase::Ready);
            let Some(claim) = row.map(|row| self.prepare(row, plan)).transpose()?.flatten() else {
                continue;
            };
            let head = self.lease(Claim { probe, ..claim }, plan, number)?;
            if let Some(gate) = probe.and(survey.gates.get_mut(&head.row.bucket.gate())) {
                self.change_gate(gate, |state| state.probe_left(head.row.wait_until))?;
            }
            parcels.push(self.fill(head, plan, number)?);
        }
        if !parcels.is_empty() {
            self.update_account(
                "UPDATE sendoff_accounts SET last_claim = ? WHERE id = ?",
                [number, owner.id],
            )?;
        }
        Ok(parcels)
    }

    /// Adds what can travel with `head`: the rest of its lane, then others of its bucket.
    fn fill(&mut self, head: Arc<Claim>, plan: &Plan, number: i64) -> Result<Parcel> {
        let (limit, bucket, mut size) = (plan.batch_limit(&head), head.row.bucket, head.size());
        let mut parcel = vec![head];
        while parcel.len() < limit {
            let follower = self.follower(&parcel[parcel.len() - 1].row, plan)?;
            let next = match follower {
                Some(row) => Some(row),
                None => {
                    let front = self.front(bucket, Phase::Ready, i64::MAX, 1)?;
                    front.first().map(|(_, seq)| self.row(*seq)).transpose()?
                }
            };
            let Some(claim) = next.map(|row| self.prepare(row, plan)).transpose()?.flatten() else {
                break;
            };
            size += claim.size();
            if size > BATCH_BYTES {
                break;
            }
            parcel.push(self.lease(claim, plan, number)?);
        }
        Ok(parcel)
    }

    /// The next operation of the lane, if only its lane holds it back and it needs no reply.
    fn follower(&self, row: &Row, plan: &Plan) -> Result<Option<Row>> {
        let next = self.next_in_lane(row, row.seq)?.filter(|_| !plan.has_classifier);
        let Some(next) = next.map(|(seq, _)| self.row(seq)).transpose()? else { return Ok(None) };
        let free = next.phase == Phase::Lane
            && next.bucket == row.bucket
            && next.wait_until <= self.now.at
            && self.blocker_outside_lane(&next)?.is_none()
            && self.payload(next.seq)?.0.bindings.is_empty();
        Ok(free.then_some(next))
    }

    /// Gets the row ready to be sent. If it must not be, holds it or makes it wait.
    fn prepare(&mut self, mut row: Row, plan: &Plan) -> Result<Option<Claim>> {
        let (mut spec, mut body) = match self.payload(row.seq) {
            // One unreadable payload must not stop all the others.
            Err(error) if !error.is_passing() => {
                return self.hold(&mut row, Phase::Rejected, error.to_string()).map(|()| None);
            }
            payload => payload?,
        };
        let endpoint = spec.endpoint.as_ref().and_then(|name| self.host.endpoint(name));
        let settings = spec.settings(endpoint.as_deref(), &plan.retry);
        let last = || row.cause.clone().unwrap_or_default();
        let hold = if let Some(risk) = self.replay_risk(&row, &settings, plan) {
            Some((Phase::OutcomeUnknown, because(&last(), risk)))
        } else if settings.retry.max_attempts.is_some_and(|most| row.spent >= most) {
            Some((Phase::TooManyAttempts, last()))
        } else if self.age_is_hidden(&row, &settings) {
            if self.now.blind_at.is_some_and(|at| self.now.at < at + CLOCK_PATIENCE) {
                (row.wait_phase, row.wait_until) =
                    (Phase::Unreachable, self.now.at + CLOCK_RECHECK);
                row.cause = Some("waiting for the device to learn the time".to_owned());
                return self.requeue(&mut row).map(|()| None);
            }
            let cause = "it may have been applied, and the device's clock cannot tell how long ago";
            Some((Phase::OutcomeUnknown, cause.to_owned()))
        } else {
            self.bind(&row, &mut spec, &mut body)?.map(|cause| (Phase::DependencyFailed, cause))
        };
        if let Some((phase, cause)) = hold {
            return self.hold(&mut row, phase, cause).map(|()| None);
        }
        let repeat_age = row.mark.map(|mark| self.now.age(mark));
        let deadline = self.now.uptime_at(self.now.at + plan.timeout);
        Ok(Some(Claim { row, spec, body, settings, endpoint, repeat_age, deadline, probe: None }))
    }

    /// Why an attempt that began now could apply the operation a second time, if it could.
    pub(super) fn replay_risk(
        &self,
        row: &Row,
        settings: &Settings,
        plan: &Plan,
    ) -> Option<&'static str> {
        let mark = row.mark.filter(|_| !settings.idempotent && !row.guarded)?;
        match settings.dedupe_window {
            None => {
                Some("it may have been applied, and no dedupe window says that a repeat is safe")
            }
            Some(window) if self.now.age(mark) + plan.timeout >= window => {
                Some("it may have been applied, and a repeat could end after its dedupe window")
            }
            Some(_) => None,
        }
    }

    fn age_is_hidden(&self, row: &Row, settings: &Settings) -> bool {
        !settings.idempotent && row.mark.is_some_and(|mark| self.now.is_blind_to(mark))
    }

    /// Resolves the bindings and stores the result, so that every attempt has the same bytes.
    /// Answers why that cannot be done, if so.
    fn bind(&mut self, row: &Row, spec: &mut Spec, body: &mut Vec<u8>) -> Result<Option<String>> {
        if spec.bindings.is_empty() {
            return Ok(None);
        }
        for binding in std::mem::take(&mut spec.bindings) {
            let from = self.predecessor(row, binding.dependency())?;
            let reply = from.map(|seq| self.reply(seq)).transpose()?.flatten();
            if let Err(cause) = binding.apply(reply.as_ref(), spec, body) {
                return Ok(Some(cause));
            }
        }
        self.put_payload(row.seq, &spec.to_json()?, body)?;
        let sql = "UPDATE sendoff_operations SET target = ? WHERE seq = ?";
        self.execute(sql, rusqlite::params![spec.target(), row.seq]).map(|_| None)
    }

    fn lease(&mut self, mut claim: Claim, plan: &Plan, number: i64) -> Result<Arc<Claim>> {
        let row = &mut claim.row;
        row.mark.get_or_insert(self.now.stamp());
        row.attempts = row.attempts.saturating_add(1);
        (row.claim, row.claimed_at) = (number, self.now.at);
        row.wait_until = self.now.at + plan.lease;
        self.move_to(row, Phase::Sending)?;
        Ok(Arc::new(claim))
    }
}

/// What the last attempt met, and what follows from it.
pub(super) fn because(last: &str, conclusion: &str) -> String {
    if last.is_empty() { conclusion.to_owned() } else { format!("{last}; {conclusion}") }
}
