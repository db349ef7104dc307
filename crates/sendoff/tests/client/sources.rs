//! Collecting from a table in a database of the app's own.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use sendoff::rusqlite::Connection;
use sendoff::{BoxError, Conditions, ErrorKind, Query, Reason, Source, SourceRow, State, Until};
use serde_json::json;

use crate::harness::*;

/// The documented table. SQL run on it can make it fail.
#[derive(Clone)]
struct Table(Arc<Mutex<Connection>>);

impl Table {
    async fn attached_to(device: &Device) -> Self {
        let table = Self(Arc::new(Mutex::new(Connection::open_in_memory().unwrap())));
        table.execute(
            "CREATE TABLE sendoff_source (position INTEGER PRIMARY KEY AUTOINCREMENT,
                account TEXT NOT NULL, id TEXT NOT NULL, operation TEXT NOT NULL)",
        );
        device.attach_source(table.clone()).await.unwrap();
        table
    }

    fn execute(&self, sql: &str) {
        self.0.lock().unwrap().execute_batch(sql).unwrap();
    }

    fn insert(&self, id: &str, operation: &str) {
        let sql = "INSERT INTO sendoff_source VALUES (NULL, 'alice', ?, ?)";
        self.0.lock().unwrap().execute(sql, [id, operation]).unwrap();
    }

    fn note(&self, id: &str) {
        self.insert(id, &json!({ "method": "POST", "url": API, "lane": "l" }).to_string());
    }

    async fn len(&self) -> usize {
        self.read(1000).await.unwrap().len()
    }
}

