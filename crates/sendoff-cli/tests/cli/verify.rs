//! `sendoff verify` against backends whose faults are known.

use axum::Router;
use axum::response::Redirect;
use axum::routing::post;

use crate::backend::{DRAFT, Listening, STRIPE, Ways};
use crate::harness::{Ended, Sandbox};

const USERS: [&str; 4] = ["--token", "secret-of-alice", "--other-token", "secret-of-bob"];

async fn verify(url: &str, flags: &[&str]) -> Ended {
    let ended = Sandbox::new().run(&[&["verify", url], flags].concat()).await;
    assert!(!format!("{ended:?}").contains("secret"), "{ended:?}");
    ended
}

/// Verifies a backend as two users, and holds the report to the requests that really arrived.
async fn check(ways: Ways) -> Ended {
    let (backend, ledger) = ways.start().await;
    let ended = verify(&backend.url(), &USERS).await;
    let requests = ledger.lock().unwrap().requests;
    assert!(requests <= 50);
    ended.prints(&format!("Sent {requests} requests."))
}

/// The labels of repeat, changed body, race and users.
fn verdicts(ended: &Ended) -> [&str; 4] {
    ["repeat", "changed body", "race", "users"].map(|check| {
        let mut lines = ended.stdout.lines().filter_map(|line| line.split_once(' '));
        lines.find(|(_, rest)| rest.trim_start().starts_with(check)).expect(check).0
    })
}

#[tokio::test]
async fn a_backend_after_the_draft_passes_though_its_users_get_equal_ids() {
    let ended = check(DRAFT).await.exits(0).prints("Passed.").prints("does not echo");
    assert_eq!(verdicts(&ended), ["ok"; 4]);
}

#[tokio::test]
async fn a_backend_after_stripe_passes() {
    let ended = check(STRIPE).await.exits(0).prints("send keys bare").prints("400 Bad Request");
    assert_eq!(verdicts(&ended), ["ok"; 4]);
}

#[tokio::test]
async fn a_backend_without_deduplication_fails() {
    let ended = check(Ways { remembers_keys: false, ..DRAFT }).await.exits(1);
    assert_eq!(verdicts(&ended), ["FAIL", "FAIL", "FAIL", "ok"]);
}

#[tokio::test]
async fn a_backend_without_a_fingerprint_fails() {
    for ways in [DRAFT, STRIPE] {
        let ended = check(Ways { changed_body: None, ..ways }).await.exits(1);
        assert_eq!(verdicts(&ended), ["ok", "FAIL", "ok", "ok"]);
    }
}

#[tokio::test]
async fn keys_shared_between_users_fail_whatever_the_replies_show() {
    for (ways, returns_ids) in [(DRAFT, true), (DRAFT, false), (STRIPE, true), (STRIPE, false)] {
        let ended = check(Ways { keys_per_user: false, returns_ids, ..ways }).await;
        ended.exits(1).prints("Failed: users.");
    }
}

#[tokio::test]
async fn a_key_that_another_user_can_displace_fails() {
    check(Ways { overwrites_others: true, ..DRAFT }).await.exits(1).prints("Failed: users.");
}

#[tokio::test]
async fn a_check_then_write_race_fails() {
    for ways in [DRAFT, Ways { returns_ids: false, ..STRIPE }] {
        let ended = check(Ways { locks: false, ..ways }).await.exits(1);
        assert_eq!(verdicts(&ended), ["ok", "ok", "FAIL", "ok"]);
    }
}

#[tokio::test]
async fn identical_replies_leave_the_repeat_unsure_unless_replays_are_marked() {
    let ended = check(Ways { returns_ids: false, ..DRAFT }).await.exits(0);
    assert_eq!(verdicts(&ended)[0], "unsure");
    ended.prints("identical replies").prints("not confirmed: repeat");
    assert_eq!(verdicts(&check(Ways { returns_ids: false, ..STRIPE }).await), ["ok"; 4]);
}

#[tokio::test]
async fn identical_replies_do_not_hide_a_backend_without_deduplication() {
    let ended = check(Ways { remembers_keys: false, returns_ids: false, ..DRAFT }).await.exits(1);
    assert_eq!(verdicts(&ended), ["unsure", "FAIL", "unsure", "unsure"]);
}

