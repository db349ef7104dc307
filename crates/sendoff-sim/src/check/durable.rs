//! The outbox lists exactly what the app committed and has had no receipt for, and its counts agree
//! with the list.

use sendoff::State;

use super::{Verdict, ensure};
use crate::event::Event;
use crate::record::Record;

pub(super) fn judge(event: &Event, record: &Record) -> Verdict {
    let Event::Listed { store, lines, counts } = event else { return Ok(()) };
    for line in lines {
        let op = record.find(*store, &line.account, &line.id);
        let unfinished = op.is_some_and(|op| record.entry(*store, op.no).receipt.is_none());
        ensure!(unfinished, "{} is listed, but has ended or was never committed", line.id);
    }
    for (op, entry) in record.unfinished(*store) {
        let listed = lines.iter().any(|line| line.account == op.account && line.id == op.id);
        let may_be_uncollected = op.from_source && entry.attempts == 0;
        ensure!(listed || may_be_uncollected, "operation {} is gone, with no receipt", op.no);
    }
    let listed = [State::Queued, State::Sending, State::Held]
        .map(|state| lines.iter().filter(|line| line.state == state).count() as u64);
    ensure!(listed == *counts, "the status counts {counts:?}, but the list has {listed:?}");
    Ok(())
}
