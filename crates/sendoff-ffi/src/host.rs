//! The way to the host: results, events, and questions that it answers by id. A host may vanish at
//! any moment; that ends its session, and every open question with it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::failure::{Failure, Result};
use crate::{lock, shielded};

/// Takes a session's messages.
#[cfg_attr(feature = "uniffi", uniffi::export(with_foreign))]
pub trait Listener: Send + Sync {
    /// Takes one JSON message. It is called on Sendoff's own threads, so it must hand the message
    /// on and return. `false` says that the host is gone, which [releases](crate::Session::release)
    /// the session.
    fn deliver(&self, message: String) -> bool;
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Message<'a> {
    Result { id: u64, value: Value },
    Error { id: u64, error: Failure },
    Question { id: u64, name: &'a str, args: Value },
    Withdrawn { id: u64 },
    Event { name: &'a str, value: Value },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer<T> {
    Value(T),
    Error(String),
}

/// Why a question has no usable answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    /// The host never saw the question.
    #[error("the app had stopped")]
    NotAsked,
    #[error("{0}")]
    Failed(String),
}

pub(crate) struct Host {
    listener: Mutex<Option<Arc<dyn Listener>>>,
    questions: Mutex<HashMap<u64, oneshot::Sender<String>>>,
    last_question: AtomicU64,
    /// The session is stopping its calls.
    pub(crate) closing: CancellationToken,
    /// Its calls have ended, and it has left the store.
    pub(crate) ended: CancellationToken,
}

impl Host {
    pub(crate) fn new(listener: Arc<dyn Listener>) -> Self {
        Self {
            listener: Mutex::new(Some(listener)),
            questions: Mutex::default(),
            last_question: AtomicU64::new(0),
            closing: CancellationToken::new(),
            ended: CancellationToken::new(),
        }
    }

    fn send(&self, message: &Message<'_>) -> bool {
        // The lock is not held during the call, as the listener may call back.
        let listener = lock(&self.listener).clone();
        let taken = listener
            .zip(serde_json::to_string(message).ok())
            .and_then(|(listener, text)| shielded(|| listener.deliver(text)));
        if taken != Some(true) {
            self.release();
        }
        taken == Some(true)
    }

    /// Gives the host up. Runs are told to stop first, so that none takes the silence for a failure
    /// and tries again.
    pub(crate) fn release(&self) {
        self.closing.cancel();
        let listener = lock(&self.listener).take();
        drop(listener);
        lock(&self.questions).clear();
    }

    pub(crate) fn finish(&self, id: u64, result: Result<Value>) {
        self.send(&match result {
            Ok(value) => Message::Result { id, value },
            Err(error) => Message::Error { id, error },
        });
    }

    /// Answers whether the host took the event.
    pub(crate) fn tell(&self, name: &str, value: impl Serialize) -> bool {
        serde_json::to_value(value).is_ok_and(|value| self.send(&Message::Event { name, value }))
    }

    /// Dropping the future withdraws the question.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        name: &str,
        args: Value,
    ) -> Result<T, Unanswered> {
        let id = self.last_question.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        lock(&self.questions).insert(id, sender);
        let _open = OpenQuestion { host: self, id };
        if !self.send(&Message::Question { id, name, args }) {
            return Err(Unanswered::NotAsked);
        }
        let text = answer.await.map_err(|_| Unanswered::Failed("the app stopped".to_owned()))?;
        match serde_json::from_str(&text) {
            Ok(Answer::Value(value)) => Ok(value),
            Ok(Answer::Error(cause)) => Err(Unanswered::Failed(cause)),
            // The parser's own message may quote a credential, and a cause is stored.
            Err(error) => Err(Unanswered::Failed(format!(
                "the answer to `{name}` has the wrong shape at column {}",
                error.column()
            ))),
        }
    }

    pub(crate) fn answer(&self, id: u64, answer: String) {
        if let Some(asker) = lock(&self.questions).remove(&id) {
            let _ = asker.send(answer);
        }
    }
}

struct OpenQuestion<'a> {
    host: &'a Host,
    id: u64,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let unanswered = lock(&self.host.questions).remove(&self.id).is_some();
        if unanswered {
            self.host.send(&Message::Withdrawn { id: self.id });
        }
    }
}
