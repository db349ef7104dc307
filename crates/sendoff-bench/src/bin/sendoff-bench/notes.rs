//! The server under test. Its handler reads a JSON note, inserts it into a table with an index by
//! owner, and answers 201 with the new id. Only the way to its transaction differs between modes.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use clap::ValueEnum;
use sendoff::rusqlite::{self, Connection, TransactionBehavior};
use sendoff_bench::{Durability, Result, payload};
use sendoff_server::{Error, IdempotencyLayer, SqliteStore, Store, Tx};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const INDEX: &str = "CREATE INDEX notes_by_owner ON notes (owner, id)";
const INSERT: &str = "INSERT INTO notes (owner, text) VALUES ($1, $2) RETURNING id";
const COUNT: &str = "SELECT count(*) FROM notes";

/// Who commits the handler's write.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// The layer
    Layer,
    /// The handler, with no Sendoff at all
    Bare,
    /// `SqliteStore::write`, which shares commits as the layer does but keeps no keys
    Grouped,
}

pub(crate) struct App {
    pub(crate) routes: Router,
    /// Counts the notes when it is awaited.
    pub(crate) stored: Pin<Box<dyn Future<Output = Result<u64>>>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    text: String,
}

pub(crate) fn note() -> Note {
    Note { text: payload() }
}

fn owner(headers: &HeaderMap) -> Option<String> {
    Some(headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?.to_owned())
}

fn created(id: i64) -> Created {
    Ok((StatusCode::CREATED, Json(json!({ "id": id }))))
}

type Created = std::result::Result<(StatusCode, Json<Value>), Error>;

fn behind_layer(store: impl Into<Store>, routes: Router) -> Router {
    IdempotencyLayer::new(store, |request| owner(&request.headers)).mount(routes)
}

pub(crate) async fn serve(routes: Router) -> Result<SocketAddr> {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

fn insert(db: &Connection, headers: &HeaderMap, note: &Note) -> rusqlite::Result<i64> {
    db.prepare_cached(INSERT)?.query_row((owner(headers), &note.text), |row| row.get(0))
}

pub(crate) async fn sqlite(file: &Path, mode: Mode) -> Result<App> {
    let connect = || crate::floor::connect(file, Durability::Full);
    let db = connect()?;
    db.execute_batch(
        "CREATE TABLE notes (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, text TEXT)",
    )?;
    db.execute_batch(INDEX)?;
    let route = |handler| Router::new().route("/notes", handler);
    let routes = match mode {
        Mode::Layer => {
            let create = async |mut tx: Tx, headers: HeaderMap, Json(note)| {
                created(tx.call(move |db| insert(db, &headers, &note)).await?)
            };
            behind_layer(SqliteStore::open(file)?, route(post(create)))
        }
        Mode::Grouped => {
            let store = SqliteStore::open(file)?;
            route(post(move |headers: HeaderMap, Json(note)| async move {
                created(store.write(move |db| insert(db, &headers, &note)).await?)
            }))
        }
        Mode::Bare => {
            let db = Arc::new(Mutex::new(connect()?));
            route(post(move |headers: HeaderMap, Json(note)| async move {
                let commit = tokio::task::spawn_blocking(move || {
                    let mut db = db.lock().expect("no insert panics");
                    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
                    let id = insert(&tx, &headers, &note)?;
                    tx.commit().map(|()| id)
                });
                created(commit.await.expect("no insert panics")?)
            }))
        }
    };
    let stored = async move { Ok(db.query_row(COUNT, [], |row| row.get::<_, u32>(0))?.into()) };
    Ok(App { routes, stored: Box::pin(stored) })
}

/// The app in the schema `sendoff_bench`, which it empties first. Both modes use the same pool.
#[cfg(feature = "postgres")]
pub(crate) async fn postgres(url: &str, mode: Mode) -> Result<App> {
    use sendoff_server::sqlx::postgres::{PgConnectOptions, PgPoolOptions};
    use sendoff_server::sqlx::{self, PgConnection};
    use sendoff_server::{PgTx, PostgresStore};

    async fn insert(db: &mut PgConnection, headers: HeaderMap, note: Note) -> sqlx::Result<i64> {
        sqlx::query_scalar(INSERT).bind(owner(&headers)).bind(note.text).fetch_one(db).await
    }

    let options = url.parse::<PgConnectOptions>()?.options([("search_path", "sendoff_bench")]);
    let pool = PgPoolOptions::new().max_connections(20).test_before_acquire(false);
    let pool = pool.connect_with(options).await?;
    let schema = "DROP SCHEMA IF EXISTS sendoff_bench CASCADE; CREATE SCHEMA sendoff_bench;
                  CREATE TABLE notes (id BIGSERIAL PRIMARY KEY, owner TEXT NOT NULL, text TEXT)";
    for statement in [schema, INDEX] {
        sqlx::raw_sql(statement).execute(&pool).await?;
    }
    let routes = match mode {
        Mode::Layer => {
            let create = async |mut tx: PgTx, headers: HeaderMap, Json(note)| {
                created(insert(&mut *tx.connection().await?, headers, note).await?)
            };
            let store = PostgresStore::new(pool.clone()).await?;
            behind_layer(store, Router::new().route("/notes", post(create)))
        }
        Mode::Bare => {
            let pool = pool.clone();
            let create = move |headers: HeaderMap, Json(note)| async move {
                let mut tx = pool.begin().await?;
                let id = insert(&mut tx, headers, note).await?;
                tx.commit().await?;
                created(id)
            };
            Router::new().route("/notes", post(create))
        }
        Mode::Grouped => return Err("only SQLite has a grouped mode".into()),
    };
    let stored =
        async move { Ok(sqlx::query_scalar::<_, i64>(COUNT).fetch_one(&pool).await?.try_into()?) };
    Ok(App { routes, stored: Box::pin(stored) })
}
