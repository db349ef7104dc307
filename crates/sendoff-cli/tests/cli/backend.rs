//! Backends in the test's own process: other people's ways with `Idempotency-Key`, right and wrong.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::task::JoinSet;

/// A router on a free loopback port, until dropped.
pub(crate) struct Listening {
    pub(crate) address: SocketAddr,
    _serving: JoinSet<std::io::Result<()>>,
}

impl Listening {
    pub(crate) async fn start(router: Router) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut serving) = (listener.local_addr().unwrap(), JoinSet::new());
        serving.spawn(axum::serve(listener, router).into_future());
        Self { address, _serving: serving }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/notes", self.address)
    }
}

/// How a backend treats keys.
#[derive(Clone, Copy)]
pub(crate) struct Ways {
    pub(crate) remembers_keys: bool,
    /// The status for a used key with another body; without one, bodies are not compared.
    pub(crate) changed_body: Option<StatusCode>,
    pub(crate) keys_per_user: bool,
    /// A key has one record, which belongs to the last user who wrote it.
    pub(crate) overwrites_others: bool,
    /// Takes the key before the write. Otherwise it checks, writes, and only then records.
    pub(crate) locks: bool,
    /// It refuses a key in the other form.
    pub(crate) quoted_keys: bool,
    pub(crate) marks_replays: bool,
    /// Replies have the row's number, counted per user. Otherwise they are all the same.
    pub(crate) returns_ids: bool,
    /// A word that makes a body invalid.
    pub(crate) invalid: Option<&'static str>,
}

pub(crate) const DRAFT: Ways = Ways {
    remembers_keys: true,
    changed_body: Some(StatusCode::UNPROCESSABLE_ENTITY),
    keys_per_user: true,
    overwrites_others: false,
    locks: true,
    quoted_keys: true,
    marks_replays: false,
    returns_ids: true,
    invalid: None,
};

pub(crate) const STRIPE: Ways = Ways {
    changed_body: Some(StatusCode::BAD_REQUEST),
    quoted_keys: false,
    marks_replays: true,
    ..DRAFT
};

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) requests: usize,
    /// By user.
    pub(crate) rows: HashMap<String, usize>,
    /// The body, and the reply once there is one.
    keys: HashMap<(String, String), (String, Option<String>)>,
}

type Shared = Arc<Mutex<Ledger>>;

impl Ways {
    pub(crate) async fn start(self) -> (Listening, Shared) {
        let ledger = Shared::default();
        let router = Router::new().route("/notes", post(create)).with_state((self, ledger.clone()));
        (Listening::start(router).await, ledger)
    }

    fn answer_known(self, body: &str, (first, reply): &(String, Option<String>)) -> Response {
        match (self.changed_body.filter(|_| body != first), reply.clone()) {
            (Some(refusal), _) => refusal.into_response(),
            (None, None) => StatusCode::CONFLICT.into_response(),
            (None, Some(reply)) if self.marks_replays => {
                (StatusCode::CREATED, [("idempotent-replayed", "true")], reply).into_response()
            }
            (None, Some(reply)) => (StatusCode::CREATED, reply).into_response(),
        }
    }
}

async fn create(
    State((ways, ledger)): State<(Ways, Shared)>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
    let (user, key) = (header("authorization"), header("idempotency-key"));
    ledger.lock().unwrap().requests += 1;
    if user.contains("expired") {
        return (StatusCode::UNAUTHORIZED, format!("\x1b[2J\u{202e}{user} is bad")).into_response();
    }
    if key.starts_with('"') != ways.quoted_keys || ways.invalid.is_some_and(|w| body.contains(w)) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let slot = (if ways.keys_per_user { user.clone() } else { String::new() }, key);
    if ways.remembers_keys {
        let keys = &mut ledger.lock().unwrap().keys;
        if let Some(known) = keys.get(&slot) {
            return ways.answer_known(&body, known);
        }
        if ways.locks {
            keys.insert(slot.clone(), (body.clone(), None));
        }
    }
    // The write takes a while. Only a backend without a lock needs a race to fit into that time.
    tokio::time::sleep(Duration::from_millis(if ways.locks { 5 } else { 200 })).await;
    let mut ledger = ledger.lock().unwrap();
    let row = ledger.rows.entry(user).or_default();
    *row += 1;
    let reply = if ways.returns_ids { format!(r#"{{"id":{row}}}"#) } else { "{}".into() };
    ledger.keys.retain(|(_, key), _| !ways.overwrites_others || *key != slot.1);
    ledger.keys.insert(slot, (body, Some(reply.clone())));
    (StatusCode::CREATED, reply).into_response()
}
