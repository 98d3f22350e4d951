//! The API of a program that has a guard.

use std::time::Duration;

use ensue::{Context, Failure, Handler, RecordedEvent, sqlx::Sqlite};

use super::support::*;

async fn judge(event: RecordedEvent, _: Context<'_, Sqlite>) -> Result<(), Failure> {
    match event.json() {
        Some(r#""large""#) => Err(Failure::permanent("the balance is too low")),
        Some(r#""early""#) => Err(Failure::later(Duration::from_secs(60))),
        _ => Ok(()),
    }
}

async fn start() -> TestServer {
    let guard = Handler::<Sqlite>::new("no-overdraft").on_any(["account.withdrawn"], judge).guard();
    TestServer::extended(|builder| builder.handler(guard)).await
}

fn withdrawal(data: &str) -> String {
    json!({ "type": "account.withdrawn", "subject": "account-1", "data": data }).to_string()
}

/// Sends a request that must be refused, and returns the problem's code, handler and cause.
async fn refusal(server: &TestServer, line: &str, body: String, expected: u16) -> Value {
    let answer: Value = serde_json::from_str(&problem(server.api(line).body(body), expected).await).unwrap();
    json!([answer["code"], answer["handler"], answer["cause"]])
}

#[tokio::test]
async fn a_refusal_names_the_guard_and_its_cause() {
    let server = start().await;
    assert_eq!(
        refusal(&server, "POST /events", withdrawal("large"), 422).await,
        json!(["handler_failed", "no-overdraft", "the balance is too low"])
    );
    assert_eq!(
        refusal(&server, "POST /events", withdrawal("early"), 409).await,
        json!(["deferred", "no-overdraft", null])
    );
    server.call("POST /events", &withdrawal("small")).await;
    assert_eq!(server.ensue.read(..).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_guard_that_is_deployed_cannot_be_paused_switched_or_forgotten() {
    let server = start().await;
    for (line, body, part) in [
        ("POST /observers/no-overdraft/pause", "", "cannot be paused"),
        ("PUT /observers/no-overdraft/mode", r#"{"mode": "async"}"#, "cannot be switched"),
        ("DELETE /observers/no-overdraft", "", "a process that has `no-overdraft` is alive"),
    ] {
        assert_has(&problem(server.api(line).body(body), 409).await, part);
    }
    assert_has(&server.read("/status").await.to_string(), r#""guard":{"allows_unguarded":false}"#);
}

#[tokio::test]
async fn a_timer_that_is_fired_early_and_refused_stays() {
    let server = start().await;
    server.call("POST /timers?after=2h", &withdrawal("large")).await;
    let id = server.read("/timers").await["timers"][0]["id"].clone();
    assert_eq!(
        refusal(&server, &format!("POST /timers/{id}/fire"), String::new(), 422).await,
        json!(["handler_failed", "no-overdraft", "the balance is too low"])
    );
    server.read(&format!("/timers/{id}")).await;
}

#[tokio::test]
async fn a_refused_timer_is_managed_under_a_name_with_a_dot() {
    let server = start().await;
    server.call("POST /timers?at=2020-01-01T00:00:00Z", &withdrawal("large")).await;
    server.drain().await;
    let queue = server.read("/observers/no-overdraft.timers/messages?state=failed").await;
    assert_eq!(queue["messages"].as_array().unwrap().len(), 1);
    let series = r#"ensue_observer_messages{observer="no-overdraft.timers",kind="handler",state="failed"} 1"#;
    assert_has(&text(server.get("/metrics")).await, series);
    assert_eq!(status(server.get("/queues/no-overdraft.timers")).await, StatusCode::OK);
    server.call("POST /observers/no-overdraft.timers/pause", "").await;
    server.call("POST /observers/no-overdraft.timers/resume", "").await;

    let id = server.read("/failed?observer=no-overdraft.timers").await["messages"][0]["id"].clone();
    server.call(&format!("POST /failed/{id}/edit"), r#"{"data": "small"}"#).await;
    server.drain().await;
    assert_eq!(server.read("/events/main/1").await["event"]["data"], r#""small""#);
}
