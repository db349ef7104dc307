use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::json;

use super::harness::App;

#[tokio::test]
async fn the_figures_of_a_scripted_fleet_count_each_fact_once() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _local = metrics::set_default_local_recorder(&recorder);
    let app = App::new().await;
    let replica = app.replica().await;
    for (to, at, counter, series, retry, failed, sign_in_ms) in [
        (&app, "a/fcm", 1, 1, 0, 0, Some(500)),
        // Its reply was lost, so the same series goes on, at another replica.
        (&replica, "a/fcm", 2, 1, 1, 0, Some(2500)),
        (&app, "a/jpush", 1, 1, 2, 0, Some(6000)),
        // Two series were used up before this one got through. Then a late copy, and the next day.
        (&app, "b/fcm", 14, 3, 1, 2, Some(90_000)),
        (&app, "b/fcm", 13, 3, 0, 2, Some(88_000)),
        (&replica, "b/fcm", 15, 4, 0, 2, None),
        (&app, "b/fcm", 60, 6, 38, 3, None),
    ] {
        let report =
            json!({ "series": series, "retry": retry, "failed": failed, "sign_in_ms": sign_in_ms });
        let body = json!({ "token": at, "counter": counter, "report": report });
        to.push("PUT", at, body).await.is(200);
    }
    app.bind("silent/fcm", "T", 1).await.is(200);

    let page = recorder.handle().render();
    for line in [
        r#"registrations_total{retry="0"} 2"#,
        r#"registrations_total{retry="1"} 1"#,
        r#"registrations_total{retry="2"} 1"#,
        r#"registrations_total{retry="3"} 0"#,
        r#"registrations_total{retry="10+"} 1"#,
        "final_failures_total 3",
        "sign_in_seconds_count 3",
        "sign_in_seconds_sum 96.5",
    ] {
        assert!(page.contains(&format!("sendoff_push_{line}\n")), "{line} is not in:\n{page}");
    }
}
