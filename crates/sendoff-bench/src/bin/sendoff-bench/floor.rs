//! The least that a durable queue can do on SQLite: one table, no index, no ids and no receipts.

use std::path::Path;
use std::sync::mpsc;

use sendoff::rusqlite::{self, Connection, TransactionBehavior};
use sendoff_bench::meter::Meter;
use sendoff_bench::{Durability, Handler, Queue, Result, Terms, WARM_UP, payload};
use serde_json::Value;
use tokio::sync::{Notify, oneshot};

const TABLE: &str = "CREATE TABLE jobs (id INTEGER PRIMARY KEY, claimed INTEGER, payload TEXT)";

pub(crate) fn connect(file: &Path, durability: Durability) -> Result<Connection> {
    let db = Connection::open(file)?;
    db.execute_batch(&format!("PRAGMA journal_mode = WAL; {}", durability.pragma()))?;
    Ok(db)
}

fn insert(db: &Connection, payload: &str) -> rusqlite::Result<usize> {
    db.prepare_cached("INSERT INTO jobs VALUES (NULL, 0, ?1)")?.execute([payload])
}

/// Times transactions that each do `work` and nothing else.
pub(crate) fn transactions<T>(
    mut db: Connection,
    terms: Terms,
    work: impl Fn(&Connection) -> Result<T>,
) -> Result<Value> {
    let mut transact = |_| -> Result {
        let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        work(&tx)?;
        Ok(tx.commit()?)
    };
    (0..WARM_UP).try_for_each(&mut transact)?;
    let (count, meter) = (terms.count.unwrap_or(2000), Meter::start());
    (0..count).try_for_each(transact)?;
    Ok(meter.per(count))
}

pub(crate) fn enqueue_in(terms: Terms) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let db = connect(&folder.path().join("app.db"), terms.durability)?;
    db.execute_batch(TABLE)?;
    transactions(db, terms, |tx| Ok(insert(tx, &payload())?))
}

/// Runs inside the transaction, and answers what to do after the commit.
type Call = Box<dyn FnOnce(&Connection) -> Box<dyn FnOnce()> + Send>;

/// A thread that commits whatever has queued up as one transaction.
pub(crate) struct Floor {
    calls: mpsc::Sender<Call>,
    enqueued: Notify,
}

fn serve(db: &Connection, calls: &mpsc::Receiver<Call>) -> rusqlite::Result<()> {
    while let Ok(first) = calls.recv() {
        db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let group = std::iter::once(first).chain(calls.try_iter());
        let answers: Vec<_> = group.map(|call| call(db)).collect();
        db.prepare_cached("COMMIT")?.execute([])?;
        answers.into_iter().for_each(|answer| answer());
    }
    Ok(())
}

impl Floor {
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let call: Call = Box::new(|db| {
            let result = work(db);
            Box::new(|| drop(answer.send(result)))
        });
        self.calls.send(call).map_err(|_| "the writer stopped")?;
        Ok(answered.await??)
    }
}

impl Queue for Floor {
    async fn open(file: &Path, durability: Durability) -> Result<Self> {
        let db = connect(file, durability)?;
        db.execute_batch(TABLE)?;
        let (calls, queue) = mpsc::channel();
        std::thread::spawn(move || serve(&db, &queue));
        Ok(Self { calls, enqueued: Notify::new() })
    }

    async fn enqueue(&self, payload: String) -> Result {
        self.call(move |db| insert(db, &payload)).await?;
        self.enqueued.notify_one();
        Ok(())
    }

    async fn work(&self, width: usize, handler: Handler) -> Result {
        loop {
            // Jobs are claimed in order, so the last claim is the head of the table.
            let settle_and_claim = move |db: &Connection| {
                let head = "id IN (SELECT id FROM jobs LIMIT ?1)";
                let settle = format!("DELETE FROM jobs WHERE {head} AND claimed");
                let claim = format!("UPDATE jobs SET claimed = 1 WHERE {head} RETURNING payload");
                db.prepare_cached(&settle)?.execute([width as i64])?;
                db.prepare_cached(&claim)?.query_map([width as i64], |row| row.get(0))?.collect()
            };
            let claimed: Vec<String> = self.call(settle_and_claim).await?;
            claimed.iter().for_each(|_| handler.call());
            if claimed.is_empty() {
                self.enqueued.notified().await;
            }
        }
    }

    async fn unfinished(&self) -> Result<u64> {
        let count = "SELECT count(*) FROM jobs";
        Ok(self.call(|db| db.query_row(count, [], |row| row.get::<_, u32>(0))).await?.into())
    }
}
