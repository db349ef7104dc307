//! Binding and unbinding, each inside one transaction.
//!
//! Locks are taken in one order: the installation, then the token or the count of strays.

use sendoff_protocol::push::{Applied, Bind};
use sha2::{Digest as _, Sha256};

use super::figures::{Counted, News};
use crate::refusal::{Kind, Refusal, check_text};
use crate::store::{Row, Sql, Value, values};

const SECRET: &str = "SELECT secret_hash FROM sendoff_server_push WHERE installation = $1 LIMIT 1";

const STORED: &str = "
    SELECT counter, counted_series, counted_failed FROM sendoff_server_push
    WHERE installation = $1 AND provider = $2";

const TAKE_TOKEN_FROM_OTHERS: &str = "
    UPDATE sendoff_server_push SET tenant = NULL, token = NULL, token_hash = NULL, updated_at = $4
    WHERE provider = $2 AND token_hash = $3 AND installation <> $1";

const BIND: &str = "
    INSERT INTO sendoff_server_push (installation, provider, secret_hash, counter, updated_at,
        tenant, token, token_hash, priority, counted_series, counted_failed)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
    ON CONFLICT (installation, provider) DO UPDATE SET
        counter = $4, updated_at = $5, tenant = $6, token = $7, token_hash = $8, priority = $9,
        counted_series = $10, counted_failed = $11, stray = NULL";

const LAST_STRAY: &str =
    "SELECT coalesce(max(stray), 0) FROM sendoff_server_push WHERE stray IS NOT NULL";

const FORGET_STRAYS: &str = "DELETE FROM sendoff_server_push WHERE stray <= $1";

const UNBIND: &str = "
    INSERT INTO sendoff_server_push (installation, provider, secret_hash, counter, updated_at, stray)
    VALUES ($1, $2, $3, $4, $5, $6)
    ON CONFLICT (installation, provider) DO UPDATE SET
        counter = $4, updated_at = $5, tenant = NULL, token = NULL, token_hash = NULL";

/// Secrets are random, not chosen by people, so a fast hash protects them.
pub(super) fn hash(text: &str) -> Vec<u8> {
    Sha256::digest(text).to_vec()
}

/// What binding and unbinding have in common, checked.
pub(super) struct Change {
    installation: String,
    provider: String,
    secret_hash: Vec<u8>,
    counter: i64,
    now: i64,
}

impl Change {
    pub(super) fn new(
        installation: String,
        provider: String,
        secret: &str,
        counter: u64,
        now: i64,
    ) -> Result<Self, Refusal> {
        check_text("installation", &installation, 255)?;
        check_text("provider", &provider, 255)?;
        check_text("secret", secret, 1024)?;
        let counter = i64::try_from(counter)
            .map_err(|_| Refusal::invalid("the counter must be below 2^63"))?;
        let secret_hash = hash(&format!("{installation}\n{secret}"));
        Ok(Self { installation, provider, secret_hash, counter, now })
    }

    fn values(&self, more: Vec<Value>) -> Vec<Value> {
        let (installation, provider) = (self.installation.as_str(), self.provider.as_str());
        [values![installation, provider], more].concat()
    }

    fn row(&self, more: Vec<Value>) -> Vec<Value> {
        self.values([values![self.secret_hash.clone(), self.counter, self.now], more].concat())
    }

    /// Locks the installation, checks the secret, and answers the stored counter and figures.
    async fn stored(&self, sql: &mut Sql) -> Result<Option<(i64, Counted)>, Refusal> {
        sql.lock(&format!("installation {}", self.installation)).await?;
        if let Some(mut row) = sql.query(SECRET, values![self.installation.as_str()]).await?.pop()
            && row.blob()? != self.secret_hash
        {
            return Err(Kind::SecretWrong.because("this installation has another secret"));
        }
        let Some(mut row) = sql.query(STORED, self.values(values![])).await?.pop() else {
            return Ok(None);
        };
        Ok(Some((row.int()?, Counted { series: row.int()?, failed: row.int()? })))
    }

    pub(super) async fn bind(
        self,
        mut sql: Sql,
        tenant: String,
        bind: Bind,
    ) -> Result<(Applied, News), Refusal> {
        let mut counted = match self.stored(&mut sql).await? {
            Some((stored, _)) if stored >= self.counter => {
                return Ok((answer(false, stored), News::default()));
            }
            stored => stored.map(|(_, counted)| counted).unwrap_or_default(),
        };
        let news = bind.report.map(|report| counted.absorb(report)).unwrap_or_default();
        let token_hash = hash(&bind.token);
        sql.lock(&format!("token {}", sendoff_protocol::hex(&token_hash))).await?;
        sql.query(TAKE_TOKEN_FROM_OTHERS, self.values(values![token_hash.clone(), self.now]))
            .await?;
        let (token, priority) = (bind.token.as_str(), bind.priority.unwrap_or(0));
        let rest =
            values![tenant.as_str(), token, token_hash, priority, counted.series, counted.failed];
        sql.query(BIND, self.row(rest)).await?;
        Ok((answer(true, self.counter), news))
    }

    pub(super) async fn unbind(self, mut sql: Sql, most_strays: u32) -> Result<Applied, Refusal> {
        let stray = match self.stored(&mut sql).await? {
            Some((stored, _)) if stored >= self.counter => return Ok(answer(false, stored)),
            // The row exists, so this number is not stored.
            Some(_) => 0,
            None => {
                sql.lock("strays").await?;
                let next = Row::only(sql.query(LAST_STRAY, values![]).await?)?.int()? + 1;
                sql.query(FORGET_STRAYS, values![next - i64::from(most_strays)]).await?;
                next
            }
        };
        sql.query(UNBIND, self.row(values![stray])).await?;
        Ok(answer(true, self.counter))
    }
}

fn answer(applied: bool, counter: i64) -> Applied {
    Applied { applied, counter: counter.unsigned_abs() }
}
