//! Publishing and reading events through the API.

use super::support::*;

#[tokio::test]
async fn a_type_is_enough_and_data_stays_as_published() {
    let server = TestServer::start().await;
    let data = r#"{"z": 12.50, "a": 123456789012345678901234567890, "e": 1E+400, "s": "\u00e9"}"#;
    let answer = server.call("POST /events", &format!(r#"{{"type": "order.placed", "data": {data}}}"#)).await;
    assert_eq!([&answer["stored"], &answer["duplicates"]], [1, 0]);

    server.drain().await;
    assert_eq!(*server.handled.0.lock(), [data]);
    let story = server.read("/events/main/1").await;
    assert_eq!((&story["event"]["id"], &story["event"]["data"]), (&answer["events"][0]["id"], &json!(data)));
    assert_eq!([&story["outcomes"][0]["observer"], &story["outcomes"][0]["handling"]], ["checker", "done"]);
}

#[tokio::test]
async fn a_batch_is_stored_whole_or_not_at_all_and_only_once() {
    let server = TestServer::start().await;
    let broken = r#"[{"type": "a", "id": "1"}, {"id": "2"}]"#;
    assert_has(&problem(server.api("POST /events").body(broken), 400).await, "event 2: `type` is missing");
    let too_many = json!(vec![json!({ "type": "a" }); 10_001]).to_string();
    assert_has(&problem(server.api("POST /events").body(too_many), 400).await, "split it");
    assert_eq!(server.call("POST /events", "[]").await["stored"], 0);
    assert_eq!(server.read("/events").await["events"], json!([]));

    server.call("POST /events", r#"{"type": "a", "id": "1", "subject": "s"}"#).await;
    let batch = r#"[{"type": "a", "id": "1", "subject": "s"}, {"type": "b", "id": "2", "subject": "s"}]"#;
    let events = json!([
        { "id": "1", "source": "ensue", "version": 1, "duplicate": true },
        { "id": "2", "source": "ensue", "version": 2, "duplicate": false },
    ]);
    let answer = server.call("POST /events", batch).await;
    assert_eq!(answer, json!({ "stored": 1, "duplicates": 1, "events": events, "token": answer["token"] }));

    let first = server.read("/events?stream=s&limit=1").await;
    let second = server.read(&format!("/events?stream=s&before={}", first["next"])).await;
    assert_eq!([&first["events"][0]["id"], &second["events"][0]["id"]], ["2", "1"]);
}

#[tokio::test]
async fn the_query_names_the_sequence_and_the_expected_version() {
    let (server, event) = (TestServer::start().await, r#"{"type": "a", "subject": "s"}"#);
    let line = "POST /events?sequence=side&expected_version=0";
    server.call(line, event).await;
    assert_has(&problem(server.api(line).body(event), 409).await, r#""code":"wrong_version""#);
    assert_eq!(server.ensue.read(..).sequence("side").await.unwrap().len(), 1);
    assert!(server.ensue.read(..).await.unwrap().is_empty());
}

#[tokio::test]
async fn data_in_binary_mode_is_not_taken_for_an_event() {
    let server = TestServer::start().await;
    problem(server.api("POST /events").header("ce-specversion", "1.0").body(r#"{"type": "card"}"#), 415)
        .await;
}

#[tokio::test]
async fn a_sync_handler_runs_before_the_answer_and_can_refuse_the_event() {
    let server = TestServer::start().await;
    server.call("PUT /observers/checker/mode", r#"{"mode": "sync"}"#).await;
    server.call("POST /events", r#"{"type": "order.placed", "data": 1}"#).await;
    assert_eq!(*server.handled.0.lock(), ["1"]);
    let bad = r#"{"type": "order.placed", "data": "bad"}"#;
    assert_has(&problem(server.api("POST /events").body(bad), 422).await, r#""code":"handler_failed""#);

    server.call("PUT /observers/checker/mode", r#"{"mode": null}"#).await;
    assert_eq!(server.call("POST /events", bad).await["stored"], 1);
    assert_eq!(server.ensue.read(..).await.unwrap().len(), 2);
}
