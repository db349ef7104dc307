//! The scheduler seam. A scheduler only provides moments to run, and may drop, delay, repeat or
//! overlap them; this file decides when to ask it for one.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;

use crate::conditions::Conditions;
use crate::guard::{lock, shielded};

/// An ask that a scheduler has not acted on is made again after this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A wish for one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Wake {
    /// Whose runner to run.
    pub account: String,
    /// How long from now. A delayed wake-up is the account's earliest for these needs, so it may
    /// replace an earlier delayed one that has not started.
    #[serde(rename = "delay_ms", serialize_with = "crate::text::millis")]
    pub delay: Duration,
    /// The device conditions under which the run is of use.
    pub needs: Conditions,
    /// Changes whenever a run of the account begins or ends, in any process.
    pub generation: u64,
}

impl Wake {
    /// A name for a scheduler that keeps existing work of the same name and drops the new. It
    /// differs from the name of any run that has begun, so such a scheduler cannot lose the wish.
    ///
    /// While `needs` are not met, no run for them can be going, and each new generation would add a
    /// waiting job: use a name of the account and the needs alone then.
    pub fn key(&self) -> String {
        let when = if self.delay.is_zero() { "now" } else { "later" };
        format!("sendoff/{when}/{}/{}/{}", self.generation, self.needs.0, self.account)
    }
}

pub(crate) type SchedulerFn = Box<dyn Fn(&Wake) + Send + Sync>;

/// The host's scheduler, and what it has been asked.
pub(crate) struct Scheduler {
    ask: SchedulerFn,
    /// The generation and uptime of the last immediate ask.
    asked: Mutex<BTreeMap<(String, Conditions), (u64, Duration)>>,
}

impl Scheduler {
    pub(crate) fn new(ask: SchedulerFn) -> Self {
        Self { ask, asked: Mutex::default() }
    }

    /// Passes the wish on, unless a run that has not begun yet was asked for a moment ago.
    pub(crate) fn ask(&self, wake: &Wake, insist: bool, uptime: Duration) {
        let slot = (wake.account.clone(), wake.needs);
        if wake.delay.is_zero() {
            let mut asked = lock(&self.asked);
            let pending = asked.get(&slot).is_some_and(|(generation, at)| {
                *generation == wake.generation && uptime.saturating_sub(*at) < PATIENCE
            });
            if pending && !insist {
                return;
            }
            asked.insert(slot.clone(), (wake.generation, uptime));
        }
        if shielded(|| (self.ask)(wake)).is_none() {
            lock(&self.asked).remove(&slot);
        }
    }
}
