//! Who may do what.

use super::{api::documented_routes, support::*};

#[tokio::test]
async fn each_role_reaches_its_own_routes_and_no_others() {
    let server = TestServer::guarded().await;
    let (read, publish, act) = (["viewer", "operator"], ["publisher", "operator"], ["operator"; 2]);
    let erase = ["eraser"; 2];
    let mut routes = vec![
        (Method::GET, "/".to_owned(), read),
        (Method::HEAD, "/failed".to_owned(), read),
        (Method::GET, "/nowhere".to_owned(), read),
        (Method::GET, "/assets/not/one".to_owned(), read),
        (Method::GET, "/live".to_owned(), read),
        (Method::GET, "/metrics".to_owned(), read),
        (Method::POST, "/functions/failed".to_owned(), read),
        (Method::POST, "/reducers/editor".to_owned(), read),
        (Method::POST, "/functions/perform".to_owned(), act),
        (Method::GET, "/erasures".to_owned(), read),
        (Method::POST, "/erasures/new".to_owned(), erase),
    ];
    for (method, path) in
        documented_routes(server.api("GET /openapi.json").bearer_auth(token("publisher"))).await
    {
        match (method.as_str(), path.as_str()) {
            (_, "/api/v1/openapi.json" | "/api/v1/observers/0/wait") => {}
            ("GET", _) | (_, "/api/v1/projections/preview") => routes.push((method, path, read)),
            (_, "/api/v1/events" | "/api/v1/timers" | "/api/v1/timers/cancel") => {
                routes.push((method, path, publish))
            }
            _ if path.starts_with("/api/v1/erasures") => routes.push((method, path, erase)),
            _ => routes.push((method, path, act)),
        }
    }
    for role in ["viewer", "operator", "publisher", "eraser"] {
        let proofs =
            [("cookie", server.session(role).await), ("authorization", format!("Bearer {}", token(role)))];
        for (method, path, allowed) in &routes {
            for (name, value) in &proofs {
                let found = status(server.request(method.clone(), path).header(*name, value)).await.as_u16();
                let is_right = if role == "eraser" || allowed.contains(&role) {
                    ![303, 401, 403].contains(&found)
                } else {
                    found == 403
                };
                assert!(is_right, "{method} {path} gave {found} to the {role}'s {name}");
            }
        }
    }
    for (method, path, _) in routes {
        let response = server.request(method.clone(), &path).send().await.unwrap();
        let is_refused = response.status() == 401 || header(&response, "location").starts_with("/sign-in");
        assert!(is_refused, "{method} {path} gave {} to a stranger", response.status());
    }
}

#[tokio::test]
async fn a_viewer_cannot_act_and_is_told_so_in_place() {
    let server = TestServer::guarded().await;
    let cookie = server.session("viewer").await;
    let refusal = text(server.call_pause("billing").header("cookie", &cookie)).await;
    assert_eq!(refusal, r#"{"reason":"Only an operator may do this"}"#);
    assert_eq!(status(server.submit_pause("billing").header("cookie", &cookie)).await, StatusCode::FORBIDDEN);
    problem(server.api("POST /observers/billing/pause").header("cookie", &cookie), 403).await;
    assert!(!server.is_paused().await);
}

#[tokio::test]
async fn a_missing_or_wrong_token_is_challenged() {
    let server = TestServer::guarded().await;
    let response = server.api("GET /status").send().await.unwrap();
    assert_eq!(header(&response, "www-authenticate"), "Bearer");
    for wrong in ["Bearer hunter2", "Bearer", "Bearer é", &format!("Basic {}", token("viewer"))] {
        let refusal = problem(server.api("GET /status").header("authorization", wrong.as_bytes()), 401).await;
        assert!(!refusal.contains("hunter2"));
    }
    problem(server.api("GET /openapi.json"), 401).await;
}

#[tokio::test]
async fn the_audit_has_the_name_and_the_interface() {
    let server = TestServer::guarded().await;
    status(server.submit_pause("billing").header("cookie", server.session("operator").await)).await;
    assert_eq!(server.last_actor().await, "operator (dashboard)");
    status(server.api("POST /observers/billing/resume").bearer_auth(token("operator"))).await;
    assert_eq!(server.last_actor().await, "operator-bot (API)");

    let open = TestServer::start().await;
    open.call("POST /observers/billing/pause", "").await;
    assert_eq!(open.last_actor().await, "API");
}

#[test]
fn credentials_print_no_secret() {
    let printed = format!("{:?} {:?}", credentials(), Access::credentials(credentials()));
    assert!(
        printed.contains("viewer-bot") && !printed.contains("argon2") && !printed.contains("the-token"),
        "{printed}"
    );
}
