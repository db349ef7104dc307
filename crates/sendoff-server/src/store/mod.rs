//! The two stores behind one closed interface.
//!
//! A store runs a keyed request, runs a transaction, and reads. Everything else in the crate is
//! written once on top of that, in [SQL that both databases understand](sql).

#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod sql;
pub(crate) mod sqlite;

use tracing::Instrument as _;

pub(crate) use sql::{Row, Sql, Value, values};
pub(crate) use sqlite::Fate;

use crate::attempt::{Attempt, Handling, Outcome};
use crate::refusal::Refusal;
use crate::tenant::Slot;
use crate::{Error, ErrorKind, SqliteStore};

/// The most rows that one step of pruning touches in a table.
pub(crate) const PRUNE_STEP: i64 = 500;

/// Either store, made with `From`. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Store(Backend);

#[derive(Clone, Debug)]
enum Backend {
    Sqlite(SqliteStore),
    #[cfg(feature = "postgres")]
    Postgres(crate::PostgresStore),
}

impl From<SqliteStore> for Store {
    fn from(store: SqliteStore) -> Self {
        Self(Backend::Sqlite(store))
    }
}

#[cfg(feature = "postgres")]
impl From<crate::PostgresStore> for Store {
    fn from(store: crate::PostgresStore) -> Self {
        Self(Backend::Postgres(store))
    }
}

impl Store {
    /// Checks that the database answers, for a health route.
    pub async fn check(&self) -> Result<(), Error> {
        self.read("SELECT pruned_until FROM sendoff_server_state", values![]).await.map(drop)
    }

    /// Lets running transactions end, then closes the connections. Later writes are refused.
    pub async fn close(&self) {
        match &self.0 {
            Backend::Sqlite(store) => store.close().await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(store) => store.pool().close().await,
        }
    }

    /// Answers `attempt` from its record, or runs `handler` and commits its success with the key.
    pub(crate) async fn run(
        &self,
        attempt: Attempt,
        slot: Option<Slot>,
        handler: impl FnOnce(Sql) -> Handling + Send + 'static,
    ) -> Result<Outcome, Refusal> {
        let backend = self.0.clone();
        // Boxed, or every future around this one would be as large, and be copied at each step.
        let work = Box::pin(async move {
            let _slot = slot;
            match backend {
                Backend::Sqlite(store) => store.run(attempt, handler).await,
                #[cfg(feature = "postgres")]
                Backend::Postgres(store) => store.run(attempt, handler).await,
            }
        });
        if matches!(&self.0, Backend::Sqlite(store) if store.is_inline()) {
            return work.await;
        }
        // The work outlives a client that hangs up. Otherwise a handler that is slower than the
        // client's timeout would be cancelled at every attempt, and never finish.
        let ended = tokio::spawn(work.in_current_span()).await;
        ended.map_err(|error| Error::of_driver(ErrorKind::Uncertain, error))?
    }

    /// Runs `work` in a transaction, which commits if it answers `Ok`.
    pub(crate) async fn transact<T, E, F>(&self, work: impl FnOnce(Sql) -> F) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        match &self.0 {
            Backend::Sqlite(store) => store.transact(work).await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(store) => store.transact(work).await,
        }
    }

    /// Runs one query on committed data, without waiting for writers.
    pub(crate) async fn read(
        &self,
        query: &'static str,
        values: Vec<Value>,
    ) -> Result<Vec<Row>, Error> {
        match &self.0 {
            Backend::Sqlite(store) => store.read(move |db| sqlite::query(db, query, &values)).await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(store) => store.read(query, values).await,
        }
    }
}

/// The migrations that a database at `version` has yet to run, each with its number.
fn pending_migrations(
    all: &'static [&'static str],
    version: i64,
) -> Result<Vec<(i64, &'static str)>, Error> {
    let known = all.len();
    if version > known as i64 {
        let message = format!(
            "a newer Sendoff wrote these tables (format {version}; this one reads up to {known})"
        );
        return Err(Error::new(ErrorKind::Newer, message));
    }
    Ok((1..).zip(all.iter().copied()).filter(|(number, _)| *number > version).collect())
}
