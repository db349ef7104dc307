use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use futures_util::future::join_all;
use sendoff_server::ErrorKind;

use super::harness::App;
use crate::backend::{Db, Lent, execute};

#[tokio::test]
async fn any_reply_but_a_success_rolls_back_and_frees_the_key() {
    let app = App::new().await;
    for status in [303, 409, 422, 500, 503] {
        let got = app.write("k", &format!("write; status {status}")).await.is(status);
        assert_eq!(got.header("sendoff-rolled-back"), Some("true"));
        assert_eq!(got.header("idempotency-key"), Some("k"));
    }
    assert_eq!(app.effects().await, 0);
    assert!(!app.write("k", "write").await.is(201).replayed());
}

#[tokio::test]
async fn a_handler_cannot_set_the_layers_own_headers() {
    let app = App::new().await;
    let script = "header sendoff-rolled-back: true; header idempotent-replayed: true";
    let got = app.write("k", script).await.is(201);
    assert!(!got.replayed() && got.header("sendoff-rolled-back").is_none());
}

#[tokio::test]
async fn a_panic_rolls_back_and_holds_up_no_one() {
    let app = App::new().await;
    for script in ["panic", "write; panic"] {
        app.write("k", script).await.refused(500, "handler-failed");
    }
    app.write("k", "write").await.is(201);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_failed_statement_does_not_reach_the_caller() {
    let app = App::new().await;
    let got = app.write("k", "write; sql INSERT INTO secret_table VALUES (1)").await.is(500);
    assert!(!got.text.contains("secret_table"));
    assert_eq!(app.effects().await, 0);
}

#[tokio::test]
async fn a_success_is_reported_only_if_it_committed() {
    let app = App::new().await;
    let got = app.write("k", "write; try INSERT INTO missing VALUES (1)").await;
    let recorded = app.get("/sendoff/operations/k").await.status == 200;
    assert_eq!((got.status == 201, app.effects().await == 1), (recorded, recorded), "{got:?}");
}

#[tokio::test]
async fn a_broken_deferred_key_fails_only_its_own_request() {
    let app = App::new().await;
    let tables = "CREATE TABLE parent (id BIGINT PRIMARY KEY);
        CREATE TABLE child (id BIGINT REFERENCES parent DEFERRABLE INITIALLY DEFERRED)";
    app.db.execute(tables).await;
    let scripts = ["write", "write; sql INSERT INTO child VALUES (1)", "write"];
    let calls = (0..).zip(scripts).map(|(key, script)| app.write(&format!("{key}"), script));
    let replies = join_all(calls.map(IntoFuture::into_future)).await;
    assert_eq!(replies.iter().map(|got| got.status).collect::<Vec<_>>(), [201, 500, 201]);
    assert_eq!(app.effects().await, 2);
}

#[tokio::test]
async fn the_transaction_is_revoked_when_the_handler_returns() {
    let mut app = App::new().await;
    let (keep, mut kept) = tokio::sync::mpsc::unbounded_channel();
    let leak = async move |tx: Lent| keep.send(tx).unwrap();
    app.router = app.layer.mount(Router::new().route("/do", post(leak)));
    app.write("k", "").await.is(200);
    let late = execute(&mut kept.recv().await.unwrap(), "INSERT INTO effects VALUES (1)").await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::NoTransaction);
}

#[tokio::test]
async fn a_closed_store_answers_that_nothing_was_applied() {
    let app = App::new().await;
    app.store.check().await.unwrap();
    app.store.close().await;
    app.write("k", "write").await.refused(503, "unavailable");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn replicas_that_start_at_once_migrate_safely() {
    let db = Arc::new(Db::new().await);
    let starts = (0..8).map(|_| db.clone()).map(|db| tokio::spawn(async move { db.open().await }));
    for started in join_all(starts).await {
        started.unwrap().unwrap().check().await.unwrap();
    }
}

#[tokio::test]
async fn tables_of_a_newer_version_are_refused() {
    let app = App::new().await;
    app.db.execute("UPDATE sendoff_server_state SET format = 99").await;
    let error = app.db.open().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Newer);
    assert!(error.to_string().contains("format 99"), "{error}");
}
