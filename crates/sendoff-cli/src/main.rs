//! The `sendoff` command: reads the call, hands it to the module of that name, and turns the result
//! into an exit code. Decisions about operations belong to the libraries.

mod completions;
mod duration;
mod exit;
mod logs;
mod output;
mod serve;
mod verify;

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, Subcommand};

/// Queue a write; it reaches the server and takes effect once, or waits where you can see why.
#[derive(Parser)]
#[command(name = "sendoff", version, max_term_width = 100, after_help = EXAMPLE)]
struct Cli {
    /// The store: an SQLite file, or for `serve` also a postgres:// URL
    // A URL may hold a password, so help does not show what the variable is set to.
    #[arg(long, global = true, value_name = "FILE", env = "SENDOFF_DB", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new(), display_order = 900)]
    db: Option<String>,

    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "\
Example:
  sendoff verify http://localhost:8080/inbox/notes

Exit 1 is an error and 2 a wrong call. Logs go to standard error; SENDOFF_LOG=debug shows more.";

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Verify(verify::Args),
    Completions(completions::Args),
}

async fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    logs::start()?;
    match cli.command {
        Command::Serve(args) => serve::run(cli.db, args).await,
        Command::Verify(args) => verify::run(args).await,
        Command::Completions(args) => completions::run(args),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Cli::parse()).await.unwrap_or_else(exit::report)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_help_has_an_example() {
        let root = Cli::command();
        for command in root.get_subcommands().chain([&root]) {
            let help = command.clone().render_long_help().to_string();
            assert!(help.contains("\nExample"), "{}", command.get_name());
        }
        root.debug_assert();
    }
}
