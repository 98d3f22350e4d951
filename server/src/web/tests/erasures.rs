//! Erasures over the API.

use ensue::NewEvent;
use reqwest::RequestBuilder;

use super::support::*;

const EMAIL: &str = "ada@shop.example";

async fn server_with_people() -> TestServer {
    let server = TestServer::guarded().await;
    for (stream, email) in [("ada", EMAIL), ("bob", "bob@shop.example")] {
        let data = json!({ "email": email, "name": stream, "age": 36 });
        server.ensue.publish(NewEvent::new("person.joined").stream(stream).data(&data)).await.unwrap();
    }
    server
}

fn post(server: &TestServer, route: &str, body: &Value) -> RequestBuilder {
    server.api(&format!("POST /erasures{route}")).bearer_auth(token("eraser")).body(body.to_string())
}

async fn answer(request: RequestBuilder) -> Value {
    serde_json::from_str(&text(request).await).unwrap()
}

#[tokio::test]
async fn an_erasure_starts_with_its_previews_confirmation_and_ends_in_a_receipt() {
    let server = server_with_people().await;
    let mut order = json!({ "where": format!("data.email == '{EMAIL}'"), "fields": ["email"], "set": { "name": "nobody" } });
    let preview = answer(post(&server, "/preview", &order)).await;
    assert_eq!(
        preview["places"],
        json!([{ "place": "events", "name": "main", "generation": null, "count": 1 }])
    );
    assert_has(&problem(post(&server, "", &order), 400).await, "`confirmation` is missing");

    let another = json!({ "streams": ["bob"], "confirmation": preview["confirmation"] });
    assert_has(&problem(post(&server, "", &another), 409).await, "preview");
    order["confirmation"] = preview["confirmation"].clone();
    assert_eq!(status(post(&server, "", &order)).await, StatusCode::ACCEPTED);
    let read = async |path: &str| text(server.api(&format!("GET {path}")).bearer_auth(token("viewer"))).await;
    until("it has finished", async || read("/erasures/1").await.contains(r#""step":"finished""#)).await;

    let events = server.ensue.read(..).await.unwrap();
    assert_eq!(events[0].decode::<Value>().unwrap(), json!({ "email": null, "name": "nobody", "age": 36 }));
    assert_has(events[1].json().unwrap(), "bob@shop.example");
    for path in ["/erasures", "/audit"] {
        let list = read(path).await;
        assert!(list.contains("eraser-bot (API)") && !list.contains(EMAIL), "{list}");
    }
    problem(server.api("GET /erasures/2").bearer_auth(token("viewer")), 404).await;
}

#[tokio::test]
async fn an_order_that_would_erase_nothing_or_too_much_by_mistake_is_refused() {
    let server = server_with_people().await;
    for (order, code, cause) in [
        (json!({}), 400, "a stream, an id or a condition"),
        (json!({ "streams": ["ada"], "fields": [] }), 400, "no field is named"),
        (json!({ "streams": ["ada"], "set": {} }), 400, "no field is named"),
        (json!({ "streams": ["ada"], "fields": null }), 400, "null"),
        (json!({ "streams": ["ada"], "field": ["email"] }), 400, "unknown field `field`"),
        (json!({ "streams": ["ada"], "fields": ["emial"] }), 404, "`emial`"),
        (json!({ "where": "data.age == 1" }), 404, "no event matches"),
    ] {
        assert_has(&problem(post(&server, "/preview", &order), code).await, cause);
    }
}

#[tokio::test]
async fn the_same_selection_exports_a_persons_events() {
    let server = server_with_people().await;
    let exported = answer(post(&server, "/export", &json!({ "streams": ["ada"] }))).await;
    assert_eq!(json!([exported["subject"], exported["data"]["email"]]), json!(["ada", EMAIL]));
    problem(post(&server, "/export", &json!({ "streams": ["nobody"] })), 404).await;
}

#[tokio::test]
async fn a_dashboard_that_is_open_to_the_machine_cannot_erase() {
    let server = TestServer::start().await;
    assert_has(&problem(server.api("POST /erasures/preview").body("{}"), 403).await, "the role eraser");
}
