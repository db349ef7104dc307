//! A phone with a scripted vendor SDK, and the registry that it talks to.

use std::collections::VecDeque;
use std::future::{Future, pending};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use sendoff::push::{Push, PushBuilder, PushState};
use sendoff::testing::{Rig, ScriptedTransport};
use sendoff::{BoxError, Credentials, ErrorReport, Reply, Request, Until};
use sendoff_server::{PushRegistry, SqliteStore};
use tower::ServiceExt as _;

pub(crate) const DAY: u64 = 86_400;

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) struct Server {
    pub(crate) registry: PushRegistry,
    _folder: tempfile::TempDir,
}

impl Server {
    /// The bearer token is the tenant's name.
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open_inline(folder.path().join("server.db")).unwrap();
        let registry = PushRegistry::new(store, |request: &http::request::Parts| {
            Some(
                request
                    .headers
                    .get("authorization")?
                    .to_str()
                    .ok()?
                    .strip_prefix("Bearer ")?
                    .to_owned(),
            )
        });
        Self { registry, _folder: folder }
    }

    pub(crate) async fn tokens(&self, account: &str) -> Vec<String> {
        self.registry
            .channels(account)
            .await
            .unwrap()
            .into_iter()
            .map(|channel| channel.token)
            .collect()
    }

    pub(crate) fn take(&self, request: Request) -> impl Future<Output = Reply> + use<> {
        take(self.registry.router(), request)
    }
}

async fn take(router: axum::Router, request: Request) -> Reply {
    let builder = http::Request::builder().method(request.method()).uri(request.url());
    let builder =
        request.headers().fold(builder, |builder, (name, value)| builder.header(name, value));
    let response =
        router.oneshot(builder.body(Body::from(request.body().to_vec())).unwrap()).await.unwrap();
    Reply::new(response.status().as_u16())
        .with_body(to_bytes(response.into_body(), 1 << 20).await.unwrap())
}

#[derive(Clone, Copy)]
pub(crate) enum Says {
    Token(&'static str),
    /// The token, after this many seconds.
    Slowly(&'static str, u64),
    Throws,
    Panics,
    Hangs,
}

pub(crate) const EMPTY: Says = Says::Token("");

/// Follows its script, and repeats the last entry.
#[derive(Clone, Default)]
pub(crate) struct Vendor {
    script: Arc<Mutex<VecDeque<Says>>>,
    reads: Arc<Mutex<Vec<u64>>>,
}

impl Vendor {
    pub(crate) fn says(&self, script: &[Says]) {
        *self.script.lock().unwrap() = script.iter().copied().collect();
    }

    /// The second at which each read began.
    pub(crate) fn reads(&self) -> Vec<u64> {
        self.reads.lock().unwrap().clone()
    }

    pub(crate) fn provide(
        &self,
        builder: PushBuilder,
        rig: &Rig,
        name: &str,
        priority: i32,
    ) -> PushBuilder {
        let (vendor, clock) = (self.clone(), rig.clock().clone());
        builder.provider(name, priority, move || {
            vendor.reads.lock().unwrap().push(clock.elapsed().as_secs());
            let mut script = vendor.script.lock().unwrap();
            let says = if script.len() > 1 { script.pop_front().unwrap() } else { script[0] };
            let clock = clock.clone();
            async move {
                match says {
                    Says::Token(token) => Ok(token.to_owned()),
                    Says::Slowly(token, wait) => {
                        clock.sleep(secs(wait)).await;
                        Ok(token.to_owned())
                    }
                    Says::Throws => Err(BoxError::from("the SDK is not started")),
                    Says::Panics => panic!("a bug in the SDK"),
                    Says::Hangs => pending().await,
                }
            }
        })
    }
}

type Extra = Box<dyn Fn(PushBuilder, &Rig) -> PushBuilder>;

pub(crate) struct Phone {
    pub(crate) rig: Rig,
    pub(crate) push: Push,
    pub(crate) vendor: Vendor,
    pub(crate) network: ScriptedTransport,
    pub(crate) device: Arc<Mutex<&'static str>>,
    reports: Arc<Mutex<Vec<ErrorReport>>>,
    extra: Extra,
}

async fn build(rig: &Rig, vendor: &Vendor, network: &ScriptedTransport, extra: &Extra) -> Push {
    let builder = vendor
        .provide(Push::builder(rig.outbox()), rig, "jpush", 10)
        .registry("http://registry.test", network.clone())
        .credentials(
            |asked| async move { Ok(Credentials::new(&asked.account).bearer(&asked.account)) },
        );
    extra(builder, rig).build().await.unwrap()
}

impl Phone {
    /// With permission, and alice signed in.
    pub(crate) async fn new(server: &Server, script: &[Says]) -> Self {
        Self::with(server, script, |builder, _| builder).await
    }

    pub(crate) async fn with(
        server: &Server,
        script: &[Says],
        extra: impl Fn(PushBuilder, &Rig) -> PushBuilder + 'static,
    ) -> Self {
        let (reports, device) =
            (Arc::<Mutex<Vec<ErrorReport>>>::default(), Arc::new(Mutex::new("first")));
        let (kept, id) = (reports.clone(), device.clone());
        let rig = Rig::with(move |builder| {
            let kept = kept.clone();
            builder
                .device_id(*id.lock().unwrap())
                .on_error(move |report| kept.lock().unwrap().push(report.clone()))
        });
        let router = server.registry.router();
        let network = ScriptedTransport::serving(rig.clock(), move |request| {
            let reply = take(router.clone(), request);
            async { Ok(reply.await) }
        });
        let (vendor, extra): (_, Extra) = (Vendor::default(), Box::new(extra));
        vendor.says(script);
        let push = build(&rig, &vendor, &network, &extra).await;
        push.set_permission(true).await.unwrap();
        push.sign_in("alice").await.unwrap();
        Self { rig, push, vendor, network, device, reports, extra }
    }

    pub(crate) async fn restart(&mut self) {
        self.rig.crash().await;
        self.push = build(&self.rig, &self.vendor, &self.network, &self.extra).await;
    }

    /// Keeps registration running while `events` happen.
    pub(crate) async fn during(&self, events: impl Future<Output = ()>) {
        let both = async {
            tokio::select! {
                biased;
                ended = self.push.run(Until::stopped()) => panic!("the run ended: {ended:?}"),
                () = events => {}
            }
        };
        self.rig.clock().fast_forward(both).await;
    }

    pub(crate) async fn run_for(&self, seconds: u64) {
        self.during(self.wait(seconds)).await;
    }

    pub(crate) async fn wait(&self, seconds: u64) {
        self.rig.clock().sleep(secs(seconds)).await;
    }

    pub(crate) async fn state(&self) -> PushState {
        self.push.status().await.unwrap().overall
    }

    pub(crate) fn reports(&self) -> Vec<ErrorReport> {
        self.reports.lock().unwrap().clone()
    }

    /// Each request's method, and its token if it has one.
    pub(crate) fn uploads(&self) -> Vec<String> {
        let describe = |request: &Request| {
            let body: serde_json::Value = serde_json::from_slice(request.body()).unwrap();
            format!("{} {}", request.method(), body["token"].as_str().unwrap_or("-"))
        };
        self.network.requests().iter().map(describe).collect()
    }
}
