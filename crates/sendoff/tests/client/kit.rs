//! The test kit's own promises, beyond what every other test relies on.

use futures_util::FutureExt as _;
use sendoff::testing::{ManualClock, assert_drained, assert_state};
use sendoff::{Clock, Operation, Reply, State};

use crate::harness::*;

async fn lane_behind_a_refusal() -> Device {
    let device = Device::new();
    device.add(["a", "b"].map(|id| post(id).lane("l"))).await;
    device.network.reply(Reply::new(422));
    device.drain().await;
    device
}

#[tokio::test]
#[should_panic = "(2 unfinished):\n  a: held, rejected, POST https://api.test/notes, attempts: 1"]
async fn a_failed_assertion_about_one_operation_prints_the_queue() {
    assert_state(&*lane_behind_a_refusal().await, "b", State::Delivered).await;
}

#[tokio::test]
#[should_panic = "b: queued, lane, behind a"]
async fn a_failed_assertion_about_the_account_prints_the_queue() {
    assert_drained(&*lane_behind_a_refusal().await).await;
}

#[test]
fn the_clock_advances_to_the_next_sleeper_that_still_sleeps() {
    let clock = ManualClock::new();
    let [mut dropped, mut kept] = [MINUTE, HOUR].map(|time| Box::pin(clock.sleep(time)));
    assert_eq!(((&mut dropped).now_or_never(), (&mut kept).now_or_never()), (None, None));
    drop(dropped);
    assert_eq!((clock.advance_to_next(), clock.advance_to_next()), (Some(HOUR), None));
    assert_eq!(kept.now_or_never(), Some(()));
    clock.reboot(DAY);
    assert_eq!((clock.now().uptime().as_secs(), clock.elapsed()), (0, DAY + HOUR));
}

#[tokio::test]
async fn no_two_rigs_or_restarts_make_the_same_id() {
    let (mut one, other) = (Device::new(), Device::new());
    let id = async |device: &Device| device.enqueue(Operation::post(API)).await.unwrap();
    let before = [id(&one).await, id(&other).await];
    one.crash().await;
    assert!(before[0] != before[1] && !before.contains(&id(&one).await));
}
