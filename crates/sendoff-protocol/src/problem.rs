//! The layer's refusals, as RFC 9457 problem documents.

use serde::{Deserialize, Serialize};

/// The media type of a problem document.
pub const CONTENT_TYPE: &str = "application/problem+json";
/// What every problem `type` of Sendoff starts with.
pub const TYPE_PREFIX: &str = "urn:sendoff:problem:";

/// 400: the request has no key.
pub const KEY_MISSING: &str = "key-missing";
/// 400: the key cannot be read.
pub const KEY_MALFORMED: &str = "key-malformed";
/// 422: the key belongs to a request with another fingerprint.
pub const KEY_REUSED: &str = "key-reused";
/// 409: the first request with this key is still running.
pub const IN_FLIGHT: &str = "in-flight";
/// 410: the key has no record, but is old enough that it may have had one.
pub const KEY_EXPIRED: &str = "key-expired";

/// A problem document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Problem {
    /// [`TYPE_PREFIX`] followed by the problem's name.
    #[serde(rename = "type")]
    pub kind: String,
    /// The same for every occurrence.
    pub title: String,
    /// The reply's status.
    pub status: u16,
    /// What was wrong with this request.
    pub detail: String,
}

impl Problem {
    /// The problem called `name`.
    pub fn new(name: &str, status: u16, detail: impl Into<String>) -> Self {
        let (kind, title) = (format!("{TYPE_PREFIX}{name}"), name.replace('-', " "));
        Self { kind, title, status, detail: detail.into() }
    }

    /// The name, if this is one of Sendoff's problems.
    pub fn name(&self) -> Option<&str> {
        self.kind.strip_prefix(TYPE_PREFIX)
    }
}
