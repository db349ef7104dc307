//! The whole push flow against `sendoff serve`: a vendor SDK that is slow to start, a backup
//! channel, a logout and a second account. `scripts/test-examples` runs it.
//!
//! ```text
//! printf 'alice alice-token\nbob bob-token\n' > tokens.txt
//! sendoff serve --listen 127.0.0.1:8080 --db server.db --tokens tokens.txt
//! cargo run -p sendoff --example push -- http://127.0.0.1:8080
//! ```

use std::sync::atomic::{AtomicU32, Ordering};

use sendoff::push::{Push, PushState};
use sendoff::{BoxError, Credentials, Http, Outbox, Until};

/// Like JPush, it has no id until it has registered with its vendor.
async fn jpush_id() -> Result<String, BoxError> {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let started = CALLS.fetch_add(1, Ordering::Relaxed) > 0;
    Ok(if started { "1a0018970a8f3c2d5e7" } else { "" }.to_owned())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let server = std::env::args().nth(1).ok_or("give the URL that `sendoff serve` printed")?;
    let folder = tempfile::tempdir()?;
    let outbox = Outbox::builder()
        .on_error(|report| println!("  report: {} ({})", report.label, report.cause))
        .open(folder.path().join("app.db"))?;

    let push = Push::builder(&outbox)
        .provider("jpush", 10, jpush_id)
        .provider("xiaomi", 5, || async { Ok("xm-5c1d9e7b".to_owned()) })
        .registry(&server, Http::new()?)
        .credentials(|asked| async move {
            Ok(Credentials::new(&asked.account).bearer(&format!("{}-token", asked.account)))
        })
        .build()
        .await?;
    let runner = push.clone();
    tokio::spawn(async move { runner.run(Until::stopped()).await });

    push.set_permission(true).await?;
    for account in ["alice", "bob"] {
        println!("{account} signs in");
        push.sign_in(account).await?;
        show_until_registered(&push).await?;
        if account == "alice" {
            println!("alice signs out");
            push.sign_out().await?;
        }
    }
    for (provider, figures) in push.figures().await? {
        println!("{provider}: successes by retry number {:?}", figures.succeeded_by_retry);
    }
    Ok(())
}

async fn show_until_registered(push: &Push) -> Result<(), BoxError> {
    let mut screen = push.watch_status();
    loop {
        let providers = screen.next().await?.providers;
        println!("  {}", serde_json::to_string(&providers)?);
        if providers.values().all(|state| *state == PushState::Registered) {
            return Ok(());
        }
        if providers
            .values()
            .any(|state| matches!(state, PushState::Failed { .. } | PushState::WaitingForLogin))
        {
            return Err("registration failed; is the server running with the tokens above?".into());
        }
    }
}
