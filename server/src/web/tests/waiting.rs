//! Waiting for a publish through the API.

use super::support::*;

const WAIT: &str = "POST /observers/checker/wait";

/// Publishes an order, and returns its token.
async fn publish(server: &TestServer, data: &str) -> Value {
    let event = json!({ "type": "order.placed", "data": data });
    server.call("POST /events", &event.to_string()).await["token"].clone()
}

fn body(token: &Value, timeout: &str) -> String {
    json!({ "token": token, "timeout": timeout }).to_string()
}

#[tokio::test]
async fn a_wait_ends_when_the_observer_has_finished_and_is_not_audited() {
    let server = TestServer::start().await;
    let published = publish(&server, "fine").await;
    let early = problem(server.api(WAIT).body(body(&published, "10ms")), 409).await;
    assert_has(&early, r#""code":"not_yet_handled""#);

    let waiting = status(server.api(WAIT).body(body(&published, "20s")));
    let (answer, ()) = tokio::join!(waiting, server.drain());
    assert_eq!(answer, StatusCode::NO_CONTENT);
    assert_eq!(server.handled.0.lock().len(), 1);

    let audit = server.read("/audit").await;
    server.call(WAIT, &json!({ "token": published }).to_string()).await;
    assert_eq!(server.read("/audit").await, audit);
}

#[tokio::test]
async fn a_wait_says_why_the_events_are_not_finished() {
    let (server, other) = (TestServer::start().await, TestServer::start().await);
    let (failed, elsewhere) = (publish(&server, "bad").await, publish(&other, "fine").await);
    server.drain().await;
    for (line, sent, expected, part) in [
        (WAIT, body(&failed, "20s"), 409, r#""code":"in_journal""#),
        (WAIT, body(&elsewhere, "0s"), 409, r#""code":"not_committed""#),
        (WAIT, body(&json!("nonsense"), "0s"), 400, "not the token of a publish"),
        (WAIT, body(&failed, "21s"), 400, "at most 20s"),
        (WAIT, body(&failed, "soon"), 400, "timeout: `soon`"),
        (WAIT, String::new(), 400, "missing field `token`"),
        ("POST /observers/cheker/wait", body(&failed, "0s"), 404, "did you mean `checker`?"),
    ] {
        assert_has(&problem(server.api(line).body(sent), expected).await, part);
    }
}

#[tokio::test]
async fn every_role_may_wait_and_a_stranger_may_not() {
    let server = TestServer::guarded().await;
    let answer =
        text(server.api("POST /events").bearer_auth(token("publisher")).body(r#"{"type": "order.placed"}"#))
            .await;
    let sent = body(&serde_json::from_str::<Value>(&answer).unwrap()["token"], "0s");
    server.drain().await;
    for role in ["viewer", "operator", "publisher"] {
        let request = server.api(WAIT).bearer_auth(token(role)).body(sent.clone());
        assert_eq!(status(request).await, StatusCode::NO_CONTENT, "{role}");
    }
    problem(server.api(WAIT).body(sent), 401).await;
    problem(server.api("POST /observers/wait/pause").bearer_auth(token("publisher")), 403).await;
}
