//! The input is the body of `POST /sendoff/batch`, sent twice. The results match the operations,
//! a lane stops at its first failure, and exactly the keys that succeeded have one effect each.

#![no_main]

use std::collections::BTreeSet;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, StatusCode};
use axum::routing::post;
use sendoff_fuzz::{Shared, block_on};
use sendoff_protocol::batch;
use sendoff_server::{Error, IdempotencyLayer, Key, SqliteStore, Tenant, Tx};
use tempfile::TempDir;
use tower::ServiceExt as _;

thread_local!(static SERVER: Shared<Server> = Shared::new(|| block_on(Server::start())));

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    SERVER.with(|shared| shared.check(async |server, tenant| server.check(tenant, body).await));
});

struct Server {
    app: Router,
    store: SqliteStore,
    _folder: TempDir,
}

/// Writes, and then echoes the body, or fails if that starts with `!`.
async fn write(
    mut tx: Tx,
    who: Tenant,
    key: Key,
    body: Bytes,
) -> Result<(StatusCode, Bytes), Error> {
    let sql = "INSERT INTO effects VALUES (?, ?)";
    tx.call(move |db| db.execute(sql, [who.as_str(), key.as_str()])).await?;
    Ok((if body.starts_with(b"!") { StatusCode::CONFLICT } else { StatusCode::CREATED }, body))
}

impl Server {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let store = SqliteStore::open(folder.path().join("server.db")).unwrap();
        let schema =
            "CREATE TABLE effects (tenant, key); CREATE INDEX whose ON effects (tenant, key)";
        store.write(|db| db.execute_batch(schema)).await.unwrap();
        let layer = IdempotencyLayer::new(store.clone(), |parts| parts.extensions.get().cloned());
        let app = layer.mount(Router::new().route("/w/{name}", post(write).put(write)));
        Self { app, store, _folder: folder }
    }

    async fn check(&self, tenant: String, body: &[u8]) {
        let mut succeeded = BTreeSet::new();
        for _ in 0..2 {
            let request = Request::post(batch::PATH).extension(tenant.clone());
            let request = request.body(Body::from(body.to_vec())).unwrap();
            let (head, reply) = self.app.clone().oneshot(request).await.unwrap().into_parts();
            if head.status != StatusCode::OK {
                assert!(head.status.is_client_error(), "{}", head.status);
                break;
            }
            let reply = serde_json::from_slice(&to_bytes(reply, usize::MAX).await.unwrap());
            succeeded.extend(successes(serde_json::from_slice(body).unwrap(), reply.unwrap()));
        }
        let sql = "SELECT key FROM effects WHERE tenant = ? ORDER BY key";
        let effects = self.store.read(move |db| {
            db.prepare_cached(sql)?.query_map([tenant], |row| row.get(0))?.collect()
        });
        let effects: Vec<String> = effects.await.unwrap();
        assert_eq!(effects, Vec::from_iter(succeeded));
    }
}

fn successes(request: batch::Request, reply: batch::Response) -> Vec<String> {
    assert_eq!(request.operations.len(), reply.results.len());
    let (mut keys, mut failed_lanes) = (Vec::new(), BTreeSet::new());
    for (item, result) in request.operations.into_iter().zip(reply.results) {
        assert_eq!(item.key, result.key);
        let behind_a_failure = item.lane.as_ref().is_some_and(|lane| failed_lanes.contains(lane));
        assert_eq!((result.skipped, result.status.is_none()), (behind_a_failure, behind_a_failure));
        match result.status {
            Some(201) => {
                assert_eq!(item.body.into_bytes().unwrap(), result.body.into_bytes().unwrap());
                keys.push(item.key);
            }
            None | Some(400..500) => failed_lanes.extend(item.lane),
            Some(status) => panic!("an item got {status}"),
        }
    }
    keys
}
