//! `init`, `check` and `migrate`, and databases that cannot be opened.

use std::fs;

use crate::support::*;

on_both_databases!(
    check_changes_nothing,
    check_reports_every_connection_that_fails,
    with_migrating_off_the_printed_sql_is_enough,
    processes_that_start_together_migrate_once,
    the_config_sets_the_size_limit_for_every_way_in,
);

#[tokio::test]
async fn init_writes_a_config_that_passes_and_never_overwrites_one() {
    let project = Project::sqlite();
    fs::remove_file(project.path("ensue.toml")).unwrap();
    assert_has(&project.ensue("init").await.success(), "Wrote ensue.toml");
    assert_eq!(project.ensue("check --json").await.json()["ok"], true);
    assert!(!project.path("ensue.db").exists());

    project.write("ensue.toml", "# mine");
    assert_has(&project.ensue("init").await.error(), "already exists");
    assert_eq!(fs::read_to_string(project.path("ensue.toml")).unwrap(), "# mine");
}

async fn check_changes_nothing(project: Project) {
    let receiver = Receiver::start().await;
    project.configure(&receiver.as_destination());
    for _ in 0..2 {
        let report = project.ensue("check").await.success();
        assert_has(&report, "which `run` will migrate");
        assert_has(&report, "it accepts connections");
    }
    assert!(receiver.bodies().is_empty());

    assert_has(&project.ensue("migrate").await.success(), "Registered: billing.");
    assert_has(&project.ensue("check").await.success(), "up to date");
}

async fn check_reports_every_connection_that_fails(project: Project) {
    let url = format!("http://user:hunter2@{}/hooks", closed_address());
    project
        .configure(&format!("[destinations.billing]\nurl = \"{url}\"\nevents = [\"*\"]\n[pollers.absent]"));

    let outcome = project.ensue("check").await;
    assert_has(&outcome.stdout, "ensue.toml:6: pollers.absent: there is no table or view `absent`");
    assert!(!outcome.stdout.contains("hunter2"), "{outcome:#?}");
    assert_eq!(outcome.error(), "the check failed for destination billing, poller absent");
}

async fn with_migrating_off_the_printed_sql_is_enough(project: Project) {
    project.configure("migrate = false");
    let sql = project.demo("migrate --print").await.success();
    assert_eq!(sql.contains("GRANT"), project.is_postgres());
    assert_has(&project.demo("migrate").await.error(), "migrate --print");
    assert_eq!(project.ensue("check").await.error(), "the check failed for database");

    project.sql(&sql).await;
    assert_has(&project.demo("migrate").await.success(), "customers");
    let rest = project.demo("migrate --print").await.success();
    assert!(rest.lines().all(|line| line.is_empty() || line.starts_with("--")), "{rest}");
}

#[tokio::test]
async fn an_unreachable_database_is_one_line_with_no_password() {
    let (project, address) = (Project::sqlite(), closed_address());
    for (command, url) in [
        ("run", format!("postgres://user:hunter2@{address}/shop")),
        ("check", format!("postgres://user:hunter2@{address}/shop")),
        ("status", format!("postgres://{address}/shop?user=user&password=hunter2")),
    ] {
        let outcome = project.ensue(command).env("ENSUE_DATABASE", &url).await;
        assert_eq!(outcome.stdout, "");
        let error = outcome.error();
        assert_has(&error, "cannot open the database");
        assert_has(&error, &address.to_string());
        assert!(!error.contains("hunter2"), "{error}");
    }
    // The user and the password's first digits pass for a host and a port.
    for mark in ['/', '?', '#'] {
        let url = format!("postgres://{address}{mark}hunter2@{address}/shop");
        let error = project.ensue("check").env("ENSUE_DATABASE", &url).await.error();
        assert_has(&error, "as %XX");
        assert!(!error.contains("hunter2") && !error.contains(&address.port().to_string()), "{error}");
    }
}

