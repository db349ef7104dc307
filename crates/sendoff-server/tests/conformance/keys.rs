use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use futures_util::future::join_all;
use serde_json::json;

use super::harness::App;

#[tokio::test]
async fn a_repeat_gets_the_first_reply_and_has_no_effect() {
    let app = App::new().await;
    let script = "write; status 202; header location: /7; header link: a; header link: b";
    let first = app.write("k", script).await.is(202);
    assert!(!first.replayed());
    let mut again = app.replica().await.write("k", script).await.is(202);
    assert_eq!(again.headers.remove("idempotent-replayed").unwrap(), "true");
    assert_eq!((again.text, again.headers), (first.text, first.headers));
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn cookies_and_hop_by_hop_headers_are_not_replayed() {
    let app = App::new().await;
    let script = "header set-cookie: a=1; header keep-alive: 5; header connection: close, X-Hop; \
                  header x-hop: 1; header etag: 7";
    assert_eq!(app.write("k", script).await.header("set-cookie"), Some("a=1"));
    let again = app.write("k", script).await;
    for name in ["set-cookie", "keep-alive", "connection", "x-hop"] {
        assert_eq!(again.header(name), None, "{name}");
    }
    assert_eq!(again.header("etag"), Some("7"));
}

#[tokio::test]
async fn quoted_and_bare_forms_name_one_key_and_each_is_echoed() {
    let app = App::new().await;
    for (index, form) in [r"a\b", r#""a\\b""#, r#""a\\b";v=1"#].into_iter().enumerate() {
        let got = app.write(form, "write").await.is(201);
        assert_eq!((got.header("idempotency-key"), got.replayed()), (Some(form), index > 0));
    }
    app.write(&"k".repeat(255), "write").await.is(201);
}

#[tokio::test]
async fn a_missing_or_malformed_key_is_refused() {
    let app = App::new().await;
    app.call("POST", "/do", "write").await.refused(400, "key-missing");
    let long = "k".repeat(256);
    for key in ["", "\"\"", "a b", "a,b", "a\"b", "\"open", r#""\n""#, "\"a\", \"b\"", "é", &long]
    {
        let got = app.write(key, "write").await.refused(400, "key-malformed");
        assert_eq!(got.header("idempotency-key"), None);
    }
    let mut twice = app.write("a", "write");
    twice.1.headers_mut().append("idempotency-key", "a".parse().unwrap());
    twice.await.refused(400, "key-malformed");
    assert_eq!(app.stage.runs.load(SeqCst), 0);
}

#[tokio::test]
async fn a_stored_key_serves_only_its_own_request_and_user() {
    let app = App::new().await;
    let first = app.write("k", "write").await;
    for (method, path, body) in [
        ("POST", "/do", "write; write"),
        ("POST", "/other", "write"),
        ("POST", "/do?x", "write"),
        ("PUT", "/do", "write"),
    ] {
        let got = app.call(method, path, body).key("k").await.refused(422, "key-reused");
        assert_eq!(got.header("idempotency-key"), Some("k"));
    }
    let other = app.write("k", "write").user("bob").await.is(201);
    assert!(!other.replayed() && other.text != first.text);
    app.write("k", "write").anonymous().await.refused(401, "unauthenticated");
    app.write("k", "write").user("").await.refused(401, "unauthenticated");
    assert_eq!(app.effects().await, 2);
}

#[tokio::test]
async fn a_retry_that_overlaps_an_abandoned_attempt_later_gets_its_reply() {
    for script in ["pause; write", "write; pause"] {
        let app = App::new().await;
        let first = app.start("k", script).await;
        first.abort();
        assert!(first.await.unwrap_err().is_cancelled());
        let overlap = app.write("k", script).await.refused(409, "in-flight");
        assert_eq!(overlap.header("retry-after"), Some("1"));
        app.resume();
        app.committed("k").await;
        assert!(app.write("k", script).await.is(201).replayed());
        assert_eq!((app.effects().await, app.stage.runs.load(SeqCst)), (1, 1));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn duplicates_that_race_across_replicas_take_effect_once() {
    let app = App::new().await;
    let replicas = [app.replica().await, app.clone()];
    for key in 0..20 {
        let copies = replicas.iter().cycle().take(8);
        let copies =
            copies.map(|to| tokio::spawn(to.write(&key.to_string(), "write").into_future()));
        let replies: Vec<_> = join_all(copies).await.into_iter().map(Result::unwrap).collect();
        assert!(replies.iter().all(|got| [201, 409].contains(&got.status)), "{replies:?}");
        assert_eq!(replies.iter().filter(|got| got.status == 201 && !got.replayed()).count(), 1);
    }
    assert_eq!(app.effects().await, 20);
}

#[tokio::test]
async fn the_lookup_shows_a_key_to_its_own_tenant_only() {
    let app = App::new().await;
    app.write("\"a/b c\"", "write; header set-cookie: a=1").await.is(201);
    let path = "/sendoff/operations/a%2Fb%20c";
    let print = sendoff_protocol::fingerprint("POST", "/do", "", b"write; header set-cookie: a=1");
    let expected = json!({
        "key": "a/b c", "fingerprint": sendoff_protocol::hex(&print), "status": 201,
        "headers": { "content-type": "text/plain; charset=utf-8" }, "body": "run 1",
    });
    assert_eq!(app.get(path).await.is(200).json(), expected);
    app.get(path).user("bob").await.refused(404, "key-unknown");
    app.get(path).anonymous().await.refused(401, "unauthenticated");
    app.get("/sendoff/operations/%00").await.refused(404, "key-unknown");
}

#[tokio::test]
async fn a_route_that_is_wrapped_twice_runs_once() {
    let mut app = App::new().await;
    app.router = app.layer.mount(app.routes().route_layer(app.layer.clone()));
    app.write("k", "write").await.is(201);
    assert!(app.write("k", "write").await.replayed());
}

#[tokio::test]
async fn a_handler_outside_the_layer_fails_instead_of_writing() {
    let mut app = App::new().await;
    app.router = app.layer.mount(Router::new()).merge(app.routes());
    app.write("k", "write").await.refused(500, "store-failed");
    assert_eq!(app.effects().await, 0);
}
