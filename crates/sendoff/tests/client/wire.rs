//! The built-in transport on real sockets, against servers that misbehave.

use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use sendoff::testing::ScriptedTransport;
use sendoff::{
    Confirm, ErrorKind, Http, Operation, OutcomeKind, Reason, State, Transport as _, Until, limits,
};
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpSocket;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::harness::*;
use crate::server::{listen, serve};

async fn read_head(stream: &mut (impl AsyncRead + Unpin)) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
}

#[tokio::test]
async fn a_refused_connection_applied_nothing_and_keeps_the_query_out_of_the_cause() {
    // A port that is ours, and on which nothing listens.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let device = Device::new().on_sockets();
    let url = format!("http://{}/notes?private", socket.local_addr().unwrap());
    device.add([Operation::post(url).id("a")]).await;
    device.run_once().await;
    let queued = device.waits("a", Reason::Backoff).await;
    assert!(!queued.maybe_applied && !format!("{queued:?}").contains("private"));
    assert_says(&queued.cause.unwrap(), "cannot connect");
}

#[tokio::test]
async fn a_connection_that_breaks_before_the_reply_has_ended_may_have_applied_it() {
    for reply in ["", "not http\r\n\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"] {
        let ((listener, origin), device) = (listen().await, Device::new().on_sockets());
        device.add([Operation::post(origin).id("a")]).await;
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            read_head(&mut stream).await;
            stream.write_all(reply.as_bytes()).await.unwrap();
        };
        soon(async { tokio::join!(device.drain(), server) }).await;
        device.waits("a", Reason::OutcomeUnknown).await;
    }
}

#[tokio::test]
async fn the_deadline_ends_an_attempt_at_a_silent_dripping_or_endless_server() {
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n";
    for (head, bytes_a_second) in [("", 0), (head, 1), (head, 1 << 20)] {
        let ((listener, origin), device) = (listen().await, Device::new().on_sockets());
        device.add([Operation::put(origin).id("a")]).await;
        let runner = device.sender();
        let mut run = pin!(runner.run(Until::idle()));
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            read_head(&mut stream).await;
            stream.write_all(head.as_bytes()).await.unwrap();
            for _ in 0..29 {
                stream.write_all(&vec![b'x'; bytes_a_second]).await.unwrap();
                device.clock.advance(SECOND);
                tokio::task::yield_now().await;
            }
            stream
        };
        let mut stream = during(&mut run, server).await;
        device.is("a", State::Sending).await;
        device.clock.advance(SECOND);
        soon(run).await.unwrap();
        assert_says(
            &device.waits("a", Reason::Backoff).await.cause.unwrap(),
            "timed out after 30s",
        );
        assert_eq!(soon(stream.read(&mut [0])).await.unwrap_or(0), 0, "the client hung up");
    }
}

#[tokio::test]
async fn the_transport_keeps_no_more_of_a_long_reply_than_the_limit() {
    let origin = serve(Router::new().fallback(async || vec![b'x'; 8 * limits::REPLY])).await;
    let device = Device::new().on_sockets();
    device.add([Operation::post(origin).id("a")]).await;
    device.drain().await;
    let reply = device.ended("a").await.unwrap().reply.unwrap();
    assert_eq!((reply.body().len(), reply.is_truncated()), (limits::REPLY, true));
    let direct = device.network.send(device.request(0)).await.unwrap();
    assert_eq!(direct.body().len(), limits::REPLY + 1);
}

#[tokio::test]
async fn nothing_that_a_captive_portal_says_counts_as_delivered() {
    let portal = async |uri: Uri| match uri.path() {
        "/302" => (StatusCode::FOUND, [("location", "/200")]).into_response(),
        "/511" => StatusCode::NETWORK_AUTHENTICATION_REQUIRED.into_response(),
        _ => Html("<h1>Welcome to the hotel</h1>").into_response(),
    };
    let origin = serve(Router::new().fallback(portal)).await;
    let device = Device::new().on_sockets();
    let note = |id: &str| Operation::post(format!("{origin}/{id}")).id(id).dedupe_window(DAY);
    device.add(["200", "302", "511"].map(|id| note(id).confirm(Confirm::Echo))).await;
    assert_eq!(device.run_for(10 * SECOND).await.delivered, 0);
    for (id, maybe_applied) in [("200", true), ("302", true), ("511", false)] {
        assert_eq!(device.waits(id, Reason::Backoff).await.maybe_applied, maybe_applied);
    }
}

#[tokio::test]
async fn a_redirect_is_reported_and_never_followed() {
    let seen = Log::new();
    let log = seen.clone();
    let moved = async move |method: Method, uri: Uri| {
        log.push(format!("{method} {uri}"));
        match uri.path() {
            "/301" => (StatusCode::MOVED_PERMANENTLY, [("location", "/new")]).into_response(),
            "/307" => Redirect::temporary("/new").into_response(),
            _ => StatusCode::OK.into_response(),
        }
    };
    let origin = serve(Router::new().fallback(moved)).await;
    let device = Device::new().on_sockets();
    for id in ["301", "307"] {
        device.add([Operation::post(format!("{origin}/{id}")).id(id)]).await;
        device.drain().await;
        assert_says(&device.waits(id, Reason::Rejected).await.cause.unwrap(), "redirect to /new");
    }
    assert_eq!(seen.all(), ["POST /301", "POST /307"]);
}

/// An HTTPS server with a certificate for `name` from a new authority: its URL, and that
/// authority's PEM.
async fn https(name: &str) -> (String, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "A private authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority);
    #[allow(deprecated, reason = "ring is the provider that the client is built with")]
    let ring = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(ring).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(
        vec![leaf.unwrap().der().clone()],
        PrivateKeyDer::Pkcs8(key.serialize_der().into()),
    );
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, origin) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            read_head(&mut stream).await;
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
            stream.shutdown().await.unwrap();
        }
    });
    (origin.replace("http:", "https:"), authority.pem())
}

#[tokio::test]
async fn an_untrusted_certificate_leaves_it_queued_and_a_private_authority_delivers_it() {
    let ((url, pem), mut device) = (https("127.0.0.1").await, Device::new().on_sockets());
    device.add([Operation::post(url).id("a").max_attempts(1)]).await;
    device.run_once().await;
    let queued = device.waits("a", Reason::Backoff).await;
    assert!(!queued.maybe_applied);
    assert_says(&queued.cause.unwrap(), "invalid peer certificate: UnknownIssuer");

    let as_saved = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let http = Http::with_ca(as_saved.as_bytes()).unwrap();
    device.network = ScriptedTransport::over(&device.clock, http);
    device.drain().await;
    assert_eq!(device.is("a", State::Delivered).await.last_status, Some(204));
}

#[tokio::test]
async fn a_trusted_certificate_for_another_name_is_refused() {
    let ((url, pem), mut device) = (https("other.test").await, Device::new());
    device.network = ScriptedTransport::over(&device.clock, Http::with_ca(pem.as_bytes()).unwrap());
    device.add([Operation::post(url).id("a")]).await;
    device.run_once().await;
    let attempt = device.details("a").await.history.remove(0);
    assert_eq!(attempt.outcome, OutcomeKind::Unreachable);
    assert_says(&attempt.cause.unwrap(), "not valid for name");
    assert_refused(Http::with_ca(b"junk"), ErrorKind::Invalid, "CERTIFICATE");
}
