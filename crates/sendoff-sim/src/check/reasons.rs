//! Every unfinished operation says what it waits for, and is held only for a reason that really
//! arose. Being offline is never one.

use sendoff::{Reason, State};

use super::order::{ahead, same_key, same_lane};
use super::{Verdict, ensure};
use crate::event::{Event, Line, Met, Op, StoreNo};
use crate::record::Record;

pub(super) fn judge(event: &Event, record: &Record) -> Verdict {
    match event {
        Event::Held { store, op, reason } => held(record, *store, &record.ops[*op], *reason),
        Event::Listed { store, lines, .. } => lines.iter().try_for_each(|line| {
            let Some(op) = record.find(*store, &line.account, &line.id) else { return Ok(()) };
            match (line.state, line.reason) {
                (State::Sending, _) => Ok(()),
                (State::Held, Some(reason)) => held(record, *store, op, reason),
                (_, Some(reason)) => queued(record, *store, op, line, reason),
                (state, None) => Err(format!("operation {} is {state} without a reason", op.no)),
            }
        }),
        _ => Ok(()),
    }
}

fn queued(record: &Record, store: StoreNo, op: &Op, line: &Line, reason: Reason) -> Verdict {
    let mut named = ahead(record, store, op).filter(|it| line.waiting_for.as_ref() == Some(&it.id));
    let dependency = op.after.map(|after| record.stand_in(store, after));
    let explained = match reason {
        Reason::Lane => named.any(|earlier| same_lane(earlier, op)),
        Reason::Dependency => {
            let is_named = |no: usize| line.waiting_for.as_ref() == Some(&record.ops[no].id);
            let waits = |no| is_named(no) && record.entry(store, no).receipt.is_none();
            dependency.is_some_and(waits) || named.any(|earlier| same_key(earlier, op))
        }
        Reason::Backoff | Reason::RetryAfter => line.has_until,
        Reason::Delay => line.has_until && op.delay > 0,
        _ => true,
    };
    ensure!(explained, "operation {} does not say truly what it waits for: {line:?}", op.no);
    Ok(())
}

fn held(record: &Record, store: StoreNo, op: &Op, reason: Reason) -> Verdict {
    let entry = record.entry(store, op.no);
    let count = |wanted: fn(&Met) -> bool| entry.met.iter().filter(|met| wanted(met)).count();
    let offline = count(|met| matches!(met, Met::Unreachable | Met::Status { status: 511, .. }));
    // A process that dies between a claim and its request has made an attempt that no one saw.
    let failures = entry.attempts - offline + entry.interruptions;
    let refused = count(|met| {
        matches!(met, Met::Skipped | Met::Status { status: 401 | 412 | 413 | 422 | 429 | 503, .. })
    });
    let was_told = |status| entry.met.contains(&Met::Status { status, retry_after: None });
    let arose = match reason {
        Reason::Rejected => {
            op.invalid || was_told(422) && (op.refusal == Some(422) || is_bound_twice(record, op))
        }
        Reason::Conflict => op.refusal.is_some_and(|status| status != 422 && was_told(status)),
        Reason::OutcomeUnknown => {
            failures > refused || (record.books[store].is_copy && op.from_source)
        }
        Reason::TooManyAttempts => op.max_attempts.is_some_and(|most| failures >= most as usize),
        Reason::TooOld => op.max_age.is_some() && failures > 0,
        Reason::DependencyFailed => op.after.is_some_and(|after| {
            let receipt = record.entry(store, record.stand_in(store, after)).receipt.as_ref();
            receipt.is_some_and(|receipt| {
                receipt.state == State::Discarded || (op.binds_parent && receipt.reply_to.is_none())
            })
        }),
        _ => false,
    };
    ensure!(arose, "operation {} is held as {reason}, which never arose", op.no);
    Ok(())
}

/// Two copies of a store can bind different values, and the server then refuses the second body.
fn is_bound_twice(record: &Record, op: &Op) -> bool {
    let mut bodies =
        record.books.iter().filter_map(|book| book.entries.get(&op.no)?.bytes.as_ref());
    bodies.next().is_some_and(|first| bodies.any(|other| other != first))
}
