//! Each device is an installation of its own, binds only a real token for its current user, and
//! takes a new counter for every bind. In the end the registry holds what each device wants.

use std::collections::{BTreeMap, BTreeSet};

use super::{Verdict, ensure};
use crate::event::{Event, PushRequest, StoreNo};

#[derive(Default)]
pub(super) struct Push {
    /// Each device's user and token.
    wanted: BTreeMap<StoreNo, (Option<&'static str>, String)>,
    /// Each installation's device, and the highest counter that it has sent.
    installations: BTreeMap<String, (StoreNo, u64)>,
}

impl Push {
    pub(super) fn judge(&mut self, event: &Event) -> Verdict {
        match event {
            Event::PushWanted { store, user, token } => {
                self.wanted.insert(*store, (*user, token.clone()));
            }
            Event::PushSent { store, bearer, request } => {
                let PushRequest { installation, counter, token } = request;
                let (device, highest) =
                    self.installations.entry(installation.clone()).or_insert((*store, 0));
                ensure!(device == store, "stores {device} and {store} share an installation");
                if let Some(token) = token {
                    let user = self.wanted[store].0;
                    ensure!(!token.is_empty(), "store {store} uploaded an empty token");
                    ensure!(
                        user.is_some() && *bearer == user,
                        "a token for {user:?} went as {bearer:?}"
                    );
                    ensure!(counter > highest, "a bind has the counter {counter}, after {highest}");
                }
                *highest = *counter.max(highest);
            }
            Event::Channels(bound) => {
                let wanted = self
                    .wanted
                    .values()
                    .filter_map(|(user, token)| Some(((*user)?, token.clone())));
                let wanted: BTreeSet<_> = wanted.collect();
                ensure!(*bound == wanted, "the registry holds {bound:?}, not {wanted:?}");
            }
            _ => {}
        }
        Ok(())
    }
}
