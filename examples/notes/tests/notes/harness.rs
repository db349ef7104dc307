//! The real server, and phones whose network and clock are in the test's hands.

use notes::server::Server;
use notes::{Device, Notebook, SyncState};
use sendoff::testing::{Pause, Rig, ScriptedTransport};
use sendoff::{Http, Query, Runner, Until};
use tempfile::TempDir;
use tokio::net::TcpListener;

#[derive(Clone)]
pub(crate) struct Backend {
    pub(crate) server: Server,
    url: String,
    _folder: std::sync::Arc<TempDir>,
}

impl Backend {
    pub(crate) async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let server = Server::open(folder.path().join("server.db")).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, server.router()).into_future());
        Self { server, url, _folder: folder.into() }
    }

    /// Panics unless the user has exactly these rows: a text, and how many writes it took.
    pub(crate) async fn assert_rows(&self, user: &str, expected: &[(&str, i64)]) {
        let notes = self.server.notes_of(user).await.unwrap();
        let mut rows: Vec<_> = notes.iter().map(|note| (&*note.text, note.revision)).collect();
        rows.sort_unstable();
        assert_eq!(rows, expected);
    }

    /// A new device on which Alice is signed in.
    pub(crate) async fn phone(&self) -> Phone {
        let rig = Rig::new();
        let network = ScriptedTransport::over(rig.clock(), Http::new().unwrap());
        let device = Device::start(rig.outbox().clone(), &self.url).unwrap();
        let notes = device.sign_in("alice", &self.server.log_in("alice")).await.unwrap();
        Phone { backend: self.clone(), rig, network, device, user: "alice", notes }
    }
}

pub(crate) struct Phone {
    backend: Backend,
    pub(crate) rig: Rig,
    pub(crate) network: ScriptedTransport,
    pub(crate) device: Device,
    user: &'static str,
    pub(crate) notes: Notebook,
}

impl Phone {
    pub(crate) async fn sign_in(&mut self, user: &'static str) {
        let token = self.backend.server.log_in(user);
        (self.user, self.notes) = (user, self.device.sign_in(user, &token).await.unwrap());
    }

    pub(crate) fn runner(&self, user: &str) -> Runner {
        self.device.runner(user, self.network.clone())
    }

    /// Sends all that can be sent, waiting out backoffs and leases.
    pub(crate) async fn sync(&self) {
        self.rig.run(&self.runner(self.user), Until::drained()).await;
    }

    /// Sends what can be sent without waiting.
    pub(crate) async fn try_once(&self) {
        self.rig.run(&self.runner(self.user), Until::idle()).await;
    }

    /// Syncs, and does something else alongside.
    pub(crate) async fn sync_while(&self, meanwhile: impl Future<Output = ()>) {
        let runner = self.runner(self.user);
        let both = async { tokio::join!(runner.run(Until::drained()), meanwhile) };
        self.rig.clock().fast_forward(both).await.0.unwrap();
    }

    /// Syncs until a request reaches `pause`, kills the app there, and starts it again.
    pub(crate) async fn kill_at(&mut self, pause: Pause) {
        tokio::select! {
            () = self.sync() => panic!("the run ended before the kill"),
            () = pause.reached() => {}
        }
        self.rig.crash().await;
        self.device = Device::start(self.rig.outbox().clone(), &self.backend.url).unwrap();
        self.sign_in(self.user).await;
    }

    pub(crate) async fn download(&self) {
        self.notes.absorb(&self.backend.server.notes_of(self.user).await.unwrap()).unwrap();
    }

    /// A new note that the server has confirmed.
    pub(crate) async fn synced_note(&self, text: &str) -> i64 {
        let note = self.notes.create(text).unwrap();
        self.sync().await;
        self.assert_versions(note, 1, 1);
        note
    }

    pub(crate) async fn state(&self, note: i64) -> SyncState {
        self.notes.sync_state(note).await.unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_versions(&self, note: i64, saved: i64, confirmed: i64) {
        let note = self.notes.note(note).unwrap();
        assert_eq!((note.version, note.synced_version), (saved, confirmed), "{note:?}");
    }

    /// The ids of the signed-in user's unfinished operations, oldest first.
    pub(crate) async fn queued<const N: usize>(&self) -> [String; N] {
        let all = self.rig.account(self.user).list(Query::new()).await.unwrap();
        all.into_iter().map(|operation| operation.id).collect::<Vec<_>>().try_into().unwrap()
    }

    /// The operation id of every request so far. Panics if one was sent in two different forms.
    pub(crate) fn sent(&self) -> Vec<String> {
        let (mut ids, mut forms) = (Vec::new(), std::collections::HashMap::new());
        for request in &self.network.requests() {
            let id = request.header("idempotency-key").unwrap().trim_matches('"').to_owned();
            let if_match = request.header("if-match").map(str::to_owned);
            let form = (request.url().to_owned(), if_match, request.body().to_vec());
            assert_eq!(*forms.entry(id.clone()).or_insert(form.clone()), form, "{id} changed");
            ids.push(id);
        }
        ids
    }
}
