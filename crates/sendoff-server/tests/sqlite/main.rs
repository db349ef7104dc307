//! The conformance suite on SQLite files, and what is particular to that store.

mod backend;
#[path = "../conformance/mod.rs"]
mod conformance;
mod files;
mod groups;
mod kills;
