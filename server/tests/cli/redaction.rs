//! What came from a variable into a URL or a header shows nowhere, even if the other side repeats it.

use axum::{
    Router,
    http::{HeaderMap, Uri},
    routing::post,
};

use crate::support::*;

on_both_databases!(a_variable_that_a_receiver_repeats_shows_nowhere);

/// Each ends in `sesame`, and is too short and too plain to be taken for a token.
const VARIABLES: [(&str, &str); 2] = [("IN_PATH", "a/b-sesame"), ("IN_HEADER", "c/d-sesame")];

/// As it came, in JSON as PHP writes it, and with every byte percent-encoded.
fn echo(uri: &Uri, headers: &HeaderMap) -> String {
    let cookie = headers.get("cookie").map_or("", |cookie| cookie.to_str().unwrap());
    let text = format!("no route {uri} for {}", cookie.split(['=', ';']).nth(1).unwrap_or_default());
    let encoded: String = text.bytes().map(|byte| format!("%{byte:02x}")).collect();
    format!("{text}, {}, {encoded}", text.replace('/', "\\/").replace('s', "\\u0073"))
}

async fn a_variable_that_a_receiver_repeats_shows_nowhere(project: Project) {
    let fail_key = async |uri: Uri, headers: HeaderMap| {
        json!({ "items": [{ "key": "order-1", "error": echo(&uri, &headers) }] }).to_string()
    };
    let misshapen = async |uri: Uri, headers: HeaderMap| json!({ "items": echo(&uri, &headers) }).to_string();
    let router = Router::new()
        .route("/fails/{*rest}", post(fail_key))
        .route("/misshapen/{*rest}", post(misshapen))
        .fallback(async |uri: Uri, headers: HeaderMap| (StatusCode::BAD_REQUEST, echo(&uri, &headers)));
    let address = listen(router).await;
    project.configure(&format!(
        r#"open_loopback = true
        [destinations]
        part = {{ url = "http://{address}/in/${{IN_PATH}}", events = ["*"], headers.cookie = "id=${{IN_HEADER}}; a=b" }}
        whole = {{ url = "${{WHOLE}}", events = ["*"] }}
        [reducers]
        fails = {{ url = "http://{address}/fails/${{IN_PATH}}", events = ["*"] }}
        misshapen = {{ url = "http://{address}/misshapen/${{IN_PATH}}", events = ["*"] }}"#
    ));
    let whole = format!("http://{address}/t1/sesame");
    let ensue = |arguments| {
        let command = project.ensue(arguments).env("WHOLE", &whole).env("ENSUE_LOG", "info,ensue=trace");
        VARIABLES.into_iter().fold(command, |command, (name, value)| command.env(name, value))
    };
    let mut server = ensue("run").start();
    let dashboard = server.line_after("Dashboard: ").await;
    project.publish("order.placed", "order-1", "{}").await;

    let get =
        async |path| client().get(format!("{dashboard}{path}")).send().await.unwrap().text().await.unwrap();
    until("three messages have failed, and the fourth is stuck", async || {
        let failed: Value = serde_json::from_str(&get("/api/v1/failed").await).unwrap();
        failed.to_string().matches("\"observer\"").count() == 3
            && get("/api/v1/status").await.contains("no route")
    })
    .await;
    let mut reports = vec![get("/api/v1/failed").await, get("/").await];
    for command in ["failed --json", "status", "check"] {
        reports.push(ensue(command).await.stdout);
    }
    server.terminate().await;
    reports.push(server.finish().await.stderr);

    assert_has(&reports[0], "no route /in/********** for **********,");
    for report in reports {
        assert_has(&report, "no route");
        assert!(["sesame", "u0073ame", "%73%65%73%61"].iter().all(|form| !report.contains(form)), "{report}");
    }
}
