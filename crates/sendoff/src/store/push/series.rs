//! One attempt of a provider, and what its outcome does to the series. Every step checks that the
//! attempt's claim still stands, which it does not after a sign-out.

use sendoff_protocol::push::Report;

use super::super::claim::Claim;
use super::super::phase::Phase;
use super::super::row::Row;
use super::super::txn::Txn;
use super::{Registration, Stage};
use crate::clock::millis;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::push::{Schedule, Upload};
use crate::report::ErrorReport;
use crate::state::OutcomeKind;

/// The figures count this many failed attempts, or more, as one number.
const MOST_FAILURES: u32 = 32;

/// What an attempt needs to know before it uploads.
pub(crate) struct Reading {
    pub(crate) account: String,
    pub(crate) is_retry: bool,
    /// The digest of the token that needs no upload.
    pub(crate) up_to_date: Option<String>,
}

impl Registration {
    /// An attempt that a trigger brought forward is not one, and spends none.
    fn is_retry(&self, row: &Row) -> bool {
        self.stage == Stage::Series && self.failures > 0 && row.claimed_at >= self.retry_at
    }

    fn join_series(&mut self) {
        if self.stage != Stage::Series {
            (self.stage, self.failures, self.retries) = (Stage::Series, 0, 0);
            (self.series, self.only_checking) = (self.series + 1, false);
        }
    }
}

pub(super) fn provider(row: &Row) -> &str {
    row.subject.as_deref().unwrap_or_default()
}

