//! An old upload never confirms a new edit, and only another device's edit is a conflict.

use std::time::Duration;

use notes::SyncState;
use sendoff::testing::assert_drained;

use crate::harness::{Backend, Phone};

/// Syncs, and checks that the note stays unsynced for as long as the reply to its newest version,
/// which the next request but one carries, is on its way.
async fn assert_only_the_newest_confirms(phone: &Phone, note: i64, text: &str) {
    let sent = phone.notes.note(note).unwrap().version;
    let (old, new) = (phone.network.hold_reply(), phone.network.hold_reply());
    let meanwhile = async {
        old.reached().await;
        phone.notes.edit(note, text).unwrap();
        old.release();
        new.reached().await;
        phone.assert_versions(note, sent + 1, sent);
        assert_eq!(phone.state(note).await, SyncState::Sending);
        new.release();
    };
    phone.sync_while(meanwhile).await;
    phone.assert_versions(note, sent + 1, sent + 1);
    assert_eq!(phone.state(note).await, SyncState::Synced);
}

/// A phone whose edit of its note 1 is held, because a laptop has changed "Milk" to "Milk, tea".
async fn in_conflict(backend: &Backend) -> Phone {
    let (phone, laptop) = (backend.phone().await, backend.phone().await);
    let note = phone.synced_note("Milk").await;
    laptop.download().await;
    laptop.notes.edit(1, "Milk, tea").unwrap();
    laptop.sync().await;
    phone.notes.edit(note, "Oat milk").unwrap();
    phone.sync().await;
    phone
}

#[tokio::test]
async fn edit_during_a_retry_follows_the_unchanged_first_version() {
    let backend = Backend::start().await;
    let phone = backend.phone().await;
    let note = phone.synced_note("Milk").await;
    phone.notes.edit(note, "Milk, eggs").unwrap();
    let [first] = phone.queued().await;
    phone.network.lose_reply();
    phone.try_once().await;

    phone.notes.edit(note, "Milk, eggs, tea").unwrap();
    let [still_first, second] = phone.queued().await;
    assert_eq!(still_first, first);
    let second_request = phone.network.pass().hold_request();
    let meanwhile = async {
        second_request.reached().await;
        phone.assert_versions(note, 3, 2);
        second_request.release();
    };
    phone.sync_while(meanwhile).await;

    backend.assert_rows("alice", &[("Milk, eggs, tea", 3)]).await;
    assert_eq!(phone.sent()[1..], [&*first, &first, &second]);
    phone.assert_versions(note, 3, 3);
}

#[tokio::test]
async fn note_saved_while_in_flight_stays_unsynced_until_the_new_version_is_confirmed() {
    let backend = Backend::start().await;
    let phone = backend.phone().await;
    let note = phone.notes.create("Milk").unwrap();

    assert_only_the_newest_confirms(&phone, note, "Milk, eggs").await;
    backend.assert_rows("alice", &[("Milk, eggs", 2)]).await;
}

#[tokio::test]
async fn conflict_is_shown_and_its_merge_confirms_no_later_edit() {
    let backend = Backend::start().await;
    let phone = in_conflict(&backend).await;
    let SyncState::Conflict { theirs, .. } = phone.state(1).await else { panic!("no conflict") };
    assert_eq!(theirs.text, "Milk, tea");
    phone.download().await;
    assert_eq!(phone.notes.note(1).unwrap().text, "Oat milk");
    phone.assert_versions(1, 2, 1);

    phone.notes.resolve(1, "Oat milk, tea").await.unwrap();
    assert_only_the_newest_confirms(&phone, 1, "Oat milk, tea, rice").await;
    backend.assert_rows("alice", &[("Oat milk, tea, rice", 4)]).await;
}

#[tokio::test]
async fn save_that_waited_behind_a_conflict_does_not_undo_the_merge() {
    let backend = Backend::start().await;
    let phone = in_conflict(&backend).await;
    phone.notes.edit(1, "Oat milk, eggs").unwrap();

    phone.notes.resolve(1, "Oat milk, eggs, tea").await.unwrap();
    phone.sync().await;
    backend.assert_rows("alice", &[("Oat milk, eggs, tea", 3)]).await;
    assert_drained(&phone.rig.account("alice")).await;
}

#[tokio::test]
async fn edits_of_an_unsent_merge_do_not_meet_the_conflict_again() {
    let backend = Backend::start().await;
    let phone = in_conflict(&backend).await;

    phone.notes.resolve(1, "Oat milk, tea").await.unwrap();
    phone.notes.edit(1, "Oat milk, tea, r").unwrap();
    phone.notes.edit(1, "Oat milk, tea, rice").unwrap();
    phone.sync().await;
    backend.assert_rows("alice", &[("Oat milk, tea, rice", 4)]).await;
    phone.assert_versions(1, 5, 5);
}

#[tokio::test]
async fn edits_of_a_downloaded_revision_are_no_conflict() {
    let backend = Backend::start().await;
    let (phone, laptop) = (backend.phone().await, backend.phone().await);
    phone.synced_note("a").await;
    for (device, texts) in [(&laptop, ["ab", "abc"]), (&phone, ["abcd", "abcde"])] {
        device.download().await;
        texts.iter().for_each(|text| device.notes.edit(1, text).unwrap());
        device.sync().await;
    }
    backend.assert_rows("alice", &[("abcde", 5)]).await;
}

#[tokio::test]
async fn five_quick_saves_on_a_slow_link_end_with_the_fifth() {
    let backend = Backend::start().await;
    let phone = backend.phone().await;
    let note = phone.synced_note("0").await;
    let save = |text| phone.notes.edit(note, text).unwrap();

    save("1");
    let (first, third) = (phone.network.hold_reply(), phone.network.hold_reply());
    let meanwhile = async {
        first.reached().await;
        save("2");
        save("3");
        first.release();
        third.reached().await;
        save("4");
        // The third save's reply is never released, so that attempt times out and is repeated.
        phone.rig.clock().sleep(Duration::from_secs(10)).await;
        save("5");
    };
    phone.sync_while(meanwhile).await;

    // Saves 2 and 4 were replaced before they left.
    backend.assert_rows("alice", &[("5", 4)]).await;
    let sent = phone.sent();
    assert_eq!((sent.len(), &sent[2]), (5, &sent[3]));
    phone.assert_versions(note, 6, 6);
    assert_drained(&phone.rig.account("alice")).await;
}
