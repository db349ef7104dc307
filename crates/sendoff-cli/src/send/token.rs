//! Runs `--token-command`. Nothing that it prints, on either stream, reaches a log or the store.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use sendoff::{Credentials, CredentialsError, CredentialsRequest, limits};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_LATER: i32 = 75;

/// A shell in a process group of its own. Dropped before it has ended, as at a timeout or a stop, it
/// is killed with everything that it started.
struct Shell(Child);

impl Drop for Shell {
    fn drop(&mut self) {
        // There is no id once the shell has been waited for, so a reused one is never signalled.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

fn failed(how: impl std::fmt::Display) -> CredentialsError {
    CredentialsError::needs_login(format!("the token command {how}"))
}

pub(super) async fn fetch(
    script: String,
    asked: CredentialsRequest,
) -> Result<Credentials, CredentialsError> {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    command.env("SENDOFF_ACCOUNT", &asked.account).env_remove("SENDOFF_REFRESH");
    if asked.refresh {
        command.env("SENDOFF_REFRESH", "1");
    }
    let broke = |error| failed(format_args!("could not be run: {error}"));
    let (mut shell, mut printed) = (Shell(command.spawn().map_err(broke)?), Vec::new());
    if let Some(stdout) = shell.0.stdout.take() {
        stdout.take(limits::HEADERS as u64 + 1).read_to_end(&mut printed).await.map_err(broke)?;
    }
    if printed.len() > limits::HEADERS {
        return Err(failed(format_args!("printed more than {} bytes", limits::HEADERS)));
    }
    let status = shell.0.wait().await.map_err(broke)?;
    match status.code() {
        Some(0) => Ok(Credentials::new(asked.account).bearer(token(&printed)?)),
        Some(TRY_LATER) => {
            Err(CredentialsError::later("the token command said to try again later"))
        }
        Some(127) => Err(failed("was not found (exit status: 127)")),
        _ => Err(failed(format_args!("failed ({status})"))),
    }
}

fn token(printed: &[u8]) -> Result<&str, CredentialsError> {
    let text = std::str::from_utf8(printed).map_err(|_| failed("did not print UTF-8 text"))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(failed("printed nothing")),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
        _ => Err(failed("must print the token alone: one word of printable ASCII")),
    }
}
