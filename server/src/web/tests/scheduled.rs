//! What an operator sees of timers and schedules, and does with them, through the API and the metrics.

use std::time::Duration;

use chrono::{DateTime, Datelike, Utc};
use ensue::{
    Ensue, NewEvent, Schedule, TimerRule,
    sqlx::{self, Sqlite},
    testing::Testing,
};
use prometheus_client::encoding::prometheus_text;

use super::support::*;
use crate::web::metrics::measure;

/// Builds a second program on the server's database, with a timer rule and a schedule that the server lacks.
async fn other_program(server: &TestServer) -> Ensue<Sqlite> {
    let rule =
        TimerRule::new("abandoned", Duration::from_hours(2), "cart.abandoned").events(["cart.updated"]);
    let schedule = Schedule::new("new-year", "0 0 1 1 *", NewEvent::new("year.begun"));
    Ensue::builder(server.ensue.pool().clone()).timer(rule).schedule(schedule).build().await.unwrap()
}

async fn set_timer(server: &TestServer, name: &str, event_type: &str, year: u32) {
    let event = json!({ "type": event_type, "subject": name, "data": "x".repeat(400) });
    server.call(&format!("POST /timers?timer={name}&at={year}-01-01T00:00:00Z"), &event.to_string()).await;
}

async fn streams(server: &TestServer, query: &str) -> Value {
    let page = server.read(&format!("/timers?{query}")).await;
    page["timers"].as_array().unwrap().iter().map(|timer| timer["stream"].clone()).collect()
}

async fn assert_samples(server: &TestServer, samples: &[(&str, f64)]) {
    let scraped = text(server.get("/metrics")).await;
    for (series, value) in samples {
        assert_eq!(sample(&scraped, series), Some(*value), "{series} in:\n{scraped}");
    }
    for name in scraped.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_has(include_str!("../../../../docs/api.md"), &format!("`{name}`"));
    }
}

