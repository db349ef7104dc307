//! The lossy link does what it counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use axum::Router;
use axum::http::{HeaderMap, Uri};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::backend::Listening;
use crate::harness::patiently;
use crate::link::{Counts, Link};

/// A server that counts requests and answers with what it was sent.
async fn mirror() -> (Listening, Arc<AtomicU64>) {
    let seen = Arc::new(AtomicU64::new(0));
    let counter = seen.clone();
    let router = Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
        counter.fetch_add(1, SeqCst);
        ([("x-key", headers["idempotency-key"].clone())], format!("{uri} {body}"))
    });
    (Listening::start(router).await, seen)
}

/// Whether a reply came. There must be a whole one or none.
async fn send(link: &Link) -> bool {
    let mut stream = TcpStream::connect(link.url("").replace("http://", "")).await.unwrap();
    let request = "POST /notes?a=1 HTTP/1.1\r\nHost: x\r\nIdempotency-Key: \"k\"\r\n\
                   Connection: close\r\nContent-Length: 4\r\n\r\nmilk";
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    patiently(stream.read_to_string(&mut reply)).await.unwrap();
    let whole = reply.contains("x-key: \"k\"\r\n") && reply.ends_with("/notes?a=1 milk");
    assert!(whole || reply.is_empty(), "{reply}");
    whole
}

async fn send_many(link: &Link, requests: usize) -> Vec<bool> {
    let mut answered = Vec::new();
    for _ in 0..requests {
        answered.push(send(link).await);
    }
    answered
}

#[tokio::test]
async fn the_counts_agree_with_what_both_ends_saw() {
    let (server, seen) = mirror().await;
    let link = Link::start(server.address, 1.0 / 3.0, 7).await.unwrap();
    let answered = send_many(&link, 300).await.into_iter().filter(|answered| *answered).count();
    let Counts { relayed, dropped_requests, dropped_replies, unanswered } = link.counts();
    assert_eq!((relayed, unanswered), (answered as u64, 0));
    assert_eq!(relayed + dropped_replies, seen.load(SeqCst));
    assert_eq!(relayed + dropped_replies + dropped_requests, 300);
    assert!([dropped_requests, dropped_replies].iter().all(|count| (30..=70).contains(count)));
}

#[tokio::test]
async fn the_seed_decides_which_requests_are_spoiled() {
    let (server, _) = mirror().await;
    let run =
        async |seed| send_many(&Link::start(server.address, 0.5, seed).await.unwrap(), 40).await;
    assert_eq!(run(1).await, run(1).await);
    assert_ne!(run(1).await, run(2).await);
}

#[tokio::test]
async fn the_link_outlives_its_server_and_follows_the_next() {
    let dying = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let link = Link::start(dying.local_addr().unwrap(), 0.0, 1).await.unwrap();
    let (answered, ()) = tokio::join!(send(&link), async { drop(dying.accept().await) });
    assert!(!answered);
    let (restarted, _) = mirror().await;
    link.point_at(restarted.address);
    assert!(send(&link).await);
    assert_eq!(link.counts(), Counts { relayed: 1, unanswered: 1, ..Counts::default() });
}
