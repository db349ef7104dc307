//! Why a call failed: the library's kinds, and the two that only a session has.

use sendoff::ErrorKind;
use serde::Serialize;
use serde_json::Value;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Serialize)]
pub(crate) struct Failure {
    kind: Value,
    message: String,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind: serde_json::json!(kind), message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the outbox is closed")
    }

    pub(crate) fn cancelled() -> Self {
        Self { kind: "cancelled".into(), message: "the call was cancelled".to_owned() }
    }

    /// A fault of Sendoff's own, such as a panic.
    pub(crate) fn internal(message: impl ToString) -> Self {
        Self { kind: "internal".into(), message: message.to_string() }
    }

    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<sendoff::Error> for Failure {
    fn from(error: sendoff::Error) -> Self {
        Self::new(error.kind(), error)
    }
}
