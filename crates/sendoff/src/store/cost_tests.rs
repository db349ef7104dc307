//! Everyday calls cost the same behind any backlog. The cost is counted in SQLite's steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::Executor;
use crate::guard::lock;
use crate::testing::Rig;
use crate::{Conditions, IfQueued, Operation, Outcome, Query, State, Until};

const HOUR: Duration = Duration::from_secs(3600);

/// The steps of each everyday call, behind `size` operations made by `backlog`.
async fn costs(size: usize, backlog: fn(usize) -> Operation) -> Vec<(&'static str, u64)> {
    let rig = Rig::with(|builder| builder.scheduler(|_| {}));
    let account = rig.account("alice");
    let runner = account
        .runner_without_transport()
        .concurrency(1)
        .handler("fine", |_| async { Outcome::delivered() })
        .handler("refused", |_| async { Outcome::rejected("no") })
        .handler("down", |_| async { Outcome::unreachable("down") })
        .handler("busy", |_| async { Outcome::retry("busy").retry_after(HOUR) });
    account.enqueue(Operation::kind("refused").id("held").lane("stuck")).await.unwrap();
    account.enqueue_all((0..size).map(backlog)).await.unwrap();
    rig.run(&runner, Until::idle()).await;

    let steps = Arc::new(AtomicU64::new(0));
    if let Executor::Inline(worker) = &mut *lock(&account.store().executor) {
        let steps = steps.clone();
        let count = move || steps.fetch_add(1, Ordering::Relaxed) == u64::MAX;
        worker.db.progress_handler(1, Some(count)).unwrap();
    }
    let mut costs = Vec::new();
    let mut note = |call| costs.push((call, steps.swap(0, Ordering::Relaxed)));

    rig.outbox().sweep().await.unwrap();
    note("the sweep at open");
    let write =
        Operation::kind("fine").lane("free").subject("new").unique("new", IfQueued::Replace);
    account.enqueue(write).await.unwrap();
    note("enqueue");
    rig.outbox().status().await.unwrap();
    note("status");
    assert_eq!(account.list(Query::new().subject("new")).await.unwrap().len(), 1);
    note("list by subject");
    assert_eq!(account.list(Query::new().state(State::Held)).await.unwrap().len(), 1);
    note("list held");
    assert_eq!(rig.run(&runner, Until::idle()).await.delivered, 1);
    note("sending one");
    account.enqueue(backlog(size)).await.unwrap();
    note("enqueue onto the backlog");
    costs
}

#[tokio::test]
async fn everyday_calls_take_the_same_steps_behind_any_backlog() {
    type Backlog = fn(usize) -> Operation;
    let backlogs: [(&str, Backlog); 8] = [
        ("lane", |_| Operation::kind("fine").lane("stuck")),
        ("dependency", |_| Operation::kind("fine").after("held")),
        ("delay", |_| Operation::kind("fine").delay(HOUR)),
        ("condition", |_| Operation::kind("fine").needs(Conditions::CHARGING)),
        ("closed gate", |_| Operation::kind("busy")),
        ("narrow gate", |_| Operation::kind("down")),
        ("no handler", |_| Operation::kind("unknown")),
        ("receipts", |index| Operation::kind("fine").subject(index.to_string())),
    ];
    for (name, backlog) in backlogs {
        let (few, many) = (costs(10, backlog).await, costs(3000, backlog).await);
        for ((call, few), (_, many)) in few.into_iter().zip(many) {
            assert!(
                few > 0 && many <= few + few / 10,
                "{call} behind {name}: {few} steps, then {many}"
            );
        }
    }
}
