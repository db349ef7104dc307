//! apalis-sqlite as a contestant, woken by SQLite's update hook, which is its fastest way to poll.

use std::path::Path;

use apalis::prelude::*;
use apalis_sqlite::callback::HookCallbackListener;
use apalis_sqlite::{Config, SqliteStorage};
use futures::StreamExt as _;
use sendoff_bench::{Durability, Handler, Queue, Result};
use sqlx::AssertSqlSafe;

struct Apalis {
    storage: SqliteStorage<String>,
    inserts: HookCallbackListener,
}

fn config() -> Config {
    Config::default().queue("jobs")
}

impl Queue for Apalis {
    async fn open(file: &Path, durability: Durability) -> Result<Self> {
        let url = format!("sqlite://{}?mode=rwc", file.display());
        let (hooked, inserts) = SqliteStorage::connect_with_callback(&url)?;
        // One connection, so that no writer sleeps on another's lock.
        let options = hooked.options().clone().max_connections(1).test_before_acquire(false);
        let pool = options.connect(&url).await?;
        SqliteStorage::setup(&pool).await?;
        // `setup` leaves the connection at `synchronous = OFF`.
        sqlx::raw_sql(AssertSqlSafe(durability.pragma())).execute(&pool).await?;
        // Through this index, SQLite reads all of the worker's jobs for each acknowledgement.
        sqlx::raw_sql("DROP INDEX LIdx").execute(&pool).await?;
        Ok(Self { storage: SqliteStorage::new(&pool).with_config(config()), inserts })
    }

    async fn enqueue(&self, payload: String) -> Result {
        // A storage of its own, as a clone shares its buffer of unsent jobs.
        let mut storage = SqliteStorage::new(self.storage.pool()).with_config(config());
        Ok(storage.push(payload).await?)
    }

    async fn work(&self, width: usize, handler: Handler) -> Result {
        // Its own real-time example also leaves out the write that marks each fetched job as running.
        let config = config().batch_size(width).lock_tasks(false);
        let inserts = self.inserts.clone().ready_chunks(width).map(drop);
        let backend = self.storage.clone().with_config(config).poll_with_stream(inserts);
        let run = async |_: String, handler: Data<Handler>| handler.call();
        let worker = WorkerBuilder::new("worker").backend(backend).concurrency(width).data(handler);
        Ok(worker.build(run).run().await?)
    }

    async fn unfinished(&self) -> Result<u64> {
        let count = sqlx::query_scalar("SELECT count(*) FROM Jobs WHERE status != 'Done'");
        Ok(count.fetch_one(self.storage.pool()).await?)
    }
}

fn main() -> Result {
    sendoff_bench::peer_main::<Apalis>()
}