impl Source for Table {
    async fn read(&self, limit: usize) -> Result<Vec<SourceRow>, BoxError> {
        let db = self.0.lock().unwrap();
        let mut select = db.prepare("SELECT * FROM sendoff_source ORDER BY position LIMIT ?")?;
        let rows = select.query_map([limit as i64], |row| {
            Ok(SourceRow::new(row.get(0)?, row.get::<_, String>(2)?, row.get::<_, String>(3)?))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    async fn forget(&self, position: i64) -> Result<(), BoxError> {
        let sql = "DELETE FROM sendoff_source WHERE position <= ?";
        Ok(self.0.lock().unwrap().execute(sql, [position]).map(drop)?)
    }
}

const CANNOT_FORGET: &str = "CREATE TRIGGER stuck BEFORE DELETE ON sendoff_source
    BEGIN SELECT RAISE(ABORT, 'the app was killed'); END";

#[tokio::test]
async fn every_run_collects_in_commit_order_and_then_has_the_rows_forgotten() {
    let device = Device::new();
    let table = Table::attached_to(&device).await;
    device.run_once().await;
    ids("n", 300).iter().for_each(|id| table.note(id));
    device.run_once().await;
    assert_eq!((device.sent(), table.len().await), (ids("n", 300), 0));
}

#[tokio::test]
async fn collecting_twice_is_harmless_even_for_an_invalid_row() {
    let mut device = Device::new();
    let table = Table::attached_to(&device).await;
    table.note("a");
    table.insert("junk", "{");
    table.execute(CANNOT_FORGET);
    device.run_once().await;
    assert_eq!((device.sent().len(), table.len().await), (1, 2));

    device.crash().await;
    table.execute("DROP TRIGGER stuck");
    device.attach_source(table.clone()).await.unwrap();
    assert_eq!(device.drain().await.attempts, 0);
    assert_eq!((device.unfinished().await, table.len().await), (vec!["junk".into()], 0));
}

#[tokio::test]
async fn an_invalid_row_is_held_visibly_in_its_lane() {
    let device = Device::new();
    let table = Table::attached_to(&device).await;
    table.insert("bad", r#"{"method":"POST","url":"nowhere","lane":"l","subject":"note/7"}"#);
    table.note("next");
    device.drain().await;
    let held = device.list(Query::new().subject("note/7")).await.unwrap().remove(0);
    assert_eq!((&*held.id, held.reason), ("bad", Some(Reason::Rejected)));
    assert_says(&held.cause.unwrap(), "URL is not valid");
    device.waits("next", Reason::Lane).await;

    device.resolve("bad", post("fixed")).await.unwrap();
    device.drain().await;
    assert_eq!(device.sent(), ["fixed", "next"]);
}

#[tokio::test]
async fn an_invalid_row_stays_held_because_no_retry_can_mend_it() {
    let device = Device::new();
    Table::attached_to(&device).await.insert("bad", "{");
    device.drain().await;
    assert_refused(device.retry("bad").await, ErrorKind::WrongState, "bad");
    assert_eq!(device.retry_all().await.unwrap(), 0);
    device.drain().await;
    device.waits("bad", Reason::Rejected).await;
}

#[tokio::test]
async fn a_row_with_an_unusable_id_is_held_under_another() {
    let device = Device::new();
    let table = Table::attached_to(&device).await;
    device.add([post("taken")]).await;
    for id in ["taken", "", "naïve"] {
        table.note(id);
    }
    device.drain().await;
    assert_eq!((device.status().await.unwrap().held, table.len().await), (3, 0));
    assert_eq!(device.sent(), ["taken"]);
}

#[tokio::test]
async fn a_failing_source_is_reported_stops_nothing_and_is_asked_again() {
    let device = Device::new();
    let table = Table::attached_to(&device).await;
    table.note("collected");
    table.execute("ALTER TABLE sendoff_source RENAME TO away");
    device.add([post("direct")]).await;
    let report = device.run_once().await;
    assert_eq!((report.delivered, report.next[0].needs), (1, Conditions::NONE));
    assert_says(&device.reports.take()[0].cause, "no such table");

    let repair = async {
        device.clock.sleep(HOUR).await;
        table.execute("ALTER TABLE away RENAME TO sendoff_source");
    };
    let runner = device.sender();
    let run = runner.run(Until::stopped().within(HOUR + MINUTE));
    device.clock.fast_forward(async { tokio::join!(run, repair).0 }).await.unwrap();
    device.is("collected", State::Delivered).await;
}

#[tokio::test]
async fn rows_past_the_quota_stay_in_the_source_until_there_is_room() {
    let device = Device::with(|builder| builder.quota(2));
    let table = Table::attached_to(&device).await;
    ids("n", 5).iter().for_each(|id| table.note(id));
    device.network.set_offline(true);
    device.run_once().await;
    assert_eq!((device.unfinished().await.len(), table.len().await), (2, 3));
    device.network.set_offline(false);
    device.run_for(5 * MINUTE).await;
    assert_eq!(device.sent()[1..], ids("n", 5));
}

#[tokio::test]
async fn a_change_reaches_a_sleeping_runner_and_a_sweep_asks_for_a_run_regardless() {
    let device = Device::new();
    let (table, runner) = (Table::attached_to(&device).await, device.sender());
    device.run_once().await;
    device.wakes.take();
    device.outbox().sweep().await.unwrap();
    assert_eq!(device.wakes.take()[0].needs, Conditions::NONE);

    let mut run = pin!(runner.run(Until::stopped()));
    device.clock.fast_forward(during(&mut run, device.clock.sleep(HOUR))).await;
    table.note("a");
    device.source_changed().await.unwrap();
    reach(&device.network.hold_request(), &mut run).await;
    assert_eq!(device.sent(), ["a"]);
}

#[tokio::test]
async fn a_sweep_makes_a_sleeping_runner_collect_a_row_whose_signal_was_lost() {
    let device = Device::new();
    let (table, runner) = (Table::attached_to(&device).await, device.sender());
    let lost_signal = async {
        device.clock.sleep(HOUR).await;
        table.note("a");
        device.outbox().sweep().await.unwrap();
        device.clock.sleep(HOUR).await;
    };
    device.clock.fast_forward(during(runner.run(Until::stopped()), lost_signal)).await;
    assert_eq!(device.sent(), ["a"]);
}

#[tokio::test]
async fn a_short_run_that_fails_to_collect_leaves_the_news_for_a_standing_one() {
    let device = Device::new();
    let (table, runner) = (Table::attached_to(&device).await, device.sender());
    let mut standing = pin!(runner.run(Until::stopped()));
    device.clock.fast_forward(during(&mut standing, device.clock.sleep(MINUTE))).await;
    table.note("a");
    device.source_changed().await.unwrap();
    table.execute("ALTER TABLE sendoff_source RENAME TO away");
    device.run_once().await;
    table.execute("ALTER TABLE away RENAME TO sendoff_source");
    device.clock.fast_forward(during(&mut standing, device.clock.sleep(MINUTE))).await;
    assert_eq!(device.sent(), ["a"]);
}
