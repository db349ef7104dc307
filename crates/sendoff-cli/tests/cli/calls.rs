//! What every command shares: global flags, exit codes and output.

use crate::harness::{Ended, Sandbox};

#[tokio::test]
async fn db_is_accepted_before_and_after_the_commands_name() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--db", "a.db", "completions", "bash"]).await.exits(0);
    sandbox.run(&["completions", "bash", "--db", "a.db"]).await.exits(0);
}

#[tokio::test]
async fn help_never_shows_the_database_url_from_the_environment() {
    let sandbox = Sandbox::new();
    for args in [&["--help"][..], &["completions", "--help"], &["completions", "zsh"]] {
        let mut command = sandbox.command(args);
        let ended = Ended::of(command.env("SENDOFF_DB", "postgres://me:hunter2@localhost/x")).await;
        assert!(!ended.exits(0).prints("--db").stdout.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_wrong_call_exits_2_and_names_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.run(&["frobnicate"]).await.exits(2).complains("frobnicate");
    sandbox.run(&["completions", "bash", "--db", ""]).await.exits(2).complains("--db");
    let mut command = sandbox.command(&["completions", "bash"]);
    Ended::of(command.env("SENDOFF_LOG", "sendoff=loud")).await.exits(2).complains("SENDOFF_LOG");
}

#[tokio::test]
async fn every_shell_gets_a_script_with_nothing_escaped() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let ended = Sandbox::new().run(&["completions", shell]).await.exits(0).prints("sendoff");
        assert!(!ended.stdout.contains("\\u00"), "{shell}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_a_quiet_end() {
    let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
    drop(reader);
    let ended = Ended::of(sandbox.command(&["completions", "bash"]).stdout(writer)).await;
    assert_eq!(ended.exits(0).stderr, "");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_cannot_be_written_is_an_error() {
    let (sandbox, full) = (Sandbox::new(), std::fs::File::create("/dev/full").unwrap());
    let ended = Ended::of(sandbox.command(&["completions", "bash"]).stdout(full)).await;
    ended.exits(1).complains("cannot write to standard output");
}
