//! `sendoff completions`: a completion script, made from the same definitions as the help.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::{Cli, output};

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  sendoff completions bash > ~/.local/share/bash-completion/completions/sendoff")]
pub(crate) struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // clap_complete panics when a write fails, so it is not given the real output.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "sendoff", &mut script);
    for line in String::from_utf8(script)?.lines() {
        // fish's script is indented with tabs, which `line` would escape.
        output::line(line.replace('\t', "    "))?;
    }
    Ok(ExitCode::SUCCESS)
}
