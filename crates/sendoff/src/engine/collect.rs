//! Moves a source's rows into the outbox: read, enqueue by id, and only then forget.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use crate::account::Account;
use crate::error::BoxError;
use crate::guard::bounded;
use crate::report::ErrorReport;
use crate::source::Attached;
use crate::text::chain;

const PAGE: usize = 128;
/// How long the source has to answer one call.
const PATIENCE: Duration = Duration::from_secs(10);

/// Answers whether the source was emptied. A failure is reported, and does not fail the run.
pub(super) async fn collect(account: &Account, attached: Arc<Attached>) -> bool {
    let emptied = empty(account, &attached).await;
    emptied
        .map_err(|cause| {
            account.host().report(ErrorReport::new("source-failed", account.name(), cause))
        })
        .is_ok()
}

async fn empty(account: &Account, attached: &Attached) -> Result<(), String> {
    let mut forgotten = None;
    loop {
        let mut rows = ask(account, || attached.source.read_boxed(PAGE)).await?;
        rows.sort_by_key(|row| row.position);
        let places: Vec<(i64, String)> =
            rows.iter().map(|row| (row.position, row.id.clone())).collect();
        if forgotten.as_ref().is_some_and(|forgotten| places.contains(forgotten)) {
            return Err("the source gave a row again after it was told to forget it".to_owned());
        }
        let taken = account.write(move |txn, name| txn.collect(name, &rows)).await;
        let taken = taken.map_err(|error| error.to_string())?;
        forgotten = places.iter().take(taken).next_back().cloned();
        if let Some((position, _)) = &forgotten {
            ask(account, || attached.source.forget_boxed(*position)).await?;
        }
        if taken < places.len() {
            return Err("the outbox's quota is reached, so the rest stays in the source".to_owned());
        }
        if places.is_empty() {
            return Ok(());
        }
    }
}

async fn ask<T, F>(account: &Account, call: impl FnOnce() -> F) -> Result<T, String>
where
    F: Future<Output = Result<T, BoxError>>,
{
    let host = account.host();
    let answer = bounded(&*host.clock, host.after(PATIENCE), call).await;
    answer.map_err(|silence| format!("the source {silence}"))?.map_err(|error| chain(&*error))
}
