use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::harness::{App, Call, DAY, START};

impl App {
    /// `at` is `installation/provider`. The secret is `hush` unless `body` has one.
    pub(crate) fn push(&self, method: &str, at: &str, mut body: Value) -> Call {
        body.as_object_mut().unwrap().entry("secret").or_insert(json!("hush"));
        self.call(method, &format!("/push/installations/{at}"), body.to_string())
    }

    pub(crate) fn bind(&self, at: &str, token: &str, counter: u64) -> Call {
        self.push("PUT", at, json!({ "token": token, "counter": counter }))
    }

    pub(crate) fn unbind(&self, at: &str, counter: u64) -> Call {
        self.push("DELETE", at, json!({ "counter": counter })).anonymous()
    }

    pub(crate) async fn tokens(&self, user: &str) -> Vec<String> {
        let channels = self.registry.channels(user).await.unwrap();
        channels.into_iter().map(|channel| channel.token).collect()
    }
}

fn applied(applied: bool, counter: u64) -> Value {
    json!({ "applied": applied, "counter": counter })
}

#[tokio::test]
async fn a_late_request_cannot_undo_a_newer_one() {
    let app = App::new().await;
    assert_eq!(app.bind("i/fcm", "T1", 1).await.json(), applied(true, 1));
    assert_eq!(app.bind("i/fcm", "T1", 3).await.json(), applied(true, 3));
    for late in [app.bind("i/fcm", "T2", 2), app.bind("i/fcm", "T2", 3), app.unbind("i/fcm", 3)] {
        assert_eq!(late.await.is(200).json(), applied(false, 3));
    }
    assert_eq!(app.tokens("ann").await, ["T1"]);
}

#[tokio::test]
async fn after_an_offline_logout_the_token_is_the_next_accounts_alone() {
    let app = App::new().await;
    app.bind("i/fcm", "T", 1).await.is(200);
    app.bind("i/fcm", "T", 4).user("bob").await.is(200);
    assert_eq!(app.bind("i/fcm", "T", 2).await.json(), applied(false, 4));
    assert_eq!(app.unbind("i/fcm", 3).await.json(), applied(false, 4));
    assert_eq!((app.tokens("ann").await.len(), app.tokens("bob").await.len()), (0, 1));
}

