//! What SIGHUP reloads, and what it leaves.

use crate::support::*;

fn token(name: &str) -> String {
    format!("[tokens.{name}]\ntoken = \"{name}-0123456789abcdef\"\nrole = \"viewer\"\n")
}

/// Writes the config, sends the signal, and returns what the process has logged once that has this text.
async fn reload(project: &Project, server: &mut Process, config: &str, until_logged: &str) -> String {
    let before = server.log().len();
    project.configure(config);
    server.signal("HUP");
    until(until_logged, async || server.log()[before..].contains(until_logged)).await;
    server.log()[before..].to_owned()
}

async fn status_for(url: &str, header: &str, value: &str) -> u16 {
    client().get(format!("{url}/api/v1/status")).header(header, value).send().await.unwrap().status().as_u16()
}

async fn status_for_token(url: &str, name: &str) -> u16 {
    status_for(url, "authorization", &format!("Bearer {name}-0123456789abcdef")).await
}

#[tokio::test]
async fn tokens_are_reloaded_and_a_bad_file_changes_nothing() {
    let project = Project::sqlite();
    let billing = "[destinations.billing]\nurl = \"http://127.0.0.1:1\"\nevents = [\"*\"]\n";
    project.configure(&format!("open_loopback = true\n{billing}"));
    let mut server = project.ensue("run").start();
    let url = server.line_after("Dashboard: ").await;
    let statuses = async || [status_for_token(&url, "old").await, status_for_token(&url, "new").await];

    let relaid = "# The same.\n[destinations.billing]\nevents = [ '*' ]\nurl = 'http://127.0.0.1:1'\n";
    reload(&project, &mut server, &(token("old") + relaid), "with 0 users and 1 token").await;
    assert_eq!(statuses().await, [200, 401]);

    for (mistake, cause) in [
        ("[destinations", "ensue.toml:6:"),
        ("[sinks.none]\nsequence = \"a\"", "ensue.toml:6: sinks.none"),
        ("[users.a]\npassword_hash = \"${NEW}\"", "set it, and restart"),
        (&billing.replace("http", "htp"), "ensue.toml:7: destinations.billing.url"),
    ] {
        assert_has(
            &reload(&project, &mut server, &(token("new") + mistake), "was not reloaded").await,
            cause,
        );
        assert_eq!(statuses().await, [200, 401]);
    }

    project.write("ensue.toml", "");
    server.signal("HUP");
    until("an empty file is refused", async || server.log().contains("ensue.toml is empty")).await;

    let config = format!("lease = \"5s\"\n{}{billing}retries = 1\n[pollers.products]", token("new"));
    let log = reload(&project, &mut server, &config, "need a restart").await;
    assert_has(&log, "need a restart: destinations.billing, lease, pollers.products\n");
    assert_eq!(server.log().matches("need a restart").count(), 1);
    assert_eq!(statuses().await, [401, 200]);

    reload(&project, &mut server, billing, "nobody can use the dashboard").await;
    assert_eq!(statuses().await, [401, 401]);
    server.terminate().await;
    server.finish().await.success();
}

#[tokio::test]
async fn only_an_unchanged_user_stays_signed_in() {
    let project = Project::sqlite();
    let hash = async |password: &str| {
        project.ensue("hash-password").stdin(password).await.success().trim().to_owned()
    };
    let (first, second) = (hash("first password\n").await, hash("second password\n").await);
    let user = |name: &str, hash: &str, role: &str| {
        format!("[users.{name}]\npassword_hash = \"{hash}\"\nrole = \"{role}\"\n")
    };
    let names = ["same", "rekeyed", "demoted", "removed"];
    project.configure(&names.map(|name| user(name, &first, "operator")).concat());
    let mut server = project.ensue("run").start();
    let (url, mut cookies) = (server.line_after("Dashboard: ").await, Vec::new());
    for name in names {
        let form = client()
            .post(format!("{url}/sign-in"))
            .header("content-type", "application/x-www-form-urlencoded");
        let answer = form.body(format!("name={name}&password=first+password")).send().await.unwrap();
        cookies.push(answer.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap().0.to_owned());
    }

    let config = user("same", &first, "operator")
        + &user("rekeyed", &second, "operator")
        + &user("demoted", &first, "viewer");
    reload(&project, &mut server, &config, "with 3 users and 0 tokens").await;
    for (cookie, expected) in cookies.iter().zip([200, 401, 401, 401]) {
        assert_eq!(status_for(&url, "cookie", cookie).await, expected);
    }
}

#[tokio::test]
async fn a_generated_token_lasts_until_the_file_has_credentials() {
    let project = Project::sqlite();
    let mut server = project.ensue("run").start();
    let url = server.line_after("Dashboard: ").await;
    let bearer = format!("Bearer {}", project.ensue("dashboard --token").await.success().trim());
    reload(&project, &mut server, "", "reloaded").await;
    assert_eq!(status_for(&url, "authorization", &bearer).await, 200);
    reload(&project, &mut server, &token("new"), "with 0 users and 1 token").await;
    assert_eq!(
        [status_for(&url, "authorization", &bearer).await, status_for_token(&url, "new").await],
        [401, 200]
    );
    assert_has(&project.ensue("dashboard").await.error(), "no dashboard with a generated token");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_closed_terminal_stops_the_process() {
    let project = Project::sqlite();
    let mut terminal = project.ensue("run").on_terminal().start();
    let url = terminal.line_after("Dashboard: ").await.trim().to_owned();
    terminal.line_after("Sign in: ").await;
    terminal.kill().await;
    until("the port is closed", async || client().get(&url).send().await.is_err()).await;
}
