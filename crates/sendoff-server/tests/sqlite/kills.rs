//! The inline store, stopped at every await in turn.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use sendoff_server::SqliteStore;

use crate::backend::Db;
use crate::conformance::harness::{App, Call, item};

const SCRIPT: &str = "yield; write; yield; write; yield";

/// Answers whether the request ended by itself within `polls`.
async fn drop_after(call: Call, polls: usize) -> bool {
    let mut request = call.into_future();
    for _ in 0..polls {
        if poll_fn(|context| Poll::Ready(request.as_mut().poll(context).is_ready())).await {
            return true;
        }
        tokio::task::yield_now().await;
    }
    false
}

/// Stops `send` at each await, and answers the numbers of keys that were found applied.
async fn sweep(keys: &[&str], send: impl Fn(&App) -> Call) -> Vec<i64> {
    let mut seen = Vec::new();
    for polls in 0.. {
        let db = Arc::new(Db::new().await);
        let open = || App::on(SqliteStore::open_inline(db.path()).unwrap().into(), db.clone());
        let mut app = open();
        db.execute("PRAGMA synchronous = OFF; CREATE TABLE effects (n)").await;
        let ended = drop_after(send(&app), polls).await;
        // Half of the time the whole server goes, and half of the time only the request.
        if polls % 2 == 0 {
            drop(app);
            app = open();
        }
        let recorded = db.number("SELECT count(*) FROM sendoff_server_keys").await;
        assert_eq!(app.effects().await, 2 * recorded, "after {polls} polls");
        for (index, key) in (0..).zip(keys) {
            assert_eq!(app.write(key, SCRIPT).await.is(201).replayed(), index < recorded);
        }
        assert_eq!(app.effects().await, 2 * keys.len() as i64);
        if ended {
            break;
        }
        seen.push(recorded);
    }
    seen.dedup();
    seen
}

#[tokio::test(start_paused = true)]
async fn wherever_a_request_is_dropped_effect_and_record_both_exist_or_neither() {
    assert_eq!(sweep(&["k"], |app| app.write("k", SCRIPT)).await, [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn wherever_a_batch_is_dropped_a_prefix_of_its_lane_is_applied() {
    let keys = ["a", "b", "c"];
    let send = |app: &App| app.batch(keys.map(|key| item(key, Some("lane"), SCRIPT)));
    assert_eq!(sweep(&keys, send).await, [0, 1, 2, 3]);
}
