//! An operation that has taken effect is sent again only if that is known to be safe, and then with
//! an age that is not too young.

use super::{Verdict, ensure};
use crate::event::{Event, Met, Route};
use crate::record::Record;
use crate::world::{MINUTE, RETENTION, SECOND, TIMEOUT};

/// A device cannot tell a clock that is this far behind from one that drifts.
const DRIFT: u64 = MINUTE;

pub(super) fn judge(event: &Event, record: &Record) -> Verdict {
    let Event::Sent(sent) = event else { return Ok(()) };
    for item in &sent.items {
        let (op, entry) = (&record.ops[item.note.op], record.entry(sent.store, item.note.op));
        if op.idempotent {
            continue;
        }
        for effect in record.effects_of(op.no).filter(|it| record.must_suspect(sent.store, it)) {
            let slack = if entry.since.is_none() { DRIFT } else { 0 };
            let age = (sent.at - record.requests[effect.request].at).saturating_sub(slack);
            let in_window = op.route == Route::Windowed && age + TIMEOUT <= RETENTION;
            // The layer has shown itself, and refuses a repeat that it cannot vouch for.
            let guarded = entry.met.contains(&Met::InFlight);
            ensure!(
                in_window || guarded,
                "operation {} was repeated blindly after {age} ms",
                op.no
            );
            ensure!(
                item.age.is_some_and(|seconds| seconds * SECOND >= age),
                "operation {} was repeated after {age} ms with the age {:?}",
                op.no,
                item.age
            );
        }
    }
    Ok(())
}
