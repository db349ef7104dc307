//! Reading the files that a call names. `-` is standard input.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, ensure};

/// How messages name the input.
pub(crate) fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

pub(crate) fn open(path: &Path) -> anyhow::Result<File> {
    let stdin = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
    let file = if path == "-" { stdin() } else { File::open(path) };
    file.with_context(|| format!("cannot read {}", name(path)))
}

/// All of the input. Reading stops, with an error, one byte past `limit`.
pub(crate) fn read(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes);
    read.with_context(|| format!("cannot read {}", name(path)))?;
    ensure!(bytes.len() <= limit, "{} is over the limit of {limit} bytes", name(path));
    Ok(bytes)
}
