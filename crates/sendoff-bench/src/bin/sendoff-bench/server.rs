//! Load for the [server](crate::notes): 32 clients, each a user with one connection, which posts
//! its next note as soon as it has a reply. They share the server's process and cores, so they use
//! the leanest HTTP client there is: a heavier one would hide the layer's cost.

use std::net::SocketAddr;
use std::ops::Range;

use axum::body::Bytes;
use axum::http::{Request, StatusCode};
use clap::Args;
use http_body_util::{BodyExt as _, Full};
use hyper_util::rt::TokioIo;
use sendoff_bench::meter::Meter;
use sendoff_bench::{Result, expect};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::notes::{self, App, Mode};

const CLIENTS: u64 = 32;
/// Requests that open the pool's connections and prepare their statements, untimed.
const WARM_UP: u64 = 20 * CLIENTS;

#[derive(Args)]
pub(crate) struct Options {
    mode: Mode,
    #[arg(long, default_value_t = 12_800)]
    count: u64,
    /// Use this PostgreSQL in place of SQLite. Its schema `sendoff_bench` is dropped
    #[cfg(feature = "postgres")]
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
}

async fn app(options: &Options, file: &std::path::Path) -> Result<App> {
    #[cfg(feature = "postgres")]
    if let Some(url) = &options.postgres {
        return notes::postgres(url, options.mode).await;
    }
    notes::sqlite(file, options.mode).await
}

pub(crate) async fn run(options: Options) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let app = app(&options, &folder.path().join("server.db")).await?;
    let address = notes::serve(app.routes).await?;
    let keys = WARM_UP..WARM_UP + options.count;
    load(address, 0..WARM_UP).await?;
    let mut figures = json!({ "first": load(address, keys.clone()).await? });
    if options.mode == Mode::Layer {
        figures["replay"] = load(address, keys.clone()).await?;
    }
    expect("notes stored", app.stored.await?, keys.end)?;
    Ok(figures)
}

async fn load(address: SocketAddr, keys: Range<u64>) -> Result<Value> {
    let meter = Meter::start();
    let clients: JoinSet<_> =
        (0..CLIENTS).map(|user| client(address, user, keys.clone())).collect();
    clients.join_all().await.into_iter().collect::<Result>()?;
    Ok(meter.per(keys.end - keys.start))
}

async fn client(address: SocketAddr, user: u64, keys: Range<u64>) -> Result {
    let socket = TokioIo::new(tokio::net::TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    let body = Bytes::from(serde_json::to_vec(&notes::note())?);
    for key in keys.skip(user as usize).step_by(CLIENTS as usize) {
        let request = Request::post("/notes")
            .header("host", "localhost")
            .header("authorization", format!("Bearer user-{user}"))
            .header("content-type", "application/json")
            // As long as the client's UUIDv7, and ascending like it.
            .header("idempotency-key", format!("\"{key:036}\""))
            .body(Full::new(body.clone()))?;
        sender.ready().await?;
        let reply = sender.send_request(request).await?;
        expect("status", reply.status().as_u16().into(), StatusCode::CREATED.as_u16().into())?;
        reply.into_body().collect().await?;
    }
    Ok(())
}
