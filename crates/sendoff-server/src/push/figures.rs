//! The fleet's figures, from what devices report. Each fact counts once, after its commit.

use metrics::{Counter, counter, describe_counter, describe_histogram, histogram};
use sendoff_protocol::push::Report;

const REGISTRATIONS: &str = "sendoff_push_registrations_total";
const FINAL_FAILURES: &str = "sendoff_push_final_failures_total";
const SIGN_IN: &str = "sendoff_push_sign_in_seconds";

/// A fixed set, so that no device can make up labels.
const RETRIES: [&str; 11] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10+"];

/// Keeps one absurd report from drowning the fleet's.
const MOST_FAILURES_AT_ONCE: u64 = 1000;

fn registrations(retry: usize) -> Counter {
    counter!(REGISTRATIONS, "retry" => RETRIES[retry.min(RETRIES.len() - 1)])
}

/// Starts the counters at zero: Prometheus sees no increase in a series' first sample.
pub(super) fn announce() {
    describe_counter!(REGISTRATIONS, "Series of attempts that registered, by retry number");
    describe_counter!(FINAL_FAILURES, "Series of attempts that were used up without success");
    describe_histogram!(SIGN_IN, "Time from sign-in to registered");
    (0..RETRIES.len()).for_each(|retry| registrations(retry).increment(0));
    counter!(FINAL_FAILURES).increment(0);
    histogram!(SIGN_IN).record_many(0.0, 0);
}

/// How much of an installation's history with a provider the figures include.
#[derive(Default)]
pub(super) struct Counted {
    pub(super) series: i64,
    pub(super) failed: i64,
}

/// What a report adds.
#[derive(Default)]
pub(super) struct News {
    success: Option<Report>,
    failures: u64,
}

impl Counted {
    pub(super) fn absorb(&mut self, report: Report) -> News {
        let [series, failed] =
            [report.series, report.failed].map(|count| count.try_into().unwrap_or(i64::MAX));
        let news = News {
            success: (series > self.series).then_some(report),
            failures: (failed - self.failed).try_into().unwrap_or(0),
        };
        *self = Self { series: self.series.max(series), failed: self.failed.max(failed) };
        news
    }
}

impl News {
    pub(super) fn publish(self) {
        counter!(FINAL_FAILURES).increment(self.failures.min(MOST_FAILURES_AT_ONCE));
        let Some(report) = self.success else { return };
        registrations(report.retry as usize).increment(1);
        if let Some(millis) = report.sign_in_ms {
            histogram!(SIGN_IN).record(millis as f64 / 1000.0);
        }
    }
}
