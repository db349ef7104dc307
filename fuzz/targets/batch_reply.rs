//! The input is the body of a 200 reply to a batch of three `POST`s that are not safe to repeat.
//! Each is confirmed only by its own success, and sent again only if its own result says that it
//! was not applied.

#![no_main]

use sendoff::testing::{Rig, ScriptedTransport};
use sendoff::{Confirm, Operation, Reply, State, Until};
use sendoff_fuzz::{Shared, new_store};
use sendoff_protocol::batch;

thread_local!(static STORE: Shared<Rig> = Shared::new(new_store));

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // Whatever is not JSON takes one path, so the empty reply stands for it.
    if body.is_empty() || serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok() {
        STORE.with(|shared| shared.check(async |rig, name| check(rig, &name, body).await));
    }
});

async fn check(rig: &Rig, name: &str, body: &[u8]) {
    let account = rig.account(name);
    let post = |id| Operation::post("http://127.0.0.1/notes").id(id);
    let all = [post("a").lane("one"), post("b").lane("one"), post("c").confirm(Confirm::Echo)];
    let ids = account.enqueue_all(all).await.unwrap();
    let network = ScriptedTransport::new(rig.clock());
    network.reply(Reply::new(200).with_body(body));
    // Whatever is sent again gets nowhere, so the states show what the one reply did.
    ids.iter().for_each(|_| _ = network.refuse());
    rig.run(&account.runner(network.clone()).batch(), Until::idle()).await;
    assert!(network.requests()[0].url().ends_with(batch::PATH));

    let results = serde_json::from_slice::<batch::Response>(body).unwrap_or_default().results;
    for id in ids {
        let operation = account.get(&id).await.unwrap().expect("none is lost").operation;
        let own: Vec<_> = results.iter().filter(|result| result.key == id).collect();
        let succeeded = own.iter().any(|result| matches!(result.status, Some(200..300)));
        let not_applied = own.iter().any(|result| {
            result.skipped
                || matches!(result.status, Some(300..=302 | 304..=499 | 501 | 503 | 505 | 511))
        });
        if operation.state == State::Delivered {
            let echoed =
                own.iter().flat_map(|result| result.headers.values()).any(|v| v.contains('c'));
            assert!(
                succeeded && (id != "c" || echoed),
                "{id} is confirmed without its own success"
            );
        } else if !operation.maybe_applied {
            assert!(not_applied && !succeeded, "{id} may have been applied, and is not marked");
        }
        assert!(matches!(operation.state, State::Delivered | State::Queued | State::Held));
    }
}
