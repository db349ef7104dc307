//! `add` and `import`: what is given is what is sent, and what is wrong is refused with its cause.

use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::client::Scripted;
use crate::harness::{Ended, Sandbox, patiently};

const URL: &str = "http://127.0.0.1/never-sent";

#[tokio::test]
async fn add_sends_nothing_and_run_sends_the_bytes_as_given() {
    let (sandbox, server) = (Sandbox::new(), Scripted::by_path().await);
    let (url, text) = (&server.origin, r#" { "b": 1.10,  "a": 1e400 } "#);
    sandbox.write("raw", b"\xef\xbb\xbf\x00\xff\r\n");
    sandbox.write("marked.json", "\u{feff}[1,\r\n2]\r\n");
    let id = sandbox.ok(&format!("add post {url}/a?q=1 --json '{text}' -H 'X-A:  b:c'")).await;
    sandbox.ok(&format!("add PUT {url} --data @raw --id k --bare-key")).await;
    sandbox.ok(&format!("add PUT {url} --json @marked.json -H 'Content-Type: a/b+json'")).await;
    sandbox.shell(&format!("printf -- -1 | sendoff add PUT {url} --json @-")).await.exits(0);
    assert!(server.seen().is_empty());

    sandbox.ok("run --concurrency 1").await;
    let seen = server.seen();
    let bodies: Vec<&[u8]> = seen.iter().map(|seen| &*seen.body).collect();
    assert_eq!(bodies, [text.as_bytes(), b"\xef\xbb\xbf\x00\xff\r\n", b"[1,\r\n2]\r\n", b"-1"]);
    assert_eq!(server.headers("content-type")[..3], ["application/json", "", "a/b+json"]);
    assert_eq!(server.headers("idempotency-key")[..2], [format!("\"{id}\""), "k".into()]);
    assert_eq!(format!("{} {}", seen[0].method, seen[0].uri), "POST /a?q=1");
    assert_eq!(seen[0].header("x-a"), "b:c");
}

#[tokio::test]
async fn every_flag_of_add_reaches_the_operation() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("add POST {URL} --id first --account bob")).await;
    let flags = "--id second --account bob --subject s --lane l --after first --priority -5 \
                 --dedupe-window 24h --confirm echo --max-attempts 3 --unique u --if-queued";
    sandbox.ok(&format!("add POST {URL} {flags} keep")).await;
    let exported = sandbox.ok("export").await;
    let second: serde_json::Value = serde_json::from_str(exported.lines().nth(1).unwrap()).unwrap();
    let expected = json!({
        "id": "second", "account": "bob", "method": "POST", "url": URL, "subject": "s", "lane": "l",
        "unique": "u", "if_queued": "append", "after": ["first"], "priority": -5,
        "dedupe_window": "1day", "confirm": "echo", "max_attempts": 3,
    });
    assert_eq!(second, expected);

    let unique = format!("add POST {URL} --account bob --unique u --if-queued");
    assert_eq!(sandbox.ok(&format!("{unique} keep")).await, "second");
    assert_eq!(sandbox.ok(&format!("{unique} replace --id third")).await, "third");
    assert_eq!(sandbox.ids("list").await, ["first", "third"]);
}

#[tokio::test]
async fn the_same_id_again_is_a_no_op_and_other_content_an_error() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        assert_eq!(sandbox.ok(&format!("add POST {URL} --id a --json 1")).await, "a");
    }
    sandbox.import([json!({ "method": "POST", "url": URL, "id": "a", "json": 1 })]).await;
    sandbox.sendoff(&format!("add POST {URL} --id a --json 2")).await.exits(1).complains("\"a\"");
    assert_eq!(sandbox.ids("list").await, ["a"]);
}

