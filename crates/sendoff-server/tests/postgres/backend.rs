//! A new schema in the database at `DATABASE_URL`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use sendoff_server::sqlx::postgres::PgPoolOptions;
use sendoff_server::sqlx::{self, AssertSqlSafe, Connection as _, PgConnection};
use sendoff_server::{Error, PostgresStore, Store};

pub(crate) type Lent = sendoff_server::PgTx;

pub(crate) async fn execute(tx: &mut Lent, statement: &str) -> Result<(), Error> {
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *tx.connection().await?).await?;
    Ok(())
}

pub(crate) struct Db {
    /// Also the `application_name` of its connections.
    pub(crate) schema: String,
    pub(crate) url: String,
}

impl Db {
    pub(crate) async fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let base = std::env::var("DATABASE_URL").expect("run scripts/test-postgres");
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros();
        let schema = format!("sendoff_test_{now}_{}", NEXT.fetch_add(1, Relaxed));
        let join = if base.contains('?') { '&' } else { '?' };
        let url = format!("{base}{join}application_name={schema}&options[search_path]={schema}");
        let db = Self { schema, url };
        db.execute(&format!("CREATE SCHEMA {}", db.schema)).await;
        db
    }

    pub(crate) async fn open(&self) -> Result<Store, Error> {
        let pool = PgPoolOptions::new().max_connections(4).test_before_acquire(false);
        let pool = pool.acquire_timeout(Duration::from_secs(120)).connect_lazy(&self.url)?;
        PostgresStore::new(pool).await.map(Store::from)
    }

    async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }

    pub(crate) async fn execute(&self, statements: &str) {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut self.connect().await).await.unwrap();
    }

    pub(crate) async fn number(&self, query: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(&mut self.connect().await).await.unwrap()
    }
}
