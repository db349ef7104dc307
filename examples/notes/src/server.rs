//! The notes server. It assigns ids and checks `If-Match`; the layer makes each write happen once,
//! so no handler knows about repeats.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{self, State};
use axum::http::header::{AUTHORIZATION, ETAG, IF_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use sendoff_server::rusqlite::{self, OptionalExtension as _, Row, params};
use sendoff_server::{Error, IdempotencyLayer, Key, SqliteStore, Tenant, Tx};

use crate::wire::{DEDUPE_WINDOW, Draft, ServerNote, etag};

/// The most characters in a note. Only the server knows, so that a device can be refused.
const LONGEST_NOTE: usize = 280;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS notes (
        id         INTEGER PRIMARY KEY AUTOINCREMENT,
        owner      TEXT NOT NULL,
        text       TEXT NOT NULL,
        revision   INTEGER NOT NULL,
        created_by TEXT NOT NULL
    );
    CREATE INDEX IF NOT EXISTS notes_by_owner ON notes (owner)";

/// The notes of all users, and who is logged in.
#[derive(Clone)]
pub struct Server {
    store: SqliteStore,
    /// The user of each token. A real server has a login system in its place.
    sessions: Arc<Mutex<HashMap<String, String>>>,
}

impl Server {
    /// Opens or creates the server's database.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let store = SqliteStore::open(path)?;
        store.write(|db| db.execute_batch(SCHEMA)).await?;
        Ok(Self { store, sessions: Arc::default() })
    }

    /// `GET /notes`, `POST /notes` and `PUT /notes/{id}`.
    pub fn router(&self) -> Router {
        let server = self.clone();
        let layer = IdempotencyLayer::new(self.store.clone(), move |parts| server.user_of(parts));
        let routes = Router::new()
            .route("/notes", get(list).post(create))
            .route("/notes/{id}", put(edit))
            .with_state(self.clone());
        layer.retention(DEDUPE_WINDOW).mount(routes)
    }

    /// A new bearer token for `user`.
    pub fn log_in(&self, user: &str) -> String {
        let token = uuid::Uuid::new_v4().to_string();
        self.sessions().insert(token.clone(), user.to_owned());
        token
    }

    /// Ends every session of `user`.
    pub fn expire(&self, user: &str) {
        self.sessions().retain(|_, owner| owner != user);
    }

    /// The user's notes, oldest first.
    pub async fn notes_of(&self, user: &str) -> Result<Vec<ServerNote>, Error> {
        let (user, sql) = (user.to_owned(), "SELECT * FROM notes WHERE owner = ? ORDER BY id");
        self.store.read(move |db| db.prepare(sql)?.query_map([user], read)?.collect()).await
    }

    fn user_of(&self, request: &Parts) -> Option<String> {
        let token = request.headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?;
        self.sessions().get(token).cloned()
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn list(State(server): State<Server>, user: Tenant) -> Result<Json<Vec<ServerNote>>, Error> {
    server.notes_of(user.as_str()).await.map(Json)
}

async fn create(
    mut tx: Tx,
    user: Tenant,
    key: Key,
    Json(draft): Json<Draft>,
) -> Result<Response, Error> {
    if let Some(refusal) = refusal(&draft) {
        return Ok(refusal);
    }
    let sql = "INSERT INTO notes VALUES (NULL, ?, ?, 1, ?) RETURNING *";
    let note = tx
        .call(move |db| db.query_row(sql, params![user.as_str(), draft.text, key.as_str()], read))
        .await?;
    Ok(reply(StatusCode::CREATED, note)) // the row, the key and this reply commit together
}

async fn edit(
    mut tx: Tx,
    user: Tenant,
    extract::Path(id): extract::Path<i64>,
    headers: HeaderMap,
    Json(draft): Json<Draft>,
) -> Result<Response, Error> {
    let Some(expected) = headers.get(IF_MATCH).cloned() else {
        return Ok((StatusCode::PRECONDITION_REQUIRED, "an edit needs If-Match").into_response());
    };
    if let Some(refusal) = refusal(&draft) {
        return Ok(refusal);
    }
    tx.call(move |db| {
        let sql = "SELECT * FROM notes WHERE id = ? AND owner = ?";
        let Some(note) = db.query_row(sql, params![id, user.as_str()], read).optional()? else {
            return Ok((StatusCode::NOT_FOUND, "there is no such note").into_response());
        };
        if expected != etag(note.revision) {
            // The device keeps this reply with the held operation, so it can merge offline.
            return Ok(reply(StatusCode::PRECONDITION_FAILED, note));
        }
        let sql = "UPDATE notes SET text = ?, revision = revision + 1 WHERE id = ? RETURNING *";
        Ok(reply(StatusCode::OK, db.query_row(sql, params![draft.text, id], read)?))
    })
    .await
}

fn refusal(draft: &Draft) -> Option<Response> {
    let fits = !draft.text.trim().is_empty() && draft.text.chars().count() <= LONGEST_NOTE;
    let rule = format!("a note has 1 to {LONGEST_NOTE} characters");
    (!fits).then(|| (StatusCode::UNPROCESSABLE_ENTITY, rule).into_response())
}

fn reply(status: StatusCode, note: ServerNote) -> Response {
    (status, [(ETAG, etag(note.revision))], Json(note)).into_response()
}

fn read(row: &Row<'_>) -> rusqlite::Result<ServerNote> {
    Ok(ServerNote {
        id: row.get("id")?,
        text: row.get("text")?,
        revision: row.get("revision")?,
        created_by: row.get("created_by")?,
    })
}
