//! The requests that are out. Each ends in settlements, whether it answers, times out, panics or is
//! cancelled.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt as _;
use futures_util::future::{AbortHandle, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use tracing::Instrument as _;

use super::attempt::Attempt;
use super::batch::{self, Met};
use super::keyring::Keys;
use crate::clock::millis;
use crate::conditions::Conditions;
use crate::credentials::scrub;
use crate::guard::{NoAnswer, bounded};
use crate::outcome::Outcome;
use crate::runner::Runner;
use crate::state::OutcomeKind;
use crate::store::{Claim, LoginEvent, Plan, Settlement};

pub(super) struct Landed {
    flight: u64,
    pub(super) settlements: Vec<Settlement>,
    pub(super) login_event: Option<(i64, LoginEvent)>,
}

/// What a step's claims are sent with.
#[derive(Clone)]
pub(super) struct Ticket {
    pub(super) session: i64,
    pub(super) keys: Option<Arc<Keys>>,
}

#[derive(Default)]
pub(super) struct Flights<'a> {
    running: FuturesUnordered<BoxFuture<'a, Landed>>,
    handles: BTreeMap<u64, (AbortHandle, Conditions, i64)>,
    started: u64,
}

impl<'a> Flights<'a> {
    pub(super) fn len(&self) -> usize {
        self.handles.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    pub(super) fn start(
        &mut self,
        runner: &'a Runner,
        plan: &'a Plan,
        parcel: Vec<Arc<Claim>>,
        ticket: Ticket,
    ) {
        let Some(head) = parcel.first().cloned() else { return };
        let span = tracing::debug_span!(
            "attempt",
            id = head.row.id,
            number = head.row.attempts,
            batch = parcel.len()
        );
        let attempt = |claim| Attempt {
            account: runner.account.shared_name(),
            claim,
            keys: ticket.keys.clone(),
        };
        let attempts: Arc<[Attempt]> = parcel.into_iter().map(attempt).collect();
        let (sending, handle) = abortable(send(runner, plan, attempts.clone()));
        self.started += 1;
        let flight = self.started;
        self.handles.insert(flight, (handle, head.row.bucket.needs(), ticket.session));

        let fly = async move {
            let host = runner.account.host();
            let sent_at = host.uptime();
            let cancelled =
                |_| Met::All(Outcome::new(OutcomeKind::Cancelled, "the attempt was cancelled"));
            let met = sending.await.unwrap_or_else(cancelled);
            let took = millis(host.uptime().saturating_sub(sent_at));
            let settlements = settlements(&attempts, met, took);
            let mut login_event = None;
            for Settlement { outcome, .. } in &settlements {
                let event = runner.keyring.learn(ticket.keys.as_ref(), outcome.kind, sent_at);
                login_event = event.map(|event| (ticket.session, event)).or(login_event);
            }
            Landed { flight, settlements, login_event }
        };
        self.running.push(Box::pin(fly.instrument(span)));
    }

    /// Cancels the flights for whose needs and session `doomed` is true.
    pub(super) fn cancel(&self, doomed: impl Fn(Conditions, i64) -> bool) {
        for (handle, needs, session) in self.handles.values() {
            if doomed(*needs, *session) {
                handle.abort();
            }
        }
    }

    /// The next flight to end. With none out, it never answers.
    pub(super) async fn next(&mut self) -> Landed {
        let Some(landed) = self.running.next().await else { return std::future::pending().await };
        self.handles.remove(&landed.flight);
        landed
    }
}

async fn send(runner: &Runner, plan: &Plan, attempts: Arc<[Attempt]>) -> Met {
    let host = runner.account.host();
    let Some(head) = attempts.first() else { return Met::Each(Vec::new()) };
    // The process may have been frozen since the claim, and the lease may be someone else's by now.
    if host.uptime() >= head.claim.deadline {
        return Met::All(Outcome::unreachable("its time was up before it could be sent"));
    }
    let sent = bounded(&*host.clock, head.claim.deadline, || async {
        match attempts.len() {
            1 => Met::All(head.send(runner).await),
            _ => batch::send(runner, plan, &attempts).await,
        }
    });
    sent.await.unwrap_or_else(|silence| {
        Met::All(Outcome::maybe(match silence {
            NoAnswer::TimedOut => {
                format!("timed out after {}", humantime::format_duration(runner.timeout))
            }
            NoAnswer::Panicked => "the handler panicked".to_owned(),
        }))
    })
}

fn settlements(attempts: &[Attempt], met: Met, took: i64) -> Vec<Settlement> {
    let (outcomes, shared) = match met {
        Met::All(outcome) => (vec![outcome; attempts.len()], true),
        Met::Each(outcomes) => (outcomes, false),
    };
    let settle = |(index, (attempt, mut outcome)): (usize, (&Attempt, Outcome))| {
        scrub(&mut outcome, attempt.credentials());
        tracing::debug!(id = attempt.id(), outcome = %outcome.kind, status = outcome.status(), took_ms = took, "attempt ended");
        Settlement {
            claim: attempt.claim.clone(),
            outcome,
            took,
            tells_of_server: index == 0 || !shared,
        }
    };
    attempts.iter().zip(outcomes).enumerate().map(settle).collect()
}
