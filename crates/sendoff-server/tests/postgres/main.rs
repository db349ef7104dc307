//! The conformance suite on PostgreSQL, and what is particular to that store.
//! `scripts/test-postgres` runs it.

mod backend;
#[path = "../conformance/mod.rs"]
mod conformance;
mod sessions;
