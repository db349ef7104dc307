//! The demo's server: the real layer and inbox on SQLite. It lives in the demo's own process, so it
//! cannot outlive it.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, anyhow};
use axum::http::request::Parts;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use sendoff_server::{IdempotencyLayer, SqliteStore};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{WRITES, body, link};

pub(super) struct Receiver {
    pub(super) address: SocketAddr,
    _serving: JoinSet<std::io::Result<()>>,
}

/// What one topic holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) rows: usize,
    /// Writes with no row.
    pub(super) lost: usize,
    /// Writes with more than one row.
    pub(super) doubled: usize,
}

impl Tally {
    fn of(bodies: &[String]) -> Self {
        let mut rows: HashMap<_, _> = (0..WRITES).map(|write| (body(write), 0)).collect();
        bodies.iter().for_each(|body| rows.get_mut(body).into_iter().for_each(|rows| *rows += 1));
        let writes = |test: fn(&&usize) -> bool| rows.values().filter(test).count();
        Self { rows: bodies.len(), lost: writes(|n| **n == 0), doubled: writes(|n| **n > 1) }
    }

    pub(super) fn is_exact(self) -> bool {
        self == Self { rows: WRITES, lost: 0, doubled: 0 }
    }
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    body: String,
}

impl Receiver {
    pub(super) async fn start(path: &Path) -> anyhow::Result<Self> {
        let store = SqliteStore::open(path)?;
        let layer = IdempotencyLayer::new(store.clone(), |_: &Parts| Some("demo".to_owned()));
        let app = layer.mount(sendoff_server::inbox(store));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, mut serving) = (listener.local_addr()?, JoinSet::new());
        serving.spawn(axum::serve(listener, app).into_future());
        Ok(Self { address, _serving: serving })
    }

    /// Reads every row of the topic, as a backend would.
    pub(super) async fn tally(&self, topic: &str) -> anyhow::Result<Tally> {
        let mut bodies = Vec::new();
        loop {
            let request = Request::get(format!("/inbox/{topic}?after={}&limit=1000", bodies.len()));
            let reply = link::ask(self.address, request.body(Full::default())?).await;
            let reply = reply.map_err(|error| anyhow!(error))?.collect().await?.to_bytes();
            let page: Page = serde_json::from_slice(&reply).context("cannot read the inbox")?;
            if page.items.is_empty() {
                return Ok(Tally::of(&bodies));
            }
            bodies.extend(page.items.into_iter().map(|item| item.body));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_write_and_a_doubled_one_do_not_cancel_out() {
        let mut bodies: Vec<_> = (0..WRITES).map(body).collect();
        assert!(Tally::of(&bodies).is_exact());
        bodies[0] = body(1);
        assert_eq!(Tally::of(&bodies), Tally { rows: WRITES, lost: 1, doubled: 1 });
        assert!(!Tally::of(&bodies).is_exact());
    }
}
