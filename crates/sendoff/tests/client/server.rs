//! Servers on loopback sockets: a notes service behind the real layer, and any other router.

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::{Extension, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use sendoff::testing::ScriptedTransport;
use sendoff::{Confirm, Endpoint, Http, Operation};
use sendoff_server::{Error, IdempotencyLayer, Limits, SqliteStore, Tx};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::harness::{DAY, Device};

/// Answers the listener and its `http://` origin.
pub(crate) async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    (listener, origin)
}

/// Serves until the test ends, and answers the origin.
pub(crate) async fn serve(router: Router) -> String {
    let (listener, origin) = listen().await;
    tokio::spawn(async { axum::serve(listener, router).await });
    origin
}

impl Device {
    /// Puts the built-in transport behind the script.
    pub(crate) fn on_sockets(mut self) -> Self {
        self.network = ScriptedTransport::over(&self.clock, Http::new().unwrap());
        self
    }
}

/// `POST /notes` stores a text, refuses `bad`, and waits for [`Notes::slow`] on `slow`.
/// `PUT /notes/{id}` checks `If-Match`. The tenant is the bearer, or `anyone`; `nobody` is refused.
pub(crate) struct Notes {
    pub(crate) origin: String,
    pub(crate) layer: IdempotencyLayer,
    pub(crate) slow: Arc<Slow>,
    store: SqliteStore,
    _folder: TempDir,
}

#[derive(Default)]
pub(crate) struct Slow {
    pub(crate) entered: Notify,
    pub(crate) finish: Notify,
}

fn tenant_of(request: &Parts) -> Option<String> {
    let bearer = request.headers.get("authorization").map(|value| value.to_str().unwrap());
    Some(bearer.unwrap_or("anyone").to_owned()).filter(|tenant| tenant != "Bearer nobody")
}

impl Notes {
    /// A server with all of the layer's routes, and a device whose endpoint `notes` it is.
    pub(crate) async fn start() -> (Self, Device) {
        Self::custom(Limits::default(), IdempotencyLayer::mount).await
    }

    pub(crate) async fn custom(
        limits: Limits,
        mount: impl FnOnce(&IdempotencyLayer, Router) -> Router,
    ) -> (Self, Device) {
        let (device, folder) = (Device::new().on_sockets(), TempDir::new().unwrap());
        let store = SqliteStore::open(folder.path().join("server.db")).unwrap();
        let schema = "CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT, version INTEGER)";
        store.write(|db| db.execute_batch(schema)).await.unwrap();
        let clock = device.clock.clone();
        let layer = IdempotencyLayer::new(store.clone(), tenant_of)
            .limits(limits)
            .clock(move || SystemTime::UNIX_EPOCH + 20_000 * DAY + clock.elapsed());
        let slow = Arc::new(Slow::default());
        let routes = Router::new()
            .route("/notes", routing::post(create))
            .route("/notes/{id}", routing::put(edit))
            .layer(Extension(slow.clone()));
        let origin = serve(mount(&layer, routes)).await;
        let server = Self { origin, layer, slow, store, _folder: folder };
        device.outbox().set_endpoint("notes", server.endpoint()).unwrap();
        (server, device)
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint::new(&self.origin).unwrap().dedupe_window(30 * DAY).confirm(Confirm::Echo)
    }

    /// Creates a note whose text is the operation's id.
    pub(crate) fn create(&self, id: &str) -> Operation {
        let create = Operation::post(format!("{}/notes", self.origin)).id(id).body(id);
        create.dedupe_window(30 * DAY).confirm(Confirm::Echo)
    }

    pub(crate) fn edit(&self, note: &str, id: &str) -> Operation {
        Operation::put(format!("{}/notes/{note}", self.origin)).id(id).body(id)
    }

    /// Every note's text, oldest first.
    pub(crate) async fn texts(&self) -> Vec<String> {
        let texts = self.store.read(|db| {
            let mut select = db.prepare("SELECT text FROM notes ORDER BY id")?;
            select.query_map([], |row| row.get(0))?.collect()
        });
        texts.await.unwrap()
    }
}

async fn create(
    Extension(slow): Extension<Arc<Slow>>,
    mut tx: Tx,
    text: String,
) -> Result<Response, Error> {
    if text == "bad" {
        return Ok(StatusCode::UNPROCESSABLE_ENTITY.into_response());
    }
    if text == "slow" {
        slow.entered.notify_one();
        slow.finish.notified().await;
    }
    let sql = "INSERT INTO notes (text, version) VALUES (?, 1) RETURNING id";
    let id: i64 = tx.call(move |db| db.query_row(sql, [text], |row| row.get(0))).await?;
    Ok((StatusCode::CREATED, [("etag", "1")], format!(r#"{{"id":{id}}}"#)).into_response())
}

async fn edit(
    Path(id): Path<i64>,
    headers: HeaderMap,
    mut tx: Tx,
    text: String,
) -> Result<Response, Error> {
    let base: i64 = headers["if-match"].to_str().unwrap().parse().unwrap();
    let sql = "UPDATE notes SET text = ?, version = version + 1 WHERE id = ? AND version = ?";
    Ok(match tx.call(move |db| db.execute(sql, (text, id, base))).await? {
        0 => StatusCode::PRECONDITION_FAILED.into_response(),
        _ => [("etag", (base + 1).to_string())].into_response(),
    })
}
