//! An operation as one line of JSON: the format of imports, exports, sources and the SDKs.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Operation, Promises};
use crate::binding::Binding;
use crate::conditions::Conditions;
use crate::error::{Error, Result};
use crate::retry::RetryPolicy;
use crate::state::{Confirm, IfQueued, Reason};
use crate::store::Phase;
use crate::text::{Span, rfc3339, shorten};

/// Declares the line's keys, each optional and left out when absent.
macro_rules! keys {
    ($($(#[$attribute:meta])* $name:ident: $type:ty,)*) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct Line {
            $($(#[$attribute])* #[serde(skip_serializing_if = "Option::is_none")] $name: Option<$type>,)*
        }
    };
}

keys! {
    id: String,
    account: String,
    method: String,
    url: String,
    kind: String,
    endpoint: String,
    headers: BTreeMap<String, String>,
    /// Raw, so that numbers keep their digits.
    #[serde(deserialize_with = "null_is_a_value")]
    json: Box<RawValue>,
    data: String,
    data_base64: String,
    subject: String,
    version: i64,
    lane: String,
    unique: String,
    if_queued: IfQueued,
    after: Vec<String>,
    bindings: Vec<Binding>,
    needs: Conditions,
    priority: i32,
    delay: Span,
    dedupe_window: Span,
    idempotent: bool,
    confirm: Confirm,
    bare_key: bool,
    retry: RetryPolicy,
    max_attempts: u32,
    maybe_applied_since: String,
    held: Reason,
}

fn null_is_a_value<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::<RawValue>::deserialize(from).map(Some)
}

impl Line {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        match text.trim_start().chars().next() {
            Some('{') => {}
            Some('[') => {
                return Err(Error::invalid("expected one JSON object a line, not an array"));
            }
            _ => return Err(Error::invalid("expected one JSON object")),
        }
        serde_json::from_str(text).map_err(|error| {
            // The caller knows the line, so only the column is worth telling.
            let (message, column) = (error.to_string(), error.column());
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let hint = if text.contains("}\r{") { "; lines must end with LF or CRLF" } else { "" };
            Error::invalid(format!("{} (column {column}){hint}", shorten(cause, 500)))
        })
    }
}

impl TryFrom<Line> for Operation {
    type Error = Error;

    fn try_from(line: Line) -> Result<Self> {
        let mut operation = match (line.kind, line.method, line.url) {
            (Some(kind), None, None) => Self::kind(kind),
            (None, Some(method), Some(url)) => Self::request(&method, url),
            (Some(_), ..) => return Err(Error::invalid("`kind` excludes `method` and `url`")),
            (None, None, _) => return Err(Error::invalid("`method` is missing")),
            (None, _, None) => return Err(Error::invalid("`url` is missing")),
        };
        operation.spec.json = line.json.is_some();
        operation.body = match (line.json, line.data, line.data_base64) {
            (Some(json), None, None) => String::from(Box::<str>::from(json)).into_bytes(),
            (None, data, None) => data.unwrap_or_default().into_bytes(),
            (None, None, Some(coded)) => {
                STANDARD.decode(coded).map_err(|_| Error::invalid("`data_base64` is not base64"))?
            }
            _ => return Err(Error::invalid("give only one of `json`, `data` and `data_base64`")),
        };
        operation.unique = match (line.unique, line.if_queued) {
            (Some(key), Some(if_queued)) => Some((key, if_queued)),
            (None, None) => None,
            _ => return Err(Error::invalid("`unique` and `if_queued` must be given together")),
        };
        for (name, value) in line.headers.unwrap_or_default() {
            operation = operation.header(&name, &value);
        }
        if let Some(reason) = line.held.filter(|reason| Phase::held(*reason).is_none()) {
            return Err(Error::invalid(format!("`held`: {reason} is not a reason to be held")));
        }
        let since = line.maybe_applied_since.as_deref().map(humantime::parse_rfc3339).transpose();
        let since =
            since.map_err(|error| Error::invalid(format!("`maybe_applied_since`: {error}")))?;
        operation.spec.endpoint = line.endpoint;
        operation.spec.bindings = line.bindings.unwrap_or_default();
        operation.spec.idempotent = line.idempotent.unwrap_or_default();
        operation.spec.max_attempts = line.max_attempts;
        operation.spec.promises = Promises {
            dedupe_window: line.dedupe_window,
            confirm: line.confirm,
            bare_key: line.bare_key.unwrap_or_default(),
            retry: line.retry,
        };
        Ok(Self {
            id: line.id,
            account: line.account,
            subject: line.subject,
            version: line.version,
            lane: line.lane,
            after: line.after.unwrap_or_default(),
            needs: line.needs.unwrap_or(operation.needs),
            priority: line.priority.unwrap_or_default(),
            delay: line.delay.map(|delay| delay.0).unwrap_or_default(),
            maybe_applied_since: since,
            held: line.held,
            ..operation
        })
    }
}

impl From<Operation> for Line {
    /// Writes a validated operation. The body is never `json`, whose spacing a reader could change.
    fn from(operation: Operation) -> Self {
        let Operation { spec, .. } = operation;
        let (data, data_base64) = match String::from_utf8(operation.body) {
            Ok(text) => (Some(text).filter(|text| !text.is_empty()), None),
            Err(error) => (None, Some(STANDARD.encode(error.as_bytes()))),
        };
        let (unique, if_queued) = operation.unique.unzip();
        let is_request = spec.kind.is_none();
        Self {
            id: operation.id,
            account: operation.account,
            method: is_request.then_some(spec.method),
            url: is_request.then(|| spec.origin + &spec.path),
            kind: spec.kind,
            endpoint: spec.endpoint,
            headers: Some(spec.headers).filter(|headers| !headers.is_empty()),
            json: None,
            data,
            data_base64,
            subject: operation.subject,
            version: operation.version,
            lane: operation.lane,
            unique,
            if_queued,
            after: Some(operation.after).filter(|after| !after.is_empty()),
            bindings: Some(spec.bindings).filter(|bindings| !bindings.is_empty()),
            needs: Some(operation.needs).filter(|needs| *needs != Conditions::NETWORK),
            priority: Some(operation.priority).filter(|priority| *priority != 0),
            delay: Some(Span(operation.delay)).filter(|delay| !delay.0.is_zero()),
            dedupe_window: spec.promises.dedupe_window,
            idempotent: spec.idempotent.then_some(true),
            confirm: spec.promises.confirm,
            bare_key: spec.promises.bare_key.then_some(true),
            retry: spec.promises.retry,
            max_attempts: spec.max_attempts,
            maybe_applied_since: operation.maybe_applied_since.map(rfc3339),
            held: operation.held,
        }
    }
}
