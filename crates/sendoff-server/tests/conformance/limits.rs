use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt as _, stream};

use super::harness::{App, patient};

fn stalling_after(text: String) -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>(text)]).chain(stream::pending()))
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_without_reading_on() {
    let app = App::new().await.with(|layer| layer.limits(patient().body_bytes(5)));
    let endless = Body::from_stream(stream::repeat(Ok::<_, Infallible>("x")));
    for body in [Body::from("write!"), endless] {
        let got = app.call("POST", "/do", body).key("k").await.refused(413, "body-too-large");
        assert_eq!((got.header("idempotency-key"), got.header("retry-after")), (Some("k"), None));
    }
    app.write("k", "write").await.is(201);
}

#[tokio::test]
async fn a_reply_over_the_limit_rolls_back() {
    let app = App::new().await.with(|layer| layer.limits(patient().reply_bytes(10)));
    app.write("k", "write; bytes 11").await.refused(500, "reply-too-large");
    app.write("k", "write; bytes 10").await.is(201);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_handler_over_its_time_rolls_back() {
    let app = App::new().await;
    let hasty = app.with(|layer| layer.limits(patient().handler_time(Duration::from_millis(50))));
    for script in ["pause", "write; pause"] {
        let got = hasty.write("k", script).await.refused(503, "handler-timeout");
        assert_eq!(got.header("retry-after"), None);
    }
    app.write("k", "write").await.is(201);
    assert_eq!(app.effects().await, 1);
}

#[tokio::test]
async fn a_tenant_at_its_limit_is_refused_and_no_other_is() {
    let app = App::new().await.with(|layer| layer.limits(patient().requests_per_tenant(1)));
    let running = app.start("a", "pause").await;
    let got = app.write("b", "write").await.refused(429, "too-many-requests");
    assert_eq!(got.header("retry-after"), Some("1"));
    app.batch([]).await.refused(429, "too-many-requests");
    app.call("GET", "/do", "").await.refused(429, "too-many-requests");
    let large = stalling_after("x".repeat(100_000));
    app.call("POST", "/do", large).key("c").await.refused(429, "too-many-requests");
    app.write("b", "write").user("bob").await.is(201);
    app.resume();
    running.await.unwrap().is(201);
    app.write("b", "write").await.is(201);
}

#[tokio::test]
async fn a_slow_sender_holds_neither_its_key_nor_a_place() {
    let app = App::new().await.with(|layer| layer.limits(patient().requests_per_tenant(1)));
    let slow = app.call("POST", "/do", stalling_after("wri".into())).key("k").into_future();
    tokio::select! {
        biased;
        got = slow => panic!("{got:?}"),
        got = app.write("k", "write").into_future() => got.is(201),
    };
}

#[tokio::test]
async fn a_trickle_times_out_and_a_slow_link_does_not() {
    let app = App::new().await.with(|layer| layer.limits(sendoff_server::Limits::default()));
    let each_second = |size: usize| {
        Body::from_stream(stream::iter(0..60).then(move |_| async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok::<_, Infallible>(" ".repeat(size))
        }))
    };
    tokio::time::pause();
    let trickle = app.call("POST", "/sendoff/batch", each_second(1));
    trickle.await.refused(408, "body-incomplete");
    // It arrives whole, and only then turns out not to be a batch.
    let slow_link = app.call("POST", "/sendoff/batch", each_second(5000));
    slow_link.await.refused(400, "request-invalid");
}
