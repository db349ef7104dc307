//! One snapshot of the store, for someone who asks why a write never arrived.

use super::row::{Row, select_rows};
use super::txn::Txn;
use crate::clock::{date, span};
use crate::diagnostics::{Delivery, Diagnosed, Diagnostics, PushProvider, Redaction};
use crate::error::Result;
use crate::message::Reply;
use crate::operation::Line;
use crate::state::State;
use crate::view::Query;

/// The most operations of each kind (held, other unfinished, ended after trouble) in a snapshot.
const OPERATIONS: u32 = 200;
/// How many of the newest operations are looked at for deliveries.
const RECENT: usize = 2000;
/// The most bytes of a payload or a reply that are shown, where they are asked for.
const SHOWN: usize = 16 << 10;

impl Txn<'_> {
    pub(crate) fn diagnose(
        &mut self,
        account: Option<&str>,
        redaction: Redaction,
    ) -> Result<Diagnostics> {
        let owners = self.owners(account)?;
        let mut listed = self.list(account, &Query::new().state(State::Held).limit(OPERATIONS))?;
        for state in [State::Sending, State::Queued] {
            listed.extend(self.list(account, &Query::new().state(state).limit(OPERATIONS))?);
        }
        let mut rows: Vec<Row> =
            listed.iter().map(|info| self.row(info.position)).collect::<Result<_>>()?;

        let mut recent = self.some(select_rows!("ORDER BY seq DESC"), [], RECENT, Row::read)?;
        recent.retain(|row| {
            row.phase.is_ended() && owners.iter().any(|owner| owner.id == row.account)
        });
        let mut deliveries = Vec::new();
        for row in
            recent.iter().filter(|row| row.phase.state() == State::Delivered && row.rank >= 0)
        {
            let latency = span(row.claimed_at + row.rank - row.created_at);
            deliveries.push(Delivery {
                attempts: row.attempts,
                latency,
                last_attempt: span(row.rank),
            });
        }
        recent.retain(|row| row.attempts > 1 || row.cause.is_some());
        rows.extend(recent.into_iter().take(OPERATIONS as usize));

        let mut accounts = std::collections::BTreeMap::new();
        for owner in owners {
            accounts.insert(owner.name.clone(), self.status(Some(&owner.name))?);
        }
        let push = self.push_providers()?.into_iter();
        Ok(Diagnostics {
            version: env!("CARGO_PKG_VERSION"),
            taken_at: date(self.now.wall),
            redacted: redaction == Redaction::Payloads,
            status: self.status(account)?,
            accounts,
            gates: self.gates(account)?,
            operations: rows
                .into_iter()
                .map(|row| self.diagnosed(row, redaction))
                .collect::<Result<_>>()?,
            deliveries,
            push: push
                .map(|(name, (state, figures))| (name, PushProvider { state, figures }))
                .collect(),
        })
    }

    fn diagnosed(&self, row: Row, redaction: Redaction) -> Result<Diagnosed> {
        let mut request = None;
        if redaction == Redaction::Nothing && !row.phase.is_ended() {
            let (spec, mut body) = self.payload(row.seq)?;
            body.truncate(SHOWN);
            let line = Line::from(crate::Operation { spec, body, ..crate::Operation::kind("") });
            request = serde_json::to_value(line).ok();
        }
        let mut details = self.details_of(row)?;
        details.reply =
            details.reply.filter(|_| redaction == Redaction::Nothing).map(|mut reply| {
                let truncated = reply.truncated || reply.body.len() > SHOWN;
                reply.body.truncate(SHOWN);
                Reply { truncated, ..reply }
            });
        Ok(Diagnosed { details, request })
    }
}
