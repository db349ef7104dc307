//! The one error type. Errors are for what the caller must act on: what an attempt met is data, and
//! is found on the operation. No error carries a payload or a credential.

use rusqlite::ErrorCode;
use serde::Serialize;

/// The result of Sendoff's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of the app's own, as its callbacks return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, with a message that names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What the caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operation or setting is not valid, or is past a limit. Nothing was stored.
    Invalid,
    /// The id already belongs to an operation with other content.
    IdReused,
    /// There is no such operation, cursor or store.
    NotFound,
    /// The operation's state does not allow this.
    WrongState,
    /// The quota of unfinished operations is reached.
    QuotaExceeded,
    /// Another connection kept the store locked for too long. Try again.
    Busy,
    /// The disk is full. Try again once there is room.
    DiskFull,
    /// The store cannot be read or written at present. Try again.
    Io,
    /// The file is damaged, or is not a SQLite database. It is left as it is.
    Damaged,
    /// A newer version of Sendoff wrote the store. It is left as it is.
    NewerFormat,
    /// The server could not be asked, or gave no usable answer.
    Server,
    /// The outbox has been closed.
    Closed,
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("the store is damaged: {what}"))
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the outbox is closed")
    }

    /// Says where the error arose.
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// Whether the request was refused, as opposed to the store failing.
    pub(crate) fn is_refusal(&self) -> bool {
        use ErrorKind::*;
        matches!(self.kind, Invalid | IdReused | NotFound | WrongState | QuotaExceeded)
    }

    /// Whether the same call may work later.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.kind, ErrorKind::Busy | ErrorKind::DiskFull | ErrorKind::Io)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite has a code of its own for finding no room for the log's index.
        let extended = error.sqlite_error().map(|error| i32::from(error.extended_code));
        let no_room = extended == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE);
        let code = if no_room { Some(ErrorCode::DiskFull) } else { error.sqlite_error_code() };
        let (kind, what) = match code {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                (ErrorKind::Busy, "the store is locked by another connection")
            }
            Some(ErrorCode::DiskFull) => (ErrorKind::DiskFull, "the disk is full"),
            Some(ErrorCode::NotADatabase) => {
                (ErrorKind::Damaged, "the file is not a SQLite database, or its header is damaged")
            }
            Some(
                ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation | ErrorCode::Unknown,
            )
            | None => (ErrorKind::Damaged, "the store is damaged"),
            Some(_) => (ErrorKind::Io, "the store cannot be read or written"),
        };
        Self::new(kind, format!("{what} ({error})"))
    }
}
