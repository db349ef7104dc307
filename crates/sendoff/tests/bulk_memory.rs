//! SQLite's memory does not grow with the pages that a bulk change touches. Its heap limit holds for
//! a whole process, so this test has a program of its own.

use std::io::Cursor;

use sendoff::{Outbox, Outcome, Unsent, Until};

/// Operations whose long ids are spread over the whole index of ids.
fn scattered(numbers: std::ops::Range<u32>) -> Cursor<String> {
    let line = |n: u32| format!("{{\"kind\": \"note\", \"id\": \"{:0250}\"}}\n", n.reverse_bits());
    Cursor::new(numbers.map(line).collect())
}

#[tokio::test]
async fn changes_that_touch_a_whole_large_store_stay_within_the_page_cache() {
    let folder = tempfile::tempdir().unwrap();
    let outbox = Outbox::open(folder.path().join("queue.db")).unwrap();
    outbox.import(scattered(0..20_000), "alice").await.unwrap();

    let db = rusqlite::Connection::open_in_memory().unwrap();
    let limit: u32 =
        db.query_row("PRAGMA hard_heap_limit = 4000000", [], |row| row.get(0)).unwrap();
    assert_eq!(limit, 4_000_000);
    assert_eq!(outbox.import(scattered(20_000..25_000), "alice").await.unwrap(), 5000);

    let alice = outbox.account("alice");
    let runner =
        alice.runner_without_transport().handler("note", |_| async { Outcome::rejected("no") });
    runner.run(Until::idle()).await.unwrap();
    assert_eq!(alice.retry_all().await.unwrap(), 25_000);
    assert_eq!(alice.sign_out(Unsent::Discard).await.unwrap().unsent, 25_000);
}
