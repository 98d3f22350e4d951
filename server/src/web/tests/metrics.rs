//! The figures that `/metrics` reports.

use std::collections::HashMap;

use super::support::*;

#[tokio::test]
async fn the_metrics_follow_what_observers_do() {
    let server = TestServer::start().await;
    let orders = ["fine", "fine", "bad", "busy"].map(|data| json!({ "type": "order.placed", "data": data }));
    server.call("POST /events", &json!(orders).to_string()).await;
    server.call("POST /events", r#"{"type": "paid", "data": {"customer": "ada", "amount": 1}}"#).await;
    server.drain().await;
    server.call("POST /observers/billing/pause", "").await;
    server.call("POST /events", r#"{"type": "invoice.sent"}"#).await;

    let response = server.get("/metrics").send().await.unwrap();
    assert_has(&header(&response, "content-type"), "text/plain; version=0.0.4");
    let scraped = response.text().await.unwrap();
    let samples =
        scraped.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    let samples: HashMap<_, f64> = samples.map(|(series, value)| (series, value.parse().unwrap())).collect();
    for (series, value) in [
        (r#"ensue_observer_done_total{observer="checker",kind="handler"}"#, 2),
        (r#"ensue_observer_failures_total{observer="checker",kind="handler"}"#, 2),
        (r#"ensue_observer_runs_total{observer="checker",kind="handler"}"#, 4),
        (r#"ensue_observer_lag_seconds{observer="totals",kind="reducer"}"#, 0),
        (r#"ensue_observer_messages{observer="checker",kind="handler",state="failed"}"#, 1),
        (r#"ensue_observer_messages{observer="checker",kind="handler",state="retrying"}"#, 1),
        (r#"ensue_observer_messages{observer="billing",kind="destination",state="waiting"}"#, 1),
        (r#"ensue_observer_paused{observer="billing",kind="destination"}"#, 1),
        (r#"ensue_generation_models{observer="totals",state="hot"}"#, 1),
        (r#"ensue_sink_waiting{observer="totals",sink="sequence:changes"}"#, 0),
        (r#"ensue_poller_troubled{poller="products"}"#, 0),
        (r#"ensue_events_total{sequence="main"}"#, 6),
        ("ensue_workers", 0),
        (r#"ensue_observer_run_duration_seconds_count{observer="checker",kind="handler"}"#, 4),
        (r#"ensue_observer_run_duration_seconds_bucket{observer="checker",kind="handler",le="50"}"#, 4),
        (r#"ensue_observer_run_duration_seconds_bucket{observer="checker",kind="handler",le="+Inf"}"#, 4),
    ] {
        assert_eq!(samples.get(series), Some(&value.into()), "{series} in:\n{scraped}");
    }
    assert!(samples[r#"ensue_observer_run_seconds_total{observer="checker",kind="handler"}"#] > 0.0);

    for name in ["billing", "checker"] {
        until("a waiting and a retrying event both lag", async || {
            let text = text(server.get("/metrics")).await;
            let series = format!(r#"ensue_observer_lag_seconds{{observer="{name}""#);
            let lag = text.lines().find(|line| line.starts_with(&series));
            lag.unwrap().rsplit_once(' ').unwrap().1.parse::<f64>().unwrap() > 0.0
        })
        .await;
    }
    for name in scraped.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_has(include_str!("../../../../docs/api.md"), &format!("`{name}`"));
    }
}

#[tokio::test]
async fn a_trouble_shows_with_its_cause_for_as_long_as_it_lasts() {
    let server = TestServer::start().await;
    let troubles_after = async |sql: &'static str| {
        ensue::sqlx::raw_sql(sql).execute(server.ensue.pool()).await.unwrap();
        server.drain().await;
        let scraped = text(server.get("/metrics")).await;
        Vec::from_iter(scraped.lines().filter(|line| line.starts_with("ensue_trouble{")).map(str::to_owned))
    };
    let troubles = troubles_after(r#"ALTER TABLE products RENAME updated_at TO "updated""at""#).await;
    assert_eq!(troubles.len(), 1, "{troubles:?}");
    assert_has(&troubles[0], r#"ensue_trouble{name="products",kind="poller",cause=""#);
    assert_has(&troubles[0], r#"updated\"at"#);
    assert_eq!(troubles_after(r#"ALTER TABLE products RENAME "updated""at" TO updated_at"#).await, [""; 0]);
}
