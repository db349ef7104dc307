//! What the fuzz targets share. Nothing here opens a socket.

use sendoff::testing::Rig;
use tokio::runtime::{Builder, Runtime};

/// Runs one input's work to its end.
pub fn block_on<F: Future>(work: F) -> F::Output {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// An empty store. Each one makes the same ids, so that an input always does the same.
pub fn new_store() -> Rig {
    Rig::with(|builder| builder.deterministic(0))
}
