//! The simulator's own account of what happened, built from events alone. It judges nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::event::{Decision, Effect, Event, Met, Millis, Op, OpNo, Receipt, Route, Sent, StoreNo};

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) now: Millis,
    pub(crate) ops: Vec<Op>,
    pub(crate) books: Vec<Book>,
    pub(crate) requests: Vec<Sent>,
    pub(crate) effects: Vec<Effect>,
    refused: Vec<(OpNo, Millis)>,
}

/// What one device's app has asked and been told.
#[derive(Clone, Default)]
pub(crate) struct Book {
    pub(crate) entries: BTreeMap<OpNo, Entry>,
    /// In the order in which they were told.
    pub(crate) ended: Vec<OpNo>,
    pub(crate) signed_out: BTreeSet<&'static str>,
    pub(crate) acknowledged: BTreeMap<&'static str, u64>,
    pub(crate) forgets_receipts: bool,
    pub(crate) is_copy: bool,
    interrupted_at: Option<Millis>,
}

#[derive(Clone, Default)]
pub(crate) struct Entry {
    /// Its place in enqueue order.
    pub(crate) place: OpNo,
    /// When it was enqueued, unless the device has lost track of time since.
    pub(crate) since: Option<Millis>,
    pub(crate) receipt: Option<Receipt>,
    pub(crate) decisions: Vec<(Decision, Millis)>,
    /// The bytes of its first attempt.
    pub(crate) bytes: Option<String>,
    pub(crate) attempts: usize,
    pub(crate) met: Vec<Met>,
    /// Kills and freezes of the device while it was unfinished.
    pub(crate) interruptions: usize,
    /// It came with a backup.
    pub(crate) restored: bool,
}

impl Entry {
    pub(crate) fn decided(&self, wanted: Decision) -> bool {
        self.decisions.iter().any(|(decision, _)| *decision == wanted)
    }
}

impl Route {
    pub(crate) fn dedupes(self) -> bool {
        matches!(self, Self::Windowed | Self::Undeclared)
    }
}

impl Record {
    pub(crate) fn entry(&self, store: StoreNo, op: OpNo) -> &Entry {
        &self.books[store].entries[&op]
    }

    fn entry_mut(&mut self, store: StoreNo, op: OpNo) -> &mut Entry {
        self.books[store].entries.entry(op).or_default()
    }

    pub(crate) fn entries(&self, store: StoreNo) -> impl Iterator<Item = (&Op, &Entry)> {
        self.books[store].entries.iter().map(|(op, entry)| (&self.ops[*op], entry))
    }

    pub(crate) fn unfinished(&self, store: StoreNo) -> impl Iterator<Item = (&Op, &Entry)> {
        self.entries(store).filter(|(_, entry)| entry.receipt.is_none())
    }

    pub(crate) fn find(&self, store: StoreNo, account: &str, id: &str) -> Option<&Op> {
        self.entries(store).map(|(op, _)| op).find(|op| op.account == account && op.id == id)
    }

    pub(crate) fn effects_of(&self, op: OpNo) -> impl Iterator<Item = &Effect> {
        self.effects.iter().filter(move |effect| effect.op == op)
    }

    /// The operation itself, or the one that has taken its place.
    pub(crate) fn stand_in(&self, store: StoreNo, op: OpNo) -> OpNo {
        let receipt = self.entry(store, op).receipt.as_ref();
        let successor =
            receipt.and_then(|it| self.find(store, &it.account, it.successor.as_ref()?));
        successor.map_or(op, |successor| self.stand_in(store, successor.no))
    }

    /// Whether the store must allow for this effect. It need not where nothing could have warned it,
    /// or where a person took the risk on.
    pub(crate) fn must_suspect(&self, store: StoreNo, effect: &Effect) -> bool {
        let (entry, request) = (self.entry(store, effect.op), &self.requests[effect.request]);
        let own = request.store == store;
        // A handler's refusal proves "not applied" for its moment only, and a named retry is a
        // person's word. Both also end the suspicion that a restore began.
        let since = if own { request.at } else { 0 };
        let overtaken =
            |(op, at): &(OpNo, Millis)| *op == effect.op && (since..=effect.at).contains(at);
        let retried =
            |(decision, at): &(Decision, Millis)| *decision == Decision::Retry && *at >= since;
        (own || entry.restored)
            && !effect.duplicate
            && !self.refused.iter().any(overtaken)
            && !entry.decisions.iter().any(retried)
    }

    pub(crate) fn add(&mut self, event: Event) {
        let now = self.now;
        match event {
            Event::Opened { store, forgets_receipts } if store == self.books.len() => {
                self.books.push(Book { forgets_receipts, ..Book::default() });
            }
            Event::Enqueued { store, op } => {
                let place = op.resolves.map_or(op.no, |old| self.entry(store, old).place);
                // A kill takes hold at the next await, and an idle runner claims in this very commit.
                let interruptions = usize::from(self.books[store].interrupted_at == Some(now));
                *self.entry_mut(store, op.no) =
                    Entry { place, since: Some(now), interruptions, ..Entry::default() };
                self.ops.push(op);
            }
            Event::Named { op, id } => self.ops[op].id = id,
            Event::Decided { store, op, decision } => {
                self.entry_mut(store, op).decisions.push((decision, now));
            }
            Event::SignedIn { store, account, signed_in: true } => {
                self.books[store].signed_out.remove(account);
            }
            Event::SignedIn { store, account, signed_in: false } => {
                self.books[store].signed_out.insert(account);
            }
            Event::Told { store, receipt } => {
                let op = self.find(store, &receipt.account, &receipt.id).map(|op| op.no);
                if let Some(op) = op.filter(|op| self.entry(store, *op).receipt.is_none()) {
                    self.entry_mut(store, op).receipt = Some(receipt);
                    self.books[store].ended.push(op);
                }
            }
            Event::Acknowledged { store, account, number } => {
                self.books[store].acknowledged.insert(account, number);
            }
            Event::Sent(sent) => {
                for item in &sent.items {
                    let entry = self.entry_mut(sent.store, item.note.op);
                    entry.attempts += 1;
                    entry.bytes.get_or_insert_with(|| item.bytes.clone());
                }
                self.requests.push(sent);
            }
            Event::Answered { request, met } => {
                let Sent { store, items, .. } = self.requests[request].clone();
                for (item, met) in items.iter().zip(met) {
                    self.entry_mut(store, item.note.op).met.push(met);
                }
            }
            Event::Refused { op } => self.refused.push((op, now)),
            Event::Committed(effect) => self.effects.push(effect),
            Event::Interrupted { store } => {
                self.books[store].interrupted_at = Some(now);
                self.books[store].entries.values_mut().for_each(|entry| entry.interruptions += 1);
            }
            Event::LostTrackOfTime { store } => {
                self.books[store].entries.values_mut().for_each(|entry| entry.since = None);
            }
            Event::Copied { from } => {
                let mut book = Book { is_copy: true, ..self.books[from].clone() };
                for entry in book.entries.values_mut() {
                    (entry.restored, entry.since) = (entry.receipt.is_none(), None);
                    entry.interruptions += 1;
                }
                self.books.push(book);
            }
            _ => {}
        }
    }
}
