//! The ways out of `held`, receipts, and moving work to another store.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::client::{Scripted, Seen};
use crate::harness::{Ended, Sandbox};

/// Held: `refused`, with `behind` in its lane, and `unknown`, with the dependant `after`.
async fn troubled() -> (Sandbox, Scripted) {
    let (sandbox, server) = (Sandbox::new(), Scripted::by_path().await);
    let url = |status| format!("{}/{status}", server.origin);
    let lines = [
        json!({ "method": "POST", "url": url(422), "id": "refused", "lane": "l" }),
        json!({ "method": "POST", "url": url(200), "id": "behind", "lane": "l", "data": "\u{202e}" }),
        json!({ "method": "POST", "url": url(500), "id": "unknown" }),
        json!({ "method": "POST", "url": url(200), "id": "after", "after": ["unknown"] }),
    ];
    sandbox.import(lines).await;
    sandbox.sendoff("run").await.exits(4);
    (sandbox, server)
}

async fn standing(sandbox: &Sandbox, flags: &str) -> Value {
    let listed = sandbox.objects(&format!("list {flags}")).await;
    listed.iter().map(|one| json!([one["id"], one["reason"], one["maybe_applied"]])).collect()
}

#[tokio::test]
async fn retry_all_leaves_an_unknown_outcome_to_be_named() {
    let (sandbox, _server) = troubled().await;
    sandbox.sendoff("retry --all").await.exits(0).prints("queued 1 operation").prints("left 1");
    assert_eq!(sandbox.ids("list --state held").await, ["unknown"]);
    let ended = sandbox.sendoff("retry behind absent unknown").await.exits(1);
    ended.complains("not held").complains("absent").prints("unknown: queued again");
    assert_eq!(sandbox.object("show unknown").await["maybe_applied"], false);
    sandbox.sendoff("retry").await.exits(2);
    sandbox.sendoff("retry --all unknown").await.exits(2);
}

#[tokio::test]
async fn discard_frees_a_lane_holds_dependants_and_says_what_may_have_been_applied() {
    let (sandbox, _server) = troubled().await;
    let said = sandbox.ok("discard refused unknown refused").await;
    assert_eq!(said, "refused: discarded\nunknown: discarded, but it may have been applied");
    let left = json!([["behind", "ready", false], ["after", "dependency-failed", false]]);
    assert_eq!(standing(&sandbox, "").await, left);
}

#[tokio::test]
async fn a_resolution_takes_the_place_in_the_lane_and_a_mark_frees_dependants() {
    let (sandbox, server) = troubled().await;
    let resolve = format!("resolve refused PUT {}/200 --id fixed", server.origin);
    assert_eq!(sandbox.ok(&resolve).await, "fixed");
    sandbox.ok("mark-delivered unknown").await;
    sandbox.ok("run --concurrency 1").await;
    assert_eq!(server.headers("idempotency-key")[2..], ["\"fixed\"", "\"behind\"", "\"after\""]);
    assert_eq!(sandbox.object("show refused").await["superseded_by"], "fixed");
}

#[tokio::test]
async fn an_id_that_two_accounts_share_needs_the_account() {
    let sandbox = Sandbox::new();
    let line = |account| json!({ "kind": "k", "id": "x", "held": "conflict", "account": account });
    sandbox.import([line("alice"), line("bob")]).await;
    for verb in ["show", "retry", "discard", "mark-delivered", "lookup"] {
        sandbox.sendoff(&format!("{verb} x")).await.exits(1).complains("give --account");
    }
    sandbox.ok("discard x --account bob").await;
    assert_eq!(sandbox.object("list").await["account"], "alice");
}

#[tokio::test]
async fn the_advice_can_be_pasted_whatever_the_names_hold() {
    let (sandbox, id) = (Sandbox::new(), "-it's \"$(touch oops)\" `touch oops`; \\ !*");
    let line = json!({ "kind": "k", "id": id, "held": "rejected", "account": "-é b" });
    sandbox.write("in.jsonl", line.to_string());
    sandbox.ok("import in.jsonl --db 'my $store.db'").await;
    let listing = sandbox.ok("list --db 'my $store.db'").await;
    let advice = listing.lines().find_map(|line| line.trim().strip_prefix("give it up")).unwrap();
    sandbox.shell(advice).await.exits(0).prints(&format!("{id}: discarded"));
    assert!(!sandbox.path("oops").exists());
}

#[tokio::test]
async fn lookup_ends_what_the_server_has_and_leaves_the_rest_held() {
    let sandbox = Sandbox::new();
    sandbox.write("tokens", "alice alices-token");
    let receiver = sandbox.serve(&["--db", "inbox.db", "--tokens", "tokens"]).await;
    let address = receiver.address;
    let relay = Scripted::start(move |seen: Seen| async move {
        match (seen.method.as_str(), &*seen.body) {
            ("GET", _) => return Ok(seen.forward(address).await),
            (_, b"arrives") => drop(seen.forward(address).await),
            _ => {}
        }
        Err(StatusCode::BAD_GATEWAY)
    });
    let relay = relay.await;
    for id in ["arrives", "lost"] {
        sandbox.ok(&format!("add POST {}/inbox/notes --id {id} --data {id}", relay.origin)).await;
    }
    let token = "--token-command 'echo alices-token'";
    sandbox.sendoff(&format!("run {token}")).await.exits(4).prints("sendoff lookup arrives");
    sandbox.sendoff("lookup arrives").await.exits(1).complains("401");
    let ended = sandbox.sendoff(&format!("lookup arrives lost {token}")).await;
    ended.exits(4).prints("arrives: the server has it").prints("lost: still held");
    assert_eq!(standing(&sandbox, "").await, json!([["lost", "outcome-unknown", true]]));
    assert_eq!(sandbox.object("show arrives").await["reply"]["body"], r#"{"seq":1}"#);
}

#[tokio::test]
async fn a_cursor_moves_only_past_receipts_that_were_written_out() {
    let (sandbox, _server) = troubled().await;
    sandbox.ok("discard refused").await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Ended::of(sandbox.call("receipts --cursor c").stdout(writer)).await.exits(0);
    assert_eq!(sandbox.ids("receipts --cursor c").await, ["refused"]);
    sandbox.sendoff("run").await.exits(4);
    assert_eq!(sandbox.ids("receipts --cursor c").await, ["behind"]);
    assert_eq!(sandbox.ok("receipts --cursor c").await, "");
    assert_eq!(sandbox.ids("receipts --after 1").await, ["behind"]);
    sandbox.ok("receipts --remove-cursor c").await;
    assert_eq!(sandbox.ids("receipts --cursor c").await, ["refused", "behind"]);
}

#[tokio::test]
async fn export_then_import_keeps_ids_order_marks_and_bytes() {
    let (sandbox, server) = troubled().await;
    sandbox.shell("sendoff export | sendoff import - --db other.db").await.exits(0);
    let expected = json!([
        ["refused", "rejected", false],
        ["behind", "lane", false],
        ["unknown", "outcome-unknown", true],
        ["after", "dependency", false],
    ]);
    assert_eq!(standing(&sandbox, "").await, expected);
    assert_eq!(standing(&sandbox, "--db other.db").await, expected);
    sandbox.ok("discard refused --db other.db").await;
    sandbox.sendoff("run --db other.db").await.exits(4);
    assert_eq!(server.seen()[2..].iter().map(|seen| &seen.body).collect::<Vec<_>>(), ["\u{202e}"]);
}
