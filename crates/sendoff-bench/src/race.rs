//! The workloads that every queue runs, written once so that all are driven and timed alike.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::meter::{self, Meter};
use crate::{Result, expect, payload};

/// How many producers, or handlers, work at once.
const WIDE: usize = 64;

/// Untimed commits that bring any queue's log to its full size. A log that still grows is slower to
/// sync, which would count against the queue that writes least.
pub const WARM_UP: u64 = 1500;

/// SQLite's `synchronous`, in WAL mode.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Durability {
    /// Every commit is synced.
    Full,
    /// Only checkpoints are synced.
    Normal,
}

impl Durability {
    /// The statement that sets it.
    pub fn pragma(self) -> String {
        format!("PRAGMA synchronous = {self:?}")
    }
}

/// A durable queue in one SQLite file.
pub trait Queue: Sized + Send + Sync + 'static {
    /// Creates the queue.
    fn open(file: &Path, durability: Durability) -> impl Future<Output = Result<Self>>;
    /// Answers once the job is committed.
    fn enqueue(&self, payload: String) -> impl Future<Output = Result> + Send;
    /// Calls `handler` for each job, `width` at once, until it is dropped.
    fn work(&self, width: usize, handler: Handler) -> impl Future<Output = Result>;
    /// How many jobs the file does not yet show as done.
    fn unfinished(&self) -> impl Future<Output = Result<u64>>;
}

/// A job's handler, which only notes that it was called.
#[derive(Clone, Debug)]
pub struct Handler {
    calls: watch::Sender<(u64, Instant)>,
    /// The workload is woken at every call that is a multiple of this.
    wakes_at: u64,
}

impl Handler {
    fn new(wakes_at: u64) -> Self {
        Self { calls: watch::Sender::new((0, Instant::now())), wakes_at }
    }

    /// Handles one job.
    pub fn call(&self) {
        self.calls.send_if_modified(|(calls, last)| {
            (*calls, *last) = (*calls + 1, Instant::now());
            calls.is_multiple_of(self.wakes_at)
        });
    }

    /// Waits for that many calls, and answers the time of the last.
    async fn called(&self, times: u64) -> Result<Instant> {
        Ok(self.calls.subscribe().wait_for(|(calls, _)| *calls >= times).await?.1)
    }
}

/// The settings of one run.
#[derive(Args, Clone, Copy)]
pub struct Terms {
    /// How many operations, in place of the workload's own number
    #[arg(long)]
    pub count: Option<u64>,
    /// SQLite's `synchronous`
    #[arg(long, value_enum, default_value = "full")]
    pub durability: Durability,
}

/// A workload for any [`Queue`].
#[derive(Clone, Copy, Subcommand)]
pub enum Race {
    /// One producer enqueues 2,000 jobs, each after the last is committed
    Enqueue(Terms),
    /// 64 such producers enqueue 12,800 jobs
    EnqueueWide(Terms),
    /// 10,000 jobs go through a no-op handler, 64 wide, until the file shows them done
    Drain(Terms),
    /// The median time from calling enqueue to the handler of an idle worker, over 200 jobs
    Latency(Terms),
}

impl Race {
    /// Runs the workload on a new queue in a temporary folder, and answers its figures.
    pub async fn run<Q: Queue>(self) -> Result<Value> {
        let (Self::Enqueue(terms)
        | Self::EnqueueWide(terms)
        | Self::Drain(terms)
        | Self::Latency(terms)) = self;
        let folder = tempfile::tempdir()?;
        let queue = Arc::new(Q::open(&folder.path().join("queue.db"), terms.durability).await?);
        let count = |default| terms.count.unwrap_or(default);
        match self {
            Self::Enqueue(_) => enqueue(&queue, 1, count(2000)).await,
            Self::EnqueueWide(_) => enqueue(&queue, WIDE, count(12_800)).await,
            Self::Drain(_) => drain(&queue, count(10_000)).await,
            Self::Latency(_) => latency(&*queue, count(200)).await,
        }
    }
}

/// The whole `main` of a peer's package.
pub fn peer_main<Q: Queue>() -> Result {
    #[derive(Parser)]
    struct Command {
        #[command(subcommand)]
        race: Race,
    }
    let race = Command::parse().race;
    meter::print(tokio::runtime::Runtime::new()?.block_on(race.run::<Q>())?)
}

async fn enqueue<Q: Queue>(queue: &Arc<Q>, producers: usize, count: u64) -> Result<Value> {
    produce(queue, 1, WARM_UP).await?;
    let meter = Meter::start();
    produce(queue, producers, count).await?;
    let figures = meter.per(count);
    expect("jobs stored", queue.unfinished().await?, WARM_UP + count)?;
    Ok(figures)
}

async fn produce<Q: Queue>(queue: &Arc<Q>, producers: usize, count: u64) -> Result {
    let mut running = JoinSet::<Result>::new();
    for producer in 0..producers as u64 {
        let queue = queue.clone();
        running.spawn(async move {
            for _ in (producer..count).step_by(producers) {
                queue.enqueue(payload()).await?;
            }
            Ok(())
        });
    }
    running.join_all().await.into_iter().collect()
}

async fn drain<Q: Queue>(queue: &Arc<Q>, count: u64) -> Result<Value> {
    // One at a time, so that filling the queue is also its warm-up.
    produce(queue, 1, count).await?;
    expect("jobs stored", queue.unfinished().await?, count)?;
    let (handler, meter) = (Handler::new(count), Meter::start());
    working(&**queue, &handler, async {
        handler.called(count).await?;
        settled(&**queue).await?;
        let figures = meter.per(count);
        expect("handler calls", handler.calls.borrow().0, count)?;
        Ok(figures)
    })
    .await
}

async fn latency(queue: &impl Queue, count: u64) -> Result<Value> {
    let handler = Handler::new(1);
    working(queue, &handler, async {
        for job in 1..=WARM_UP {
            queue.enqueue(payload()).await?;
            handler.called(job).await?;
        }
        settled(queue).await?;
        let (mut times, meter) = (Vec::new(), Meter::start());
        for job in WARM_UP + 1..=WARM_UP + count {
            // The last job is settled in this pause, and the worker falls asleep.
            sleep(Duration::from_millis(4)).await;
            let started = Instant::now();
            queue.enqueue(payload()).await?;
            times.push(handler.called(job).await? - started);
        }
        settled(queue).await?;
        Ok(json!({ "median_us": meter::median_us(times), "syncs": meter.per(count)["syncs"] }))
    })
    .await
}

async fn settled(queue: &impl Queue) -> Result {
    while queue.unfinished().await? > 0 {
        sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

async fn working(
    queue: &impl Queue,
    handler: &Handler,
    workload: impl Future<Output = Result<Value>>,
) -> Result<Value> {
    tokio::select! {
        figures = workload => figures,
        ended = queue.work(WIDE, handler.clone()) => ended.and(Err("the worker stopped".into())),
    }
}
