//! Setting and cancelling timers through the API, as a publisher does.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use ensue::testing::Testing;

use super::support::*;

const EVENT: &str = r#"{"type": "order.expired", "subject": "order-7", "data": {"z": 12.50, "a": 1}}"#;

fn due_at(answer: &Value) -> DateTime<Utc> {
    answer["due_at"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_timer_publishes_its_event_when_it_is_due_and_no_sooner() {
    let (server, before) = (TestServer::start().await, Utc::now());
    let answer = server.call("POST /timers?after=2h", EVENT).await;
    assert!((119..130).contains(&(due_at(&answer) - before).num_minutes()), "{answer}");
    server.drain().await;
    assert_eq!(server.read("/events").await["events"], json!([]));

    server.ensue.advance(Duration::from_mins(121)).await.unwrap();
    server.drain().await;
    assert_eq!(*server.handled.0.lock(), [r#"{"z": 12.50, "a": 1}"#]);
    assert_eq!(server.read("/events/main/1").await["event"]["id"], answer["event_ids"][0]);
}

#[tokio::test]
async fn a_batch_with_a_time_in_the_past_fires_at_once_in_its_sequence() {
    let server = TestServer::start().await;
    let batch = r#"[{"type": "a", "id": "1"}, {"type": "b", "id": "2"}]"#;
    assert_eq!(
        server.call("POST /timers?at=2020-01-01T00:00:00Z&sequence=side", batch).await,
        json!({ "timer": null, "due_at": "2020-01-01T00:00:00Z", "replaced": false, "event_ids": ["1", "2"] })
    );
    server.drain().await;
    assert_eq!(server.ensue.read(..).sequence("side").await.unwrap().len(), 2);
}

#[tokio::test]
async fn an_offset_is_read_whether_or_not_its_plus_is_escaped() {
    let server = TestServer::start().await;
    for time in ["10:00:00+01:00", "10:00:00%2B01:00", "08:00:00-01:00"] {
        let answer = server.call(&format!("POST /timers?at=2100-01-31T{time}"), EVENT).await;
        assert_eq!(answer["due_at"], "2100-01-31T09:00:00Z", "{time}");
    }
}

#[tokio::test]
async fn a_replacement_can_keep_the_earlier_time_or_have_a_latest_one() {
    let server = TestServer::start().await;
    for (query, year, replaced) in [
        ("timer=a&at=2100-01-01T00:00:00Z", 2100, false),
        ("timer=a&at=2101-01-01T00:00:00Z", 2101, true),
        ("timer=a&at=2102-01-01T00:00:00Z&keep_earlier=true", 2101, true),
        ("timer=b&at=2100-01-01T00:00:00Z&latest=2102-01-01T00:00:00Z", 2100, false),
        ("timer=b&at=2103-01-01T00:00:00Z&latest=2104-01-01T00:00:00Z", 2102, true),
    ] {
        let answer = server.call(&format!("POST /timers?{query}"), EVENT).await;
        let expected = json!([format!("{year}-01-01T00:00:00Z"), replaced]);
        assert_eq!(json!([answer["due_at"], answer["replaced"]]), expected, "{query}");
    }
    let limited = server.call("POST /timers?timer=c&after=9h&latest_after=1h", EVENT).await;
    assert!(due_at(&limited) < Utc::now() + TimeDelta::hours(2), "{limited}");
    assert_eq!(server.read("/status").await["timers"]["pending"], 3);
}

#[tokio::test]
async fn keep_earlier_is_read_as_other_languages_write_it() {
    let server = TestServer::start().await;
    for (flag, year) in [("True", 2100), ("1", 2100), ("false", 2101), ("False", 2101), ("0", 2101)] {
        server.call("POST /timers?timer=a&at=2100-01-01T00:00:00Z", EVENT).await;
        let line = format!("POST /timers?timer=a&at=2101-01-01T00:00:00Z&keep_earlier={flag}");
        assert_eq!(server.call(&line, EVENT).await["due_at"], format!("{year}-01-01T00:00:00Z"), "{flag}");
    }
}

#[tokio::test]
async fn a_time_with_no_zone_is_plainly_told_to_have_one() {
    let server = TestServer::start().await;
    for (route, parameter) in [
        ("POST /timers?", "at"),
        ("POST /timers?after=1h&timer=a&", "latest"),
        ("GET /timers?", "until"),
        ("GET /events?", "since"),
        ("GET /observers/billing/backfill?", "since"),
    ] {
        let line = format!("{route}{parameter}=2100-01-31T09:00:00");
        let refusal: Value = serde_json::from_str(&problem(server.api(&line), 400).await).unwrap();
        let expected = format!(
            "{parameter}: `2100-01-31T09:00:00` needs a zone; write it like 2026-01-31T09:30:00Z for UTC, or like \
             2026-01-31T10:30:00+01:00"
        );
        assert_eq!(refusal["detail"], expected, "{line}");
    }
}

#[tokio::test]
async fn an_attribute_named_after_does_not_delay_a_publish() {
    let server = TestServer::start().await;
    assert_eq!(server.call("POST /events", r#"{"type": "a", "after": "2h"}"#).await["stored"], 1);
    assert_eq!(server.ensue.read(..).await.unwrap().len(), 1);
    assert_eq!(server.read("/timers").await["timers"], json!([]));
}

#[tokio::test]
async fn a_cancel_tells_whether_it_was_in_time_whatever_the_name_holds() {
    let server = TestServer::start().await;
    let cancel = async |name: &str| {
        server.call("POST /timers/cancel", &json!({ "timer": name }).to_string()).await["cancelled"].clone()
    };
    for (name, escaped) in
        [("a/../b c+d&é?#%", "a%2F..%2Fb+c%2Bd%26%C3%A9%3F%23%25"), ("..", ".."), ("7", "7")]
    {
        assert_eq!(
            server.call(&format!("POST /timers?after=0s&timer={escaped}"), EVENT).await["timer"],
            name
        );
        assert_eq!(server.read(&format!("/timers?name={escaped}")).await["timers"][0]["name"], name);
        assert_eq!(json!([cancel(name).await, cancel(name).await]), json!([true, false]), "{name}");
    }
    server.call("POST /timers?after=0s&timer=fired", EVENT).await;
    server.drain().await;
    assert_eq!(cancel("fired").await, false);
    assert_eq!(server.ensue.read(..).await.unwrap().len(), 1);
    assert_eq!(server.read("/audit?action=timer_cancelled").await["entries"], json!([]));
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause_and_stores_nothing() {
    let server = TestServer::start().await;
    let pair = r#"[{"type": "a"}, {"type": "b"}]"#;
    for (line, body, detail) in [
        ("POST /timers", EVENT, "say when"),
        ("POST /timers?at=", EVENT, "is not a time"),
        ("POST /timers?at=tomorrow", EVENT, "`tomorrow` is not a time"),
        ("POST /timers?at=2100-01-31T09:00", EVENT, "with seconds and a zone"),
        ("POST /timers?at=2100-02-30T09:00:00Z", EVENT, "out of range"),
        ("POST /timers?after=", EVENT, "is not a delay"),
        ("POST /timers?after=90", EVENT, "after: `90` is not a delay"),
        ("POST /timers?after=-5s", EVENT, "is not a delay"),
        ("POST /timers?after=30M", EVENT, "after: a bare `M` is ambiguous"),
        ("POST /timers?after=1h&timer=a&latest_after=1h30M", EVENT, "like 30m or 30months"),
        ("POST /timers?after=1h&timer=a&keep_earlier=maybe", EVENT, "write true or false"),
        ("POST /timers?after=200years", EVENT, "at most 100 years"),
        ("POST /timers?after=1h&at=2100-01-31T09:00:00Z", EVENT, "not both"),
        ("POST /timers?after=1h&after=2h", EVENT, "duplicate field"),
        ("POST /timers?after=1h&name=a", EVENT, "unknown field `name`"),
        ("POST /timers?after=1h&timer=", EVENT, "name is empty"),
        ("POST /timers?after=1h&timer=a", pair, "exactly one event"),
        ("POST /timers?after=1h&keep_earlier=true", EVENT, "give it a name"),
        ("POST /timers?after=1h&timer=a&latest=soon", EVENT, "`soon` is not a time"),
        ("POST /timers?after=1h&timer=a&latest_after=soon", EVENT, "latest_after: `soon` is not a delay"),
        ("POST /timers?after=1h&timer=a&latest_after=2h&latest=2100-01-31T09:00:00Z", EVENT, "not both"),
        ("POST /timers?after=1h", r#"{"type": "a", "timer": "a"}"#, "`timer` has no effect in an event"),
        ("POST /timers/cancel", "", "missing field `timer`"),
        ("POST /events?after=2h", EVENT, "use POST /api/v1/timers"),
        ("POST /events?sequence=main&at=2100-01-31T09:00:00Z", EVENT, "takes no `at`"),
        ("POST /events?timer=a", EVENT, "takes no `timer`"),
    ] {
        assert_has(&problem(server.api(line).body(body), 400).await, detail);
    }
    problem(server.api("POST /timers?after=1h").header("ce-specversion", "1.0").body(EVENT), 415).await;
    assert_eq!(server.read("/timers").await["timers"], json!([]));
    assert_eq!(server.read("/events").await["events"], json!([]));

    let in_data = r#"{"type": "a", "data": {"at": 1, "after": 2, "timer": 3}}"#;
    assert_eq!(server.call("POST /events", in_data).await["stored"], 1);
}
