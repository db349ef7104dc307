//! The outcome table: what an HTTP reply says about whether a write was applied.

use std::time::{Duration, SystemTime};

use sendoff_protocol::problem::{self, Problem};
use sendoff_protocol::{header, key};

use super::{Evidence, Outcome};
use crate::limits;
use crate::message::Reply;
use crate::state::OutcomeKind;

/// How often another server's bare 409 is taken to mean "still running".
const STILL_RUNNING_LIMIT: u32 = 5;

/// What the table needs to know of the request.
pub(crate) struct Asked<'a> {
    pub(crate) key: &'a str,
    pub(crate) is_delete: bool,
    pub(crate) needs_echo: bool,
    /// An earlier attempt may have been applied.
    pub(crate) is_repeat: bool,
    /// How many bare 409s were taken as "still running" before.
    pub(crate) conflicts: u32,
    /// The device's time, for a dated `Retry-After` in a reply without `Date`.
    pub(crate) now: SystemTime,
}

pub(crate) fn classify(asked: &Asked<'_>, reply: Reply) -> Outcome {
    let status = reply.status();
    let echoed = reply.header(header::KEY).is_some_and(|value| key::echoes(value, asked.key));
    let confirmed = echoed || !asked.needs_echo;
    let pause = retry_after(&reply, asked.now);
    let problem = (status >= 400).then(|| reply.json::<Problem>().ok()).flatten();
    let problem = problem.as_ref().and_then(Problem::name);
    let cause = describe(&reply, problem);
    let rolled_back = echoed && reply.header(header::ROLLED_BACK).is_some();
    // The layer's own refusals come before it looks at the key, so they prove nothing about it.
    let refusal = if echoed && problem.is_none() { Evidence::NeverApplied } else { Evidence::None };

    let mut outcome = match (problem, status) {
        (Some(problem::IN_FLIGHT), _) => Outcome::maybe(cause).showing(Evidence::InFlight),
        (Some(problem::KEY_EXPIRED), _) => Outcome::new(OutcomeKind::Expired, cause),
        (Some(problem::KEY_MISSING | problem::KEY_MALFORMED | problem::KEY_REUSED), _) => {
            Outcome::rejected(cause)
        }
        (_, 200..=299) if confirmed => Outcome::delivered(),
        (_, 200..=399) if !confirmed => {
            Outcome::maybe(format!("{cause}, without the key echoed: a captive portal?"))
        }
        (_, 404 | 410) if asked.is_delete && asked.is_repeat && confirmed => Outcome::delivered(),
        (_, 511) => Outcome::unreachable(cause),
        (_, 429 | 503) => Outcome::retry(cause).showing(Evidence::ServerBusy),
        (_, 408 | 421 | 425) => Outcome::retry(cause),
        (_, 413) if reply.header("retry-after").is_some() => Outcome::retry(cause),
        (_, 401) => Outcome::new(OutcomeKind::Unauthorized, cause),
        (_, 409) if !rolled_back && reply.header("retry-after").is_some() => Outcome::maybe(cause),
        (_, 409) if !rolled_back && asked.is_repeat && asked.conflicts < STILL_RUNNING_LIMIT => {
            Outcome::maybe(cause).showing(Evidence::StillRunning)
        }
        // Another server's 409 may yet mean "still running", even with the key echoed.
        (_, 409) if !rolled_back => Outcome::conflict(cause),
        (_, 409 | 412) => Outcome::conflict(cause).showing(refusal),
        (_, 303) => Outcome::maybe(cause),
        (_, 300..=499 | 501 | 505) => Outcome::rejected(cause).showing(refusal),
        _ => Outcome::maybe(cause),
    };
    outcome.retry_after = pause;
    outcome.with_reply(reply)
}

fn describe(reply: &Reply, problem: Option<&str>) -> String {
    let status = reply.status();
    if (200..300).contains(&status) {
        return format!("HTTP {status}");
    }
    let phrase = http::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    let line = format!("HTTP {status} {}", problem.or(phrase).unwrap_or("(unknown status)"));
    match reply.header("location").and_then(|target| target.split(['?', '#']).next()) {
        Some(target) if status < 400 => format!("{line}: redirect to {target} not followed"),
        _ => line,
    }
}

/// The pause that a reply asks for. Junk is no pause, which leaves the ordinary backoff.
pub(crate) fn retry_after(reply: &Reply, now: SystemTime) -> Option<Duration> {
    let value = reply.header("retry-after")?.trim();
    let pause = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        Duration::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        let sent = reply.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        httpdate::parse_http_date(value).ok()?.duration_since(sent.unwrap_or(now)).ok()?
    };
    Some(pause.min(limits::RETRY_AFTER)).filter(|pause| !pause.is_zero())
}
