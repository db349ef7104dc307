//! The fixed set of seeds, and what the simulator promises about itself.

use std::process::Command;

use sendoff_sim::{Coverage, Simulator};

/// Seeds that once failed, each with the fault that it found.
const ONCE_FAILED: &[(u64, &str)] = &[
    (6, "a retried invalid row of a source waited for a handler for ever"),
    (88, "one refused login stopped push registration for good"),
    (1972, "the simulator counted a receipt whose transaction a kill rolled back"),
    (4388, "the same, with a restored backup"),
    (6941, "a boot in 1970 missed the newest mark, and it was replayed past its window"),
    (8698, "the same, with the clock set right afterwards"),
    (12615, "an overlapping run swallowed the news that the source had changed"),
    (12790, "a boot with the clock behind hid the unknown age of rows in a restored source"),
    (
        13775,
        "the simulator objected to a second effect of a PUT after a boot with the clock behind",
    ),
    (20666, "a boot with the clock a year behind missed the newest mark"),
    (27881, "a run that failed to read the source kept that from the built-in runner"),
    (19482, "the simulator missed that a write enqueued in a kill's last moment was claimed"),
    (30661, "a second boot in 1970, soon after the first, hid how long the device was off"),
];

fn pass(seeds: impl IntoIterator<Item = u64>) -> Coverage {
    let (simulator, mut coverage) = (Simulator::new().unwrap(), Coverage::default());
    for seed in seeds {
        let outcome = simulator.run(seed, false).unwrap();
        if let Some(violation) = outcome.violation {
            panic!("{violation}\ncargo run --release -p sendoff-sim -- --seed {seed} --trace");
        }
        coverage.add(&outcome.coverage);
    }
    coverage
}

#[test]
fn the_first_seeds_keep_every_guarantee_and_reach_every_fault_and_state() {
    assert_eq!(pass(0..250).missing(), [""; 0]);
}

#[test]
fn seeds_that_once_failed_pass() {
    pass(ONCE_FAILED.iter().map(|(seed, _)| *seed));
}

#[test]
fn a_seed_gives_the_same_trace_in_any_process_and_after_any_other_seed() {
    let simulator = Simulator::new().unwrap();
    let mut traces: Vec<_> =
        (0..30).rev().map(|seed| simulator.run(seed, true).unwrap().trace).collect();
    traces.reverse();
    assert!(traces.windows(2).all(|pair| pair[0] != pair[1]));

    let mut command = Command::new(env!("CARGO_BIN_EXE_sendoff-sim"));
    let output = command.args(["--seed", "0", "--count", "30", "--trace"]).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && printed.ends_with("seeds: 30, violations: 0\n"));
    let mut lines = printed.lines();
    for (seed, trace) in traces.iter().enumerate() {
        trace.lines().for_each(|line| assert_eq!(Some(line), lines.next(), "seed {seed}"));
    }
}

#[test]
fn tracing_does_not_change_what_a_seed_does() {
    let simulator = Simulator::new().unwrap();
    for seed in 0..5 {
        let [quiet, traced] =
            [false, true].map(|trace| simulator.run(seed, trace).unwrap().coverage);
        assert_eq!(quiet, traced);
    }
}
