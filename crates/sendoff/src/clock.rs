//! Time, passed in. Waits follow the device's uptime, which no one can set; the wall clock is for
//! people, and for the time that passes while the device is off.

use std::future::Future;
use std::pin::Pin;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// One reading of a [`Clock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub(crate) wall: SystemTime,
    pub(crate) uptime: Duration,
    pub(crate) boot: Option<u64>,
}

impl Moment {
    /// A reading of the wall clock and of the time since boot, sleep included.
    pub fn new(wall: SystemTime, uptime: Duration) -> Self {
        Self { wall, uptime, boot: None }
    }

    /// Names the boot. Without a name, a reboot is noticed only if the uptime has shrunk.
    #[must_use]
    pub fn in_boot(self, boot: u64) -> Self {
        Self { boot: Some(boot), ..self }
    }

    /// The wall clock.
    pub fn wall(&self) -> SystemTime {
        self.wall
    }

    /// The time since boot.
    pub fn uptime(&self) -> Duration {
        self.uptime
    }
}

/// Where an outbox gets its time. The default is the operating system's.
pub trait Clock: Send + Sync + 'static {
    /// Reads the clock.
    fn now(&self) -> Moment;

    /// Ends once the uptime has reached `uptime`.
    fn sleep_until(&self, uptime: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>>;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Moment {
        static BOOT: OnceLock<Option<u64>> = OnceLock::new();
        Moment { wall: SystemTime::now(), uptime: uptime(), boot: *BOOT.get_or_init(boot_id) }
    }

    fn sleep_until(&self, until: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        // Timers stand still while the device sleeps, so a long wait looks at the uptime again.
        const LONGEST_NAP: Duration = Duration::from_secs(300);
        Box::pin(async move {
            while let Some(left) = until.checked_sub(uptime()).filter(|left| !left.is_zero()) {
                tokio::time::sleep(left.min(LONGEST_NAP)).await;
            }
        })
    }
}

fn uptime() -> Duration {
    use rustix::time::{ClockId, clock_gettime};
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    let time = clock_gettime(ClockId::Monotonic);
    Duration::try_from(time).unwrap_or_default()
}

fn boot_id() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(uuid::Uuid::try_parse(text.trim()).ok()?.as_u64_pair().1)
}

/// The longest duration that is told apart from "for ever": about a hundred years.
pub(crate) const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Whole milliseconds, small enough that sums of them cannot overflow.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.min(FOREVER).as_millis() as i64
}

/// The inverse of [`millis`]; a negative span is none.
pub(crate) fn span(millis: i64) -> Duration {
    Duration::from_millis(millis.max(0).unsigned_abs())
}

/// The last millisecond that a date can be written for, in the year 9999.
const LAST_DATE: i64 = 253_402_300_799_999;

/// Milliseconds since 1970; earlier times count as 1970.
pub(crate) fn epoch_millis(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.min(span(LAST_DATE)).as_millis() as i64
}

/// The inverse of [`epoch_millis`].
pub(crate) fn date(epoch_millis: i64) -> SystemTime {
    UNIX_EPOCH + span(epoch_millis.min(LAST_DATE))
}