#[tokio::test]
async fn a_bad_add_names_its_cause_keeps_secrets_and_stores_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.json", "{\n\"a\":");
    sandbox.write("wide.json", b"\xff\xfe1\x00");
    for (rest, code, cause) in [
        ("-H 'Authorization: Bearer hunter2'", 2, "--token-command"),
        ("-H 'cookie: hunter2'", 2, "--token-command"),
        ("-H 'Authorization hunter2'", 2, "Name: value"),
        ("--json '{hunter2'", 2, "not valid JSON"),
        ("--json @cut.json", 1, "line 2"),
        ("--json @wide.json", 1, "UTF-8"),
        ("--data @absent", 1, "cannot read absent"),
        ("--data @/dev/zero", 1, "over the limit"),
        ("--json 1 --data 1", 2, "--data"),
        ("--delay 5", 2, "--delay"),
        ("--unique u", 2, "--if-queued"),
        ("--confirm maybe", 2, "echo"),
        ("--max-attempts 0", 2, "--max-attempts"),
        ("--id é", 2, "ASCII"),
        ("--after absent", 1, "absent"),
    ] {
        let ended = sandbox.sendoff(&format!("add POST {URL} {rest}")).await;
        assert!(!ended.stderr.contains("hunter2") && ended.stdout.is_empty(), "{ended:?}");
        ended.exits(code).complains(cause);
    }
    sandbox.sendoff("add POST example.com/notes").await.exits(2).complains("http://");
    assert_eq!(sandbox.ok("list").await, "");
}

#[tokio::test]
async fn import_takes_a_file_as_windows_saves_it() {
    let sandbox = Sandbox::new();
    let line = |id| format!(r#"{{"method":"post","url":"{URL}","id":"{id}","json":[0.10]}}"#);
    sandbox.write("in.jsonl", format!("\u{feff}{}\r\n\r\n{}", line("a"), line("b")));
    assert_eq!(sandbox.ok("import in.jsonl --account bob").await, "imported 2 operations");
    assert_eq!(sandbox.ids("list --account bob").await, ["a", "b"]);
    assert_eq!(sandbox.ok("export").await.matches("[0.10]").count(), 2);
}

#[tokio::test]
async fn import_is_all_or_nothing_and_names_the_line() {
    let sandbox = Sandbox::new();
    let good = json!({ "method": "POST", "url": URL });
    for (bad, cause) in [
        (json!({ "method": "POST", "url": URL, "lanes": "a" }), "lanes"),
        (json!({ "method": "POST", "url": URL, "headers": { "Cookie": "a" } }), "--token-command"),
    ] {
        sandbox.write("in.jsonl", format!("{good}\n\n{bad}\n"));
        let piped = sandbox.shell("cat in.jsonl | sendoff import -").await;
        piped.exits(1).complains("line 3").complains(cause);
    }
    sandbox.sendoff("import /dev/zero").await.exits(1).complains("line 1: it is over the limit");
    assert_eq!(sandbox.ok("list").await, "");
}

#[tokio::test]
async fn a_slow_pipe_into_import_holds_no_lock() {
    let sandbox = Sandbox::new();
    let mut import = sandbox.call("import -").stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = import.stdin.take().unwrap();
    // More than a pipe holds, so the import is known to be reading when this write ends.
    let line = json!({ "method": "POST", "url": URL, "id": "slow", "data": "x".repeat(1 << 20) });
    patiently(pipe.write_all(format!("{line}\n").as_bytes())).await.unwrap();
    Ended::of(&mut sandbox.call(&format!("add POST {URL} --id quick"))).await.exits(0);
    drop(pipe);
    assert!(patiently(import.wait()).await.unwrap().success());
    assert_eq!(sandbox.ids("list").await, ["quick", "slow"]);
}

#[tokio::test]
async fn list_pages_through_a_backlog_in_enqueue_order() {
    let sandbox = Sandbox::new();
    let ids: Vec<_> = (0..2001).map(|n| n.to_string()).collect();
    let line = |(n, id): (usize, _)| {
        let (account, subject) = (["a", "b"][n % 2], (n % 1000).to_string());
        json!({ "method": "PUT", "url": URL, "id": id, "account": account, "subject": subject })
    };
    sandbox.import(ids.iter().enumerate().map(line)).await;
    assert_eq!(sandbox.ids("list").await, ids);
    assert_eq!(sandbox.ids("list --account b").await.len(), 1000);
    assert_eq!(sandbox.ids("list --subject 0").await, ["0", "1000", "2000"]);
    assert_eq!(sandbox.ok("list").await.lines().count(), 2002);
    sandbox.sendoff("list --state stuck").await.exits(2).complains("queued, sending, held");
}
