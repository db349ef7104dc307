//! The `sendoff` command, tested as the real binary in real processes.

mod calls;
mod harness;
