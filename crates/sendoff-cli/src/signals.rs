//! Being asked to stop.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Ends at the first SIGINT or SIGTERM. It listens from this call on, not from the first poll.
pub(crate) fn stop() -> io::Result<impl Future<Output = ()>> {
    let [mut int, mut term] = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    Ok(async move {
        tokio::select! {
            _ = int.recv() => {}
            _ = term.recv() => {}
        }
    })
}
