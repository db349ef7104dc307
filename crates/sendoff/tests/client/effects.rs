//! One effect, with the real layer at the other end of a real socket.

use std::pin::pin;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use sendoff::testing::assert_drained;
use sendoff::{Credentials, ErrorKind, Operation, Outbox, Reason, Runner, State, Until};
use sendoff_server::Limits;

use crate::harness::*;
use crate::server::Notes;

fn signed_in(runner: Runner, token: &'static str) -> Runner {
    runner.credentials(move |request| async { Ok(Credentials::new(request.account).bearer(token)) })
}

#[tokio::test]
async fn a_kill_before_or_after_the_servers_commit_leaves_one_effect() {
    for committed in [false, true] {
        let (server, mut device) = Notes::start().await;
        device.add([server.create("a")]).await;
        let network = &device.network;
        device
            .crash_at(if committed { network.hold_reply() } else { network.hold_request() })
            .await;
        assert_eq!(server.texts().await.len(), usize::from(committed));
        assert!(device.is("a", State::Sending).await.maybe_applied);

        device.drain().await;
        assert_eq!((device.sent(), server.texts().await), (vec!["a".into(); 2], vec!["a".into()]));
        let reply = device.ended("a").await.unwrap().reply.unwrap();
        assert_eq!(reply.header("idempotent-replayed").is_some(), committed);
    }
}

#[tokio::test]
async fn a_retry_that_overlaps_the_first_attempt_later_gets_its_reply() {
    // As behind a proxy, the handler goes on after the client has hung up.
    let detach =
        async |request: Request, next: Next| tokio::spawn(next.run(request)).await.unwrap();
    let mount = |layer: &sendoff_server::IdempotencyLayer, routes: Router| {
        layer.mount(routes).layer(from_fn(detach))
    };
    let (server, device) = Notes::custom(Limits::default(), mount).await;
    device.add([server.create("slow")]).await;
    let runner = device.sender().timeout(SECOND);
    let mut first = pin!(runner.run(Until::idle()));
    during(&mut first, server.slow.entered.notified()).await;
    device.clock.advance(SECOND);
    first.await.unwrap();

    device.clock.advance(2 * SECOND);
    device.run_once().await;
    assert_says(&device.is("slow", State::Queued).await.cause.unwrap(), "in-flight");
    server.slow.finish.notify_one();
    soon(async { while server.texts().await.is_empty() {} }).await;
    device.drain().await;
    let reply = device.ended("slow").await.unwrap().reply.unwrap();
    assert_eq!((reply.status(), reply.header("idempotent-replayed")), (201, Some("true")));
    assert_eq!(server.texts().await, ["slow"]);
}

#[tokio::test]
async fn a_stored_key_is_rejected_with_another_request_and_is_free_for_another_user() {
    let (server, device) = Notes::start().await;
    let cases = [
        ("alice", server.create("k"), None),
        ("alice", server.create("k").body("another body"), Some(Reason::Rejected)),
        ("alice", server.edit("1", "k"), Some(Reason::Rejected)),
        ("bob", server.create("k"), None),
        ("nobody", server.create("k"), Some(Reason::Login)),
    ];
    let mut replies = Vec::new();
    for (name, (token, operation, reason)) in ids("device", cases.len()).iter().zip(cases) {
        let account = device.rig.account(name);
        account.enqueue(operation).await.unwrap();
        device.drain_with(&signed_in(account.runner(device.network.clone()), token)).await;
        let details = account.get("k").await.unwrap().unwrap();
        assert_eq!(details.operation.reason, reason, "{details:#?}");
        replies.extend(details.reply.map(|reply| reply.json::<serde_json::Value>().unwrap()));
    }
    assert_eq!((replies[0]["id"].as_i64(), replies[3]["id"].as_i64()), (Some(1), Some(2)));
    assert!(replies[1..3].iter().all(|reply| reply["type"] == "urn:sendoff:problem:key-reused"));
    assert_eq!(server.texts().await, ["k", "k"]);
}

