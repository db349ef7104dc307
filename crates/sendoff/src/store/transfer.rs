//! Import and export, as JSON Lines. Both hold one line in memory at a time.

use std::io::{self, BufRead, Read as _, Write};

use super::payload::to_json;
use super::phase::Phase;
use super::row::{Row, select_rows};
use super::txn::Txn;
use crate::clock::{date, span};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::operation::{Line, Operation};
use crate::state::{IfQueued, State};

fn failed(what: &str, error: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {what}: {error}"))
}

impl Txn<'_> {
    /// Answers how many operations the input has.
    pub(crate) fn import(&mut self, mut input: impl BufRead, default_account: &str) -> Result<u64> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        for number in 1_u64.. {
            bytes.clear();
            let read = input.by_ref().take(limits::LINE as u64 + 1).read_until(b'\n', &mut bytes);
            if read.map_err(|error| failed("read the input", &error))? == 0 {
                break;
            }
            let imported = self.import_line(&bytes, default_account);
            count += u64::from(imported.map_err(|error| error.at(format!("line {number}")))?);
        }
        Ok(count)
    }

    fn import_line(&mut self, bytes: &[u8], default_account: &str) -> Result<bool> {
        if bytes.len() > limits::LINE {
            return Err(Error::invalid(format!("it is over the limit of {} bytes", limits::LINE)));
        }
        let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| Error::invalid("it is not UTF-8 text; save the file as UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}').trim_end();
        if text.is_empty() {
            return Ok(false);
        }
        let valid = Operation::from_json(text)?.validate()?;
        let owner =
            self.app_owner(valid.operation.account.as_deref().unwrap_or(default_account))?;
        self.enqueue(&owner, &valid).map(|_| true)
    }

    /// Writes the unfinished operations in enqueue order, and answers how many.
    pub(crate) fn export(&mut self, account: Option<&str>, mut output: impl Write) -> Result<u64> {
        let owners = self.owners(account)?;
        let sql =
            select_rows!("NOT INDEXED WHERE seq > ? AND receipt IS NULL ORDER BY seq LIMIT 1");
        let (mut last, mut count) = (0, 0);
        while let Some(row) = self.first(sql, [last], Row::read)? {
            last = row.seq;
            if let Some(owner) = owners.iter().find(|owner| owner.id == row.account) {
                let operation =
                    Operation { account: Some(owner.name.clone()), ..self.rebuild(row)? };
                let line = to_json(&Line::from(operation))?;
                writeln!(output, "{line}").map_err(|error| failed("write the export", &error))?;
                count += 1;
            }
        }
        output.flush().map_err(|error| failed("write the export", &error))?;
        Ok(count)
    }

    /// The operation as another store must get it. That store has no receipts, so what ended
    /// operations had to give is put in now.
    fn rebuild(&self, row: Row) -> Result<Operation> {
        let (mut spec, mut body) = self.payload(row.seq)?;
        let mut held = row.phase.reason().filter(|_| row.phase.state() == State::Held);
        let mut bindings = Vec::new();
        for binding in std::mem::take(&mut spec.bindings) {
            let from = self
                .predecessor(&row, binding.dependency())?
                .map(|seq| self.row(seq))
                .transpose()?;
            let delivered = from.as_ref().filter(|from| from.phase == Phase::Delivered);
            let reply = delivered.map(|from| self.reply(from.seq)).transpose()?.flatten();
            match from {
                _ if binding.dependency().is_none() => {
                    bindings.push(binding.remembering(reply.as_ref()))
                }
                Some(from) if !from.phase.is_ended() => bindings.push(binding.redirected(from.id)),
                _ if binding.apply(reply.as_ref(), &mut spec, &mut body).is_ok() => {}
                _ => held = Phase::DependencyFailed.reason(),
            }
        }
        spec.bindings = bindings;
        let sql = "SELECT id FROM sendoff_edges JOIN sendoff_operations ON seq = dependency
            WHERE waiter = ? AND receipt IS NULL";
        let waits = row.phase != Phase::Sending
            && matches!(row.wait_phase, Phase::Delay | Phase::RetryAfter);
        Ok(Operation {
            after: self.all(sql, [row.seq], |row| row.get(0))?,
            id: Some(row.id),
            spec,
            body,
            subject: row.subject,
            version: row.version,
            lane: row.lane,
            unique: row.unique_key.map(|key| (key, IfQueued::Append)),
            needs: row.bucket.needs(),
            priority: row.priority,
            delay: span(if waits { row.wait_until - self.now.at } else { 0 }),
            maybe_applied_since: row.mark.map(|mark| date(self.now.wall - self.now.age(mark))),
            held,
            ..Operation::kind("")
        })
    }
}