#[tokio::test]
async fn a_database_that_a_flag_overrides_needs_no_variable() {
    let project = Project::sqlite();
    project.write("ensue.toml", r#"database = "${DATABASE_URL}""#);
    assert_has(&project.ensue("migrate").await.error(), "DATABASE_URL is not set");
    project.ensue("migrate --database sqlite://other.db").await.success();
    assert!(project.path("other.db").exists());
}

#[tokio::test]
async fn a_database_in_a_missing_folder_says_to_create_the_folder() {
    let project = Project::sqlite();
    for command in ["check", "migrate"] {
        let error = project.ensue(command).env("ENSUE_DATABASE", "sqlite://absent/ensue.db").await.error();
        assert!(error.contains("create ") && error.ends_with("absent"), "{error}");
    }
}

async fn processes_that_start_together_migrate_once(project: Project) {
    let processes = Vec::from_iter((0..6).map(|_| project.demo("migrate").start()));
    for process in processes {
        assert_has(&process.finish().await.success(), "customers");
    }
    let table = |name| format!("ensue{}_{name}", if project.is_postgres() { "." } else { "_" });
    let folder = if project.is_postgres() { "../migrations/postgres" } else { "../migrations/sqlite" };
    assert_eq!(
        project.value(&format!("SELECT count(*) FROM {}", table("migrations"))).await,
        std::fs::read_dir(folder).unwrap().count().to_string()
    );
    let tracks = format!("SELECT count(*) FROM {} WHERE observer = 'customers'", table("tracks"));
    assert_eq!(project.value(&tracks).await, "1");
}

#[tokio::test]
async fn a_file_from_a_newer_release_is_refused_by_every_command_and_no_byte_changes() {
    let project = Project::sqlite();
    project.ensue("migrate").await.success();
    project.sql("INSERT INTO ensue__migrations VALUES (1000)").await;
    project.configure(
        "max_event_size = \"2 MiB\"\n[destinations.new]\nurl = \"http://localhost/\"\nevents = [\"*\"]",
    );
    let before = fs::read(project.path("test.db")).unwrap();
    for command in ["run", "migrate", "migrate --print", "status", "import -", "pause new"] {
        assert_has(&project.ensue(command).await.error(), "newer release");
    }
    assert!(before == fs::read(project.path("test.db")).unwrap());
    assert_eq!(fs::metadata(project.path("test.db-wal")).map_or(0, |wal| wal.len()), 0);
}

async fn the_config_sets_the_size_limit_for_every_way_in(project: Project) {
    let data = format!("\"{}\"", "x".repeat(9 << 20));
    let event =
        format!(r#"{{"specversion": "1.0", "id": "1", "source": "s", "type": "big", "data": {data}}}"#);
    assert_has(&project.ensue("import -").stdin(&event).await.error(), "an event may be at most 1 MiB");

    project.configure("max_event_size = \"10 MiB\"\n[inbound.open]\ntoken = \"0123456789abcdef0123456789abcdef\"\nsequence = \"in\"");
    project.ensue("import -").stdin(&event).await.success();
    project.publish("big", "s", &data).await;
    let mut server = project.ensue("run").start();
    let (root, client) = (server.line_after("Dashboard: ").await, project.operator().await);
    for path in ["api/v1/events?sequence=api", "inbound/open"] {
        let request = client.post(format!("{root}/{path}")).body(event.clone());
        let request = if path == "inbound/open" {
            request.bearer_auth("0123456789abcdef0123456789abcdef")
        } else {
            request
        };
        assert_eq!(request.send().await.unwrap().status(), StatusCode::OK, "{path}");
    }
    for path in ["events", "events/main/1", "events/main/2", "events/api/1", "events/in/1"] {
        assert_has(
            &client.get(format!("{root}/{path}")).send().await.unwrap().text().await.unwrap(),
            "xxxxxxxx",
        );
    }

    project.configure("max_event_size = \"1 GB\"");
    assert_has(
        &project.ensue("migrate").await.error(),
        "ensue.toml:3: max_event_size: the max event size must be",
    );
}

#[tokio::test]
async fn a_retention_on_a_reducers_sequence_is_refused_with_its_line() {
    let project = Project::sqlite();
    project.configure("[retention.main]\nkeep = \"90d\"");
    let refusal = project.demo("migrate").await.error();
    assert!(refusal.contains("retention.main") && refusal.contains("set `despite_reducers`"), "{refusal}");
    project.configure("[retention.main]\nkeep = \"90d\"\ndespite_reducers = true");
    project.demo("migrate").await.success();
}

#[tokio::test]
async fn a_retention_on_a_misspelt_sequence_gets_a_warning() {
    let project = Project::sqlite();
    project.ensue("migrate").await.success();
    project.publish("order.placed", "order-1", "{}").await;
    project.configure("[retention.mian]\nkeep = \"90d\"");
    assert_has(&project.ensue("check").await.stderr, "that sequence has no events; did you mean `main`?");
    project.configure("[retention.main]\nkeep = \"90d\"");
    assert_eq!(project.ensue("check").await.stderr, "");
}

#[tokio::test]
async fn a_command_says_when_it_has_made_a_new_file() {
    let project = Project::sqlite();
    assert_has(&project.ensue("import -").stdin("").await.stderr, "so it is new");
    assert_eq!(project.ensue("import -").stdin("").await.stderr, "");
}

#[tokio::test]
async fn completions_are_for_the_programs_own_name() {
    let project = Project::sqlite();
    let script = project.demo("completions fish").await.success();
    assert!(
        script.lines().any(|line| line.starts_with("complete -c ensue-demo") && line.contains("backfill"))
    );
    let tab = r#"COMP_WORDS=(ensue-demo run --on) COMP_CWORD=2; _ensue__demo ensue-demo --on run; echo "$COMPREPLY""#;
    let script = project.demo("completions bash").await.success() + tab;
    assert_eq!(Invocation::tool("bash", "").stdin(&script).await.success().trim(), "--only");
    assert!(!project.path("test.db").exists());
}
