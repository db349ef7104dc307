//! Jobs that wait for someone else's change, and then share its commit. An idle runner parks its
//! next step here, so that a new operation is stored and claimed with one sync instead of two.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::worker::Job;
use crate::guard::lock;

#[derive(Clone, Default)]
pub(super) struct Lot(Arc<Mutex<Spaces>>);

#[derive(Default)]
struct Spaces {
    jobs: BTreeMap<u64, Box<dyn Job>>,
    parked: u64,
}

/// A parked job's ticket. Dropping it withdraws the job.
pub(crate) struct Parked {
    lot: Lot,
    number: u64,
}

impl Lot {
    pub(super) fn park(&self, job: Box<dyn Job>) -> Parked {
        let mut spaces = lock(&self.0);
        spaces.parked += 1;
        let number = spaces.parked;
        spaces.jobs.insert(number, job);
        Parked { lot: self.clone(), number }
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = Box<dyn Job>> + use<> {
        std::mem::take(&mut lock(&self.0).jobs).into_values()
    }
}

impl Parked {
    /// Answers false if the job has been taken, and will be answered.
    pub(crate) fn withdraw(&self) -> bool {
        lock(&self.lot.0).jobs.remove(&self.number).is_some()
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        self.withdraw();
    }
}
