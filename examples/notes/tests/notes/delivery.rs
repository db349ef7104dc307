//! A note reaches the server once, whatever happens on the way.

use notes::SyncState;
use sendoff::testing::assert_drained;
use sendoff::{ErrorKind, Reason};

use crate::harness::Backend;

#[tokio::test]
async fn reply_lost_after_the_commit_leaves_one_row() {
    let backend = Backend::start().await;
    let phone = backend.phone().await;
    let note = phone.notes.create("Milk").unwrap();
    let [id] = phone.queued().await;

    phone.network.lose_reply();
    phone.try_once().await;
    backend.assert_rows("alice", &[("Milk", 1)]).await;
    phone.assert_versions(note, 1, 0);
    assert_eq!(phone.state(note).await, SyncState::Waiting(Reason::Backoff));
    phone.download().await;
    assert_eq!(phone.notes.notes().unwrap().len(), 1, "a download must not double the note");

    phone.sync().await;
    backend.assert_rows("alice", &[("Milk", 1)]).await;
    assert_eq!(phone.sent(), [&*id, &id]);
    phone.assert_versions(note, 1, 1);
    assert_eq!(phone.state(note).await, SyncState::Synced);
}

#[tokio::test]
async fn kill_before_the_local_confirmation_leaves_one_row() {
    let backend = Backend::start().await;
    let mut phone = backend.phone().await;
    let note = phone.notes.create("Milk").unwrap();
    let [id] = phone.queued().await;

    phone.kill_at(phone.network.hold_reply()).await;
    backend.assert_rows("alice", &[("Milk", 1)]).await;
    phone.assert_versions(note, 1, 0);

    phone.sync().await;
    backend.assert_rows("alice", &[("Milk", 1)]).await;
    assert_eq!(phone.sent(), [&*id, &id]);
    phone.assert_versions(note, 1, 1);
}

#[tokio::test]
async fn bad_note_between_good_ones_stops_only_itself() {
    let backend = Backend::start().await;
    let phone = backend.phone().await;
    let [first, bad, last] = ["Eggs", " ", "Tea"].map(|text| phone.notes.create(text).unwrap());
    let ids: [_; 3] = phone.queued().await;

    phone.sync().await;
    backend.assert_rows("alice", &[("Eggs", 1), ("Tea", 1)]).await;
    assert_eq!(phone.sent(), ids);
    phone.assert_versions(first, 1, 1);
    phone.assert_versions(bad, 1, 0);
    phone.assert_versions(last, 1, 1);
    let SyncState::Held { operation, why } = phone.state(bad).await else { panic!("not held") };
    assert_eq!((&operation.id, &*why), (&ids[1], "a note has 1 to 280 characters"));

    // This edit needs the id of a note that the server has yet to accept.
    phone.notes.edit(bad, "Mil").unwrap();
    phone.notes.resolve(bad, "Milk").await.unwrap();
    phone.sync().await;
    backend.assert_rows("alice", &[("Eggs", 1), ("Milk", 1), ("Tea", 1)]).await;
    assert_drained(&phone.rig.account("alice")).await;
}

#[tokio::test]
async fn edits_get_the_servers_id_after_a_kill_just_past_the_create() {
    let backend = Backend::start().await;
    let mut phone = backend.phone().await;
    // The server's id then differs from the phone's.
    backend.phone().await.synced_note("Another").await;
    let note = phone.notes.create("M").unwrap();
    phone.notes.edit(note, "Mi").unwrap();
    let [create, first_edit] = phone.queued().await;

    phone.kill_at(phone.network.pass().hold_request()).await;
    phone.assert_versions(note, 2, 1);
    phone.notes.edit(note, "Milk").unwrap();
    let [_, second_edit] = phone.queued().await;
    phone.sync().await;

    backend.assert_rows("alice", &[("Another", 1), ("Milk", 3)]).await;
    assert_eq!(phone.sent(), [&*create, &first_edit, &first_edit, &second_edit]);
    assert!(phone.network.requests()[1..].iter().all(|edit| edit.url().ends_with("/notes/2")));
    phone.assert_versions(note, 3, 3);
}

#[tokio::test]
async fn edit_whose_upload_is_refused_is_not_saved() {
    let phone = Backend::start().await.phone().await;
    let note = phone.synced_note("Milk").await;

    let error = phone.notes.edit(note, &"x".repeat(sendoff::limits::BODY)).unwrap_err();
    assert_eq!(error.downcast::<sendoff::Error>().unwrap().kind(), ErrorKind::Invalid);
    assert_eq!(phone.notes.note(note).unwrap().text, "Milk");
    phone.assert_versions(note, 1, 1);
}
