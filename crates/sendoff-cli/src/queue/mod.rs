//! The commands that change what is queued. None of them sends anything.

pub(crate) mod add;
pub(crate) mod held;
mod request;
pub(crate) mod transfer;

/// The library cannot know which flag gives credentials at send time, so its refusal gets a pointer.
fn with_pointer(error: &sendoff::Error) -> String {
    let message = error.to_string();
    if message.contains("holds credentials") {
        return format!("{message}, with `sendoff run --token-command CMD`");
    }
    message
}

/// The refusal of an operation that flags describe.
fn refused(error: sendoff::Error) -> anyhow::Error {
    match error.kind() {
        sendoff::ErrorKind::Invalid => crate::exit::wrong_call(with_pointer(&error)),
        _ => error.into(),
    }
}
