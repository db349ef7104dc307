//! One effect for each write, while real processes are killed, race and overlap.

use std::future::pending;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::http::request::Parts;
use axum::routing::post;
use futures_util::future::join_all;
use sendoff_server::{IdempotencyLayer, SqliteStore};
use serde_json::json;
use tokio::sync::Notify;

use crate::backend::Listening;
use crate::client::{QUICK, SHORT_LEASE, Scripted, Seen, eventually, rows};
use crate::harness::{Ended, Sandbox, patiently};
use crate::link::Link;

const INBOX: [&str; 2] = ["--db", "inbox.db"];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn four_hundred_writes_make_four_hundred_rows_through_a_bad_link_and_fourteen_kills() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve(&INBOX).await;
    let link = Link::start(server.address, 1.0 / 3.0, 400).await.unwrap();
    let writes: Vec<_> = (0..400).map(|n| (format!("key-{n:03}"), format!("note {n}"))).collect();
    let url = link.url("/inbox/notes");
    let line = |(id, data): &(String, String)| json!({ "method": "POST", "url": url, "id": id, "data": data, "dedupe_window": "30d" });

    let (run, mut claims_cut) = (format!("run {QUICK} {SHORT_LEASE}"), 0);
    // Each client gets new writes, so that it has work however far the one before it got.
    for (round, share) in writes.chunks(40).enumerate() {
        sandbox.import(share.iter().map(line)).await;
        let before = link.counts();
        let mut client =
            sandbox.call(&run).arg("--follow").stderr(Stdio::inherit()).spawn().unwrap();
        eventually(async || link.counts().relayed >= before.relayed + 10).await;
        if [1, 3, 5, 7].contains(&round) {
            server.kill().await;
            server = sandbox.serve(&INBOX).await;
            link.point_at(server.address);
        }
        client.start_kill().unwrap();
        assert_eq!(client.wait().await.unwrap().code(), None, "client {round} had ended");
        claims_cut += sandbox.object("status").await["sending"].as_u64().unwrap();
    }
    sandbox.ok(&run).await;

    let mut found = rows(&server).await;
    found.sort();
    assert_eq!(found, writes);
    assert_eq!(sandbox.object("status").await["delivered"], 400);
    let counts = link.counts();
    assert!(counts.dropped_requests > 50 && counts.dropped_replies > 50, "{counts:?}");
    assert!(claims_cut > 0 && counts.unanswered > 0, "the kills met no request: {counts:?}");
}

/// Kills the client while its request is out, and runs it again. Answers the second run, the keys
/// that were sent, and the number of rows.
async fn killed_mid_request(committed: bool, flags: &str) -> (Ended, Vec<String>, usize) {
    let sandbox = Sandbox::new();
    let (server, stalled) = (sandbox.serve(&INBOX).await, Arc::new(Notify::new()));
    let (address, stall) = (server.address, stalled.clone());
    let script = move |seen: Seen| {
        let stall = stall.clone();
        async move {
            if seen.number > 0 {
                return seen.forward(address).await;
            }
            if committed {
                seen.forward(address).await;
            }
            stall.notify_one();
            pending().await
        }
    };
    let relay = Scripted::start(script).await;
    sandbox.ok(&format!("add POST {}/inbox/notes --id a {flags}", relay.origin)).await;
    let mut client = sandbox.call(&format!("run {SHORT_LEASE} --backoff 5s")).spawn().unwrap();
    patiently(stalled.notified()).await;
    client.kill().await.unwrap();
    assert_eq!(rows(&server).await.len(), usize::from(committed));
    let second = sandbox.sendoff(&format!("run {QUICK}")).await;
    (second, relay.headers("idempotency-key"), rows(&server).await.len())
}

#[tokio::test]
async fn a_kill_before_or_after_the_servers_commit_has_one_effect_under_the_same_id() {
    let both = [false, true].map(|committed| killed_mid_request(committed, "--dedupe-window 30d"));
    for (second, keys, rows) in join_all(both).await {
        second.exits(0);
        assert_eq!((keys, rows), (vec!["\"a\"".to_owned(); 2], 1));
    }
}

#[tokio::test]
async fn without_a_dedupe_window_a_killed_request_is_held_and_not_repeated() {
    let (second, keys, rows) = killed_mid_request(true, "").await;
    second.exits(4).prints("outcome-unknown");
    assert_eq!((keys.len(), rows), (1, 1));
}

#[tokio::test]
async fn processes_that_open_a_new_store_at_once_meet_no_lock_and_send_each_write_once() {
    let (sandbox, server) = (Sandbox::new(), Scripted::by_path().await);
    let (sandbox, url) = (&sandbox, &server.origin);
    let process = async |process: usize| {
        for n in 0..4 {
            let added = sandbox.sendoff(&format!("add POST {url} --id {process}-{n}")).await;
            assert_eq!(added.exits(0).stderr, "");
        }
        let ran = sandbox.sendoff("run").await;
        // 3: another process added a write after this one's last look.
        assert!(matches!(ran.code, Some(0 | 3)) && ran.stderr.is_empty(), "{ran:?}");
    };
    join_all((0..8).map(process)).await;
    let mut keys = server.headers("idempotency-key");
    assert_eq!(keys.len(), 32);
    keys.sort();
    keys.dedup();
    assert_eq!((keys.len(), &sandbox.object("status").await["delivered"]), (32, &json!(32)));
}

#[tokio::test]
async fn a_retry_that_overlaps_a_slow_first_attempt_gets_its_reply_and_has_no_second_effect() {
    let (sandbox, finish) = (Sandbox::new(), Arc::new(Notify::new()));
    let effects = Arc::new(AtomicUsize::new(0));
    let (slow, counter) = (finish.clone(), effects.clone());
    let handler = async move || {
        let effect = counter.fetch_add(1, SeqCst) + 1;
        slow.notified().await;
        format!("effect {effect}")
    };
    let store = SqliteStore::open(sandbox.path("server.db")).unwrap();
    let layer = IdempotencyLayer::new(store, |_: &Parts| Some("tenant".to_owned()));
    let server = Listening::start(layer.mount(Router::new().route("/notes", post(handler)))).await;
    // Like a gateway, it keeps the server's request going when its own client has given up.
    let address = server.address;
    let gateway =
        move |seen: Seen| async move { tokio::spawn(seen.forward(address)).await.unwrap() };
    let gateway = Scripted::start(gateway).await;

    sandbox.ok(&format!("add POST {}/notes --id a --dedupe-window 1h", gateway.origin)).await;
    let mut run = sandbox.call(&format!("run --timeout 1s {QUICK}")).spawn().unwrap();
    gateway.has_seen(2).await;
    finish.notify_one();
    assert!(patiently(run.wait()).await.unwrap().success());
    let shown = sandbox.object("show a").await;
    assert_eq!((&shown["reply"]["body"], effects.load(SeqCst)), (&json!("effect 1"), 1));
    assert_eq!(shown["reply"]["headers"]["idempotent-replayed"], "true");
}
