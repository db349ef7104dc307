//! A plain HTTP client for talking to `sendoff serve`: no proxy, no retries.

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

pub(crate) fn client() -> Client {
    #[allow(deprecated, reason = "these tests speak no TLS; reqwest only wants a provider")]
    rustls::crypto::ring::default_provider().install_default().ok();
    Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

pub(crate) fn write(client: &Client, url: &str, key: &str) -> RequestBuilder {
    client.post(url).header("idempotency-key", key).body(format!("body of {key}"))
}

/// The status and body of the reply, or `None` if none came.
pub(crate) async fn try_send(request: RequestBuilder) -> Option<(u16, Value)> {
    let reply = request.send().await.ok()?;
    let (status, text) = (reply.status().as_u16(), reply.text().await.ok()?);
    Some((status, serde_json::from_str(&text).unwrap_or(Value::String(text))))
}

pub(crate) async fn send(request: RequestBuilder) -> (u16, Value) {
    try_send(request).await.expect("the server did not answer")
}
