//! Export and import, as JSON Lines.

use std::io::Cursor;

use sendoff::{
    Binding, Conditions, ErrorKind, IfQueued, Operation, Pick, Place, Query, Reason, Reply,
};

use crate::harness::*;

const LINE: &str = r#"{"method":"post","url":"https://api.test/notes""#;

async fn import(device: &Device, text: impl Into<Vec<u8>>) -> sendoff::Result<u64> {
    device.outbox().import(Cursor::new(text.into()), "alice").await
}

async fn export(device: &Device) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    device.outbox().export(file.reopen().unwrap()).await.unwrap();
    std::fs::read_to_string(file).unwrap()
}

async fn moved(old: &Device) -> Device {
    let new = Device::new();
    new.clock.advance(old.clock.elapsed());
    import(&new, export(old).await).await.unwrap();
    new
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_requests_with_exact_numbers() {
    let json = r#"{"n": 12345678901234567890.10, "e": 1E+400}"#;
    let lines = [format!(r#"{LINE},"id":"a","json":{json}}}"#), format!(r#"{LINE},"id":"b"}}"#)];
    for text in [lines.join("\n") + "\n", format!("\u{feff}\r\n{}", lines.join("\r\n \r\n"))] {
        let device = Device::new();
        assert_eq!(import(&device, text).await.unwrap(), 2);
        device.drain().await;
        assert_eq!(device.sent(), ["a", "b"]);
        assert_eq!((device.request(0).method(), body(&device.request(0))), ("POST", json));
    }
}

#[tokio::test]
async fn an_error_names_its_line_and_nothing_is_imported() {
    let keys = [
        (r#","lnae":"l"}"#, "lnae"),
        (r#","delay":"soon"}"#, "soon"),
        (r#","json":1,"data":"x"}"#, "only one"),
        (r#","unique":"k"}"#, "if_queued"),
        (r#","needs":["wifi"]}"#, "unmetered"),
        (r#","headers":{"Cookie":"x"}}"#, "credentials"),
        (r#"} {}"#, "trailing"),
        ("", "EOF"),
    ];
    let mut cases =
        keys.map(|(rest, words)| (format!("{LINE}{rest}").into_bytes(), words)).to_vec();
    cases.extend([(b"[]".to_vec(), "object"), (b"\xff\xfe{\0".to_vec(), "UTF-8")]);
    let device = Device::new();
    for (line, words) in cases {
        let result = import(&device, [format!("{LINE}}}\n\n").into_bytes(), line].concat()).await;
        assert_refused(result.clone(), ErrorKind::Invalid, "line 3");
        assert_refused(result, ErrorKind::Invalid, words);
    }
    assert_eq!(device.outbox().status().await.unwrap().unfinished(), 0);
}

#[tokio::test]
async fn an_export_reads_back_with_ids_order_marks_and_reasons() {
    let old = Device::new();
    old.add([post("unknown").lane("l"), post("marked").dedupe_window(DAY), post("done")]).await;
    old.network.lose_reply().lose_reply();
    old.run_once().await;
    old.clock.advance(HOUR);
    let save = |id: &str| put(id).unique("k", IfQueued::Replace).subject("note/7").version(2);
    old.add([
        post("behind").lane("l").priority(3),
        save("needed").delay(HOUR).body([0xff, 0]),
        put("dependant").after("needed").after("done").needs(Conditions::CHARGING),
        save("newer"),
        Operation::kind("upload").id("own").header("x", "y"),
    ])
    .await;
    old.rig.account("bob").enqueue(post("bobs")).await.unwrap();

    let new = moved(&old).await;
    let summary = async |device: &Device| {
        let all = device.outbox().list(Query::new()).await.unwrap().into_iter();
        Vec::from_iter(
            all.map(|one| (one.account, one.id, one.reason, one.maybe_applied, one.until)),
        )
    };
    assert_eq!(summary(&new).await, summary(&old).await);
    assert_eq!(export(&new).await, export(&old).await);
    new.drain().await;
    assert_eq!(new.sent(), ["marked", "needed", "newer"]);
    assert_eq!(new.request(0).header("sendoff-age"), Some("3600"));
    assert_eq!(new.request(1).body(), [0xff, 0]);
}

#[tokio::test]
async fn an_export_carries_what_its_bindings_need_from_receipts() {
    let old = Device::new();
    let id = Binding::from_reply("create", Pick::json("/id"), Place::PathSegment(1));
    let etag = Binding::from_lane(Pick::header("etag"), Place::header("if-match"), "none");
    old.add([post("create").lane("l"), put("edit").lane("l").bind(id).bind(etag).delay(HOUR)])
        .await;
    old.add([post("dropped"), put("orphan").after("dropped")]).await;
    old.discard("dropped").await.unwrap();
    old.network.reply(Reply::new(201).with_header("etag", "e1").with_body(r#"{"id":42}"#));
    old.run_once().await;

    let new = moved(&old).await;
    new.drain().await;
    assert_eq!(new.request(0).url(), format!("{API}/notes/42"));
    assert_eq!(new.request(0).header("if-match"), Some("e1"));
    new.waits("orphan", Reason::DependencyFailed).await;
}

#[tokio::test]
async fn importing_one_export_twice_adds_nothing() {
    let old = Device::new();
    old.add([put("a").delay(HOUR), put("b").after("a")]).await;
    let new = moved(&old).await;
    import(&new, export(&old).await).await.unwrap();
    assert_eq!(new.unfinished().await, ["a", "b"]);
}

#[tokio::test]
async fn an_operation_written_as_json_is_the_same_operation() {
    let device = Device::new();
    let operation = post("a").json(&[1.5]).lane("notes").header("X-App", "1").dedupe_window(DAY);
    let line = operation.to_json().unwrap();
    device.add([operation, sendoff::Operation::from_json(&line).unwrap()]).await;
    assert_eq!(device.unfinished().await, ["a"]);
    assert!(
        post("a").header("cookie", "x").to_json().unwrap_err().to_string().contains("credentials")
    );
}

#[tokio::test]
async fn a_refused_import_stores_nothing_and_spares_the_writes_around_it() {
    let folder = tempfile::tempdir().unwrap();
    let outbox = sendoff::Outbox::open(folder.path().join("queue.db")).unwrap();
    let account = outbox.account("alice");
    // The app holds the write lock, so that all four calls are waiting when the store gets it.
    let app = rusqlite::Connection::open(outbox.path()).unwrap();
    app.execute_batch("BEGIN IMMEDIATE").unwrap();
    let line = |id| format!("{LINE},\"id\":\"{id}\"}}\n");
    let (first, refused, second, imported, ()) = tokio::join!(
        biased;
        account.enqueue(Operation::kind("note").id("first")),
        outbox.import(Cursor::new(line("undone") + "not JSON"), "alice"),
        account.enqueue(Operation::kind("note").id("second")),
        outbox.import(Cursor::new(line("third")), "alice"),
        async { app.execute_batch("COMMIT").unwrap() },
    );
    assert!(first.is_ok() && second.is_ok());
    assert_eq!((refused.unwrap_err().kind(), imported.unwrap()), (ErrorKind::Invalid, 1));
    let stored = account.list(Query::new()).await.unwrap();
    assert_eq!(
        stored.iter().map(|info| &info.id).collect::<Vec<_>>(),
        ["first", "second", "third"]
    );
    assert_eq!(account.status().await.unwrap().queued, 3);
}
