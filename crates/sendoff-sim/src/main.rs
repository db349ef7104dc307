//! The simulator's command: runs seeds, and says how to replay one that fails.

use std::io::{self, Write as _};
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use clap::Parser;
use sendoff::BoxError;
use sendoff_sim::{Coverage, Simulator};

/// A run of this many seeds fails if it never reached some fault or state.
const MANY: u64 = 1000;

/// Runs both halves of Sendoff under seeded faults, and checks every guarantee.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long)]
    seed: u64,
    /// How many seeds to run. From 1,000 on, a fault or state that is never reached fails the run.
    #[arg(long, default_value = "1")]
    count: NonZero<u64>,
    /// Print every event. Seeds then run on one thread.
    #[arg(long)]
    trace: bool,
    /// How many threads to use [default: one for each core].
    #[arg(long)]
    jobs: Option<NonZero<u8>>,
    /// Go on after a violation.
    #[arg(long)]
    keep_going: bool,
}

struct Campaign {
    arguments: Arguments,
    simulator: Simulator,
    next: AtomicU64,
    stop: AtomicBool,
}

#[derive(Default)]
struct Tally {
    seeds: u64,
    violations: u64,
    coverage: Coverage,
}

impl Campaign {
    fn work(&self) -> io::Result<Tally> {
        let Arguments { seed: first, count, trace, keep_going, .. } = self.arguments;
        let mut tally = Tally::default();
        while !self.stop.load(Relaxed) {
            let index = self.next.fetch_add(1, Relaxed);
            if index >= count.get() {
                break;
            }
            if index > 0 && index.is_multiple_of(10_000) {
                eprintln!("{index} of {count} seeds begun");
            }
            let seed = first.wrapping_add(index);
            let outcome = self.simulator.run(seed, trace)?;
            tally.seeds += 1;
            tally.coverage.add(&outcome.coverage);
            let mut out = io::stdout().lock();
            out.write_all(outcome.trace.as_bytes())?;
            if let Some(violation) = outcome.violation {
                writeln!(out, "seed {seed}: {violation}")?;
                writeln!(
                    out,
                    "  replay: cargo run --release -p sendoff-sim -- --seed {seed} --trace"
                )?;
                tally.violations += 1;
                self.stop.fetch_or(!keep_going, Relaxed);
            }
        }
        Ok(tally)
    }

    /// Answers whether all is well.
    fn run(&self) -> Result<bool, BoxError> {
        let jobs = match self.arguments.jobs {
            _ if self.arguments.trace => 1,
            Some(jobs) => jobs.get().into(),
            None => std::thread::available_parallelism()?.get(),
        };
        let (started, mut all) = (Instant::now(), Tally::default());
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..jobs).map(|_| scope.spawn(|| self.work())).collect();
            threads.into_iter().try_for_each(|thread| {
                let tally = thread.join().map_err(|_| "the simulator panicked")??;
                (all.seeds, all.violations) =
                    (all.seeds + tally.seeds, all.violations + tally.violations);
                all.coverage.add(&tally.coverage);
                Ok::<_, BoxError>(())
            })
        })?;
        let mut out = io::stdout().lock();
        let missing = if all.seeds >= MANY { all.coverage.missing() } else { Vec::new() };
        if !self.stop.load(Relaxed) {
            write!(out, "{}", all.coverage)?;
        }
        if !missing.is_empty() {
            writeln!(out, "never reached: {}", missing.join(", "))?;
        }
        writeln!(out, "seeds: {}, violations: {}", all.seeds, all.violations)?;
        eprintln!("took {:.1?}", started.elapsed());
        Ok(all.violations == 0 && missing.is_empty())
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = Simulator::new().and_then(|simulator| {
        Campaign { arguments, simulator, next: AtomicU64::new(0), stop: AtomicBool::new(false) }
            .run()
    });
    let passed = passed.inspect_err(|error| eprintln!("error: {error}"));
    if passed.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
