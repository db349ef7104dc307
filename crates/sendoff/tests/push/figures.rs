//! The four figures, on each device and over a fleet.

use std::collections::BTreeMap;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use sendoff::push::Trigger;

use crate::harness::Says::*;
use crate::harness::*;

#[tokio::test]
async fn a_scripted_fleets_figures_are_those_worked_out_by_hand() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let server = Server::new();

    // Three phones succeed at once, one at retry 1 (2 s), and one at retry 3 (14 s).
    let mut phones = Vec::new();
    for script in [
        &[Token("a")][..],
        &[Token("b")],
        &[Token("c")],
        &[EMPTY, Token("d")],
        &[EMPTY, Throws, EMPTY, Token("e")],
    ] {
        phones.push(Phone::new(&server, script).await);
    }
    // One uses up a series, restarts, and succeeds at the first attempt of another, at 100 s.
    let mut recovering = Phone::new(&server, &[EMPTY]).await;
    recovering.run_for(100).await;
    recovering.restart().await;
    recovering.vendor.says(&[Token("f")]);
    recovering.push.trigger(Trigger::Foreground).await.unwrap();
    phones.push(recovering);
    // One never gets through, so only the device itself can count it.
    phones.push(Phone::new(&server, &[EMPTY]).await);

    let mut devices = Vec::new();
    for phone in &mut phones {
        phone.run_for(600).await;
        phone.restart().await;
        devices.push(phone.push.figures().await.unwrap().remove("jpush").unwrap());
    }
    // A request that arrives twice is counted once.
    server.take(phones[5].network.requests()[0].clone()).await;

    let by_retry: Vec<Vec<_>> = devices
        .iter()
        .map(|figures| figures.succeeded_by_retry.clone().into_iter().collect())
        .collect();
    assert_eq!(
        by_retry,
        [&[(0, 1)][..], &[(0, 1)], &[(0, 1)], &[(1, 1)], &[(3, 1)], &[(0, 1)], &[]]
    );
    let waits: Vec<_> = devices.iter().map(|figures| figures.sign_in_last_ms).collect();
    assert_eq!(waits, [Some(0), Some(0), Some(0), Some(2000), Some(14_000), Some(100_000), None]);
    assert_eq!(
        (devices[5].first_attempt_rate(), devices[5].final_failure_rate()),
        (Some(0.5), Some(0.5))
    );
    assert_eq!(devices[6].final_failure_rate(), Some(1.0));

    let mut fleet = BTreeMap::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let Some(name) = key.key().name().strip_prefix("sendoff_push_") else { continue };
        let name = key
            .key()
            .labels()
            .fold(name.to_owned(), |name, label| format!("{name} {}", label.value()));
        match value {
            DebugValue::Counter(0) => None,
            DebugValue::Counter(count) => fleet.insert(name, vec![count]),
            DebugValue::Histogram(samples) => {
                fleet.insert(name, samples.iter().map(|sample| sample.0 as u64).collect())
            }
            DebugValue::Gauge(_) => None,
        };
    }
    fleet.values_mut().for_each(|samples| samples.sort_unstable());
    let expected = [
        ("final_failures_total", vec![1]),
        ("registrations_total 0", vec![4]),
        ("registrations_total 1", vec![1]),
        ("registrations_total 3", vec![1]),
        ("sign_in_seconds", vec![0, 0, 0, 2, 14, 100]),
    ];
    assert_eq!(fleet, expected.map(|(name, values)| (name.to_owned(), values)).into());
}
