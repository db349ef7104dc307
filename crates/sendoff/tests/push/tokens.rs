//! Tokens that are late, that change, and that come from several providers.

use std::sync::{Arc, Mutex};

use sendoff::push::{Push, PushState, Trigger};
use sendoff::{ErrorKind, Outcome, Reply};

use crate::harness::Says::*;
use crate::harness::*;

#[tokio::test]
async fn an_sdk_that_is_empty_throws_hangs_and_answers_late_gets_its_real_id_registered() {
    let server = Server::new();
    let phone = Phone::new(&server, &[EMPTY, Throws, Token(" "), Panics, Hangs]).await;
    let events = async {
        for _ in 0..600 {
            phone.push.trigger(Trigger::ApiFailed).await.unwrap();
            phone.wait(1).await;
        }
        phone.vendor.says(&[Token("real")]);
        phone.push.trigger(Trigger::TokenChanged).await.unwrap();
        phone.wait(60).await;
    };
    phone.during(events).await;

    assert_eq!(
        (phone.uploads(), server.tokens("alice").await),
        (vec!["PUT real".to_owned()], vec!["real".to_owned()])
    );
    let reads = phone.vendor.reads();
    let hanging = &reads[4..];
    assert!(
        hanging.windows(2).all(|pair| pair[1] - pair[0] >= 3),
        "attempts overlapped: {reads:?}"
    );
}

#[tokio::test]
async fn after_success_nothing_is_sent_until_the_token_changes_or_a_day_has_passed() {
    let mut phone = Phone::new(&Server::new(), &[Token("T1")]).await;
    phone.run_for(10).await;
    phone.restart().await;
    phone.push.sign_in("alice").await.unwrap();
    phone.push.trigger(Trigger::Foreground).await.unwrap();
    phone.run_for(10).await;
    assert_eq!((phone.uploads().len(), phone.state().await), (1, PushState::Registered));

    phone.vendor.says(&[Token("T2")]);
    phone.push.trigger(Trigger::Foreground).await.unwrap();
    phone.run_for(DAY - 1).await;
    assert_eq!(phone.uploads(), ["PUT T1", "PUT T2"]);
    phone.run_for(2).await;
    assert_eq!(phone.uploads(), ["PUT T1", "PUT T2", "PUT T2"]);
    assert_eq!(phone.rig.outbox().status().await.unwrap(), sendoff::Status::default());
}

#[tokio::test]
async fn a_token_that_changes_and_changes_back_in_flight_ends_as_the_first() {
    for reply_arrives in [true, false] {
        let server = Server::new();
        let phone = Phone::new(&server, &[Token("T1"), Token("T2"), Token("T1")]).await;
        phone.run_for(10).await;
        let in_flight = phone.network.hold_request();
        let events = async {
            phone.push.trigger(Trigger::TokenChanged).await.unwrap();
            phone.wait(1).await;
            phone.push.trigger(Trigger::TokenChanged).await.unwrap();
            if reply_arrives {
                in_flight.release();
            }
            phone.wait(100).await;
        };
        phone.during(events).await;
        assert_eq!(phone.uploads(), ["PUT T1", "PUT T2", "PUT T1"]);
        server.take(phone.network.requests()[1].clone()).await;
        assert_eq!(server.tokens("alice").await, ["T1"]);
    }
}

#[tokio::test]
async fn a_backup_channel_registers_while_the_first_is_failing() {
    let (server, xiaomi) = (Server::new(), Vendor::default());
    xiaomi.says(&[Token("X1")]);
    let phone = Phone::with(&server, &[Hangs], move |builder, rig| {
        xiaomi.provide(builder, rig, "小米/push", 5)
    })
    .await;
    phone.run_for(1).await;
    let status = phone.push.status().await.unwrap();
    assert_eq!(
        (&status.overall, &status.providers["jpush"]),
        (&PushState::Registered, &PushState::Registering)
    );

    phone.vendor.says(&[Token("J1")]);
    phone.run_for(60).await;
    assert_eq!(server.tokens("alice").await, ["J1", "X1"]);
}

