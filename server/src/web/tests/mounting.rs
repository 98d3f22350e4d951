//! The router under a prefix, in a host's application, and behind a proxy.

use axum::{Router, extract::Request, middleware::map_request, routing::get};

use super::support::*;
use crate::{Identity, web::assets};

const PREFIX: &str = "/ops/ensue";

/// Starts a host application that has routes of its own, and knows its staff by a header.
async fn hosted(at: &'static str) -> TestServer {
    #[derive(Clone)]
    struct Staff(String);

    let recognise = map_request(async |mut request: Request| {
        if let Some(name) = request.headers().get("staff").map(|name| name.to_str().unwrap().to_owned()) {
            request.extensions_mut().insert(Staff(name));
        }
        request
    });
    let access = Access::host(|request| {
        let Staff(name) = request.extensions.get()?;
        Some(Identity::new(name, if name == "ada" { Role::Operator } else { Role::Viewer }))
    });
    let host = Router::new().route("/", get("the shop")).fallback("the shop's own fallback");
    TestServer::serving(|operator| host.nest_service(at, router(operator, access)).layer(recognise)).await
}

#[tokio::test]
async fn the_host_says_who_is_asking_and_keeps_its_own_routes() {
    let mut server = hosted(PREFIX).await;
    assert_eq!(text(server.get("/")).await, "the shop");
    assert_eq!(text(server.get("/failed")).await, "the shop's own fallback");

    server.url += PREFIX;
    for path in ["", "/", "/live", "/metrics", "/api/v1/status"] {
        assert_eq!(status(server.get(path)).await, StatusCode::UNAUTHORIZED, "{path}");
        assert_eq!(status(server.get(path).header("staff", "vic")).await, StatusCode::OK, "{path}");
    }
    assert_eq!(status(server.submit_pause("billing").header("staff", "vic")).await, StatusCode::FORBIDDEN);
    let from_elsewhere = server.submit_pause("billing").header("sec-fetch-site", "cross-site");
    assert_eq!(status(from_elsewhere.header("staff", "ada")).await, StatusCode::FORBIDDEN);
    assert!(!server.is_paused().await);

    let back = location(server.submit_pause("billing").header("staff", "ada")).await;
    assert!(back.starts_with(&server.url), "{back}");
    assert_eq!(server.last_actor().await, "ada (dashboard)");
    let no_referrer = server.call_pause("billing").header("accept", "text/html").header("staff", "ada");
    assert_eq!(location(no_referrer).await, "/ops/ensue/");
}

#[tokio::test]
async fn the_hosts_prefix_may_have_a_parameter() {
    let mut server = hosted("/{shop}/ensue").await;
    server.url += "/north/ensue";
    assert_has(&text(server.get("/failed").header("staff", "vic")).await, r#"<base href="/north/ensue/">"#);
    assert_eq!(status(server.get(&format!("/assets/{}", assets::names().style))).await, StatusCode::OK);
    status(server.api("POST /observers/billing/pause").header("staff", "ada")).await;
    assert!(server.is_paused().await);
}

#[tokio::test]
async fn signing_in_stays_under_the_prefix() {
    let nested =
        |operator| Router::new().nest_service(PREFIX, router(operator, Access::credentials(credentials())));
    let mut server = TestServer::serving(nested).await;
    server.url += PREFIX;
    assert_eq!(location(server.get("/failed")).await, "/ops/ensue/sign-in?next=%2Ffailed");
    assert_has(&text(server.get("/sign-in")).await, r#"<base href="/ops/ensue/">"#);
    let response = server.sign_in("viewer", &format!("{PASSWORD}&next=/failed")).send().await.unwrap();
    assert_eq!(header(&response, "location"), "/ops/ensue/failed");
    assert_has(&header(&response, "set-cookie"), "; Path=/ops/ensue;");

    let cookie = server.session("viewer").await;
    assert_has(&text(server.get("/failed").header("cookie", &cookie)).await, "No failed messages");
    assert_eq!(status(server.get("/nowhere").header("cookie", &cookie)).await, StatusCode::NOT_FOUND);
    assert_has(
        &text(server.api("GET /openapi.json").header("cookie", &cookie)).await,
        r#""url":"/ops/ensue""#,
    );
    assert_eq!(location(server.post("/sign-out").header("cookie", &cookie)).await, "/ops/ensue/sign-in");
}

#[tokio::test]
async fn a_proxy_that_strips_the_prefix_says_so_in_a_header() {
    let server = TestServer::guarded().await;
    let proxied = |prefix| server.get("/failed").header("x-forwarded-prefix", prefix);
    assert_eq!(location(proxied("/ops/ensue/")).await, "/ops/ensue/sign-in?next=%2Ffailed");
    let page = text(proxied(PREFIX).bearer_auth(token("viewer"))).await;
    assert_has(&page, r#"<base href="/ops/ensue/">"#);
    assert_has(&page, "No failed messages");

    for unfit in
        ["//other.example", "https://other.example", "/a;Domain=example", "/\"><b>", "/a/../b", "ops"]
    {
        assert_eq!(status(proxied(unfit)).await, StatusCode::BAD_REQUEST, "{unfit}");
    }
}
