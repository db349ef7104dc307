//! The outbox's facts in words for people, shared by the listings, `watch` and `report`.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use sendoff::{GateInfo, OperationInfo, Reason, State, Status};

pub(crate) const MAYBE: &str = "may have been applied";

/// `1 operation`, `2 operations`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The value, or a dash.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// At most `most` characters of `text`, and a mark if there were more.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A duration, to the precision that a person wants.
pub(crate) fn span(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..10 => format!("{:.1}s", duration.as_secs_f64()).replace(".0", ""),
        s @ 10..120 => format!("{s}s"),
        s @ 120..7200 => format!("{}m", s / 60),
        s @ 7200..172_800 => format!("{}h", s / 3600),
        s => format!("{}d", s / 86_400),
    }
}

/// `in 5m` or `5m ago`.
pub(crate) fn relative(time: SystemTime, now: SystemTime) -> String {
    match time.duration_since(now) {
        Ok(ahead) => format!("in {}", span(ahead)),
        Err(past) => format!("{} ago", span(past.duration())),
    }
}

/// A time in UTC, held within the years that the format can spell.
pub(crate) fn time(time: SystemTime) -> String {
    let last = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(SystemTime::UNIX_EPOCH, last)).to_string()
}

/// The state that a reason belongs to, and what it means.
pub(crate) fn meaning(reason: Reason) -> (State, &'static str) {
    use {Reason::*, State::*};
    match reason {
        Ready => (Queued, "the next run sends it"),
        Backoff => (Queued, "waiting after a failure"),
        RetryAfter => (Queued, "the server asked for a pause"),
        Delay => (Queued, "its delay has not passed"),
        Lane => (Queued, "behind an earlier operation of its lane"),
        Dependency => (Queued, "behind an operation that it depends on"),
        Constraint => (Queued, "a device condition is not met"),
        Login => (Queued, "the account needs login"),
        NoHandler => (Queued, "only the app that queued it knows its kind or endpoint"),
        Rejected => (Held, "the server refused it"),
        Conflict => (Held, "the server's copy has changed"),
        OutcomeUnknown => (Held, "it may have been applied, and a repeat is not known to be safe"),
        TooManyAttempts => (Held, "its attempts are used up"),
        TooOld => (Held, "it has been failing for too long"),
        DependencyFailed => (Held, "an operation that it depends on did not succeed"),
        _ => (Queued, "waiting"),
    }
}

/// The reasons of one state with their counts: `2 backoff, 1 lane`.
pub(crate) fn reasons(status: &Status, state: State) -> String {
    let of_state = status.reasons.iter().filter(|(reason, _)| meaning(**reason).0 == state);
    of_state.map(|(reason, count)| format!("{count} {reason}")).collect::<Vec<_>>().join(", ")
}

/// What an operation waits for, until when, and what it last met.
pub(crate) fn detail(operation: &OperationInfo, now: SystemTime) -> String {
    let unmet: Vec<_> = operation.unmet.names().collect();
    let ends = if operation.state == State::Sending { "lease ends" } else { "due" };
    let cause_says_maybe = operation.cause.as_ref().is_some_and(|cause| cause.contains(MAYBE));
    let parts = [
        operation.waiting_for.as_ref().map(|id| format!("waits for {id}")),
        operation.superseded_by.as_ref().map(|id| format!("replaced by {id}")),
        (!unmet.is_empty()).then(|| format!("needs {}", unmet.join(", "))),
        operation.until.map(|until| format!("{ends} {}", relative(until, now))),
        operation.cause.clone().filter(|_| operation.state != State::Delivered),
        (operation.maybe_applied && !cause_says_maybe).then(|| MAYBE.into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// How a gate holds work back, unless it is open.
pub(crate) fn gate(gate: &GateInfo, now: SystemTime) -> Option<String> {
    match (gate.closed_until, gate.next_probe) {
        (Some(until), _) => Some(format!("paused by the server; opens {}", relative(until, now))),
        (None, Some(probe)) if probe > now => {
            Some(format!("failing; the next probe goes {}", relative(probe, now)))
        }
        (None, Some(_)) => Some("failing; a probe is due".into()),
        (None, None) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_rounded_to_one_unit() {
        let cases =
            [(0, "0ms"), (1000, "1s"), (1540, "1.5s"), (90_000, "90s"), (7_199_000, "119m")];
        for (ms, text) in cases {
            assert_eq!(span(Duration::from_millis(ms)), text);
        }
        assert_eq!(span(Duration::from_secs(30 * 86_400)), "30d");
    }

    #[test]
    fn a_time_from_a_wrong_clock_is_still_printed() {
        let ages = Duration::from_secs(1 << 40);
        assert_eq!(time(SystemTime::UNIX_EPOCH - ages), "1970-01-01T00:00:00Z");
        assert_eq!(time(SystemTime::UNIX_EPOCH + ages), "9999-12-31T23:59:59Z");
    }
}
