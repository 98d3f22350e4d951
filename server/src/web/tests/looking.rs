//! The routes that search and describe the log, and an operator's publishing.

use super::support::*;

#[tokio::test]
async fn the_log_is_searched_and_described() {
    let server = TestServer::start().await;
    let orders = ["fine", "bad"]
        .map(|data| json!({ "type": "order.placed", "id": data, "subject": "a/b c", "data": data }));
    server.call("POST /events", &json!(orders).to_string()).await;
    server.drain().await;

    let found = server.read("/events?where=data%3D%3D'bad'").await;
    assert_eq!((&found["events"][0]["id"], &found["search"]["tested"]), (&json!("bad"), &json!(2)));
    assert_has(&problem(server.api("GET /events?where=data%3D"), 400).await, "the condition cannot be read");
    assert_eq!(server.read("/failed/search?where=data%3D%3D'bad'").await["messages"][0]["event_id"], "bad");
    assert_eq!(server.read("/failed/search?where=data%3D%3D'fine'").await["messages"], json!([]));
    let types = server.read("/event-types").await["types"].as_array().unwrap().clone();
    assert_eq!(types.iter().find(|one| one["name"] == "order.placed").unwrap()["counts"]["total"], 2);
    assert_eq!(server.read("/event-type?name=order.placed").await["sample"]["id"], "bad");
    assert_eq!(server.read("/stream?name=a%2Fb+c").await["failed"][0]["observer"], "checker");
    assert_eq!(
        server.read("/find?text=a%2Fb+c").await["found"],
        json!([{ "what": "stream", "sequence": "main" }])
    );
    assert_eq!(location(server.get("/find?q=+bad+").header("accept", "text/html")).await, "./events/main/2");
    let activity = server.read("/activity?observer=checker&period=five_minutes").await;
    assert_eq!(activity["marks"][0]["what"], "a release added checker");

    server.call("POST /events/main/1/send-again", r#"{"observer":"checker"}"#).await;
    server.drain().await;
    assert_eq!(server.observer("checker").await.done, 2);
    let failed = server.api("POST /events/main/2/send-again").body(r#"{"observer":"checker"}"#);
    assert_has(&problem(failed, 409).await, "retry it there");
}

#[tokio::test]
async fn the_audit_has_an_operators_publishes_and_not_a_publishers() {
    let server = TestServer::guarded().await;
    for role in ["publisher", "operator", "eraser"] {
        for line in ["POST /events", "POST /timers?after=1h"] {
            let request = server.api(line).bearer_auth(token(role)).body(r#"{"type":"noted"}"#);
            assert_eq!(status(request).await, StatusCode::OK);
        }
    }
    let audit = server.ensue.operator().audit(&Default::default(), None, 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(audit.iter().map(|entry| format!("{} {}", entry.by, entry.action))),
        ["eraser", "eraser", "operator", "operator"].map(|role| format!("{role}-bot (API) events_published"))
    );
}
