//! The disk never fails here, so neither does the store. A failed call or run, and a panic, are
//! reported under this name too, from where they happen.

use super::Verdict;
use crate::event::Event;

pub(super) fn judge(event: &Event) -> Verdict {
    match event {
        Event::Reported {
            label: label @ ("store-failed" | "receipt-callback-failed"),
            cause,
            ..
        } => Err(format!("{label}: {cause}")),
        _ => Ok(()),
    }
}
