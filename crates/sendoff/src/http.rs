//! The built-in transport: HTTP/1.1 and HTTPS on reqwest and rustls, with their retries and
//! redirects off.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use rustls::{ClientConfig, RootCertStore};

use crate::error::{Error, Result};
use crate::guard::lock;
use crate::message::{Reply, Request, Transport, TransportError};
use crate::text::chain;

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// Servers commonly close an idle connection after 5 s. A request written to one that is closing
/// would count as "may have been applied".
const IDLE_CONNECTION: Duration = Duration::from_secs(4);

/// Sends over the network. It trusts Mozilla's roots and the system's, and obeys `HTTP_PROXY`,
/// `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`. Clones share their connections.
#[derive(Clone)]
pub struct Http {
    tls: Arc<ClientConfig>,
    /// By connect timeout, which reqwest sets per client.
    clients: Arc<Mutex<BTreeMap<Duration, reqwest::Client>>>,
}

impl Http {
    /// A transport that trusts the usual roots.
    pub fn new() -> Result<Self> {
        Self::trusting(RootCertStore::empty())
    }

    /// A transport that also trusts the private certificate authorities in `pem`.
    pub fn with_ca(pem: &[u8]) -> Result<Self> {
        let bad = |cause: &dyn fmt::Display| {
            Error::invalid(format!("the CA certificate is not usable: {cause}"))
        };
        let mut roots = RootCertStore::empty();
        for certificate in
            CertificateDer::pem_slice_iter(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(pem))
        {
            roots.add(certificate.map_err(|error| bad(&error))?).map_err(|error| bad(&error))?;
        }
        if roots.is_empty() {
            return Err(bad(&"it has no PEM block called CERTIFICATE"));
        }
        Self::trusting(roots)
    }

    fn trusting(mut roots: RootCertStore) -> Result<Self> {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds everywhere")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(ring)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::invalid(format!("TLS cannot be set up: {error}")))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { tls: Arc::new(tls), clients: Arc::default() })
    }

    fn client(&self, timeout: Duration) -> reqwest::Result<reqwest::Client> {
        // Connecting gives up first, so that a silent network is known not to have applied anything.
        let connect = (timeout - timeout / 5).min(LONGEST_CONNECT);
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(&connect) {
            return Ok(client.clone());
        }
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(ClientConfig::clone(&self.tls))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(connect)
            .pool_idle_timeout(IDLE_CONNECTION)
            .user_agent(concat!("sendoff/", env!("CARGO_PKG_VERSION")))
            .build()?;
        Ok(clients.entry(connect).or_insert(client).clone())
    }

    async fn exchange(&self, method: reqwest::Method, request: Request) -> reqwest::Result<Reply> {
        let Request { url, headers, body, timeout, reply_limit, .. } = request;
        // Some servers refuse a write that does not state its length, even a length of nothing.
        let needs_length = body.is_empty() && matches!(method.as_str(), "POST" | "PUT" | "PATCH");
        let mut builder = self.client(timeout)?.request(method, url).body(body);
        if needs_length {
            builder = builder.header("content-length", 0);
        }
        let builder =
            headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let mut response = builder.send().await?;
        let mut reply = Reply::new(response.status().as_u16());
        for (name, value) in response.headers() {
            reply = reply.with_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        }
        // A reply counts only once it has ended, so the part past the limit is read and dropped.
        while let Some(chunk) = response.chunk().await? {
            let room = (reply_limit + 1).saturating_sub(reply.body.len());
            reply.body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        }
        Ok(reply)
    }
}

impl Transport for Http {
    async fn send(&self, request: Request) -> Result<Reply, TransportError> {
        let method = request
            .method
            .parse()
            .map_err(|_| TransportError::not_sent("the method is not valid"))?;
        self.exchange(method, request).await.map_err(|error| {
            let unsent = error.is_connect() || error.is_builder();
            let error = error.without_url();
            // The outer layers only say that a request failed.
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                error.source()
            });
            let cause = chain(cause.take(3).last().unwrap_or(&error));
            if unsent {
                TransportError::not_sent(format!("cannot connect: {cause}"))
            } else {
                TransportError::interrupted(format!("the connection broke: {cause}"))
            }
        })
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}
