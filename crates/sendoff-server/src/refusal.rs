//! Every reply that this crate makes up by itself, as a problem document.
//!
//! The status is a promise: all of them mean "this request applied nothing", except
//! [`Kind::CommitUncertain`].

use std::borrow::Cow;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use sendoff_protocol::problem::{self, Problem};

use crate::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    KeyMissing,
    KeyMalformed,
    RequestInvalid,
    Unauthenticated,
    SecretWrong,
    KeyUnknown,
    RouteUnknown,
    BodyIncomplete,
    InFlight,
    KeyExpired,
    BodyTooLarge,
    BatchTooLarge,
    KeyReused,
    TooManyRequests,
    HandlerFailed,
    ReplyTooLarge,
    StoreFailed,
    CommitUncertain,
    HandlerTimeout,
    Unavailable,
}

impl Kind {
    fn on_the_wire(self) -> (&'static str, StatusCode) {
        match self {
            Self::KeyMissing => (problem::KEY_MISSING, StatusCode::BAD_REQUEST),
            Self::KeyMalformed => (problem::KEY_MALFORMED, StatusCode::BAD_REQUEST),
            Self::RequestInvalid => ("request-invalid", StatusCode::BAD_REQUEST),
            Self::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
            Self::SecretWrong => ("secret-wrong", StatusCode::FORBIDDEN),
            Self::KeyUnknown => ("key-unknown", StatusCode::NOT_FOUND),
            Self::RouteUnknown => ("route-unknown", StatusCode::NOT_FOUND),
            Self::BodyIncomplete => ("body-incomplete", StatusCode::REQUEST_TIMEOUT),
            Self::InFlight => (problem::IN_FLIGHT, StatusCode::CONFLICT),
            Self::KeyExpired => (problem::KEY_EXPIRED, StatusCode::GONE),
            Self::BodyTooLarge => ("body-too-large", StatusCode::PAYLOAD_TOO_LARGE),
            Self::BatchTooLarge => ("batch-too-large", StatusCode::PAYLOAD_TOO_LARGE),
            Self::KeyReused => (problem::KEY_REUSED, StatusCode::UNPROCESSABLE_ENTITY),
            Self::TooManyRequests => ("too-many-requests", StatusCode::TOO_MANY_REQUESTS),
            Self::HandlerFailed => ("handler-failed", StatusCode::INTERNAL_SERVER_ERROR),
            Self::ReplyTooLarge => ("reply-too-large", StatusCode::INTERNAL_SERVER_ERROR),
            Self::StoreFailed => ("store-failed", StatusCode::INTERNAL_SERVER_ERROR),
            Self::CommitUncertain => ("commit-uncertain", StatusCode::INTERNAL_SERVER_ERROR),
            Self::HandlerTimeout => ("handler-timeout", StatusCode::SERVICE_UNAVAILABLE),
            Self::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.on_the_wire().0
    }

    pub(crate) fn because(self, detail: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { kind: self, detail: detail.into() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) kind: Kind,
    pub(crate) detail: Cow<'static, str>,
}

impl Refusal {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Kind::RequestInvalid.because(cause.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (name, status) = self.kind.on_the_wire();
        let document = Json(Problem::new(name, status.as_u16(), self.detail));
        let mut response =
            (status, [(CONTENT_TYPE, problem::CONTENT_TYPE)], document).into_response();
        let (name, value) = match self.kind {
            // Not on a handler's timeout: on a 503 it would pause the client's other writes too.
            Kind::InFlight | Kind::TooManyRequests | Kind::Unavailable => (RETRY_AFTER, "1"),
            Kind::Unauthenticated => (WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<Error> for Refusal {
    /// The cause may quote SQL or name a host, so it is logged and the caller gets only its kind.
    fn from(error: Error) -> Self {
        tracing::error!(kind = ?error.kind(), %error, "the store failed");
        match error.kind() {
            ErrorKind::Unavailable => {
                Kind::Unavailable.because("the database is unavailable; nothing was applied")
            }
            ErrorKind::Uncertain => Kind::CommitUncertain
                .because("the commit was not confirmed; send the same request again to find out"),
            _ => Kind::StoreFailed.because("the database refused the work; see the server's log"),
        }
    }
}

impl From<PathRejection> for Refusal {
    fn from(rejection: PathRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

/// Refuses a name or token that is empty, over `most` bytes, or not storable as text everywhere.
pub(crate) fn check_text(what: &str, text: &str, most: usize) -> Result<(), Refusal> {
    if text.trim().is_empty() {
        Err(Refusal::invalid(format!("the {what} is empty")))
    } else if text.len() > most {
        Err(Refusal::invalid(format!("the {what} is longer than {most} bytes")))
    } else if text.contains(char::is_control) {
        Err(Refusal::invalid(format!("the {what} contains a control character")))
    } else {
        Ok(())
    }
}
