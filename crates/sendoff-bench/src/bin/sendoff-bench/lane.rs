//! Ordered writes over a slow link: the real client and the real layer, with a pause between them.

use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use sendoff::{Endpoint, Http, Operation, Outbox, Until};
use sendoff_bench::meter::Meter;
use sendoff_bench::{Result, expect};
use serde_json::Value;

use crate::notes::{self, Mode};
use crate::outbox::ACCOUNT;

const ROUND_TRIP: Duration = Duration::from_millis(100);

async fn slow_link(request: Request, next: Next) -> Response {
    tokio::time::sleep(ROUND_TRIP).await;
    next.run(request).await
}

pub(crate) async fn run(count: u64, one_at_a_time: bool) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let app = notes::sqlite(&folder.path().join("server.db"), Mode::Layer).await?;
    let address = notes::serve(app.routes.layer(from_fn(slow_link))).await?;

    let outbox = Outbox::open(folder.path().join("queue.db"))?;
    let endpoint = Endpoint::new(&format!("http://{address}"))?;
    outbox.set_endpoint("api", if one_at_a_time { endpoint } else { endpoint.batch() })?;
    let account = outbox.account(ACCOUNT);
    let write = Operation::post("/notes").endpoint("api").lane("notes").json(&notes::note());
    account.enqueue_all((0..count).map(|_| write.clone())).await?;
    let runner = account
        .runner(Http::new()?)
        .credentials(|_| async { Ok(sendoff::Credentials::new(ACCOUNT).bearer(ACCOUNT)) });

    let meter = Meter::start();
    let report = runner.run(Until::drained()).await?;
    let figures = meter.per(count);
    expect("delivered", report.delivered, count)?;
    expect("notes stored", app.stored.await?, count)?;
    Ok(figures)
}
