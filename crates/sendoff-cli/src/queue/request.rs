//! The flags that describe one write, shared by `add` and `resolve`. The library validates it.

use std::ffi::OsStr;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sendoff::{Confirm, Operation, limits};
use serde_json::value::RawValue;

use crate::{duration, exit, input};

#[derive(clap::Args)]
pub(super) struct Request {
    /// POST, PUT, PATCH, DELETE or another HTTP method
    method: String,
    /// An http:// or https:// URL
    url: String,
    /// A JSON body, sent as given; sets Content-Type. @- reads standard input
    #[arg(long, value_name = "TEXT|@FILE", allow_negative_numbers = true, conflicts_with = "data")]
    json: Option<OsString>,
    /// Any other body, sent as given
    #[arg(long, value_name = "TEXT|@FILE", allow_hyphen_values = true)]
    data: Option<OsString>,
    /// A header; may be repeated. Credentials are never stored: see `run --token-command`
    // Split after parsing, as clap would print a value that it refuses.
    #[arg(short = 'H', long = "header", value_name = "'Name: value'")]
    headers: Vec<String>,
    /// The id and idempotency key. The same id and content again is a no-op [default: a UUIDv7]
    #[arg(long, value_name = "KEY")]
    id: Option<String>,
    /// What the write is about, to list by
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// Wait until this operation is delivered; may be repeated
    #[arg(long, value_name = "ID")]
    after: Vec<String>,
    /// A higher priority goes first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// Wait this long before the first attempt
    #[arg(long, value_name = "DUR", value_parser = duration::parse)]
    delay: Option<Duration>,
    /// How long the server remembers keys. Without it, a POST or PATCH that may have been applied is
    /// held, not repeated
    #[arg(long, value_name = "DUR", value_parser = duration::parse)]
    dedupe_window: Option<Duration>,
    /// What a 2xx reply must show: its status alone, or the key echoed too [default: status]
    #[arg(long, value_name = "HOW")]
    #[arg(value_parser = PossibleValuesParser::new(["status", "echo"]).try_map(|how| how.parse::<Confirm>()))]
    confirm: Option<Confirm>,
    /// Hold it once this many attempts have failed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_attempts: Option<u32>,
    /// Send the key without quotes, as Stripe expects
    #[arg(long)]
    bare_key: bool,
}

/// Applies a builder method, if its flag was given.
pub(super) fn with<T>(
    operation: Operation,
    values: impl IntoIterator<Item = T>,
    set: impl FnMut(Operation, T) -> Operation,
) -> Operation {
    values.into_iter().fold(operation, set)
}

impl Request {
    pub(super) fn into_operation(self) -> anyhow::Result<Operation> {
        let mut new = Operation::request(&self.method, self.url).priority(self.priority);
        for header in &self.headers {
            let (name, value) = header
                .split_once(':')
                .ok_or_else(|| exit::wrong_call("a header (-H) must read like 'Name: value'"))?;
            new = new.header(name.trim(), value);
        }
        // `json` marks the body as JSON, and `body` then puts the caller's own bytes in.
        new = with(new, self.json.as_deref().map(json).transpose()?, |new, text| {
            new.json(&()).body(text)
        });
        new = with(new, self.data.as_deref().map(bytes).transpose()?, Operation::body);
        new = with(new, self.id, Operation::id);
        new = with(new, self.subject, Operation::subject);
        new = with(new, self.after, Operation::after);
        new = with(new, self.delay, Operation::delay);
        new = with(new, self.dedupe_window, Operation::dedupe_window);
        new = with(new, self.confirm, Operation::confirm);
        new = with(new, self.max_attempts, Operation::max_attempts);
        Ok(if self.bare_key { new.bare_key() } else { new })
    }
}

fn file(value: &OsStr) -> Option<&Path> {
    value.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path)))
}

fn bytes(value: &OsStr) -> anyhow::Result<Vec<u8>> {
    file(value).map_or_else(|| Ok(value.as_bytes().into()), |path| input::read(path, limits::BODY))
}

fn json(value: &OsStr) -> anyhow::Result<String> {
    let fault = |cause: String| match file(value) {
        Some(path) => anyhow!("{} is not valid JSON: {cause}", input::name(path)),
        None => exit::wrong_call(format!("--json is not valid JSON: {cause}")),
    };
    let text = String::from_utf8(bytes(value)?).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| fault("it is not UTF-8 text; save it as UTF-8".into()))?;
    // A byte-order mark belongs to the file, not to the JSON in it, and servers refuse one.
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str::<&RawValue>(text).map_err(|error| fault(error.to_string()))?;
    Ok(text.to_owned())
}
