//! What every contestant of the benchmark shares: the workloads that any queue can run, and the
//! meters. It links no SQLite, so a peer's package can use it beside its own version.

pub mod meter;
mod race;

pub use race::{Durability, Handler, Queue, Race, Terms, WARM_UP, peer_main};

/// Any failure ends the benchmark, so its type does not matter.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The 256 bytes that each write carries. They are text, so that no JSON codec inflates them.
pub fn payload() -> String {
    "0123456789abcdef".repeat(16)
}

/// Fails unless a workload did what its figure claims.
pub fn expect(what: &str, found: u64, wanted: u64) -> Result {
    if found == wanted { Ok(()) } else { Err(format!("{what}: {found}, not {wanted}").into()) }
}