fn sample(scraped: &str, series: &str) -> Option<f64> {
    scraped.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

#[tokio::test]
async fn timers_are_listed_by_due_time_with_filters_and_pages() {
    let server = TestServer::start().await;
    let other = other_program(&server).await;
    set_timer(&server, "b", "trial.ended", 2101).await;
    set_timer(&server, "a", "hold.expired", 2100).await;
    server.call("POST /events", r#"{"type": "cart.updated", "subject": "cart"}"#).await;
    other.drain().await.unwrap();

    for (query, expected) in [
        ("", json!(["cart", "a", "b"])),
        ("rule=abandoned", json!(["cart"])),
        ("name=b", json!(["b"])),
        ("stream=a", json!(["a"])),
        ("event_type=hold.*", json!(["a"])),
        ("since=2100-01-01T01:00:00+01:00&until=2101-01-01T00:00:00Z", json!(["a"])),
    ] {
        assert_eq!(streams(&server, query).await, expected, "{query}");
    }
    let first = server.read("/timers?limit=2").await;
    assert_eq!(streams(&server, &format!("after={}", first["next"].as_str().unwrap())).await, json!(["b"]));

    let whole = server.read(&format!("/timers/{}", first["timers"][1]["id"])).await;
    assert_eq!(json!([first["timers"][1]["data_cut"], whole["data_cut"]]), json!([true, false]));
    assert_eq!(whole["data"].as_str().unwrap().len(), 402);
    problem(server.api("GET /timers?after=nonsense"), 400).await;
    problem(server.api("GET /timers?rule=absent"), 404).await;
}

#[tokio::test]
async fn an_operator_fires_or_cancels_a_timer_once_and_is_audited() {
    let server = TestServer::start().await;
    set_timer(&server, "a", "hold.expired", 2100).await;
    set_timer(&server, "b", "hold.expired", 2101).await;
    let timers = server.read("/timers").await["timers"].clone();
    let fire = format!("POST /timers/{}/fire", timers[0]["id"]);
    let cancel = format!("DELETE /timers/{}", timers[1]["id"]);

    assert_eq!(server.call(&fire, "").await["id"], timers[0]["event_id"]);
    server.call(&cancel, "").await;
    for line in [&fire, &cancel] {
        assert_has(&problem(server.api(line), 404).await, "there is no timer");
    }
    assert_eq!(streams(&server, "").await, json!([]));
    assert_eq!(server.ensue.read(..).await.unwrap().len(), 1);
    assert_eq!(server.read("/events/main/1").await["event"]["id"], timers[0]["event_id"]);

    let audit = server.read("/audit").await;
    let entries = audit["entries"].as_array().unwrap().iter();
    let actions: Value = entries.map(|entry| json!([entry["action"], entry["by"]])).collect();
    assert_eq!(
        actions,
        json!(
            ["timer_cancelled", "timer_fired", "events_published", "events_published"]
                .map(|action| [action, "API"])
        )
    );
}

#[tokio::test]
async fn an_operator_fires_a_schedule_and_its_ticks_stay() {
    let server = TestServer::start().await;
    assert_eq!(server.read("/schedules").await, json!({ "schedules": [] }));
    other_program(&server).await;
    server.call("POST /observers/new-year/pause", "").await;
    let before = server.read("/schedules").await["schedules"][0].clone();

    let fired = server.call("POST /schedules/new-year/fire", "").await;
    assert_eq!(server.read("/events/main/1").await["event"]["id"], fired["id"]);
    let after = server.read("/schedules").await["schedules"][0].clone();
    let found = ["name", "paused", "published", "next_tick"].map(|field| &after[field]);
    assert_eq!(json!(found), json!(["new-year", true, 1, before["next_tick"]]));
    assert_eq!(server.read("/audit?name=new-year").await["entries"][0]["action"], "schedule_fired");

    assert_has(&problem(server.api("POST /schedules/billing/fire"), 409).await, "not a schedule");
    assert_has(&problem(server.api("POST /schedules/new-yaer/fire"), 404).await, "did you mean `new-year`?");
}

#[tokio::test]
async fn the_metrics_count_a_timer_as_overdue_only_when_it_is_late() {
    let server = TestServer::start().await;
    let other = other_program(&server).await;
    server.call("POST /events", r#"{"type": "cart.updated", "subject": "cart"}"#).await;
    other.drain().await.unwrap();
    set_timer(&server, "later", "hold.expired", 2100).await;
    set_timer(&server, "late", "hold.expired", 2020).await;
    let ten_minutes_ago = "UPDATE ensue__timers SET set_at = set_at - 600000000";
    sqlx::raw_sql(ten_minutes_ago).execute(server.ensue.pool()).await.unwrap();

    let samples = [
        (r#"ensue_timers_pending{rule=""}"#, 2.0),
        (r#"ensue_timers_overdue{rule=""}"#, 1.0),
        (r#"ensue_trouble{name="",kind="timer",cause="no worker is alive"}"#, 1.0),
        (r#"ensue_timers_pending{rule="abandoned"}"#, 1.0),
        (r#"ensue_timers_overdue{rule="abandoned"}"#, 0.0),
        (r#"ensue_timers_overdue_seconds{rule="abandoned"}"#, 0.0),
        (r#"ensue_observer_lag_seconds{observer="abandoned",kind="timer"}"#, 0.0),
    ];
    assert_samples(&server, &samples).await;
    let age =
        sample(&text(server.get("/metrics")).await, r#"ensue_timers_overdue_seconds{rule=""}"#).unwrap();
    assert!((599.0..900.0).contains(&age), "{age}");
}

#[tokio::test]
async fn the_metrics_follow_a_schedule_through_its_missed_ticks() {
    const LAST_TICK: &str = r#"ensue_schedule_last_tick_timestamp_seconds{schedule="new-year"}"#;
    const OVERDUE: &str = r#"ensue_schedule_overdue_seconds{schedule="new-year"}"#;
    let server = TestServer::start().await;
    let other = other_program(&server).await;
    let since_1970 = "UPDATE ensue__schedules SET next_tick = 0";
    sqlx::raw_sql(since_1970).execute(server.ensue.pool()).await.unwrap();
    let scraped = text(server.get("/metrics")).await;
    assert!(sample(&scraped, LAST_TICK).is_none() && sample(&scraped, OVERDUE).unwrap() > 1e9, "{scraped}");

    other.drain().await.unwrap();
    server.call("POST /observers/new-year/pause", "").await;
    let start_of =
        |year: i32| format!("{year}-01-01T00:00:00Z").parse::<DateTime<Utc>>().unwrap().timestamp() as f64;
    let year = Utc::now().year();
    let samples = [
        (LAST_TICK, start_of(year)),
        (r#"ensue_schedule_next_tick_timestamp_seconds{schedule="new-year"}"#, start_of(year + 1)),
        (OVERDUE, 0.0),
        (r#"ensue_schedule_published_total{schedule="new-year"}"#, 1.0),
        (r#"ensue_schedule_skipped_total{schedule="new-year"}"#, f64::from(year - 1970)),
        (r#"ensue_schedule_paused{schedule="new-year"}"#, 1.0),
        (r#"ensue_schedule_troubled{schedule="new-year"}"#, 0.0),
    ];
    assert_samples(&server, &samples).await;
}

#[tokio::test]
async fn a_schedules_trouble_shows_in_the_metrics_with_its_cause() {
    let server = TestServer::start().await;
    let mut status = other_program(&server).await.operator().status().await.unwrap();
    status.schedules[0].trouble = Some("the disk is full".to_owned());
    let mut scraped = String::new();
    prometheus_text::encode(&mut scraped, &measure(&status)).unwrap();
    for series in [
        r#"ensue_schedule_troubled{schedule="new-year"}"#,
        r#"ensue_trouble{name="new-year",kind="schedule",cause="the disk is full"}"#,
    ] {
        assert_eq!(sample(&scraped, series), Some(1.0), "{series} in:\n{scraped}");
    }
}
