//! Logs, on standard error. `SENDOFF_LOG` holds a level (`debug`), or levels by crate
//! (`warn,sendoff_server=info`); the default is `warn`.

use std::io;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{exit, output};

/// Installs the process's subscriber.
pub(crate) fn start() -> anyhow::Result<()> {
    let wanted = std::env::var("SENDOFF_LOG").ok().filter(|value| !value.is_empty());
    let filter: Targets = wanted
        .as_deref()
        .unwrap_or("warn")
        .parse()
        .map_err(|error| exit::wrong_call(format!("cannot read SENDOFF_LOG: {error}")))?;
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Notes);
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}

/// Takes each event, which the subscriber writes whole, through [`output::note`].
struct Notes;

impl io::Write for Notes {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        output::note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
