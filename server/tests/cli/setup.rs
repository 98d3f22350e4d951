//! `init`, `check` and `migrate`, and databases that cannot be opened.

use std::fs;

use crate::support::*;

on_both_databases!(
    check_changes_nothing,
    check_reports_every_connection_that_fails,
    with_migrating_off_the_printed_sql_is_enough,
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
}

#[tokio::test]
async fn a_database_in_a_missing_folder_says_to_create_the_folder() {
    let project = Project::sqlite();
    for command in ["check", "migrate"] {
        let error = project.ensue(command).env("ENSUE_DATABASE", "sqlite://absent/ensue.db").await.error();
        assert!(error.contains("create ") && error.ends_with("absent"), "{error}");
    }
}
