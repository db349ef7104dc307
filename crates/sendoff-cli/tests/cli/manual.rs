//! The `console` blocks of docs/cli.md are one sitting at a shell, and print what they show.

use crate::harness::Sandbox;

/// Spacing aside, since a column's width follows the length of the port.
fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

#[tokio::test]
async fn the_commands_of_the_reference_print_what_it_shows() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&["--db", "inbox.db"]).await;
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md");
    let page = std::fs::read_to_string(page).unwrap();
    let page = page.replace("127.0.0.1:8080", &server.address.to_string()).replace("\\\n", "");
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("console"));
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() > 10);
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let ended = sandbox.shell(command).await;
        assert!(matches!(ended.code, Some(0 | 3 | 4)), "{command}\n{ended:?}");
        assert!(words(&ended.stdout) == words(shown), "{command}\nprinted:\n{}", ended.stdout);
    }
}