impl Txn<'_> {
    pub(super) fn standing(&self, claim: &Claim) -> Result<Option<Registration>> {
        let registration = self.registrations()?.remove(provider(&claim.row));
        Ok(self.still_claimed(claim)?.and(registration))
    }

    /// Called just before the token is read.
    pub(crate) fn begin_bind(
        &mut self,
        claim: &Claim,
        schedule: &Schedule,
    ) -> Result<Option<Reading>> {
        let (Some(mut registration), Some(account)) =
            (self.standing(claim)?, self.installation()?.account)
        else {
            return Ok(None);
        };
        let is_retry = registration.is_retry(&claim.row);
        (registration.stale, registration.missed) = (false, false);
        if registration.stage != Stage::Registered {
            registration.join_series();
        }
        self.save_registration(provider(&claim.row), &registration)?;
        let up_to_date = self.up_to_date(&registration, schedule).map(str::to_owned);
        Ok(Some(Reading { account, is_retry, up_to_date }))
    }

    /// The digest of the token that the server is known to have, until its confirmation is due.
    fn up_to_date<'r>(
        &self,
        registration: &'r Registration,
        schedule: &Schedule,
    ) -> Option<&'r str> {
        let (digest, at) = registration.confirmed.as_ref()?;
        let certain = registration.uploaded.is_none() && !registration.in_doubt;
        (certain && self.now.age(*at) < millis(schedule.confirm_every)).then_some(digest)
    }

    fn confirmation_due(&self, registration: &Registration, schedule: &Schedule) -> i64 {
        let confirmed_at =
            registration.confirmed.as_ref().map_or(self.now.at, |(_, stamp)| stamp.at);
        confirmed_at + millis(schedule.confirm_every)
    }

    /// Takes a new counter for an upload of the token with this digest.
    pub(crate) fn take_bind(&mut self, claim: &Claim, digest: String) -> Result<Option<Upload>> {
        let Some(mut registration) = self.standing(claim)? else { return Ok(None) };
        registration.join_series();
        registration.counter += 1;
        (registration.uploaded, registration.in_doubt, registration.only_checking) =
            (Some(digest), false, false);
        self.save_registration(provider(&claim.row), &registration)?;
        let report = Report {
            series: registration.series,
            retry: registration.failures.min(MOST_FAILURES),
            failed: registration.figures.failed,
            sign_in_ms: registration.signed_in.map(|since| (self.now.at - since.at).unsigned_abs()),
        };
        let installation = self.installation()?;
        let account = installation.account.unwrap_or_default();
        let upload = Upload::new(
            installation.id,
            installation.secret,
            provider(&claim.row),
            account,
            registration.counter,
        );
        Ok(Some(Upload { report, ..upload }))
    }

    /// Answers whether the server's counter is one that this store never took, as after a backup
    /// was restored over it. The store's counter then moves up to it.
    pub(crate) fn catch_up(&mut self, claim: &Claim, servers: u64) -> Result<bool> {
        let behind = self.standing(claim)?.filter(|registration| registration.counter < servers);
        let Some(mut registration) = behind else { return Ok(false) };
        let servers = servers.min(i64::MAX.unsigned_abs() / 2);
        let latest =
            registration.unbinds.iter_mut().filter(|unbind| unbind.counter == registration.counter);
        latest.for_each(|unbind| unbind.counter = servers);
        registration.counter = servers;
        self.save_registration(provider(&claim.row), &registration).map(|()| true)
    }

    /// Puts the provider's operation back to wait for whatever is next.
    pub(in crate::store) fn settle_bind(
        &mut self,
        row: &mut Row,
        outcome: &Outcome,
        schedule: &Schedule,
    ) -> Result<()> {
        let mut registration = self.registrations()?.remove(provider(row)).unwrap_or_default();
        if let Some(pause) = outcome.retry_after {
            registration.paused_until = self.now.at + millis(pause);
        }
        let mut next = match outcome.kind {
            OutcomeKind::Cancelled | OutcomeKind::Skipped => self.now.at,
            OutcomeKind::Delivered => self.succeed(&mut registration, schedule),
            _ => self.fail_bind(row, &mut registration, outcome, schedule)?,
        };
        let in_series = registration.stage == Stage::Series;
        let gave_up = matches!(registration.stage, Stage::Failed | Stage::NeedsLogin);
        if (registration.stale && !in_series) || (registration.missed && gave_up) {
            (next, registration.triggered_at) = (self.now.at, Some(self.now.at));
        }
        row.wait_phase = match registration.stage {
            _ if registration.paused_until >= next => Phase::RetryAfter,
            Stage::Series => Phase::Backoff,
            _ => Phase::Delay,
        };
        (row.wait_until, row.mark) = (next.max(registration.paused_until), None);
        if !in_series {
            row.attempts = 0;
        }
        self.save_registration(provider(row), &registration)?;
        self.requeue(row)
    }

    /// Answers when the confirmation is due.
    fn succeed(&self, registration: &mut Registration, schedule: &Schedule) -> i64 {
        (registration.stage, registration.changed) = (Stage::Registered, registration.stale);
        if let Some(digest) = registration.uploaded.take() {
            registration.confirmed = Some((digest, self.now.stamp()));
            let figures = &mut registration.figures;
            *figures
                .succeeded_by_retry
                .entry(registration.failures.min(MOST_FAILURES))
                .or_default() += 1;
            if let Some(since) = registration.signed_in.take() {
                let took = (self.now.at - since.at).unsigned_abs();
                figures.sign_ins += 1;
                figures.sign_in_total_ms += took;
                figures.sign_in_last_ms = Some(took);
            }
        }
        self.confirmation_due(registration, schedule)
    }

    /// Answers when the next attempt is due.
    fn fail_bind(
        &mut self,
        row: &Row,
        registration: &mut Registration,
        outcome: &Outcome,
        schedule: &Schedule,
    ) -> Result<i64> {
        let is_retry = registration.is_retry(row);
        registration.join_series();
        if is_retry || registration.failures == 0 {
            registration.retries += u32::from(is_retry);
            registration.retry_at = self.now.at + schedule.wait(registration.retries);
        }
        registration.retry_at = registration.retry_at.max(registration.paused_until);
        registration.failures = registration.failures.saturating_add(1);
        registration.cause.clone_from(&outcome.cause);
        registration.only_checking =
            !registration.changed && self.up_to_date(registration, schedule).is_some();
        registration.stage = match outcome.kind {
            OutcomeKind::Unauthorized => Stage::NeedsLogin,
            OutcomeKind::Rejected | OutcomeKind::Conflict => Stage::Failed,
            _ if registration.retries < schedule.retries => Stage::Series,
            _ if registration.only_checking => Stage::Registered,
            _ => Stage::Failed,
        };

        let installation = self.installation()?;
        let account = installation.account.as_deref().unwrap_or_default();
        let report = ErrorReport {
            provider: Some(provider(row).to_owned()),
            attempt: Some(registration.failures),
            push_state: Some(self.push_state(&installation, registration)),
            ..ErrorReport::new("push-attempt-failed", account, &outcome.cause)
        };
        self.report(report.clone());
        if registration.stage == Stage::Failed {
            registration.figures.failed += 1;
            self.report(ErrorReport { label: "push-failed", ..report });
        }
        Ok(match registration.stage {
            Stage::Series => registration.retry_at,
            Stage::Registered => self.confirmation_due(registration, schedule),
            _ => self.now.at + millis(schedule.confirm_every),
        })
    }
}
