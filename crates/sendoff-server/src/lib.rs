//! The server half of Sendoff: an axum layer that commits a request's idempotency key, the
//! handler's writes and the reply in one transaction, so that a repeated request takes effect once.
//!
//! ```
//! use axum::http::{StatusCode, request::Parts};
//! use axum::{Router, routing::post};
//! use sendoff_server::{Error, IdempotencyLayer, SqliteStore, Tx};
//!
//! async fn create(mut tx: Tx, text: String) -> Result<StatusCode, Error> {
//!     tx.call(move |db| db.execute("INSERT INTO notes VALUES (?1)", [text])).await?;
//!     Ok(StatusCode::CREATED) // the row, the key and this reply commit together
//! }
//!
//! /// What the app's own login middleware puts into a request.
//! #[derive(Clone)]
//! struct User(String);
//!
//! fn tenant_of(request: &Parts) -> Option<String> {
//!     request.extensions.get::<User>().map(|user| user.0.clone())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("app.db");
//! let store = SqliteStore::open(path)?;
//! store.write(|db| db.execute_batch("CREATE TABLE IF NOT EXISTS notes (text TEXT)")).await?;
//! let app: Router = Router::new()
//!     .route("/notes", post(create))
//!     .route_layer(IdempotencyLayer::new(store, tenant_of));
//! # Ok(()) }
//! ```
//!
//! Only writes made through the lent transaction are covered. [`IdempotencyLayer::mount`] adds
//! batches and the lookup, [`inbox`] is a ready receiver, and [`PushRegistry`] keeps push tokens.
//! The `postgres` feature adds `PostgresStore` and `PgTx`.

mod attempt;
mod batch;
mod body;
mod clock;
mod error;
mod inbox;
mod key;
mod layer;
mod limits;
mod lookup;
mod push;
mod refusal;
mod reply;
mod store;
mod tenant;

pub use error::{Error, ErrorKind};
pub use inbox::inbox;
pub use key::Key;
pub use layer::{Idempotency, IdempotencyLayer};
pub use limits::Limits;
pub use push::{Channel, PushRegistry};
pub use rusqlite;
#[cfg(feature = "postgres")]
pub use sqlx;
pub use store::Store;
#[cfg(feature = "postgres")]
pub use store::postgres::{PgTx, PostgresStore};
pub use store::sqlite::{SqliteStore, Tx};
pub use tenant::Tenant;

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("../../../docs/server.md")]
struct Guide;
