//! A store has one live attempt at an operation at a time, however its runners overlap or freeze.

use std::collections::BTreeSet;

use super::{Verdict, ensure};
use crate::event::Event;
use crate::record::Record;
use crate::world::TIMEOUT;

#[derive(Default)]
pub(super) struct Claims {
    /// The requests that a client still waits for.
    open: BTreeSet<usize>,
}

impl Claims {
    pub(super) fn judge(&mut self, event: &Event, record: &Record) -> Verdict {
        match event {
            Event::Sent(sent) => {
                let open = self.open.iter().map(|request| &record.requests[*request]);
                let live = open.filter(|it| it.store == sent.store && sent.at < it.at + TIMEOUT);
                for (request, op) in
                    live.flat_map(|it| it.items.iter().map(|item| (it.no, item.note.op)))
                {
                    let again = sent.items.iter().any(|item| item.note.op == op);
                    ensure!(
                        !again,
                        "operation {op} was sent while request {request} was out with it"
                    );
                }
                self.open.insert(sent.no);
            }
            Event::Over { request } => drop(self.open.remove(request)),
            _ => {}
        }
        Ok(())
    }
}
