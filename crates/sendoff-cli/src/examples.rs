//! Every call of `sendoff` that the help, the manual or a systemd unit shows is one that parses.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};

use crate::Cli;

/// The arguments of each call in a piece of shell, up to its first redirection.
fn calls(script: &str) -> Vec<Vec<String>> {
    let is_redirection = |word: &String| word.trim_start_matches('2').starts_with(['>', '<', '&']);
    let mut calls = Vec::new();
    for line in script.replace("\\\n", " ").lines() {
        let line = line.trim_start().trim_start_matches("$ ");
        let line = line.replace("ExecStart=/usr/local/bin/", "").replace("; ", " ; ");
        let Some(words) = shlex::split(&line) else {
            assert!(!line.starts_with("sendoff "), "a quote is not closed: {line}");
            continue;
        };
        for command in words.split(|word| ["|", "||", "&&", ";"].contains(&word.as_str())) {
            let call = command.iter().skip_while(|word| word.contains('='));
            let call: Vec<_> = call.take_while(|word| !is_redirection(word)).cloned().collect();
            // `sendoff = "0.1"` is a line of Cargo.toml.
            if matches!(&call[..], [name, next, ..] if name == "sendoff" && next != "=") {
                calls.push(call);
            }
        }
    }
    calls
}

/// Answers how many calls there were.
fn check(place: &str, script: &str) -> usize {
    let calls = calls(script);
    for call in &calls {
        if let Some(error) = Cli::try_parse_from(call).err().filter(clap::Error::use_stderr) {
            panic!("{place}: {}\n{error}", call.join(" "));
        }
    }
    calls.len()
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn calls_are_found_wherever_a_shell_would_find_them() {
    let script =
        "$ A=b sendoff run \\\n --now; echo 'x y' | sendoff import - > log # c\nsendoff = 1";
    assert_eq!(calls(script), [["sendoff", "run", "--now"], ["sendoff", "import", "-"]]);
}

#[test]
fn every_help_has_an_example_that_parses() {
    let root = Cli::command();
    for command in root.get_subcommands().chain([&root]) {
        let (name, help) = (command.get_name(), command.get_after_help().unwrap().to_string());
        let example = help.strip_prefix("Example:\n").unwrap().split("\n\n").next().unwrap();
        assert!(check(name, example) > 0, "{name} has no example");
    }
    root.debug_assert();
}

#[test]
fn every_call_in_the_manual_parses() {
    let mut found = 0;
    for path in [files(".", "md"), files("docs", "md")].concat() {
        let page = fs::read_to_string(&path).unwrap();
        let blocks = page.split("```").skip(1).step_by(2);
        found += blocks.map(|block| check(&path.to_string_lossy(), block)).sum::<usize>();
    }
    assert!(found > 10, "only {found} calls were found");
}

#[test]
fn every_systemd_unit_makes_a_call_that_parses() {
    for path in files("deploy", "service") {
        assert_eq!(check(&path.to_string_lossy(), &fs::read_to_string(&path).unwrap()), 1);
    }
}
