//! Schedules, from the config and the command line.

use chrono::{DateTime, Utc};

use crate::support::*;

on_both_databases!(
    a_config_with_only_a_schedule_publishes_its_ticks,
    check_prints_the_next_three_times_in_the_zone,
    a_paused_schedule_can_be_fired_and_forgotten,
);

/// Its zone is five and a half hours ahead of UTC all year.
const NEW_YEAR: &str = r#"[schedules.new-year]
cron = "0 3 1 1 *"
zone = "Asia/Kolkata"
type = "year.begun"
"#;

async fn schedule(project: &Project) -> Value {
    project.ensue("schedules --json").await.json()["schedules"][0].clone()
}

async fn a_config_with_only_a_schedule_publishes_its_ticks(project: Project) {
    project.configure("[schedules.beat]\ncron = \"* * * * * *\"\ntype = \"beat\"\nstream = \"clock\"");
    let mut run = project.ensue("run").start();
    run.line_after("Dashboard: ").await;
    until("two ticks are published", async || project.events().await.len() >= 2).await;
    run.terminate().await;
    run.finish().await.success();

    let (events, beat) = (project.events().await, schedule(&project).await);
    let last = events.last().unwrap();
    assert_eq!(json!([last["type"], last["subject"]]), json!(["beat", "clock"]));
    assert_eq!(json!([beat["last_tick"], beat["published"]]), json!([last["time"], events.len()]));
    let [last_tick, next_tick] = ["last_tick", "next_tick"].map(|field| beat[field].as_str().unwrap());
    let row = format!("beat * * * * * * UTC beat {last_tick} {next_tick} {} no worker", events.len());
    for command in ["status", "schedules"] {
        assert_has(&one_line(&project.ensue(command).await.success()), &row);
    }
}

async fn check_prints_the_next_three_times_in_the_zone(project: Project) {
    project.configure(NEW_YEAR);
    let before = Utc::now();
    let report = project.ensue("check --json").await.json();
    let check = report["checks"].as_array().unwrap().last().unwrap();
    assert_eq!(check["name"], "schedule new-year");
    let ticks: Vec<String> = serde_json::from_value(check["next_ticks"].clone()).unwrap();
    let year: i32 = ticks[0][..4].parse().unwrap();
    assert_eq!(ticks, [year, year + 1, year + 2].map(|year| format!("{year}-01-01T03:00:00+05:30")));
    let first = DateTime::parse_from_rfc3339(&ticks[0]).unwrap().to_utc();
    assert!(first > before && (first - before).num_days() <= 366, "{first}");

    let text = project.ensue("check").await.success();
    assert_eq!(text.matches("-01-01 03:00:00 +05:30").count(), 3, "{text}");
}

async fn a_paused_schedule_can_be_fired_and_forgotten(project: Project) {
    project.configure(&format!("{NEW_YEAR}missed = \"skip\""));
    assert_has(&project.ensue("migrate").await.success(), "Registered: new-year.");
    assert_eq!(
        project.ensue("pause new-year").await.success(),
        "Paused new-year. The ticks missed during the pause are never published.\n"
    );
    let before = schedule(&project).await;

    let fired = project.ensue("fire-schedule new-year --json").await.json();
    let event = project.events().await.remove(0);
    assert_eq!(json!([event["type"], event["id"]]), json!(["year.begun", fired["event"]["id"]]));
    let after = schedule(&project).await;
    let found = ["paused", "published", "last_tick", "next_tick"].map(|field| &after[field]);
    assert_eq!(json!(found), json!([true, 1, null, before["next_tick"]]));
    assert_has(&project.ensue("fire-schedule new-yaer").await.error(), "did you mean `new-year`?");
    assert_has(&project.ensue("fire-timer new-year").await.error(), "`fire-schedule new-year`");

    assert_eq!(
        project.ensue("resume new-year").await.success(),
        "Resumed new-year. It skips any ticks that it has missed, and goes on with the next.\n"
    );
    assert_eq!(schedule(&project).await["paused"], false);
    project.configure("");
    assert_eq!(project.ensue("forget new-year").await.success(), "Forgot new-year.\n");
    assert_eq!(project.ensue("schedules").await.success(), "No schedule is registered.\n");
}

#[tokio::test]
async fn neither_pause_nor_resume_promises_the_ticks_from_before_a_change() {
    let project = Project::sqlite();
    project.configure(&format!("{NEW_YEAR}missed = \"all\""));
    project.ensue("migrate").await.success();
    assert_has(&project.ensue("pause new-year").await.success(), "unless you change its expression or zone");
    assert_has(
        &project.ensue("resume new-year").await.success(),
        "only the latest of those from before the change",
    );
}

#[tokio::test]
async fn data_becomes_json_with_its_digits_and_its_order() {
    let project = Project::sqlite();
    for (toml, json) in [
        (
            "{ z = 12.50, a = 123456789012345678901234567890, m = [+1_000, 0xff, +1e+400, true] }",
            r#"{"z":12.50,"a":123456789012345678901234567890,"m":[1000,255,1e+400,true]}"#,
        ),
        (r#"{ "a \"b\"" = { on = 2030-01-31, none = {} } }"#, r#"{"a \"b\"":{"on":"2030-01-31","none":{}}}"#),
        (r#""$${HOME}\n""#, r#""${HOME}\n""#),
    ] {
        project.configure(&format!("{NEW_YEAR}sequence = \"side\"\ndata = {toml}"));
        project.ensue("migrate").await.success();
        project.ensue("fire-schedule new-year").await.success();
        let events = project.ensue("export --sequence side").await.success();
        assert_has(events.lines().last().unwrap(), &format!(r#""data":{json}}}"#));
    }
}
