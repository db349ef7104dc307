//! Gates and endpoints: a server in trouble is spared, and no one else pays for it.

use sendoff::testing::assert_drained;
use sendoff::{Confirm, Endpoint, Operation, Reason, Reply, State, Until};

use crate::harness::*;

#[tokio::test]
async fn a_dead_server_does_not_get_the_backlog() {
    let device = Device::answered_by(|_| Reply::new(502));
    device.add(puts("n", 2000)).await;
    let first = device.run_for(3 * SECOND).await.attempts;
    assert!((5..=36).contains(&first), "{first} requests in three seconds");
    let later = device.run_for(HOUR).await.attempts;
    assert!((12..=60).contains(&later), "{later} requests in an hour");
    let gates = device.outbox().gates().await.unwrap();
    assert_eq!((&*gates[0].route, gates[0].unfinished), (API, 2000));
    assert!(gates[0].next_probe.unwrap() > device.wall());
}

#[tokio::test]
async fn one_good_probe_opens_the_gate() {
    let device = Device::new();
    device.add(puts("n", 100)).await;
    device.network.set_offline(true);
    device.run_for(HOUR).await;
    device.network.set_offline(false);
    assert_eq!(device.run_for(5 * MINUTE + SECOND).await.delivered, 100);
}

fn failing_the_bad() -> Device {
    Device::answered_by(|request| {
        Reply::new(if body(request).starts_with("bad") { 500 } else { 200 })
    })
}

#[tokio::test]
async fn a_dozen_operations_that_always_fail_starve_no_one_wherever_they_stand() {
    let places: [fn(usize) -> bool; 6] = [
        |at| at < 12,
        |at| at >= 100,
        |at| (50..62).contains(&at),
        |at| !(6..106).contains(&at),
        |at| !(10..110).contains(&at),
        |at| at < 108 && at % 9 == 0,
    ];
    for (case, is_bad) in places.into_iter().enumerate() {
        for concurrency in [1, 8] {
            let device = failing_the_bad();
            let name = |at| format!("{}-{at}", if is_bad(at) { "bad" } else { "good" });
            device.add((0..112).map(|at| put(&name(at)))).await;
            let runner = device.sender().concurrency(concurrency);
            let report = device.rig.run(&runner, Until::drained().within(2 * MINUTE)).await;
            assert_eq!(report.delivered, 100, "case {case}, {concurrency} at once");
        }
    }
}

#[tokio::test]
async fn a_new_operation_does_not_wait_behind_old_failures() {
    let device = failing_the_bad();
    device.add(puts("bad", 12)).await;
    device.run_for(DAY).await;
    device.add([put("good")]).await;
    assert_eq!(device.run_once().await.delivered, 1);
}

#[tokio::test]
async fn probes_come_round_to_an_operation_that_failed_once_among_bad_ones() {
    let device = failing_the_bad();
    device.add(puts("bad", 12)).await;
    device.run_for(DAY).await;
    device.add([put("good")]).await;
    device.network.refuse();
    device.run_for(13 * 5 * MINUTE).await;
    device.is("good", State::Delivered).await;
}

#[tokio::test]
async fn retry_after_closes_the_gate_through_a_restart_and_any_hurry() {
    let mut device = Device::new();
    device.add([post("a")]).await;
    device.network.reply(come_back(429, "600"));
    device.run_once().await;
    device.crash().await;
    device.add([post("b")]).await;
    device.outbox().network_is_back().await.unwrap();
    device.send_now().await.unwrap();
    device.sign_in().await.unwrap();
    assert_eq!(device.run_for(10 * MINUTE - MS).await.attempts, 0);
    assert_eq!(device.wait_left("b", Reason::RetryAfter).await, MS);
    let closed_until = device.outbox().gates().await.unwrap()[0].closed_until;
    assert_eq!(closed_until, Some(device.wall() + MS));
    assert_eq!(device.drain().await.delivered, 2);
}

