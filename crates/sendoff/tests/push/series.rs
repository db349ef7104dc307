//! The schedule of a series, and what triggers do to it.

use futures_util::future::join_all;
use sendoff::push::{PushState, Schedule, Trigger};
use sendoff::{Clock as _, Reply};

use crate::harness::Says::*;
use crate::harness::*;

#[tokio::test]
async fn retries_come_after_2_4_8_16_and_32_seconds_and_then_the_series_fails() {
    let phone = Phone::new(&Server::new(), &[EMPTY]).await;
    phone.rig.outbox().set_report_field("app", Some("4.2"));
    phone.run_for(3600).await;

    assert_eq!(phone.vendor.reads(), [0, 2, 6, 14, 30, 62]);
    assert!(
        matches!(phone.state().await, PushState::Failed { cause, .. } if cause.contains("no token yet"))
    );
    let reports = phone.reports();
    let seen: Vec<_> =
        reports.iter().map(|report| (report.label, report.attempt.unwrap())).collect();
    let expected: Vec<_> = (1..=6)
        .map(|attempt| ("push-attempt-failed", attempt))
        .chain([("push-failed", 6)])
        .collect();
    assert_eq!(seen, expected);
    for report in &reports {
        assert_eq!(
            (&*report.account, report.provider.as_deref(), &*report.fields["app"]),
            ("alice", Some("jpush"), "4.2")
        );
    }
    assert!(matches!(reports[1].push_state, Some(PushState::Retrying { retry: 2, .. })));
}

#[tokio::test]
async fn a_token_read_has_3_seconds_when_triggered_and_5_on_a_retry() {
    let phone = Phone::new(&Server::new(), &[Hangs]).await;
    phone.run_for(30).await;
    assert_eq!(phone.vendor.reads(), [0, 3 + 2, 5 + 5 + 4, 14 + 5 + 8]);

    let phone = Phone::new(&Server::new(), &[Slowly("T1", 4)]).await;
    phone.run_for(30).await;
    assert_eq!((phone.vendor.reads(), phone.state().await), (vec![0, 5], PushState::Registered));
}

#[tokio::test]
async fn seven_retries_are_capped_at_two_minutes() {
    let seven = |builder: sendoff::push::PushBuilder, _: &_| {
        builder.schedule(Schedule::default().retries(7))
    };
    let phone = Phone::with(&Server::new(), &[Throws], seven).await;
    phone.run_for(3600).await;
    assert_eq!(phone.vendor.reads(), [0, 2, 6, 14, 30, 62, 126, 246]);
}

#[tokio::test]
async fn a_series_survives_a_restart_and_shows_its_next_retry() {
    let mut phone = Phone::new(&Server::new(), &[EMPTY]).await;
    let start = phone.rig.clock().now().wall();
    phone.run_for(10).await;
    phone.restart().await;
    assert!(
        matches!(phone.state().await, PushState::Retrying { retry: 3, at, .. } if at == start + secs(14))
    );
    phone.run_for(600).await;
    assert_eq!(phone.vendor.reads(), [0, 2, 6, 14, 30, 62]);
}

async fn hundred_triggers(phone: &Phone) {
    let kinds = [Trigger::Foreground, Trigger::ApiFailed, Trigger::NetworkBack];
    let all = join_all((0..100).map(|index| phone.push.trigger(kinds[index % 3])));
    all.await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn a_hundred_triggers_make_one_request() {
    let phone = Phone::new(&Server::new(), &[Slowly("T1", 2)]).await;
    hundred_triggers(&phone).await;
    let events = async {
        phone.wait(1).await;
        hundred_triggers(&phone).await;
        phone.wait(60).await;
    };
    phone.during(events).await;
    assert_eq!((phone.vendor.reads(), phone.uploads()), (vec![0], vec!["PUT T1".to_owned()]));
}

#[tokio::test]
async fn triggers_during_a_wait_try_once_and_leave_the_schedule_as_it_was() {
    let phone = Phone::new(&Server::new(), &[EMPTY]).await;
    let events = async {
        phone.wait(20).await;
        for _ in 0..3 {
            hundred_triggers(&phone).await;
            tokio::task::yield_now().await;
        }
        phone.wait(600).await;
    };
    phone.during(events).await;
    assert_eq!(phone.vendor.reads(), [0, 2, 6, 14, 20, 30, 62]);
}

#[tokio::test]
async fn success_on_a_trigger_ends_the_series() {
    let phone = Phone::new(&Server::new(), &[Token("T1")]).await;
    phone.network.set_offline(true);
    phone.run_for(20).await;
    phone.network.set_offline(false);
    phone.rig.outbox().network_is_back().await.unwrap();
    phone.run_for(600).await;
    assert_eq!(
        (phone.vendor.reads(), phone.state().await),
        (vec![0, 2, 6, 14, 20], PushState::Registered)
    );
}

#[tokio::test]
async fn no_trigger_goes_against_retry_after() {
    for status in [429, 500] {
        let mut phone = Phone::new(&Server::new(), &[Token("T1")]).await;
        phone.network.reply(Reply::new(status).with_header("retry-after", "100"));
        phone.run_for(10).await;
        phone.restart().await;
        phone.push.trigger(Trigger::TokenChanged).await.unwrap();
        phone.push.sign_in("bob").await.unwrap();
        phone.run_for(600).await;
        assert_eq!(phone.vendor.reads(), [0, 100], "after {status}");
    }
}

#[tokio::test]
async fn after_a_final_failure_a_trigger_or_the_next_day_starts_another_series() {
    let phone = Phone::new(&Server::new(), &[EMPTY]).await;
    phone.run_for(100).await;
    phone.push.trigger(Trigger::Foreground).await.unwrap();
    assert_eq!(phone.state().await, PushState::Registering);
    phone.run_for(100).await;
    phone.vendor.says(&[Token("T1")]);
    phone.run_for(DAY).await;
    assert_eq!(phone.vendor.reads()[6..], [100, 102, 106, 114, 130, 162, 162 + DAY]);
    assert_eq!(phone.state().await, PushState::Registered);
}

#[tokio::test]
async fn a_kill_during_an_upload_is_repaired() {
    let server = Server::new();
    let mut phone = Phone::new(&server, &[Token("T1")]).await;
    phone.network.hang();
    phone.run_for(1).await;
    phone.restart().await;
    phone.run_for(60).await;
    assert_eq!(server.tokens("alice").await, ["T1"]);
}

#[tokio::test]
async fn a_captive_portal_registers_nothing() {
    let phone = Phone::new(&Server::new(), &[Token("T1")]).await;
    phone.network.reply(Reply::new(200).with_body("<html>")).reply(Reply::new(302));
    phone.run_for(5).await;
    assert!(matches!(phone.state().await, PushState::Retrying { retry: 2, .. }));
}

#[tokio::test]
async fn a_trigger_during_the_last_attempt_of_a_series_starts_another() {
    let phone =
        Phone::new(&Server::new(), &[EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, Hangs, Token("T1")]).await;
    let events = async {
        phone.wait(64).await;
        phone.push.trigger(Trigger::NetworkBack).await.unwrap();
        phone.wait(60).await;
    };
    phone.during(events).await;
    assert_eq!(
        (&phone.vendor.reads()[5..], phone.state().await),
        (&[62, 67][..], PushState::Registered)
    );
}
