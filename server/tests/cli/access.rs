//! Users, tokens and the prefix, from the config file.

use std::net::TcpListener;

use crate::support::*;

on_both_databases!(a_user_and_a_token_work_under_a_prefix);

const TOKEN: &str = "0123456789abcdef0123456789abcdef";
const SHOP: &str = "[tokens.shop]\ntoken = \"${SHOP_TOKEN}\"\nrole = \"publisher\"\n";

async fn a_user_and_a_token_work_under_a_prefix(project: Project) {
    let receiver = Receiver::start().await;
    let hash = project.ensue("hash-password").stdin(" pass word \r\nnot this\n").await.success();
    let hash = hash.strip_suffix('\n').unwrap();
    assert!(hash.starts_with("$argon2id$") && !hash.contains(char::is_whitespace), "{hash}");
    project.configure(&format!(
        "prefix = \"/ops/ensue/\"\n[users.ada]\npassword_hash = \"{hash}\"\nrole = \"operator\"\n{SHOP}\
         [inbound.in]\ntoken = \"its own\"\ntype = \"paid\"\nsequence = \"in\"\n{}",
        receiver.as_destination()
    ));
    let mut server = project.ensue("run").env("SHOP_TOKEN", TOKEN).start();
    let url = server.line_after("Dashboard: ").await;
    let root = url.strip_suffix("/ops/ensue").unwrap();
    let (get, post) = (|url: String| client().get(url), |path: &str| client().post(format!("{url}{path}")));

    for (address, status) in [
        (format!("{root}/healthz"), 200),
        (format!("{url}/healthz"), 200),
        (format!("{root}/"), 307),
        (format!("{root}/metrics"), 404),
        (format!("{url}/metrics"), 401),
        (format!("{url}/"), 303),
    ] {
        assert_eq!(get(address.clone()).send().await.unwrap().status(), status, "{address}");
    }
    assert_eq!(post("/inbound/in").bearer_auth("its own").body("{}").send().await.unwrap().status(), 200);

    let data = r#"{"total": 12.50, "currency": "EUR"}"#;
    let publish = post("/api/v1/events")
        .bearer_auth(TOKEN)
        .body(format!(r#"{{"type": "order.placed", "data": {data}}}"#));
    assert_eq!(publish.send().await.unwrap().status(), 200);
    receiver.events(1).await;
    assert_has(&receiver.bodies()[0], data);
    let pause = || post("/api/v1/observers/billing/pause");
    assert_eq!(pause().bearer_auth(TOKEN).send().await.unwrap().status(), 403);

    let form = post("/sign-in").header("content-type", "application/x-www-form-urlencoded");
    let signed_in = form.body("name=ada&password=+pass+word+").send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap().0;
    assert_eq!(pause().header("cookie", cookie).send().await.unwrap().status(), 204);
    let read = async |path| {
        get(format!("{url}{path}")).header("cookie", cookie).send().await.unwrap().text().await.unwrap()
    };
    assert_has(&read("/").await, r#"<base href="/ops/ensue/">"#);
    assert_has(&read("/api/v1/audit").await, r#""by":"ada (API)""#);
    assert_has(&read("/metrics").await, r#"ensue_observer_paused{observer="billing",kind="destination"} 1"#);

    server.terminate().await;
    let log = server.finish().await.stderr;
    assert!(!log.contains(TOKEN) && !log.contains("pass word") && !log.contains(cookie), "{log}");
}

#[tokio::test]
async fn the_demo_reads_the_same_keys() {
    let project = Project::sqlite();
    project.configure(&format!("prefix = \"/shop\"\n{SHOP}"));
    let mut demo = project.demo("run --only web --config ensue.toml").env("SHOP_TOKEN", TOKEN).start();
    let publish =
        client().post(demo.line_after("Dashboard: ").await + "/api/v1/events").body(shop_line(1, 1));
    assert!(publish.try_clone().unwrap().build().unwrap().url().path().starts_with("/shop/"));
    assert_eq!(publish.try_clone().unwrap().send().await.unwrap().status(), 401);
    assert_eq!(publish.bearer_auth(TOKEN).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn an_address_that_is_not_loopback_needs_credentials() {
    // The port is taken, so that the test opens nothing to other machines.
    let (project, taken) = (Project::sqlite(), TcpListener::bind("127.0.0.1:0").unwrap());
    let everywhere = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    let run = || project.ensue(&format!("run --listen {everywhere}")).env("SHOP_TOKEN", TOKEN);
    assert_has(&run().await.error(), "the dashboard has no credentials; add a [users.NAME]");
    assert_has(&project.ensue("check --listen 0.0.0.0:0").await.success(), "warning: config: other machines");
    project.write("ensue.toml", &format!("listen = \"{everywhere}\"\n[users]"));
    assert_has(&project.ensue("run").await.error(), "the dashboard has no credentials");
    assert!(!project.path("test.db").exists() && !project.path("ensue.db").exists());
    project.ensue("run --only worker").start().line_after("The worker is running").await;

    // On other systems the two addresses do not clash.
    if cfg!(target_os = "linux") {
        project.configure(SHOP);
        assert_has(&run().await.error(), &format!("cannot listen on {everywhere}"));
    }
}

#[tokio::test]
async fn a_mistake_names_its_key_and_repeats_no_secret() {
    let token = |name| format!("[tokens.{name}]\ntoken = \"hunter2-hunter2-hunter2\"\nrole = \"viewer\"\n");
    let user = |hash| format!("[users.ada]\npassword_hash = \"{hash}\"\nrole = \"viewer\"");
    for (config, expected) in [
        (user("hunter2"), ":2: users.ada.password_hash: the user `ada` needs an Argon2 hash"),
        (user("$argon2id$v=19$m=8,t=1,p=1$hunter2hunter2aA"), "needs an Argon2 hash"),
        ("[users.ada]\npassword = \"hunter2\"".to_owned(), "did you mean `password_hash`?"),
        ("[users.ada]\nrole = \"viewer\"".to_owned(), ":1: users.ada.password_hash: it is required"),
        (token("a").replace("-hunter2", ""), ":2: tokens.a.token: the token `a` needs at least 16"),
        (token("a") + &token("b"), ":5: tokens.b.token: the token `b` is the same as `a`"),
        (
            token("a").replace("viewer", "admin"),
            r#":3: tokens.a.role: expected "viewer", "operator", "eraser" or"#,
        ),
        (token("a").replace("role", "# role"), ":1: tokens.a.role: it is required"),
        (token("\"\""), "is not a valid name"),
        (format!("open_loopback = true\n{}", token("a")), ":1: open_loopback: with a user or a token"),
        ("prefix = \"ops\"".to_owned(), ":1: prefix: expected a path"),
        ("prefix = \"/{ops}\"".to_owned(), ":1: prefix: expected a path"),
        ("session_lifetime = \"0s\"".to_owned(), ":1: session_lifetime: at zero"),
    ] {
        let project = Project::sqlite();
        project.write("ensue.toml", &config);
        let error = project.ensue("check").await.error();
        assert_has(&error, expected);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn hash_password_needs_a_password_and_no_config() {
    let project = Project::sqlite();
    project.write("ensue.toml", "[users.ada]\npassword_hash = \"${NOT_SET_YET}\"");
    assert_has(&project.ensue("hash-password").stdin("\n").await.error(), "the password is empty");
    let printed = project.ensue("hash-password --json").stdin("no line break").await.json();
    assert!(printed["password_hash"].as_str().unwrap().starts_with("$argon2id$"));
}