#[tokio::test]
async fn the_apps_own_endpoint_can_answer_failure_inside_a_200_and_tokens_are_shortened() {
    const TOKEN: &str = "1a0018970a8f3c2d5e7";
    let counters = Arc::new(Mutex::new(Vec::new()));
    let seen = counters.clone();
    let phone = Phone::with(&Server::new(), &[Token(TOKEN)], move |builder, _| {
        let seen = seen.clone();
        builder.upload(move |upload| {
                seen.lock().unwrap().push(upload.counter);
                let failed = format!("code 500 for {}", upload.token.unwrap());
                async move {
                    if upload.counter < 3 { Outcome::retry(failed) } else { Outcome::delivered() }
                }
            })
    })
    .await;
    phone.run_for(60).await;
    assert_eq!(*counters.lock().unwrap(), [1, 2, 3]);
    assert_eq!(phone.state().await, PushState::Registered);
    assert_eq!(phone.reports()[0].cause, "code 500 for 1a0018…");
}

#[tokio::test]
async fn a_refusal_ends_the_series_at_once() {
    let phone = Phone::new(&Server::new(), &[Token("T1")]).await;
    phone.network.reply(Reply::new(400));
    phone.run_for(600).await;
    assert!(
        matches!(phone.state().await, PushState::Failed { cause, .. } if cause.contains("400"))
    );
    assert_eq!(phone.uploads().len(), 1);
}

#[tokio::test]
async fn a_store_that_is_behind_the_registry_catches_up() {
    let server = Server::new();
    let phone = Phone::new(&server, &[Token("T1")]).await;
    phone.network.reply(Reply::new(200).with_body(r#"{"applied":false,"counter":40}"#));
    phone.run_for(10).await;
    let second: serde_json::Value =
        serde_json::from_slice(phone.network.requests()[1].body()).unwrap();
    assert_eq!(
        (second["counter"].as_u64(), server.tokens("alice").await),
        (Some(41), vec!["T1".to_owned()])
    );
}

#[tokio::test]
async fn bad_settings_are_refused_with_their_cause() {
    let phone = Phone::new(&Server::new(), &[EMPTY]).await;
    let with = |name: &str, url: &str| {
        let builder = Push::builder(phone.rig.outbox()).registry(url, phone.network.clone());
        phone.vendor.provide(builder, &phone.rig, name, 0).build()
    };
    for (name, url, cause) in
        [("..", "http://a", "cannot name a provider"), ("fcm", "a.test", "http://")]
    {
        let error = with(name, url).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn failing_to_read_a_registered_token_again_is_a_failure_only_if_it_has_changed() {
    for (trigger, failed) in [(Trigger::Foreground, 0), (Trigger::TokenChanged, 1)] {
        let phone = Phone::new(&Server::new(), &[Token("T1"), EMPTY]).await;
        phone.run_for(10).await;
        phone.push.trigger(trigger).await.unwrap();
        for _ in 0..10 {
            phone.run_for(10).await;
            assert_eq!(phone.state().await == PushState::Registered, failed == 0);
        }
        assert_eq!(phone.vendor.reads().len(), 1 + 6);
        assert_eq!(phone.push.figures().await.unwrap()["jpush"].failed, failed);
    }
}

#[tokio::test]
async fn a_provider_that_an_update_removed_is_unbound() {
    let (server, vivo) = (Server::new(), Vendor::default());
    vivo.says(&[Token("V1")]);
    let updated = std::cell::Cell::new(false);
    let once = move |builder, rig: &_| {
        if updated.replace(true) { builder } else { vivo.provide(builder, rig, "vivo", 20) }
    };
    let mut phone = Phone::with(&server, &[Token("J1")], once).await;
    phone.run_for(10).await;
    assert_eq!(server.tokens("alice").await, ["V1", "J1"]);
    phone.restart().await;
    phone.run_for(10).await;
    assert_eq!(server.tokens("alice").await, ["J1"]);
}
