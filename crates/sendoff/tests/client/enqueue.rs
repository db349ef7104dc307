//! Taking operations in: bad input, limits, repeated ids and the quota.

use sendoff::{
    Binding, Endpoint, ErrorKind, IfQueued, Operation, Pick, Place, RetryPolicy, State, limits,
};

use crate::harness::*;

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_nothing_is_stored() {
    let not_json = std::collections::BTreeMap::from([((1, 2), 3)]);
    let bind = |place| put("a").lane("l").bind(Binding::from_lane(Pick::json("/id"), place, 1));
    let cases = [
        (Operation::post("api.test/notes"), "http://"),
        (Operation::post("ftp://api.test"), "http://"),
        (Operation::post("https://"), "host"),
        (Operation::post("https://api.test:99999"), "port"),
        (Operation::post("https://api.test/a\r\nb"), "control character"),
        (Operation::post("https://user:secret@api.test"), "credentials"),
        (Operation::post(API).endpoint("api"), "path"),
        (Operation::request("PO ST", API), "method"),
        (Operation::request("", API), "method"),
        (Operation::kind(""), "kind"),
        (post(""), "id"),
        (post("naïve"), "id"),
        (post("a\n"), "id"),
        (post("a b").bare_key(), "bare"),
        (post("a").header("Authorization", "secret"), "credentials"),
        (post("a").header("COOKIE", "secret"), "credentials"),
        (post("a").header("Idempotency-Key", "k"), "set by Sendoff"),
        (post("a").header("Content-Length", "1"), "send time"),
        (post("a").header("a b", "c"), "valid name"),
        (post("a").header("x", "secret\r\ny: z"), "control character"),
        (post("a").json(&not_json), "not JSON"),
        (post("a").lane(""), "lane"),
        (post("a").subject("a\0b"), "subject"),
        (post("a").max_attempts(0), "at least 1"),
        (post("a").retry(RetryPolicy::list([])), "list of waits"),
        (bind(Place::PathSegment(2)), "no segment 2"),
        (bind(Place::json("/id")), "not JSON"),
        (bind(Place::header("authorization")), "credentials"),
        (put("a").bind(Binding::from_lane(Pick::json("/id"), Place::header("x"), 1)), "lane"),
    ];
    let device = Device::new();
    for (operation, words) in cases {
        let result = device.enqueue(operation).await;
        assert!(!format!("{result:?}").contains("secret"));
        assert_refused(result, ErrorKind::Invalid, words);
    }
    for (name, words) in [("", "empty"), ("sendoff:push", "reserved")] {
        let refused = device.rig.account(name).enqueue(post("a")).await;
        assert_refused(refused, ErrorKind::Invalid, words);
    }
    assert_refused(Endpoint::new("https://api.test/?a"), ErrorKind::Invalid, "query");
    assert_eq!(device.outbox().status().await.unwrap(), sendoff::Status::default());
    assert!(device.wakes.all().is_empty());
}

#[tokio::test]
async fn each_limit_is_reached_and_not_passed() {
    fn text(length: usize) -> String {
        "x".repeat(length)
    }
    type OfSize = fn(usize) -> Operation;
    let cases: [(usize, OfSize); 6] = [
        (limits::BODY, |size| Operation::put(API).body(text(size))),
        (limits::URL, |size| Operation::put(format!("{API}/{}", text(size - API.len() - 1)))),
        (limits::HEADERS, |size| Operation::put(API).header("h", &text(size - 1))),
        (limits::NAME, |size| Operation::put(API).subject(text(size))),
        (limits::LINKS, |size| (0..size).fold(Operation::put(API), |one, _| one.after("a"))),
        (255, |size| put(&text(size))),
    ];
    let device = Device::new();
    device.add([put("a")]).await;
    for (limit, make) in cases {
        device.enqueue(make(limit)).await.unwrap();
        assert_refused(
            device.enqueue(make(limit + 1)).await,
            ErrorKind::Invalid,
            &limit.to_string(),
        );
    }
    assert_eq!(device.drain().await.delivered, 7);
    assert_eq!(device.request(1).body().len(), limits::BODY);
}

#[tokio::test]
async fn a_request_leaves_as_it_was_given() {
    let device = Device::new();
    let operation = Operation::request("patch", format!("{API}/a b?q=é#fragment"));
    let operation = operation.json(&[1.5]).header("X-Tag", "a").header("x-tag", "b");
    let id = device.enqueue(operation).await.unwrap();
    device.drain().await;
    let request = device.request(0);
    assert_eq!((request.method(), request.url()), ("PATCH", "https://api.test/a%20b?q=%C3%A9"));
    let expected = [
        ("content-type", "application/json"),
        ("idempotency-key", &format!("\"{id}\"")),
        ("x-tag", "a, b"),
    ];
    assert_eq!(Vec::from_iter(request.headers()), expected);
    assert_eq!((body(&request), id.len(), &id[14..15]), ("[1.5]", 36, "7"));
}

#[tokio::test]
async fn the_same_id_and_content_again_changes_nothing_and_other_content_is_an_error() {
    let device = Device::new();
    for _ in ["unsent", "delivered"] {
        assert_eq!(device.enqueue_all([post("a"), post("a")]).await.unwrap(), ["a", "a"]);
        let others =
            [post("a").body("b"), put("a"), post("a").lane("l"), post("a").header("x", "y")];
        for other in others {
            assert_refused(device.enqueue(other).await, ErrorKind::IdReused, "other content");
        }
        device.drain().await;
    }
    assert_eq!(device.sent(), ["a"]);
}

#[tokio::test]
async fn many_at_once_are_stored_all_or_not_at_all() {
    let device = Device::new();
    device.add([put("old").unique("k", IfQueued::Replace)]).await;
    let before = device.status().await.unwrap();
    let all = [put("new").unique("k", IfQueued::Replace), put("b"), put("c").after("missing")];
    assert_refused(device.enqueue_all(all).await, ErrorKind::NotFound, "operation 3");
    assert_eq!(
        (device.unfinished().await, device.status().await.unwrap()),
        (vec!["old".into()], before)
    );
}

#[tokio::test]
async fn a_refusal_fails_no_other_enqueue_of_its_commit() {
    let (_folder, outbox) = threaded();
    let alice = outbox.account("alice");
    let enqueue = |n: usize| alice.enqueue(put(&(n / 2).to_string()).body(n.to_string()));
    let results = futures_util::future::join_all((0..400).map(enqueue)).await;
    assert!(results.iter().enumerate().all(|(n, result)| result.is_ok() == (n % 2 == 0)));
    assert_eq!(alice.status().await.unwrap().queued, 200);
}

#[tokio::test]
async fn the_quota_refuses_new_work_and_evicts_none() {
    let device = Device::with(|builder| builder.quota(2));
    device.add([put("a"), put("v1").unique("k", IfQueued::Replace)]).await;
    assert_refused(device.enqueue(put("c")).await, ErrorKind::QuotaExceeded, "quota of 2");
    device.add([put("a"), put("v2").unique("k", IfQueued::Replace)]).await;
    assert_eq!(device.unfinished().await, ["a", "v2"]);
    device.drain().await;
    device.add([put("c")]).await;
    device.is("c", State::Queued).await;
}
