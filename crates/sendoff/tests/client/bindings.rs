//! Values from earlier replies stay data, and are resolved once.

use sendoff::{Binding, IfQueued, Operation, Pick, Place, Reason, Reply, State, Until};

use crate::harness::*;
use crate::server::Notes;

/// Sends `edit`, with `/id` of the reply `created` bound to `place`.
async fn bound(created: &str, edit: Operation, place: Place) -> Device {
    let device = Device::new();
    device
        .add([post("create"), edit.bind(Binding::from_reply("create", Pick::json("/id"), place))])
        .await;
    device.network.reply(Reply::new(201).with_body(created));
    device.drain().await;
    device
}

fn etag() -> Binding {
    Binding::from_lane(Pick::header("ETag"), Place::header("If-Match"), "1")
}

#[tokio::test]
async fn a_bound_value_fills_exactly_one_path_segment() {
    let cases = [
        (r#""../x""#, "..%2Fx"),
        (r#""a?b#c""#, "a%3Fb%23c"),
        (r#""%2e%2e""#, "%252e%252e"),
        (r#""a\\ é""#, "a%5C%20%C3%A9"),
        ("12345678901234567890123", "12345678901234567890123"),
    ];
    for (id, segment) in cases {
        let edit = Operation::put(format!("{API}/notes/_/text?from=/a"));
        let device = bound(&format!(r#"{{"id":{id}}}"#), edit, Place::PathSegment(1)).await;
        assert_eq!(device.request(1).url(), format!("{API}/notes/{segment}/text?from=/a"));
    }
}

#[tokio::test]
async fn a_value_that_is_missing_or_cannot_stay_data_holds_the_operation() {
    let path = [r#"{"id":".."}"#, r#"{"id":"."}"#, r#"{"id":""}"#, r#"{"id":[1]}"#];
    let missing = [r#"{"id":null}"#, "{}", "<html>"];
    let mut cases: Vec<_> =
        path.into_iter().chain(missing).map(|reply| (reply, Place::PathSegment(1))).collect();
    cases.push((r#"{"id":"x\r\nHost: elsewhere"}"#, Place::header("x-note")));
    for (reply, place) in cases {
        let device = bound(reply, put("edit"), place).await;
        assert_says(&device.waits("edit", Reason::DependencyFailed).await.cause.unwrap(), "/id");
        assert_eq!(device.sent(), ["create"], "{reply}");
    }
}

#[tokio::test]
async fn a_bound_json_value_keeps_its_digits_and_every_other_byte_stays() {
    let edit = put("edit").body(r#"{ "z": 1.10, "note": null, "text": "{id} $id /id" }"#);
    let device = bound(r#"{"id": 9007199254740993.000}"#, edit, Place::json("/note")).await;
    let expected = r#"{ "z": 1.10, "note": 9007199254740993.000, "text": "{id} $id /id" }"#;
    assert_eq!(body(&device.request(1)), expected);
}

#[tokio::test]
async fn a_lane_binding_falls_back_until_the_lane_has_a_reply_with_the_value() {
    let device = Device::new();
    device.add(["a", "b", "c"].map(|id| put(id).lane("l").bind(etag()))).await;
    device.network.reply(Reply::new(200).with_header("etag", "\"x\""));
    device.drain().await;
    let requests = device.network.requests();
    let bases: Vec<_> = requests.iter().map(|one| one.header("if-match").unwrap()).collect();
    assert_eq!(bases, ["1", "\"x\"", "1"]);
}

#[tokio::test]
async fn a_dependant_binds_from_the_operation_that_resolved_its_dependency() {
    let device = Device::new();
    let binding = Binding::from_reply("create", Pick::json("/id"), Place::PathSegment(1));
    device.add([post("create"), put("edit").bind(binding)]).await;
    device.network.reply(Reply::new(422)).reply(Reply::new(201).with_body(r#"{"id":42}"#));
    device.drain().await;
    device.resolve("create", post("fixed")).await.unwrap();
    device.drain().await;
    assert_eq!(device.request(2).url(), format!("{API}/notes/42"));
}

#[tokio::test]
async fn edits_use_the_servers_id_after_a_kill_that_follows_the_create() {
    let (server, mut device) = Notes::start().await;
    device.add([server.create("earlier")]).await;
    device.drain().await;
    let id = Binding::from_reply("create", Pick::json("/id"), Place::PathSegment(1));
    let edits = ["e1", "e2"].map(|edit| server.edit("_", edit).bind(id.clone()).bind(etag()));
    device.add([server.create("create")].into_iter().chain(edits).map(|one| one.lane("l"))).await;
    device.crash_at(device.network.pass().hold_request()).await;
    device.is("create", State::Delivered).await;
    device.drain().await;
    assert_eq!(server.texts().await, ["earlier", "e2"]);
}

#[tokio::test]
async fn five_quick_saves_on_a_slow_link_never_conflict_with_themselves() {
    let (server, device) = Notes::start().await;
    device.add([server.create("create").lane("l")]).await;
    device.drain().await;
    let save = |id| server.edit("1", id).lane("l").unique("n", IfQueued::Replace).bind(etag());
    let first = device.network.hold_reply();
    let second = device.network.lose_reply().hold_reply();
    let saves = async {
        device.add([save("v1")]).await;
        first.reached().await;
        device.add([save("v2"), save("v3")]).await;
        first.release();
        second.reached().await;
        device.add([save("v4"), save("v5")]).await;
        second.release();
        device.ended("v5").await.unwrap();
    };
    let runner = device.sender();
    device.clock.fast_forward(during(runner.run(Until::stopped()), saves)).await;
    assert_eq!(server.texts().await, ["v5"]);
    let requests = device.network.requests();
    let sent: Vec<_> =
        requests[1..].iter().map(|one| (body(one), one.header("if-match").unwrap())).collect();
    assert_eq!(sent, [("v1", "1"), ("v3", "2"), ("v3", "2"), ("v5", "3")]);
}
