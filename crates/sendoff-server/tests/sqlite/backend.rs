//! A SQLite file in a temporary folder.

use std::path::PathBuf;

use sendoff_server::rusqlite::Connection;
use sendoff_server::{Error, SqliteStore, Store};
use tempfile::TempDir;

pub(crate) type Lent = sendoff_server::Tx;

pub(crate) async fn execute(tx: &mut Lent, statement: &str) -> Result<(), Error> {
    let statement = statement.to_owned();
    tx.call(move |db| db.execute_batch(&statement)).await
}

pub(crate) struct Db(TempDir);

impl Db {
    pub(crate) async fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("server.db")
    }

    pub(crate) async fn open(&self) -> Result<Store, Error> {
        SqliteStore::open(self.path()).map(Store::from)
    }

    pub(crate) async fn execute(&self, statements: &str) {
        Connection::open(self.path()).unwrap().execute_batch(statements).unwrap();
    }

    pub(crate) async fn number(&self, query: &str) -> i64 {
        Connection::open(self.path()).unwrap().query_row(query, [], |row| row.get(0)).unwrap()
    }
}
