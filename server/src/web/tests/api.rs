//! What all of the API's routes have in common.

use std::collections::BTreeSet;

use reqwest::RequestBuilder;

use super::support::*;

/// Returns every route in the document, with path parameters that name nothing that exists.
pub(super) async fn documented_routes(document: RequestBuilder) -> Vec<(Method, String)> {
    let document: Value = serde_json::from_str(&text(document).await).unwrap();
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = Vec::from_iter(path.split('/').map(|part| if part.starts_with('{') { "0" } else { part }))
            .join("/");
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| (method.to_uppercase().parse().unwrap(), path.clone())),
        );
    }
    routes
}

#[tokio::test]
async fn the_document_has_exactly_the_methods_that_each_path_serves() {
    let server = TestServer::guarded().await;
    let routes = documented_routes(server.api("GET /openapi.json").bearer_auth(token("eraser"))).await;
    for (_, path) in &routes {
        let refused = server.request(Method::PATCH, path).bearer_auth(token("eraser")).send().await.unwrap();
        assert_eq!(refused.status(), StatusCode::METHOD_NOT_ALLOWED, "{path}");
        let allowed = header(&refused, "allow");
        let served = BTreeSet::from_iter(allowed.split(',').filter(|method| *method != "HEAD"));
        let documented = routes.iter().filter(|route| route.1 == *path).map(|route| route.0.as_str());
        assert_eq!(served, documented.collect(), "{path}");
    }
}

#[tokio::test]
async fn the_manual_and_the_document_list_the_same_routes() {
    let document = TestServer::start().await.read("/openapi.json").await;
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let path = path.strip_prefix("/api/v1").unwrap();
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let rows = include_str!("../../../../docs/api.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let in_manual =
        rows.map(|row| row.split_once('`').unwrap().0.to_owned()).filter(|cell| cell.contains(" /"));
    assert_eq!(BTreeSet::from_iter(in_manual), documented.collect());
}

#[tokio::test]
async fn the_document_is_whole() {
    let document = TestServer::start().await.read("/openapi.json").await;
    let text = document.to_string();
    for rest in text.split(r##""$ref":"#"##).skip(1) {
        let pointer = rest.split_once('"').unwrap().0;
        assert!(document.pointer(pointer).is_some(), "{pointer} is missing");
    }
    let mut ids = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for operation in methods.as_object().unwrap().values() {
            assert!(
                ids.insert(operation["operationId"].as_str().unwrap()) && operation["summary"].is_string(),
                "{path}"
            );
            assert!(
                operation["responses"]["default"]["content"]["application/problem+json"].is_object(),
                "{path}"
            );
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters.filter(|parameter| parameter["in"] == "path");
            assert_eq!(in_path.count(), path.matches('{').count(), "{path}");
        }
    }
}

#[tokio::test]
async fn the_document_spells_words_as_the_routes_do() {
    let document = TestServer::start().await.read("/openapi.json").await;
    let schemas = document["components"]["schemas"].as_object().unwrap();
    assert_eq!(schemas["Mode"]["enum"], json!(["sync", "async"]));
    for word in schemas.values().filter_map(|schema| schema["enum"].as_array()).flatten() {
        assert_eq!(word.as_str().unwrap(), word.as_str().unwrap().to_lowercase());
    }
}

#[tokio::test]
async fn every_error_is_a_problem() {
    let server = TestServer::start().await;
    for (line, body, status, detail) in [
        ("GET /nowhere", "", 404, "openapi.json"),
        ("GET /", "", 404, "no route"),
        ("DELETE /status", "", 405, "Allow"),
        ("POST /observers/biling/pause", "", 404, "did you mean `billing`?"),
        ("POST /observers/%00/pause", "", 404, "nothing is registered"),
        ("POST /observers/%FF/pause", "", 400, "UTF-8"),
        ("GET /failed/7", "", 404, "not in the journal"),
        ("GET /failed/seven", "", 400, "seven"),
        ("GET /operations/7", "", 404, "no operation"),
        ("GET /events/main/7", "", 404, "no event"),
        ("GET /events?event_type=a*b", "", 400, "a*b"),
        ("GET /failed?event_type=*.placed", "", 400, "*.placed"),
        ("GET /audit?name=%00", "", 400, "NUL"),
        ("GET /reducers/totals/models?generation=9", "", 404, "no generation 9"),
        ("GET /reducers/totals/history?key=a&generation=9", "", 404, "no generation 9"),
        ("POST /failed/7/edit", r#"{"data": 1}"#, 404, "not in the journal"),
        ("DELETE /reducers/totals/retired?generation=2", "", 400, "no query"),
        ("POST /reducers/totals/swap-when-caught-up", r#"{"consent": true}"#, 400, "unknown field `consent`"),
        ("GET /failed?observr=billing", "", 400, "unknown field `observr`"),
        ("GET /failed?limit=-1", "", 400, "limit"),
        ("GET /observers/billing/messages", "", 400, "state"),
        ("PUT /observers/checker/mode", "", 400, "missing field `mode`"),
        ("PUT /observers/checker/mode", r#"{"mode": "fast"}"#, 400, "`sync` or `async`"),
        ("PUT /observers/checker/mode", "{", 400, "EOF"),
        ("PUT /observers/checker/mode", r#"["sync"]"#, 400, "object"),
        ("PUT /observers/billing/mode", r#"{"mode": "sync"}"#, 409, "not a handler"),
        ("POST /reducers/totals/replay?version=1", "", 400, "no query"),
        ("POST /reducers/totals/swap", "", 409, "start a replay first"),
        (
            "POST /observers/checker/backfill",
            r#"{"to": 1, "since": "2026-01-01T00:00:00Z"}"#,
            400,
            "not both",
        ),
    ] {
        assert_has(&problem(server.api(line).body(body), status).await, detail);
    }
    for path in ["/api", "/api/", "/api/v1", "/api/v2/status"] {
        problem(server.get(path), 404).await;
    }
    problem(server.api("POST /events").body(&b"\xff"[..]), 400).await;
    problem(server.api("POST /events").body(" ".repeat(server.ensue.operator().max_body_bytes() + 1)), 413)
        .await;
    server.ensue.pool().close().await;
    problem(server.api("GET /status"), 503).await;
    problem(server.get("/metrics"), 503).await;
}
