use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::routing::{any, post};
use sendoff_server::Tenant;
use serde_json::{Value, json};

use super::harness::{App, item, patient};

fn changed(mut item: Value, field: &str, value: Value) -> Value {
    item[field] = value;
    item
}

fn to(path: &str) -> Value {
    changed(item(path, None, "write"), "path", json!(path))
}

#[tokio::test]
async fn a_lane_is_skipped_after_its_first_failure_and_others_go_on() {
    let app = App::new().await;
    let got = app
        .batch([
            item("a1", Some("a"), "write"),
            item("a2", Some("a"), "write; status 422"),
            item("b1", Some("b"), "write"),
            item("a3", Some("a"), "write"),
            item("x", None, "write; panic"),
            item("y", None, "write"),
            item("b2", Some("b"), "write"),
        ])
        .await;
    assert_eq!(got.statuses(), [201, 422, 201, 0, 500, 201, 201]);
    let refusal = &got.json()["results"][1];
    assert_eq!(refusal["headers"]["idempotency-key"], "\"a2\"");
    assert_eq!(refusal["headers"]["sendoff-rolled-back"], "true");
    assert_eq!(app.effects().await, 4);
}

#[tokio::test]
async fn a_batch_whose_reply_is_lost_halfway_takes_effect_once() {
    let app = App::new().await;
    let script = |key| if key == "c" { "pause; write" } else { "write" };
    let items = ["a", "b", "c", "d"].map(|key| item(key, Some("lane"), script(key)));
    let lost = tokio::spawn(app.batch(items.clone()).into_future());
    app.paused().await;
    lost.abort();
    assert!(lost.await.unwrap_err().is_cancelled());
    app.committed("b").await;
    assert_eq!(app.batch(items.clone()).await.statuses(), [201, 201, 409, 0]);
    app.resume();
    app.committed("c").await;
    let results = app.batch(items).await.json()["results"].take();
    let replayed = [0, 1, 2, 3].map(|at| results[at]["headers"]["idempotent-replayed"] == "true");
    assert_eq!((replayed, app.effects().await), ([true, true, true, false], 4));
}

#[tokio::test]
async fn an_item_has_the_fingerprint_that_it_would_have_alone_also_when_nested() {
    let mut app = App::new().await;
    app.router = Router::new().nest("/orgs/{org}", app.router);
    let items = ["/orgs/7/do?x=%20", "/orgs/7/inbox/t", "/orgs/8/do", "/orgs/77/do", "/do"].map(to);
    let batch = json!({ "operations": items }).to_string();
    let got = app.call("POST", "/orgs/7/sendoff/batch", batch).await;
    assert_eq!(got.statuses(), [201, 201, 404, 404, 404]);
    let alone = |path| app.call("POST", path, "write").key("/orgs/7/do?x=%20");
    assert!(alone("/orgs/7/do?x=%20").await.replayed());
    alone("/orgs/8/do?x=%20").await.refused(422, "key-reused");
    app.get("/orgs/7/sendoff/operations/%2Forgs%2F7%2Finbox%2Ft").await.is(200);
}

#[tokio::test]
async fn an_item_reaches_only_routes_behind_the_layer() {
    let mut app = App::new().await;
    let unguarded = async || -> () { panic!("an item escaped") };
    let nested = Router::new().route("/in", post(async || ())).fallback(unguarded);
    let routes = app.routes().nest("/nested", nested).fallback(unguarded);
    app.router = app.layer.mount(routes).route("/admin", any(unguarded));
    let paths = ["/admin", "/nothing", "/nested/x", "/sendoff/operations/k", "/sendoff/batch"];
    assert_eq!(app.batch(paths.map(to)).await.statuses(), [404, 404, 404, 404, 400]);
}

#[tokio::test]
async fn an_item_runs_as_the_batchs_tenant_with_the_batchs_credentials() {
    let mut app = App::new().await;
    let tell = async |Path(name): Path<String>, tenant: Tenant, headers: HeaderMap| {
        format!("{} {:?}", tenant.as_str(), headers.get(name))
    };
    app.router = app.layer.mount(Router::new().route("/{name}", post(tell)));
    let own = json!({ "X-User": "bob", "if-match": "7", "idempotency-key": "z" });
    let items =
        ["/x-user", "/if-match", "/content-type"].map(|at| changed(to(at), "headers", own.clone()));
    let got = app.batch(items).header("content-type", "application/json").await.json();
    let bodies = [0, 1, 2].map(|at| got["results"][at]["body"].clone());
    assert_eq!(bodies, [r#"ann Some("ann")"#, r#"ann Some("7")"#, "ann None"]);
    app.get("/sendoff/operations/%2Fx-user").await.is(200);
    app.batch([]).anonymous().await.refused(401, "unauthenticated");
}

#[tokio::test]
async fn an_invalid_item_fails_by_itself() {
    let app = App::new().await;
    for (field, value) in [
        ("headers", json!({ "Authorization": "Bearer x" })),
        ("headers", json!({ "cookie": "a=1" })),
        ("headers", json!({ "a b": "1" })),
        ("headers", json!({ "a": "1\r\nb: 2" })),
        ("key", json!("")),
        ("method", json!("PO ST")),
        ("path", json!("http://127.0.0.1/do")),
        ("path", json!("/d o")),
        ("body_base64", json!("AA==")),
    ] {
        let got = app.batch([changed(item("bad", None, "write"), field, value), to("/do")]).await;
        assert_eq!(got.statuses(), [400, 201], "{got:?}");
        assert!(got.text.contains("urn:sendoff:problem:"));
    }
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_later_item_sees_what_an_earlier_one_did() {
    let app = App::new().await;
    let read = changed(changed(to("/inbox/t"), "key", json!("r")), "method", json!("GET"));
    let got = app.batch([to("/do"), to("/do"), to("/inbox/t"), read]).await;
    assert_eq!(got.statuses(), [201, 201, 201, 200]);
    assert!(got.json()["results"][3]["body"].as_str().unwrap().contains("write"));
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_batch_over_a_limit_or_unreadable_is_refused_whole() {
    let limits = patient().batch_items(2).batch_bytes(500).body_bytes(6);
    let app = App::new().await.with(|layer| layer.limits(limits));
    let many = app.batch(["/a", "/b", "/do"].map(to)).await.refused(413, "batch-too-large");
    assert_eq!(many.header("retry-after"), None);
    app.batch([item("k", None, &"x".repeat(500))]).await.refused(413, "body-too-large");
    app.call("POST", "/sendoff/batch", "{").await.refused(400, "request-invalid");
    let form = app.batch([to("/do")]).header("origin", "null").header("content-type", "text/plain");
    form.await.refused(400, "request-invalid");
    assert_eq!(app.batch([item("k", None, "write; write")]).await.statuses(), [413]);
    assert_eq!(app.effects().await, 0);
}

#[tokio::test]
async fn all_but_the_first_item_are_skipped_once_the_batchs_time_is_up() {
    let app = App::new().await.with(|layer| layer.limits(patient().batch_time(Duration::ZERO)));
    let items = [item("a", None, "write"), item("b", None, "write")];
    assert_eq!(app.batch(items).await.statuses(), [201, 0]);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn the_rest_is_skipped_once_the_replies_are_large() {
    let app = App::new().await.with(|layer| layer.limits(patient().reply_bytes(9 << 20)));
    let items = [item("a", None, "write; bytes 8400000"), item("b", None, "write")];
    assert_eq!(app.batch(items).await.statuses(), [201, 0]);
    assert_eq!(app.effects().await, 1);
}