#[tokio::test]
async fn a_token_that_moves_to_another_installation_leaves_the_first() {
    let (app, token) = (App::new().await, "0123456789".repeat(2000));
    app.bind("old/fcm", &token, 5).await.is(200);
    app.bind("new/fcm", &token, 1).user("bob").await.is(200);
    assert_eq!(app.bind("old/fcm", &token, 5).await.json(), applied(false, 5));
    assert_eq!((app.tokens("ann").await, app.tokens("bob").await), (vec![], vec![token]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_requests_leave_one_owner_one_secret_and_the_highest_counter() {
    let app = App::new().await;
    let race = async |call: &dyn Fn(u64) -> Call| {
        let replies = join_all((1..=8).map(|n| tokio::spawn(call(n).into_future()))).await;
        replies.into_iter().filter(|got| got.as_ref().unwrap().status == 200).count()
    };
    assert_eq!(race(&|n| app.bind(&format!("i{n}/fcm"), "shared", 1)).await, 8);
    assert_eq!(race(&|n| app.bind("j/fcm", &format!("T{n}"), n)).await, 8);
    assert_eq!(app.tokens("ann").await, ["shared", "T8"]);
    let guess = |n| json!({ "counter": 1, "secret": format!("{n}") });
    assert_eq!(race(&|n| app.push("DELETE", &format!("k/p{n}"), guess(n))).await, 1);
}

#[tokio::test]
async fn the_first_call_fixes_the_installations_secret() {
    let app = App::new().await;
    app.bind("i/fcm", "T", 1).await.is(200);
    for (method, at) in [("PUT", "i/fcm"), ("DELETE", "i/fcm"), ("PUT", "i/apns")] {
        let other = json!({ "token": "U", "counter": 9, "secret": "other" });
        app.push(method, at, other).await.refused(403, "secret-wrong");
    }
    let stored = "SELECT count(*) FROM sendoff_server_push WHERE length(secret_hash) = 32";
    assert_eq!(app.db.number(stored).await, 1);
    assert_eq!(app.unbind("i/fcm", 2).await.json(), applied(true, 2));
    assert!(app.tokens("ann").await.is_empty());
}

#[tokio::test]
async fn a_bad_registration_is_refused_with_its_cause() {
    let app = App::new().await;
    for (call, cause) in [
        (app.bind("i/fcm", "", 1), "token is empty"),
        (app.bind("i/fcm", "a\0", 1), "control"),
        (app.bind("i/fcm", "T", u64::MAX), "counter"),
        (app.bind("i/%00", "T", 1), "provider"),
        (app.push("PUT", "i/fcm", json!({ "token": "T" })), "counter"),
        (app.push("DELETE", "i/fcm", json!({ "counter": 1, "secret": "" })), "secret is empty"),
    ] {
        assert!(call.await.refused(400, "request-invalid").text.contains(cause), "{cause}");
    }
    app.bind("i/fcm", &"T".repeat(70_000), 1).await.refused(413, "body-too-large");
    app.bind("i/fcm", "T", 1).anonymous().await.refused(401, "unauthenticated");
    app.get("/push/channels").anonymous().await.refused(401, "unauthenticated");
}

#[tokio::test]
async fn channels_come_in_fallback_order() {
    let app = App::new().await;
    for (provider, priority) in [("oppo", -1), ("jpush", 9), ("fcm", 0)] {
        let body = json!({ "token": provider, "counter": 1, "priority": priority });
        app.push("PUT", &format!("i/{provider}"), body).await.is(200);
    }
    app.bind("j/fcm", "bob's", 1).user("bob").await.is(200);
    let expected = ["jpush", "fcm", "oppo"]
        .map(|name| json!({ "installation": "i", "provider": name, "token": name }));
    assert_eq!(app.get("/push/channels").await.json(), json!({ "channels": expected }));
}

#[tokio::test]
async fn stray_tombstones_are_capped_and_never_displace_a_real_one() {
    let app = App::new().await;
    app.bind("real/fcm", "T", 1).await.is(200);
    app.unbind("real/fcm", 2).await.is(200);
    for stray in 0..10 {
        assert_eq!(app.unbind(&format!("s{stray}/fcm"), 2).await.json(), applied(true, 2));
    }
    assert_eq!(app.db.number("SELECT count(*) FROM sendoff_server_push").await, 1 + 3);
    for at in ["real/fcm", "s9/fcm", "s7/fcm"] {
        assert_eq!(app.bind(at, "T", 1).await.json(), applied(false, 2));
    }
}

#[tokio::test]
async fn a_dead_token_goes_unless_it_was_registered_since() {
    let app = App::new().await;
    app.set_clock(100);
    app.bind("i/apns", "T", 1).await.is(200);
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(START + seconds);
    assert!(!app.registry.invalidate("apns", "T", at(100)).await.unwrap());
    assert!(!app.registry.invalidate("fcm", "T", at(101)).await.unwrap());
    assert!(app.registry.invalidate("apns", "T", at(101)).await.unwrap());
    assert!(app.tokens("ann").await.is_empty());

    app.bind("i/apns", "T", 2).await.is(200);
    let dead = json!({ "provider": "apns", "token": "T", "as_of_ms": (START + 101) * 1000 });
    for (user, applied) in [("bob", false), ("ann", true)] {
        let got = app.call("POST", "/push/invalidations", dead.to_string()).user(user).await;
        assert_eq!(got.json(), json!({ "applied": applied }));
    }
}

#[tokio::test]
async fn an_unconfirmed_token_goes_stale_and_its_tombstone_expires() {
    let app = App::new().await;
    app.bind("gone/fcm", "G", 7).await.is(200);
    app.bind("kept/fcm", "K", 1).await.is(200);
    app.set_clock(59 * DAY);
    app.bind("kept/fcm", "K", 2).await.is(200);
    assert_eq!(app.registry.prune().await.unwrap(), 0);
    app.set_clock(61 * DAY);
    assert_eq!(app.registry.prune().await.unwrap(), 1);
    assert_eq!(app.tokens("ann").await, ["K"]);
    assert_eq!(app.bind("gone/fcm", "G", 6).await.json(), applied(false, 7));
    app.set_clock(92 * DAY);
    assert_eq!(app.registry.prune().await.unwrap(), 1);
    assert_eq!(app.db.number("SELECT count(*) FROM sendoff_server_push").await, 1);
}
