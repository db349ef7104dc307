//! Receiving a request's body, bounded in size and time, before any transaction begins.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody as _};
use http_body_util::BodyExt as _;
use tokio::time::{Instant, timeout_at};

use crate::refusal::{Kind, Refusal};

/// Each byte buys this much time, so a large body on a slow link arrives and a trickle does not.
const TIME_PER_BYTE: Duration = Duration::from_nanos(1_000_000_000 / 4096);

/// Reads `body` whole. `growing` hears the size so far, and may refuse to go on.
pub(crate) async fn receive(
    mut body: Body,
    most: usize,
    patience: Duration,
    mut growing: impl FnMut(usize) -> Result<(), Refusal>,
) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > most as u64 {
        return Err(too_large(most));
    }
    let mut received = Vec::new();
    let mut deadline = Instant::now() + patience;
    loop {
        let frame = match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) => frame,
            Ok(None) => return Ok(received.into()),
            Ok(Some(Err(_))) => return Err(Kind::BodyIncomplete.because("the body broke off")),
            Err(_) => return Err(Kind::BodyIncomplete.because("the body arrived too slowly")),
        };
        let data = frame.into_data().unwrap_or_default();
        if data.len() > most - received.len() {
            return Err(too_large(most));
        }
        received.extend_from_slice(&data);
        growing(received.len())?;
        let bought = TIME_PER_BYTE * data.len().try_into().unwrap_or(u32::MAX);
        deadline = (deadline + bought).min(Instant::now() + patience);
    }
}

fn too_large(most: usize) -> Refusal {
    Kind::BodyTooLarge.because(format!("the body is larger than {most} bytes"))
}
