//! What a device keeps when its app is killed: its file, its clock, its logins and the app's data.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use sendoff::{Conditions, Moment};

use crate::event::{Millis, StoreNo};
use crate::source::Row;
use crate::tasks::Pid;
use crate::world::{EPOCH, HOUR, span};

pub(crate) const YEAR: i64 = 365 * 24 * HOUR as i64;

#[derive(Clone)]
pub(crate) struct Device {
    pub(crate) store: StoreNo,
    pub(crate) path: PathBuf,
    pub(crate) habits: Habits,
    pub(crate) clock: DeviceClock,
    pub(crate) conditions: Conditions,
    /// The token of each account that is logged in.
    pub(crate) tokens: BTreeMap<&'static str, String>,
    pub(crate) source: Vec<Row>,
    pub(crate) push_user: Option<&'static str>,
    /// Which of its tokens the push vendor gives.
    pub(crate) push_token: u64,
    /// The installed version of the app has its own handler.
    pub(crate) has_handler: bool,
    /// The scheduler has lost a wake-up that nothing has made up for.
    pub(crate) owes_sweep: bool,
    pub(crate) processes: Vec<Pid>,
}

/// How the app uses Sendoff.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Habits {
    /// It keeps a runner going, instead of asking a scheduler for runs.
    pub(crate) resident: bool,
    pub(crate) batches: bool,
    pub(crate) has_source: bool,
    pub(crate) has_push: bool,
    pub(crate) forgets_receipts: bool,
    pub(crate) concurrency: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DeviceClock {
    pub(crate) boot: u64,
    /// In true time.
    pub(crate) booted_at: Millis,
    /// How far the wall clock is ahead of true time.
    pub(crate) skew: i64,
    pub(crate) was_set: bool,
}

impl DeviceClock {
    pub(crate) fn read(&self, now: Millis) -> Moment {
        let wall = UNIX_EPOCH + span((EPOCH + now).saturating_add_signed(self.skew));
        Moment::new(wall, span(now - self.booted_at)).in_boot(self.boot)
    }

    pub(crate) fn set(&mut self, skew: i64) {
        (self.skew, self.was_set) = (skew, true);
    }
}
