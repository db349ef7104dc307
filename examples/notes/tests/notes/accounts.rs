//! A note travels only under the login of the account that wrote it, and waits for that login.

use notes::SyncState;
use sendoff::{Reason, Until};

use crate::harness::Backend;

#[tokio::test]
async fn expired_login_keeps_the_note_until_the_next_login() {
    let backend = Backend::start().await;
    let mut phone = backend.phone().await;
    let note = phone.notes.create("Milk").unwrap();
    let [id] = phone.queued().await;

    backend.server.expire("alice");
    phone.sync().await;
    phone.sync().await;
    backend.assert_rows("alice", &[]).await;
    assert_eq!(phone.sent(), [&*id], "an account that needs login is silent");
    phone.assert_versions(note, 1, 0);
    assert_eq!(phone.state(note).await, SyncState::Waiting(Reason::Login));

    phone.sign_in("alice").await;
    phone.sync().await;
    backend.assert_rows("alice", &[("Milk", 1)]).await;
    assert_eq!(phone.sent(), [&*id, &id]);
    phone.assert_versions(note, 1, 1);
}

#[tokio::test]
async fn account_switch_mid_request_sends_nothing_as_the_other_user() {
    let backend = Backend::start().await;
    let mut phone = backend.phone().await;
    let hers = phone.notes.create("Passport").unwrap();
    let [her_id] = phone.queued().await;

    let request = phone.network.hold_request();
    let switch = async {
        request.reached().await;
        phone.device.sign_in("bob", &backend.server.log_in("bob")).await.unwrap();
    };
    phone.sync_while(switch).await;
    phone.assert_versions(hers, 1, 0);

    phone.sign_in("bob").await;
    assert!(phone.notes.notes().unwrap().is_empty() && phone.notes.edit(hers, "Mine").is_err());
    phone.notes.create("Plants").unwrap();
    let [his_id] = phone.queued().await;
    phone.sync().await;
    // Even if Alice's uploads are let go by mistake, the keychain has only Bob's token.
    phone.rig.account("alice").sign_in().await.unwrap();
    phone.rig.run(&phone.runner("alice"), Until::drained()).await;
    backend.assert_rows("alice", &[]).await;
    backend.assert_rows("bob", &[("Plants", 1)]).await;

    phone.sign_in("alice").await;
    phone.assert_versions(hers, 1, 0);
    phone.sync().await;
    backend.assert_rows("alice", &[("Passport", 1)]).await;
    backend.assert_rows("bob", &[("Plants", 1)]).await;
    assert_eq!(phone.sent(), [&*her_id, &his_id, &her_id]);
    phone.assert_versions(hers, 1, 1);
}
