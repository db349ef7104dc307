//! A keyed request, or any other transaction, as a job for the writer.

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use rusqlite::Connection;
use tokio::sync::oneshot;
use tracing::Instrument as _;

use super::group::{Fate, Job, Terms, Work};
use super::tx::{Borrower, Tx};
use super::{SqliteStore, query};
use crate::attempt::{Attempt, FIND, Found, Handling, Outcome, REMEMBER, timed_out};
use crate::refusal::Refusal;
use crate::reply::Reply;
use crate::store::{Row, Sql};
use crate::{Error, ErrorKind};

impl SqliteStore {
    pub(in crate::store) async fn run(
        &self,
        attempt: Attempt,
        handler: impl FnOnce(Sql) -> Handling,
    ) -> Result<Outcome, Refusal> {
        // A key has no line break, so no two tenants and keys share this name.
        let in_flight = self.0.in_flight.enter(format!("{}\n{}", attempt.tenant, attempt.key), 1);
        // One index lookup that waits for no lock costs less than the trip to another thread.
        let rows = self.read_here(|db| query(db, FIND, &attempt.identity()))?;
        let found = Found::read(&mut Row::only(rows)?)?;
        if let Some(replay) = attempt.judge(found, in_flight.is_some())? {
            return Ok(replay);
        }

        // Until its first call, the handler holds up no one.
        let mut handler = Borrower::new(|tx| handler(Sql::Sqlite(tx)));
        handler.advance().await;

        let in_batch = attempt.in_batch.clone();
        let terms = Terms {
            time: (!self.is_inline()).then_some(attempt.limits.writer_time),
            after: in_batch.as_ref().and_then(|item| item.after.clone()),
            more_follow: in_batch.as_ref().is_some_and(|item| item.more_follow),
            in_flight,
        };
        let keep = |outcome: &Outcome| matches!(outcome, Outcome::Ran(reply) if reply.is_success());
        let (outcome, fate) =
            self.stage(terms, keep, move |db| apply(db, attempt, handler).boxed()).await?;
        match outcome {
            Ok(Outcome::Ran(mut reply)) if in_batch.is_some() && reply.is_success() => {
                reply.head.extensions.insert(fate);
                Ok(Outcome::Ran(reply))
            }
            outcome => settled(outcome, fate).await,
        }
    }

    pub(in crate::store) async fn transact<T, E, F>(
        &self,
        work: impl FnOnce(Sql) -> F,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.lend(|tx| work(Sql::Sqlite(tx))).await
    }

    pub(super) async fn lend<T, E, F>(&self, work: impl FnOnce(Tx) -> F) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let work = Borrower::new(work);
        let staged = self.stage(
            Terms::default(),
            |_| true,
            |db| async move { work.finish(db).await? }.boxed(),
        );
        let (result, fate) = staged.await?;
        settled(result, fate).await
    }

    /// Has the writer run `work`, and answers its result, which stands only if its fate is good.
    async fn stage<T: Send + 'static, E: Send + 'static>(
        &self,
        terms: Terms,
        keep: fn(&T) -> bool,
        work: impl FnOnce(&mut Connection) -> BoxFuture<'_, Result<T, E>> + Send + 'static,
    ) -> Result<(Result<T, E>, Fate), Error> {
        let (answer, answered) = oneshot::channel();
        let (verdict, fate) = Fate::pending();
        let span = tracing::Span::current();
        let work: Work = Box::new(move |db| {
            let report = move |result: Result<T, E>| {
                let keep = result.as_ref().is_ok_and(keep);
                answer.send(result).ok();
                keep
            };
            work(db).map(report).instrument(span).boxed()
        });
        let waits_anyway = !terms.more_follow;
        self.0.writer.submit(Job { work, terms, verdict }).await?;
        if waits_anyway {
            // Saves being woken twice, for the result and then for its fate.
            fate.clone().known().await.ok();
        }
        match answered.await {
            Ok(result) => Ok((result, fate)),
            Err(_) => {
                // Work without a result is never kept, whatever became of its group.
                fate.known().await.map_err(|error| match error.kind() {
                    ErrorKind::Uncertain => error.with_kind(ErrorKind::Unavailable),
                    _ => error,
                })?;
                Err(Error::new(ErrorKind::Other, "the transaction's work panicked"))
            }
        }
    }
}

/// A refusal waits for the group too, because it may rest on the writes of other members.
async fn settled<T, E: From<Error>>(result: Result<T, E>, fate: Fate) -> Result<T, E> {
    let fate = fate.known().await;
    let value = result?;
    fate?;
    Ok(value)
}

async fn apply(
    db: &mut Connection,
    attempt: Attempt,
    handler: Borrower<Result<Reply, Refusal>>,
) -> Result<Outcome, Refusal> {
    // Again, now under the write lock: another process may use the same file.
    let rows = query(db, FIND, &attempt.identity()).map_err(Error::from)?;
    if let Some(replay) = attempt.judge(Found::read(&mut Row::only(rows)?)?, true)? {
        return Ok(replay);
    }
    let limit = attempt.limits.writer_time;
    let ended = tokio::time::timeout(limit, handler.finish(db)).await;
    let reply = ended.map_err(|_| timed_out(limit))???;
    if reply.is_success() {
        query(db, REMEMBER, &attempt.record(&reply)).map_err(Error::from)?;
    }
    Ok(Outcome::Ran(reply))
}