#[tokio::test]
async fn a_key_that_the_server_pruned_is_never_applied_again() {
    // The second app declares a longer window than its server keeps.
    for (window, requests) in [(30 * DAY, 1), (365 * DAY, 2)] {
        let (server, device) = Notes::start().await;
        device.add([server.create("a").dedupe_window(window)]).await;
        device.network.lose_reply();
        device.run_once().await;
        device.clock.advance(42 * DAY);
        assert_eq!(server.layer.prune().await.unwrap(), 1);
        device.drain().await;
        assert_eq!(device.sent().len(), requests);
        assert!(!device.sender().look_up("a").await.unwrap());
        assert!(device.waits("a", Reason::OutcomeUnknown).await.maybe_applied);
        assert_eq!(server.texts().await, ["a"]);
    }
}

#[tokio::test]
async fn the_lookup_settles_an_unknown_outcome_with_the_stored_reply() {
    let (server, device) = Notes::start().await;
    let url = format!("{}/notes?from=a%20phone", server.origin);
    let (applied, lost) = ("a/b?c d%", "lost");
    device.add([applied, lost].map(|id| Operation::post(&url).id(id).body(id))).await;
    device.network.lose_reply().hang();
    let runner = signed_in(device.sender(), "alice");
    device.drain_with(&runner).await;

    assert!(!signed_in(device.sender(), "bob").look_up(applied).await.unwrap());
    device.network.refuse();
    assert_refused(runner.look_up(applied).await, ErrorKind::Server, "refused");
    assert!(runner.look_up(applied).await.unwrap());
    assert_eq!(device.ended(applied).await.unwrap().reply.unwrap().body(), br#"{"id":1}"#);
    assert_refused(runner.look_up(applied).await, ErrorKind::WrongState, "not held");
    assert!(!runner.look_up(lost).await.unwrap());
    device.waits(lost, Reason::OutcomeUnknown).await;
}

#[tokio::test]
async fn the_lookup_does_not_confirm_another_request_with_the_same_key() {
    let (server, device) = Notes::start().await;
    let other = device.rig.account("other");
    other.enqueue(server.create("k").body("theirs")).await.unwrap();
    device.drain_with(&other.runner(device.network.clone())).await;
    device.add([server.create("k")]).await;
    device.drain().await;
    assert_refused(device.sender().look_up("k").await, ErrorKind::Server, "another request");
    device.is("k", State::Held).await;
}

#[tokio::test]
async fn a_store_copied_to_a_second_device_gives_each_operation_one_effect() {
    let (server, device) = Notes::start().await;
    let folder = tempfile::tempdir().unwrap();
    let open = |name: &str| {
        let builder = Outbox::builder().clock(device.clock.clone()).device_id(name);
        builder.open(folder.path().join(name)).unwrap()
    };
    let unguarded = |text: &str| Operation::post(format!("{}/notes", server.origin)).body(text);
    let old = open("old");
    let copied = [server.create("safe"), unguarded("unsafe").id("unsafe")];
    old.account("alice").enqueue_all(copied.map(|one| one.lane("l"))).await.unwrap();
    old.close().await;
    std::fs::copy(folder.path().join("old"), folder.path().join("new")).unwrap();

    let mut new_ids = Vec::new();
    let [old, new] = ["old", "new"].map(|name| open(name).account("alice"));
    for (phone, name) in [(&old, "old"), (&new, "new")] {
        let runner = phone.runner(device.network.clone());
        runner.run(Until::drained()).await.unwrap();
        new_ids.push(phone.enqueue(unguarded(name)).await.unwrap());
        runner.run(Until::drained()).await.unwrap();
    }
    assert_ne!(new_ids[0], new_ids[1]);
    assert_eq!(server.texts().await, ["safe", "unsafe", "old", "new"]);
    assert_drained(&old).await;
    sendoff::testing::assert_state(&new, "safe", State::Delivered).await;
    sendoff::testing::assert_reason(&new, "unsafe", Reason::OutcomeUnknown).await;
}
