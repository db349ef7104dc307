//! Accepting connections, and stopping without cutting off a request.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

/// How long a connection may take over a request's head, stay idle, or leave a reply unread.
const HEAD_TIME: Duration = Duration::from_secs(20);
/// How long running requests get after a signal.
const GRACE: Duration = Duration::from_secs(10);

pub(super) async fn serve(mut listener: TcpListener, app: Router, stop: impl Future<Output = ()>) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
    let service = TowerToHyperService::new(app.with_state(()));
    let (open, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let (stream, _) = tokio::select! {
            // Unlike the socket's own, this `accept` waits out a shortage of file descriptors.
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut stop => break,
        };
        stream.set_nodelay(true).ok();
        // A client that stops reading would otherwise keep its reply in memory for ever.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&stream, HEAD_TIME.as_millis() as u32).ok();
        tokio::spawn(open.watch(http.serve_connection(TokioIo::new(stream), service.clone())));
    }
    drop(listener);
    tracing::info!(connections = open.count(), "stopping");
    if tokio::time::timeout(GRACE, open.shutdown()).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}
