use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::post;
use sendoff_server::sqlx::postgres::PgPoolOptions;
use sendoff_server::sqlx::{self, Connection as _};
use sendoff_server::{Error, PgTx, PostgresStore};

use crate::backend::Db;
use crate::conformance::fixture;
use crate::conformance::harness::{App, patient};

async fn cut_connections(db: &Db) {
    let others = format!("application_name = '{}' AND pid <> pg_backend_pid()", db.schema);
    let cut =
        format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {others}");
    db.execute(&cut).await;
}

#[tokio::test]
async fn a_database_of_format_1_still_replays() {
    let db = Arc::new(Db::new().await);
    db.execute(include_str!("../fixtures/format-1.postgres.sql")).await;
    let store = PostgresStore::connect(&db.url).await.unwrap();
    fixture::still_serves_its_contents(&App::on(store.into(), db)).await;
}

#[tokio::test]
async fn a_connection_lost_before_the_commit_applies_nothing_and_says_so() {
    let app = App::new().await;
    for script in ["pause; write", "write; pause", "write; pause; status 422"] {
        let running = app.start("k", script).await;
        cut_connections(&app.db).await;
        app.resume();
        running.await.unwrap().is(503);
    }
    app.write("k", "write").await.is(201);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_connection_lost_during_the_commit_is_uncertain() {
    let app = App::new().await;
    let die_at_commit = "
        CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
        CREATE CONSTRAINT TRIGGER die AFTER INSERT ON effects
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die()";
    app.db.execute(die_at_commit).await;
    app.write("k", "write").await.refused(500, "commit-uncertain");
}

#[tokio::test]
async fn dead_connections_in_the_pool_cost_no_request() {
    let app = App::new().await;
    app.write("a", "write").await.is(201);
    cut_connections(&app.db).await;
    app.write("b", "write").await.is(201);
}

#[tokio::test]
async fn a_runaway_statement_does_not_keep_its_key() {
    let app = App::new().await;
    let hasty = app.with(|layer| layer.limits(patient().handler_time(Duration::from_millis(200))));
    hasty.write("k", "write; sql SELECT pg_sleep(600)").await.is(503);
    let freed = async { while app.write("k", "write").await.status == 409 {} };
    tokio::time::timeout(Duration::from_secs(120), freed).await.expect("the key stayed locked");
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_request_leaves_nothing_in_its_session() {
    let db = Arc::new(Db::new().await);
    let url = format!("{}&statement-cache-capacity=0", db.url);
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy(&url).unwrap();
    let app = App::on(PostgresStore::new(pool.clone()).await.unwrap().into(), db);
    app.call("POST", "/inbox/t", "").key("k").await.is(201);
    app.bind("i/fcm", "T", 1).await.is(200);
    app.layer.prune().await.unwrap();
    let left = "
        SELECT (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
             + (SELECT count(*) FROM pg_settings WHERE setting <> reset_val AND name LIKE '%timeout')
             + (SELECT count(*) FROM pg_prepared_statements)";
    assert_eq!(sqlx::query_scalar::<_, i64>(left).fetch_one(&pool).await.unwrap(), 0);
}

#[tokio::test]
async fn a_handlers_own_transaction_is_a_savepoint() {
    let mut app = App::new().await;
    let nested = async |mut tx: PgTx| {
        let mut connection = tx.connection().await?;
        let mut inner = connection.begin().await?;
        sqlx::query("INSERT INTO effects VALUES (1)").execute(&mut *inner).await?;
        inner.commit().await?;
        Ok::<_, Error>(axum::http::StatusCode::CONFLICT)
    };
    app.router = app.layer.mount(Router::new().route("/do", post(nested)));
    app.write("k", "").await.is(409);
    assert_eq!(app.effects().await, 0);
}
