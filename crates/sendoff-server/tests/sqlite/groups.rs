//! Requests share one transaction, and none can harm the others in it.

use std::time::Duration;

use futures_util::future::join_all;

use crate::conformance::harness::{App, item, patient};

const ABORTS: [&str; 4] = [
    "write; try INSERT OR ROLLBACK INTO sendoff_server_state VALUES (1, 1, 1); write",
    "write; try COMMIT; write",
    "write; try ROLLBACK; try BEGIN; write",
    "write; try ROLLBACK; status 409",
];

#[tokio::test]
async fn a_handler_that_ends_the_transaction_makes_no_reply_untrue() {
    for abort in ABORTS {
        let app = App::new().await;
        let script = |key| if key == 10 { abort } else { "write" };
        let calls = (0..20).map(|key| app.write(&key.to_string(), script(key)).into_future());
        let mut applied = 0;
        for (key, got) in join_all(calls).await.into_iter().enumerate() {
            let recorded = app.get(&format!("/sendoff/operations/{key}")).await.status == 200;
            assert_eq!(got.status == 201, recorded, "{abort}: {got:?}");
            assert!(if key == 10 { !recorded } else { recorded || got.status == 503 }, "{got:?}");
            applied += i64::from(recorded);
        }
        assert_eq!(app.effects().await, applied, "{abort}");
    }
}

#[tokio::test]
async fn an_item_never_commits_after_its_lanes_lost_commit() {
    for abort in ABORTS {
        let app = App::new().await;
        let lane = |key| item(key, Some("lane"), "write");
        let items = [lane("a"), lane("b"), item("x", None, abort), lane("c"), lane("d")];
        let mut statuses = app.batch(items).await.statuses();
        statuses.remove(2);
        // Which of them shared the aborted transaction depends on timing; the order does not.
        let allowed = [[503, 0, 0, 0], [201, 503, 0, 0], [201; 4]];
        assert!(allowed.iter().any(|order| statuses == order), "{statuses:?}");
        let applied = statuses.iter().filter(|&&status| status == 201).count();
        assert_eq!(app.effects().await, applied as i64);
    }
}

#[tokio::test]
async fn a_handler_holds_the_writer_only_for_its_limit() {
    let app = App::new().await;
    let hasty = app.with(|layer| layer.limits(patient().writer_time(Duration::from_millis(50))));
    hasty.write("k", "write; pause").await.refused(503, "handler-timeout");
    let endless =
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT max(n) FROM c";
    hasty.write("k", &format!("write; sql {endless}")).await.is(503);
    app.write("k", "write").await.is(201);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn replays_and_reads_do_not_wait_for_the_writer() {
    let app = App::new().await;
    app.write("old", "write").await.is(201);
    let holder = app.start("new", "write; pause").await;
    assert!(app.write("old", "write").await.replayed());
    app.get("/inbox/t").await.is(200);
    app.resume();
    holder.await.unwrap().is(201);
}

#[tokio::test]
async fn a_refusal_is_not_sent_for_a_key_that_another_process_has_just_applied() {
    let app = App::new().await;
    let (other, script) = (app.replica().await, "pause; write");
    let slow = app.start("k", script).await;
    other.resume();
    other.write("k", script).await.is(201);
    app.db.execute("DROP TABLE effects").await;
    app.resume();
    assert!(slow.await.unwrap().is(201).replayed());
}

#[tokio::test]
async fn a_full_database_answers_503_and_recovers() {
    let app = App::new().await;
    app.write("cap", "sql PRAGMA max_page_count = 30").await.is(201);
    let large = || app.call("POST", "/inbox/t", "x".repeat(500_000)).key("k");
    large().await.is(503);
    app.write("room", "sql PRAGMA max_page_count = 10000").await.is(201);
    assert_eq!(large().await.is(201).json()["seq"], 1);
}
