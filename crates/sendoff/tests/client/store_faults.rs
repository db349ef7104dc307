//! A store that cannot be written, read or understood is reported, and nothing in it is lost.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use sendoff::rusqlite::Connection;
use sendoff::testing::assert_drained;
use sendoff::{ErrorKind, Outbox, Reason, State, Until};
use tempfile::TempDir;

use crate::harness::*;

fn impatient() -> Device {
    Device::with(|builder| builder.busy_timeout(Duration::ZERO))
}

#[tokio::test]
async fn a_failure_that_cannot_be_recorded_loses_nothing() {
    let mut device = impatient();
    device.add(["a", "b", "c"].map(|id| post(id).lane("l").dedupe_window(DAY))).await;
    let (db, clock) = (std::sync::Mutex::new(device.db()), device.clock.clone());
    let refusing = sendoff::testing::ScriptedTransport::serving(&clock, move |_| {
        db.lock().unwrap().execute_batch("BEGIN IMMEDIATE").unwrap();
        std::future::ready(Err(sendoff::TransportError::not_sent("refused")))
    });
    let failed = clock.fast_forward(device.runner(refusing).run(Until::drained())).await;
    assert_refused(failed, ErrorKind::Busy, "locked");
    assert_eq!(device.labels(), ["store-failed"]);

    device.crash().await;
    assert_eq!(device.unfinished().await, ["a", "b", "c"]);
    device.drain().await;
    assert_eq!(device.network.requests().iter().map(body).collect::<Vec<_>>(), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_delivery_that_cannot_be_recorded_yet_is_not_sent_again() {
    for outlasts in [true, false] {
        let device = impatient();
        device.add([post("a")]).await;
        let (pause, runner, db) = (device.network.hold_reply(), device.sender(), device.db());
        let until = if outlasts { Until::stopped().within(HOUR) } else { Until::drained() };
        let mut run = pin!(runner.run(until));
        reach(&pause, &mut run).await;
        db.execute_batch("BEGIN IMMEDIATE").unwrap();
        assert_refused(device.enqueue(post("b")).await, ErrorKind::Busy, "locked");
        pause.release();
        let unlock = async {
            device.clock.sleep(10 * MINUTE).await;
            db.execute_batch("COMMIT").unwrap();
        };
        let (result, ()) = device.clock.fast_forward(async { tokio::join!(run, unlock) }).await;
        assert_eq!(result.is_ok(), outlasts);
        device.drain_with(&runner).await;
        device.is("a", State::Delivered).await;
        assert_eq!(device.sent(), ["a"]);
        assert_drained(&device).await;
    }
}

#[tokio::test]
async fn one_unreadable_payload_is_held_and_stops_no_other() {
    let device = Device::new();
    device.add([post("a"), post("b")]).await;
    device.db().execute("UPDATE sendoff_payloads SET spec = '{' WHERE seq = 1", []).unwrap();
    assert_eq!(device.drain().await.delivered, 1);
    assert_says(&device.waits("a", Reason::Rejected).await.cause.unwrap(), "damaged");
}

/// A closed store with one operation.
async fn filled() -> (TempDir, PathBuf) {
    let (folder, outbox) = threaded();
    outbox.account("alice").enqueue(post("a")).await.unwrap();
    outbox.close().await;
    (folder, outbox.path().to_owned())
}

async fn queued(path: &Path) -> u64 {
    Outbox::open(path).unwrap().status().await.unwrap().queued
}

#[tokio::test]
async fn a_damaged_or_foreign_file_is_reported_and_left_untouched() {
    let (_folder, path) = filled().await;
    let good = fs::read(&path).unwrap();
    let zeroed = [&[0; 100], &good[100..]].concat();
    let files = [zeroed, good[..good.len() / 2].to_vec(), b"x".to_vec(), b"a,b\n".repeat(2000)];
    for bytes in files {
        fs::write(&path, &bytes).unwrap();
        assert_refused(Outbox::open(&path), ErrorKind::Damaged, "app.db");
        assert!(fs::read(&path).unwrap() == bytes);
    }
    fs::write(&path, good).unwrap();
    assert_eq!(queued(&path).await, 1);
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_reported_and_left_untouched() {
    let (_folder, path) = filled().await;
    let sql = "UPDATE sendoff_meta SET value = 999 WHERE name = 'format'";
    Connection::open(&path).unwrap().execute(sql, []).unwrap();
    let before = fs::read(&path).unwrap();
    assert_refused(Outbox::open(&path), ErrorKind::NewerFormat, "999");
    assert!(fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn a_store_that_is_unreadable_for_a_while_is_whole_afterwards() {
    let (folder, path) = filled().await;
    let lock = Connection::open(&path).unwrap();
    lock.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    let locked = Outbox::builder().busy_timeout(Duration::ZERO).open(&path);
    assert_refused(locked, ErrorKind::Busy, "locked");
    drop(lock);

    let elsewhere = TempDir::new().unwrap();
    let away = elsewhere.path().join("away");
    fs::rename(folder.path(), &away).unwrap();
    assert_refused(Outbox::open(&path), ErrorKind::Io, "app.db");
    fs::rename(&away, folder.path()).unwrap();
    assert_eq!(queued(&path).await, 1);
}

#[test]
fn a_store_that_would_not_outlive_the_process_is_refused() {
    for path in [":memory:", ""] {
        assert_refused(Outbox::open(path), ErrorKind::Invalid, "must be a file");
    }
}
