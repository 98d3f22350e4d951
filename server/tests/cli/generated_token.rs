//! With no credentials, `run` generates a token, unless the config opens loopback.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use crate::support::*;

on_both_databases!(with_no_credentials_only_the_generated_token_gets_in);

async fn status_of(url: String) -> StatusCode {
    client().get(url).send().await.unwrap().status()
}

async fn token(project: &Project, flags: &str) -> String {
    project.ensue(&format!("dashboard --token {flags}")).await.success().trim().to_owned()
}

fn token_files(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.path(".local/state/ensue/dashboards")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

async fn with_no_credentials_only_the_generated_token_gets_in(project: Project) {
    project.configure("prefix = \"/ops\"\nsession_lifetime = \"1h\"");
    let mut server = project.ensue("run").env("ENSUE_LOG", "trace,sqlx=off").start();
    let url = server.line_after("Dashboard: ").await;
    // These requests are just what a proxy sends that adds no header.
    for (path, status) in [("/", 303), ("/api/v1/status", 401), ("/metrics", 401), ("/healthz", 200)] {
        assert_eq!(status_of(format!("{url}{path}")).await, status, "{path}");
    }
    let publish = || client().post(format!("{url}/api/v1/events")).body(r#"{"type": "a"}"#);
    assert_has(&publish().send().await.unwrap().text().await.unwrap(), "`dashboard --token` prints it");
    assert!(project.events().await.is_empty());

    let token = token(&project, "").await;
    let through_proxy = publish().bearer_auth(&token).header("x-forwarded-for", "192.0.2.1");
    assert_eq!(through_proxy.send().await.unwrap().status(), 200);
    let metrics = client().get(format!("{url}/metrics")).bearer_auth(&token);
    assert_eq!(metrics.send().await.unwrap().status(), 200);

    assert_eq!(status_of(format!("{url}/sign-in?token={}", &token[1..])).await, 403);
    let signed_in = client().get(project.ensue("dashboard").await.success().trim()).send().await.unwrap();
    assert_eq!(signed_in.headers()["location"], "/ops/");
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.contains("Max-Age=3600") && !cookie.contains(&token), "{cookie}");
    let page = client().get(format!("{url}/")).header("cookie", cookie.split_once(';').unwrap().0);
    assert_eq!(page.send().await.unwrap().status(), 200);

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let file = token_files(&project).remove(0);
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));
    server.terminate().await;
    let output = server.finish().await;
    assert_has(&output.stdout, "run the command `dashboard`");
    assert!(!format!("{output:?}").contains(&token[1..]) && !file.exists(), "{output:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn only_a_terminal_gets_the_address_that_signs_in_and_never_as_json() {
    let project = Project::sqlite();
    let mut server = project.ensue("run").on_terminal().start();
    assert_eq!(
        server.line_after("Sign in: ").await.trim(),
        project.ensue("dashboard").await.success().trim()
    );

    let project = Project::sqlite();
    let mut server = project.ensue("run --json").on_terminal().start();
    assert!(!server.line_after("{").await.contains(&token(&project, "").await));
}

#[tokio::test]
async fn each_server_has_its_own_token_for_as_long_as_it_runs() {
    let project = Project::sqlite();
    let start = async || {
        let mut server = project.ensue("run --only web").start();
        let url = server.line_after("Dashboard: ").await;
        (server, format!("--listen {}", url.strip_prefix("http://").unwrap()), url)
    };
    let ((first, at_first, url), (_second, at_second, _)) = (start().await, start().await);
    assert_has(&project.ensue("dashboard --token").await.error(), "name one with --listen");
    let listed = project.ensue("dashboard --json").await.json();
    assert_eq!(listed["dashboards"].as_array().unwrap().len(), 2);
    for (flags, status) in [(&at_first, 200), (&at_second, 401)] {
        let request = client().get(format!("{url}/metrics")).bearer_auth(token(&project, flags).await);
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    first.kill().await;
    assert_has(&project.ensue(&format!("dashboard {at_first}")).await.error(), "is running no dashboard");
    let _third = start().await;
    assert_eq!(token_files(&project).len(), 2);
    // Another shell need not have the variables of the config.
    project.write("ensue.toml", "database = \"${NOT_SET}\"");
    assert_eq!(token(&project, &at_second).await.len(), 64);
}

#[tokio::test]
async fn with_nowhere_to_keep_the_token_it_delivers_and_stays_closed() {
    let (project, receiver) = (Project::sqlite(), Receiver::start().await);
    project.configure(&receiver.as_destination());
    let not_a_folder = project.path("ensue.toml");
    let mut server = project.ensue("run").env("XDG_STATE_HOME", not_a_folder.to_str().unwrap()).start();
    assert_eq!(status_of(server.line_after("Dashboard: ").await + "/metrics").await, 401);
    project.publish("order.placed", "order-1", "{}").await;
    receiver.events(1).await;
    server.terminate().await;
    assert_has(&server.finish().await.stderr, "will not find this server's token: cannot write in");
}

#[tokio::test]
async fn a_key_opens_loopback_and_the_demo_has_it_by_default() {
    for (is_demo, config, status) in
        [(false, "open_loopback = true", 200), (true, "", 200), (true, "open_loopback = false", 401)]
    {
        let project = Project::sqlite();
        project.configure(config);
        let run = if is_demo { project.demo("run --only web") } else { project.ensue("run --only web") };
        let mut server = run.start();
        assert_eq!(status_of(server.line_after("Dashboard: ").await + "/metrics").await, status, "{config}");
        assert_eq!(token_files(&project).len(), usize::from(status == 401));
    }
}

#[tokio::test]
async fn a_token_of_the_config_signs_no_browser_in() {
    let (project, token) = (Project::sqlite(), "0123456789abcdef0123456789abcdef");
    project.configure(&format!("[tokens.deploy]\ntoken = \"{token}\"\nrole = \"operator\""));
    let mut server = project.ensue("run --only web").start();
    let url = server.line_after("Dashboard: ").await;
    let answer = client().get(format!("{url}/sign-in?token={token}")).send().await.unwrap();
    assert!(!answer.headers().contains_key("set-cookie") && token_files(&project).is_empty());
}
