use std::time::Duration;

use serde_json::json;

use super::harness::{App, DAY, item};

#[tokio::test]
async fn a_device_that_returns_after_its_key_was_pruned_gets_no_second_effect() {
    let app = App::new().await;
    app.write("k", "write").await.is(201);
    app.set_clock(45 * DAY);
    assert!(app.write("k", "write").header("sendoff-age", 45 * DAY).await.replayed());
    assert_eq!(app.layer.prune().await.unwrap(), 1);
    app.write("k", "write").header("sendoff-age", 45 * DAY).await.refused(410, "key-expired");
    let mut old = item("k", None, "write");
    old["age"] = json!(45 * DAY);
    assert_eq!(app.batch([old]).await.statuses(), [410]);
    app.get("/sendoff/operations/k").await.is(404);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn an_unknown_key_expires_exactly_at_the_retention() {
    let app = App::new().await;
    for age in [(30 * DAY).to_string(), "9".repeat(30)] {
        app.write("k", "write").header("sendoff-age", age).await.refused(410, "key-expired");
    }
    for age in ["-5", "1.5", "soon", ""] {
        app.write("k", "write").header("sendoff-age", age).await.refused(400, "request-invalid");
    }
    app.write("k", "write").header("sendoff-age", 30 * DAY - 1).await.is(201);
}

#[tokio::test]
async fn a_request_that_aged_in_transit_still_finds_its_key() {
    let app = App::new().await;
    app.write("k", "write").await.is(201);
    app.set_clock(30 * DAY + 60);
    assert_eq!(app.layer.prune().await.unwrap(), 0);
    assert!(app.write("k", "write").header("sendoff-age", 30 * DAY - 1).await.replayed());
}

#[tokio::test]
async fn raising_the_retention_does_not_vouch_for_keys_already_pruned() {
    let app = App::new().await;
    app.write("k", "write").await.is(201);
    app.set_clock(2 * DAY);
    let brief = app.with(|layer| layer.retention(Duration::from_secs(DAY)));
    assert_eq!(brief.layer.prune().await.unwrap(), 1);
    for age in [2 * DAY, 2 * DAY - 60] {
        app.write("k", "write").header("sendoff-age", age).await.refused(410, "key-expired");
    }
    app.write("newer", "write").header("sendoff-age", DAY).await.is(201);
}

#[tokio::test]
async fn pruning_goes_in_small_steps_and_spares_young_keys() {
    let app = App::new().await;
    app.batch((0..501).map(|key| item(&key.to_string(), None, "yield"))).await.is(200);
    app.set_clock(31 * DAY);
    app.write("young", "write").await.is(201);
    for expected in [500, 1, 0] {
        assert_eq!(app.layer.prune().await.unwrap(), expected);
    }
    assert!(app.write("young", "write").await.replayed());
}
