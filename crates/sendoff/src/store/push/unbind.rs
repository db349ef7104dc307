//! Unbinding. Each account that signed out has an unbind of its own, because an app's own endpoint
//! may keep tokens by account, so that the next account's bind removes nothing.

use serde::{Deserialize, Serialize};

use super::super::claim::Claim;
use super::super::row::Row;
use super::super::txn::Txn;
use super::series::provider;
use super::{Registration, UNBIND};
use crate::error::Result;
use crate::operation::Operation;
use crate::push::Upload;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Unbind {
    pub(super) operation: String,
    account: String,
    pub(super) counter: u64,
}

impl Txn<'_> {
    /// Resets the registration, and queues an unbind if the server may have its token.
    pub(super) fn unregister(
        &mut self,
        provider: &str,
        registration: &mut Registration,
        account: &str,
    ) -> Result<()> {
        let old = std::mem::take(registration);
        let Registration { counter, series, paused_until, retired, figures, .. } = old;
        *registration = Registration {
            counter,
            series,
            paused_until,
            retired,
            figures,
            ..Registration::default()
        };
        self.drop_push_operation(old.operation, true)?;
        let may_be_bound = old.confirmed.is_some() || old.uploaded.is_some();
        for unbind in old.unbinds {
            if may_be_bound && unbind.account == account {
                self.drop_push_operation(Some(unbind.operation), false)?;
            } else if self.push_operation(Some(&unbind.operation))?.is_some() {
                registration.unbinds.push(unbind);
            }
        }
        if may_be_bound {
            // The counter is taken now, so that it is below that of the next account's bind.
            registration.counter += 1;
            let operation = self.enqueue_push(Operation::kind(UNBIND).subject(provider))?;
            let (account, counter) = (account.to_owned(), registration.counter);
            registration.unbinds.push(Unbind { operation, account, counter });
        }
        Ok(())
    }

    /// An unbind takes a new counter too, until a later request has taken one: it must never undo that.
    pub(crate) fn take_unbind(&mut self, claim: &Claim) -> Result<Option<Upload>> {
        let Some(mut registration) = self.standing(claim)? else { return Ok(None) };
        let ours = registration.unbinds.iter_mut().find(|unbind| unbind.operation == claim.row.id);
        let Some(unbind) = ours else { return Ok(None) };
        if unbind.counter == registration.counter {
            unbind.counter += 1;
            registration.counter += 1;
        }
        let (account, counter, installation) =
            (unbind.account.clone(), unbind.counter, self.installation()?);
        self.save_registration(provider(&claim.row), &registration)?;
        Ok(Some(Upload::new(
            installation.id,
            installation.secret,
            provider(&claim.row),
            account,
            counter,
        )))
    }

    /// An endpoint that may know nothing of counters has unbound. If a bind went meanwhile, that
    /// may be what it removed, so the bind is made again.
    pub(crate) fn unbound_blindly(&mut self, claim: &Claim) -> Result<()> {
        let bound = |registration: &Registration| {
            registration.confirmed.is_some() || registration.uploaded.is_some()
        };
        let Some(registration) = self.standing(claim)?.filter(bound) else { return Ok(()) };
        self.save_registration(
            provider(&claim.row),
            &Registration { in_doubt: true, ..registration },
        )?;
        self.trigger_push(true)
    }

    /// The account that a provider's operation acts for.
    pub(in crate::store) fn push_account_of(&self, row: &Row) -> Result<Option<String>> {
        let mut unbinds =
            self.registrations()?.into_values().flat_map(|registration| registration.unbinds);
        let unbind = unbinds.find(|unbind| unbind.operation == row.id);
        Ok(unbind.map(|unbind| unbind.account).or(self.installation()?.account))
    }
}
