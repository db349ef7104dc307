//! The lent transaction on PostgreSQL, and taking it back.

use std::fmt;
use std::ops::DerefMut;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use sqlx::{PgConnection, PgTransaction};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::layer::lent;
use crate::store::Sql;
use crate::{Error, ErrorKind};

type Shared = Mutex<Option<PgTransaction<'static>>>;

/// The request's transaction on a [`PostgresStore`](crate::PostgresStore), at `READ COMMITTED`.
/// An extractor.
///
/// It has no `commit`: the layer commits if the handler answers 2xx, and otherwise rolls back.
#[derive(Clone)]
pub struct PgTx(std::sync::Weak<Shared>);

impl PgTx {
    /// The transaction's connection. `begin` on it makes a savepoint; never send it `COMMIT` or
    /// `ROLLBACK` as text.
    pub async fn connection(&mut self) -> Result<impl DerefMut<Target = PgConnection>, Error> {
        let guard = self.0.upgrade().ok_or_else(Error::revoked)?.lock_owned().await;
        OwnedMutexGuard::try_map(guard, |tx| tx.as_deref_mut()).map_err(|_| Error::revoked())
    }
}

impl fmt::Debug for PgTx {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PgTx").finish_non_exhaustive()
    }
}

impl<S: Sync> FromRequestParts<S> for PgTx {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        match lent(parts, "PgTx")? {
            Sql::Postgres(tx) => Ok(tx),
            Sql::Sqlite(_) => Err(Error::new(ErrorKind::NoTransaction, "use `Tx` on SQLite")),
        }
    }
}

/// Lends `tx` to `borrower` until that ends.
pub(super) async fn lend<F: Future>(
    tx: PgTransaction<'static>,
    borrower: impl FnOnce(Sql) -> F,
) -> Result<(F::Output, PgTransaction<'static>), Error> {
    let shared = Arc::new(Mutex::new(Some(tx)));
    let output = borrower(Sql::Postgres(PgTx(Arc::downgrade(&shared)))).await;
    // A task that the handler left behind is half-way through its work. The transaction rolls
    // back when that task lets go.
    let tx = shared.try_lock().ok().and_then(|mut tx| tx.take()).ok_or_else(|| {
        Error::new(ErrorKind::NoTransaction, "the connection was in use after the handler returned")
    })?;
    Ok((output, tx))
}
