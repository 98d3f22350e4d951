//! Requests from other machines and other sites.

use std::net::SocketAddr;

use axum::{
    Extension,
    extract::{ConnectInfo, Request},
    middleware::map_request,
};

use super::support::*;

#[tokio::test]
async fn loopback_access_refuses_strangers_on_every_route() {
    let server = TestServer::start().await;
    let strangers = [
        ("host", "dashboard.example"),
        ("host", "localhost.example"),
        ("origin", "http://dashboard.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("forwarded", "for=192.0.2.1"),
        ("x-forwarded-for", "192.0.2.1"),
    ];
    for (name, value) in strangers {
        let reads = ["/", "/live", "/metrics", "/api/v1/status"].map(|path| server.get(path));
        let actions = [server.submit_pause("billing"), server.post("/api/v1/observers/billing/pause")];
        for request in reads.into_iter().chain(actions) {
            assert_eq!(status(request.header(name, value)).await, StatusCode::FORBIDDEN, "{name}: {value}");
        }
    }
    assert!(!server.is_paused().await);
    for host in ["localhost:7340", "[::1]:7340", "127.0.0.1"] {
        assert_eq!(status(server.get("/").header("host", host)).await, StatusCode::OK, "{host}");
    }
}

#[tokio::test]
async fn another_site_may_link_to_a_page_but_not_submit_a_form() {
    let server = TestServer::start().await;
    let navigate = |request: reqwest::RequestBuilder| {
        status(request.header("sec-fetch-site", "cross-site").header("sec-fetch-dest", "document"))
    };
    assert_eq!(navigate(server.get("/")).await, StatusCode::OK);
    assert_eq!(navigate(server.submit_pause("billing")).await, StatusCode::FORBIDDEN);
}

#[tokio::test]
async fn loopback_access_refuses_a_peer_on_another_machine() {
    let elsewhere = Extension(ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 50_000))));
    let server = TestServer::serving(|operator| router(operator, Access::loopback()).layer(elsewhere)).await;
    assert_has(&problem(server.get("/api/v1/status"), 403).await, "only on the machine");
}

#[tokio::test]
async fn loopback_access_refuses_a_peer_whose_address_it_is_not_told() {
    let forget_peer = map_request(async |mut request: Request| {
        request.extensions_mut().remove::<ConnectInfo<SocketAddr>>();
        request
    });
    let server =
        TestServer::serving(|operator| router(operator, Access::loopback()).layer(forget_peer)).await;
    assert_has(&problem(server.get("/api/v1/status"), 403).await, "into_make_service_with_connect_info");
}

#[tokio::test]
async fn a_session_lets_no_other_site_act() {
    let server = TestServer::guarded().await;
    let ada = server.session("operator").await;
    for (name, value) in [
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ] {
        for request in [
            server.submit_pause("billing"),
            server.post("/api/v1/observers/billing/pause"),
            server.post("/api/v1/events").body(r#"{"type": "t"}"#),
            server.post("/sign-out"),
            server.sign_in("viewer", PASSWORD),
        ] {
            let request = request.header("cookie", &ada).header(name, value);
            assert_eq!(status(request).await, StatusCode::FORBIDDEN, "{name}: {value}");
        }
    }
    assert!(!server.is_paused().await);
    assert!(server.ensue.read(..).await.unwrap().is_empty());
    assert_eq!(status(server.get("/").header("cookie", &ada)).await, StatusCode::OK);
}

#[tokio::test]
async fn with_credentials_a_proxy_may_rewrite_the_host() {
    let server = TestServer::guarded().await;
    for proof in
        [("host", "ops.example"), ("x-forwarded-host", "ops.example"), ("sec-fetch-site", "same-origin")]
    {
        let request = server.post("/api/v1/observers/billing/pause").bearer_auth(token("operator"));
        let request = request.header("origin", "https://ops.example").header(proof.0, proof.1);
        assert_eq!(status(request).await, StatusCode::NO_CONTENT, "{proof:?}");
    }
}

#[tokio::test]
async fn with_credentials_loopback_is_a_stranger_too() {
    let server = TestServer::guarded().await;
    assert_eq!(location(server.get("/")).await, "/sign-in");
    assert_eq!(status(server.get("/healthz")).await, StatusCode::OK);
}