#[tokio::test]
async fn a_closed_gate_stops_no_other_server_or_account() {
    let device = Device::new();
    device.add([post("a")]).await;
    device.network.reply(come_back(503, "600"));
    device.run_once().await;
    device.add([Operation::post("https://other.test")]).await;
    assert_eq!(device.run_once().await.delivered, 1);

    let bob = device.rig.account("bob");
    bob.enqueue(post("a")).await.unwrap();
    device.rig.run(&bob.runner(device.network.clone()), Until::idle()).await;
    assert_drained(&bob).await;
}

#[tokio::test]
async fn the_network_coming_back_ends_only_the_waits_that_its_absence_caused() {
    let device = Device::new();
    device.add(["offline", "failed"].map(|id| put(id).retry(every(HOUR)))).await;
    device.add([put("delayed").delay(HOUR)]).await;
    device.network.refuse().reply(Reply::new(500));
    device.run_once().await;

    device.outbox().network_is_back().await.unwrap();
    device.run_once().await;
    assert_eq!(device.unfinished().await, ["failed", "delayed"]);
    device.send_now().await.unwrap();
    device.run_once().await;
    assert_eq!(device.unfinished().await, ["delayed"]);
}

#[tokio::test]
async fn the_network_coming_back_opens_a_narrow_gate_at_once() {
    let device = Device::new();
    device.add(puts("n", 50)).await;
    device.network.set_offline(true);
    device.run_for(HOUR).await;
    device.network.set_offline(false);
    device.outbox().network_is_back().await.unwrap();
    assert_eq!(device.run_once().await.delivered, 50);
}

#[tokio::test]
async fn an_endpoint_is_read_at_send_time_so_a_moved_host_strands_nothing() {
    let mut device = Device::new();
    device.outbox().set_endpoint("api", Endpoint::new("https://old.test/v1").unwrap()).unwrap();
    device.add([Operation::post("/../notes?draft=1").endpoint("api").id("a")]).await;
    device.network.refuse();
    device.run_once().await;

    device.crash().await;
    device.drain().await;
    device.waits("a", Reason::NoHandler).await;
    device.outbox().set_endpoint("api", Endpoint::new("https://new.test/v2/").unwrap()).unwrap();
    device.drain().await;
    assert_eq!(device.request(0).url(), "https://old.test/v1/notes?draft=1");
    assert_eq!(device.request(1).url(), "https://new.test/v2/notes?draft=1");
    assert_drained(&device).await;
}

#[tokio::test]
async fn an_operation_has_its_endpoints_promises_unless_it_makes_its_own() {
    let device = Device::answered_by(|_| Reply::new(200));
    let endpoint = Endpoint::new(API).unwrap().dedupe_window(DAY).confirm(Confirm::Echo);
    device.outbox().set_endpoint("api", endpoint.retry(every(HOUR).max_attempts(3))).unwrap();
    let note = |id: &str| Operation::post("/notes").endpoint("api").id(id);
    device.add([note("shared"), note("own").confirm(Confirm::Status)]).await;
    device.drain().await;
    device.is("own", State::Delivered).await;
    assert_eq!(device.waits("shared", Reason::TooManyAttempts).await.attempts, 3);
    assert_eq!(device.clock.elapsed(), 2 * HOUR);
}

#[tokio::test]
async fn bad_operations_at_both_ends_or_one_moment_offline_cost_the_rest_only_seconds() {
    let device = Device::answered_by(|request| {
        Reply::new(if key(request).starts_with("bad") { 500 } else { 200 })
    });
    let ids = (0..42).map(|n| format!("{}{n}", if (6..36).contains(&n) { "good" } else { "bad" }));
    device.add(ids.map(|id| put(&id))).await;
    let runner = device.sender().concurrency(1);
    device.rig.run(&runner, Until::stopped().within(15 * SECOND)).await;
    assert_eq!(device.status().await.unwrap().delivered, 30);

    device.rig.run(&runner, Until::stopped().within(HOUR)).await;
    device.add([put("new")]).await;
    device.network.refuse();
    device.rig.run(&runner, Until::stopped().within(15 * SECOND)).await;
    assert_eq!(device.is("new", State::Delivered).await.attempts, 2);
}
