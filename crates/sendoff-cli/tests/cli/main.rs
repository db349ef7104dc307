//! The `sendoff` command, tested as the real binary in real processes.

mod backend;
mod calls;
mod harness;
#[path = "../../src/demo/link.rs"]
mod link;
mod lossy_link;
mod serve;
mod serve_auth;
mod serve_client;
mod verify;
