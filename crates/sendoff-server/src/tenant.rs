//! Whose request this is, and how many more the same tenant may start.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use crate::Error;
use crate::layer::lent;
use crate::refusal::{Kind, Refusal, check_text};

/// The authenticated principal within which keys are unique. An extractor for routes behind the
/// layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenant(pub(crate) String);

impl Tenant {
    /// What the app's tenant function answered.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Tenant {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        lent(parts, "Tenant")
    }
}

type FindTenant = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// The app's tenant function.
#[derive(Clone)]
pub(crate) struct TenantOf(pub(crate) Arc<FindTenant>);

impl TenantOf {
    pub(crate) fn require(&self, parts: &Parts) -> Result<Tenant, Refusal> {
        let name = (self.0)(parts).ok_or_else(|| {
            Kind::Unauthenticated.because("the request's credentials are missing or not accepted")
        })?;
        check_text("tenant", &name, 1024)
            .map_err(|refusal| Kind::Unauthenticated.because(refusal.detail))?;
        Ok(Tenant(name))
    }
}

/// Counts what is running under each name. A name with nothing running takes no memory.
#[derive(Clone, Default)]
pub(crate) struct Running(Arc<Mutex<HashMap<String, usize>>>);

/// One running thing, counted until this is dropped.
pub(crate) struct Slot(Running, String);

impl Running {
    fn counts(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn enter(&self, name: String, most: usize) -> Option<Slot> {
        let mut counts = self.counts();
        let count = counts.get(&name).copied().unwrap_or_default();
        (count < most).then(|| {
            counts.insert(name.clone(), count + 1);
            Slot(self.clone(), name)
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.0.counts();
        match counts.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.1)),
        }
    }
}
