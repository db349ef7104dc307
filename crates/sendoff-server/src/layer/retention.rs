//! Forgetting old keys, while remembering how far the forgetting has gone.

use std::time::Duration;

use crate::clock::millis;
use crate::store::{PRUNE_STEP, values};
use crate::{Error, IdempotencyLayer};

const FORGET_OLDEST: &str = "
    DELETE FROM sendoff_server_keys WHERE (tenant, key) IN (
        SELECT tenant, key FROM sendoff_server_keys
        WHERE created_at < $1 ORDER BY created_at LIMIT $2)
    RETURNING created_at";

const ADVANCE_MARK: &str =
    "UPDATE sendoff_server_state SET pruned_until = $1 WHERE pruned_until < $1";

impl IdempotencyLayer {
    /// Deletes up to 500 keys that are past the retention, in one short transaction, and answers
    /// how many. Call it from a timer, again and again until it answers 0.
    pub async fn prune(&self) -> Result<usize, Error> {
        let retention = self.0.retention;
        // `Sendoff-Age` is rounded down and ages in transit, and replicas' clocks differ. A key
        // outlives the retention by this much, so that such a request still finds it.
        let grace =
            millis((retention / 4).clamp(Duration::from_secs(1), Duration::from_secs(3600)));
        let cutoff = self.0.clock.now().saturating_sub(millis(retention)).saturating_sub(grace);
        let step = self.0.store.transact(move |mut sql| async move {
            sql.lock("prune").await?;
            let forgotten = sql.query(FORGET_OLDEST, values![cutoff, PRUNE_STEP]).await?;
            let times = forgotten.into_iter().map(|mut row| row.int());
            let times = times.collect::<Result<Vec<_>, _>>()?;
            if let Some(newest) = times.iter().max() {
                sql.query(ADVANCE_MARK, values![newest + grace]).await?;
            }
            Ok(times.len())
        });
        step.await
    }
}
