//! What each command may change: those that read change nothing, and only a deploy alters a registration.

use std::fs;

use crate::support::*;

on_both_databases!(
    commands_that_read_write_nothing_and_need_no_secret,
    they_say_when_the_database_needs_migrating,
    other_commands_add_only_what_they_must_and_alter_nothing,
    the_config_says_how_long_a_type_stays_wanted,
);

const READING: [&str; 10] = [
    "status",
    "export",
    "failed",
    "operations",
    "diff totals",
    "history totals a",
    "preview new",
    "timers",
    "timer hold",
    "schedules",
];

const CURRENT: &str = r#"max_event_size = "2 MiB"
[destinations.billing]
url = "http://127.0.0.1:1/"
events = ["a", "b"]
lanes = 4
[reducers.totals]
url = "http://127.0.0.1:1/"
events = ["a"]
indexes = ["city"]
"#;

const STALE: &str = r#"max_event_size = "1 KiB"
[destinations.billing]
url = "http://127.0.0.1:1/"
events = ["a"]
[destinations.forgotten]
url = "http://127.0.0.1:1/"
events = ["*"]
[destinations.other]
url = "http://127.0.0.1:1/"
events = ["*"]
[reducers.totals]
url = "http://127.0.0.1:1/"
events = ["a"]
"#;

/// Changes with any write.
async fn contents(project: &Project) -> Vec<u8> {
    if !project.is_postgres() {
        return [fs::read(project.path("test.db")).unwrap(), files(project).concat().into_bytes()].concat();
    }
    let dump = std::process::Command::new("pg_dump").arg(&project.url).output().unwrap();
    assert!(dump.status.success());
    // The latest builds put a random key on these lines.
    let lines = dump.stdout.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"\\"));
    lines.flatten().copied().collect()
}

fn files(project: &Project) -> Vec<String> {
    let entries = fs::read_dir(project.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn table(project: &Project, name: &str) -> String {
    format!("ensue{}_{name}", if project.is_postgres() { "." } else { "_" })
}

async fn names(project: &Project) -> Value {
    let status = project.ensue("status --json").await.json();
    status["observers"].as_array().unwrap().iter().map(|observer| observer["name"].clone()).collect()
}

async fn commands_that_read_write_nothing_and_need_no_secret(project: Project) {
    project.configure(CURRENT);
    project.ensue("migrate").await.success();
    // On PostgreSQL the first gets its position, and the others stay without one.
    project.publish("b", "first", "{}").await;
    project.ensue("replay totals --detach").await.success();
    project.ensue("migrate").await.success();
    project.publish("b", "second", "{}").await;
    project.publish("b", "third", "{}").await;
    project.set_timer("hold", "b", "2020-01-01 00:00:00").await;
    let secrets = "[destinations.signed]\nurl = \"http://127.0.0.1:1/${UNSET_PATH}\"\nevents = [\"*\"]\n\
        secret = \"${UNSET_SECRET}\"\n[tokens.shop]\ntoken = \"${UNSET_TOKEN}\"\nrole = \"viewer\"";
    let unregistered = "[[projections.new.on]]\nevents = [\"b\"]\nadd.count = 1\n\
        [schedules.nightly]\ncron = \"0 3 * * *\"\ntype = \"b\"\n";
    project.configure(&format!("{STALE}{unregistered}{secrets}"));

    let before = contents(&project).await;
    for command in READING.into_iter().chain(["migrate --print"]) {
        project.ensue(command).await.success();
        assert!(contents(&project).await == before, "`{command}` has written");
    }
    let billing = project.observer("billing").await;
    assert_eq!(json!([billing["waiting"], billing["lanes"], billing["events"]]), json!([3, 4, ["a", "b"]]));
    let streams: Value = project.events().await.iter().map(|event| event["subject"].clone()).collect();
    assert_eq!(streams, json!(["first", "second", "third"]));
    assert_has(&project.ensue("pause signed").await.error(), "UNSET_PATH is not set");
}

async fn they_say_when_the_database_needs_migrating(project: Project) {
    let before = files(&project);
    for command in READING {
        assert_has(&project.ensue(command).await.error(), "`migrate`");
    }
    assert_eq!(files(&project), before);

    project.ensue("migrate").await.success();
    project.sql(&format!("DELETE FROM {} WHERE version > 1", table(&project, "migrations"))).await;
    let before = contents(&project).await;
    for command in READING {
        assert_has(&project.ensue(command).await.error(), "needs migrating; run `migrate` first");
    }
    assert!(contents(&project).await == before);

    // Migrating would stop this worker, which only a deploy may do.
    let worker = "VALUES ('old', '[]', 0, 0, 9000000000000000, 1, 'host', '[]', '[]', 1)";
    project.sql(&format!("INSERT INTO {} {worker}", table(&project, "workers"))).await;
    assert_has(&project.ensue("pause billing").await.error(), "needs migrating; run `migrate` first");
}

async fn other_commands_add_only_what_they_must_and_alter_nothing(project: Project) {
    project.configure(CURRENT);
    project.ensue("migrate").await.success();
    let stored = async || {
        let (observers, settings) = (table(&project, "observers"), table(&project, "settings"));
        let own = "name IN ('billing', 'totals')";
        let declared = format!(
            "SELECT string_agg(versions || details || lanes, '' ORDER BY name) FROM {observers} WHERE {own}"
        );
        [project.value(&declared).await, project.value(&format!("SELECT value FROM {settings}")).await]
    };
    let before = stored().await;

    project.configure(STALE);
    project.set_timer("hold", "b", "2100-01-01 00:00:00").await;
    for command in
        ["pause billing", "resume billing", "retry billing", "replay totals --detach", "cancel-timer hold"]
    {
        project.ensue(command).await.success();
    }
    assert_has(&project.ensue("forget forgotten").await.error(), "nothing is registered as `forgotten`");
    assert_eq!(names(&project).await, json!(["billing", "totals"]));
    project.ensue("pause other").await.success();
    assert_eq!(names(&project).await, json!(["billing", "other", "totals"]));
    project.ensue("import -").stdin("").await.success();
    assert_eq!(names(&project).await, json!(["billing", "forgotten", "other", "totals"]));
    assert_eq!(stored().await, before);

    project.ensue("migrate").await.success();
    assert_ne!(stored().await, before);
}

async fn the_config_says_how_long_a_type_stays_wanted(project: Project) {
    project.configure(CURRENT);
    project.ensue("migrate").await.success();
    project.configure(STALE);
    project.publish("b", "s", "{}").await;
    let run = project.ensue("run --only worker").start();
    project.until_count("billing", "undeployed", 1).await;
    run.kill().await;
    assert_has(&project.ensue("status").await.success(), "1 message waiting for a release that handles b");
    assert_has(&project.ensue("failed billing --class undeployed").await.success(), "handles `b`");

    project.configure(&format!("unwanted_after = \"0s\"\n{STALE}"));
    project.ensue("migrate").await.success();
    assert_eq!(project.observer("billing").await["events"], json!(["a"]));
    project.configure("unwanted_after = \"400d\"");
    assert_has(&project.ensue("check").await.error(), "ensue.toml:3: unwanted_after: ");
}