#[tokio::test]
async fn a_changed_body_that_is_merely_invalid_proves_nothing() {
    let (backend, _) = Ways { invalid: Some("red2"), ..STRIPE }.start().await;
    let red = ["--json", r#"{"colour":"red"}"#];
    let ended = verify(&backend.url(), &red).await.exits(0).prints("--other-json");
    assert_eq!(verdicts(&ended), ["ok", "unsure", "ok", "note"]);
    let flags = [red, ["--other-json", r#"{"colour":"blue"}"#]].concat();
    assert_eq!(verdicts(&verify(&backend.url(), &flags).await)[1], "ok");
}

#[tokio::test]
async fn a_refused_token_is_an_error_that_shows_neither_it_nor_control_characters() {
    let (backend, _) = DRAFT.start().await;
    for flag in ["--token", "--other-token"] {
        let ended = verify(&backend.url(), &[flag, "expired-secret"]).await.exits(1);
        ended.complains(flag).complains(r"401 Unauthorized: \u001b[2J\u202eBearer [token] is bad");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (elsewhere, ledger) = DRAFT.start().await;
    let redirect = Redirect::temporary(&elsewhere.url());
    let backend = Listening::start(Router::new().route("/notes", post(redirect))).await;
    verify(&backend.url(), &USERS).await.exits(1).complains("redirects are not followed");
    assert_eq!(ledger.lock().unwrap().requests, 0);
}

#[tokio::test]
async fn a_silent_or_endless_backend_is_an_error() {
    let router = Router::new()
        .route("/notes/silent", post(std::future::pending::<()>))
        .route("/notes/huge", post(async || vec![b'x'; 5 << 20]));
    let backend = Listening::start(router).await;
    let silent = format!("{}/silent?key=secret", backend.url());
    verify(&silent, &["--timeout", "50ms"]).await.exits(1).complains("timed out");
    verify(&format!("{}/huge", backend.url()), &[]).await.exits(1).complains("larger than 4 MiB");
}

#[tokio::test]
async fn a_wrong_call_sends_nothing() {
    let (backend, ledger) = DRAFT.start().await;
    let url = backend.url();
    for (url, flags, cause) in [
        (url.as_str(), &["--json", "{"][..], "--json is not JSON"),
        (&url, &["--json", "[1]", "--other-json", "[ 1 ]"], "must differ"),
        (&url, &["--token", "Bearer secret"], "the token alone"),
        (&url, &["--token", ""], "--token is empty"),
        (&url, &["--token", "secret", "--other-token", "secret"], "another user"),
        (&url, &["--timeout", "5"], "30s"),
        (&url.replace("//", "//me:secret@"), &[], "password"),
        (&url.replace("http", "ftp"), &[], "http://"),
        ("notes", &[], "cannot read the URL"),
    ] {
        verify(url, flags).await.exits(2).complains(cause);
    }
    assert_eq!(ledger.lock().unwrap().requests, 0);
}

#[tokio::test]
async fn a_failure_exits_1_even_if_nobody_reads_the_report() {
    let (backend, _) = Ways { remembers_keys: false, ..DRAFT }.start().await;
    let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
    drop(reader);
    let ended = Ended::of(sandbox.command(&["verify", &backend.url()]).stdout(writer)).await;
    assert_eq!(ended.exits(1).stderr, "");
}

#[tokio::test]
async fn our_own_server_passes_every_check() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("tokens"), "alice secret-of-alice\nbob secret-of-bob\n").unwrap();
    let server = sandbox.serve(&["--db", "inbox.db", "--tokens", "tokens"]).await;
    let ended = verify(&server.url("/inbox/notes"), &USERS).await.exits(0).prints("Passed.");
    let passes = ended.stdout.lines().filter(|line| line.starts_with("ok ")).count();
    assert_eq!(passes, 8, "{}", ended.stdout);
    server.kill().await;
}

#[tokio::test]
async fn our_server_without_tokens_has_one_tenant_so_users_share_keys() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&["--db", "inbox.db"]).await;
    verify(&server.url("/inbox/notes"), &USERS).await.exits(1).prints("Failed: users.");
    server.kill().await;
}
