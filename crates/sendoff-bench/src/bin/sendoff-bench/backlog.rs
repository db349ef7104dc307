//! Large stores: what everyday calls cost behind a backlog, and what the backlog itself costs.
//! Every store is filled through `import`, and its counts are checked before a figure is given.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek as _, Write as _};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use sendoff::{Operation, Outbox, Outcome, Reason, Until};
use sendoff_bench::meter::{Meter, median_us};
use sendoff_bench::{Result, expect, payload};
use serde_json::{Value, json};

use crate::outbox::{ACCOUNT, KIND, job, runner};

/// The kind whose server has asked for a pause.
const BUSY_KIND: &str = "busy";
const OPENS: usize = 20;
/// The calls of each sort after one open. Their mean is taken, so that a slow first one shows.
const CALLS: u32 = 10;

/// Why the backlog cannot be sent.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Kind {
    /// It is in one lane, behind a held operation
    Blocked,
    /// It is due in 30 days
    Delayed,
    /// Its server has asked for a pause of a day
    Gated,
}

/// A file of `count` operations like `line`, each with the payload.
fn lines(mut line: Value, count: u64) -> Result<BufReader<File>> {
    line["data"] = payload().into();
    let (line, mut file) = (line.to_string(), BufWriter::new(tempfile::tempfile()?));
    (0..count).try_for_each(|_| writeln!(file, "{line}"))?;
    let mut file = file.into_inner()?;
    // Or the kernel would write it out during the timed part.
    file.sync_all()?;
    file.rewind()?;
    Ok(BufReader::new(file))
}

async fn fill(file: &Path, kind: Kind, count: u64) -> Result {
    let outbox = Outbox::open(file)?;
    let (first, outcome, line) = match kind {
        Kind::Blocked => (
            job().lane("lane"),
            Outcome::rejected("refused"),
            json!({ "kind": KIND, "lane": "lane" }),
        ),
        Kind::Delayed => (job(), Outcome::delivered(), json!({ "kind": KIND, "delay": "30d" })),
        Kind::Gated => (
            Operation::kind(BUSY_KIND),
            Outcome::retry("busy").retry_after(Duration::from_secs(86_400)),
            json!({ "kind": BUSY_KIND }),
        ),
    };
    let account = outbox.account(ACCOUNT);
    account.enqueue(first).await?;
    let answer = move |_| std::future::ready(outcome.clone());
    let runner = account.runner_without_transport().handler(KIND, answer.clone());
    runner.handler(BUSY_KIND, answer).run(Until::idle()).await?;
    outbox.import(lines(line, count)?, ACCOUNT).await?;
    outbox.close().await;
    Ok(())
}

async fn timed<T>(total: &mut Duration, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let output = work.await;
    *total += started.elapsed();
    output
}

pub(crate) async fn flat(kind: Kind, count: u64, keep: Option<PathBuf>) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let file = keep.unwrap_or_else(|| folder.path().join("queue.db"));
    if !file.exists() {
        fill(&file, kind, count).await?;
    }
    let (reason, waiting) = match kind {
        Kind::Blocked => (Reason::Lane, count),
        Kind::Delayed => (Reason::Delay, count),
        Kind::Gated => (Reason::RetryAfter, count + 1),
    };
    let mut samples = Vec::new();
    for _ in 0..OPENS {
        let [mut open, mut enqueue, mut status, mut send] = [Duration::ZERO; 4];
        let outbox = timed(&mut open, async { Outbox::open(&file) }).await?;
        let account = outbox.account(ACCOUNT);
        // With a handler for them, only their gate holds the gated ones back.
        let runner = runner(&account).handler(BUSY_KIND, |_| async { Outcome::delivered() });
        for _ in 0..CALLS {
            timed(&mut enqueue, account.enqueue(job())).await?;
            let counts = timed(&mut status, outbox.status()).await?;
            expect(reason.as_str(), counts.count(reason), waiting)?;
            expect("attempts", timed(&mut send, runner.run(Until::idle())).await?.attempts, 1)?;
        }
        outbox.close().await;
        samples.push([open, enqueue / CALLS, status / CALLS, send / CALLS]);
    }
    let [open, enqueue, status, send] =
        std::array::from_fn(|call| median_us(samples.iter().map(|times| times[call]).collect()));
    Ok(json!({ "open_us": open, "enqueue_us": enqueue, "status_us": status, "send_us": send }))
}

pub(crate) async fn bulk(count: u64) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let outbox = Outbox::open(folder.path().join("queue.db"))?;
    let input = lines(json!({ "kind": KIND }), count)?;

    let meter = Meter::start();
    expect("imported", outbox.import(input, ACCOUNT).await?, count)?;
    let import = meter.per(count);

    let meter = Meter::start();
    let report = runner(&outbox.account(ACCOUNT)).concurrency(64).run(Until::drained()).await?;
    expect("delivered", report.delivered, count)?;
    Ok(json!({ "import": import, "drain": meter.per(count) }))
}
