//! What the `ensue` binary does about a guard that another program has registered.

use crate::support::*;

on_both_databases!(
    no_way_in_takes_a_guarded_type_until_the_guard_is_forgotten,
    forgetting_a_guard_counts_the_timers_that_it_has_refused,
);

const OPENED: &str = r#"{"type":"account.opened","subject":"account-1"}"#;
const WITHDRAWN: &str = r#"{"type":"account.withdrawn","subject":"account-1"}"#;
const REMEDY: &str = "`ensue forget no-overdraft`";

async fn no_way_in_takes_a_guarded_type_until_the_guard_is_forgotten(project: Project) {
    project.configure("open_loopback = true\n[inbound.in]\ntoken = \"right\"\ntype = \"account.withdrawn\"");
    project.run_guard(false).await;
    project.write("events.jsonl", &format!("{OPENED}\n\n{WITHDRAWN}\n{OPENED}\n"));
    let error = project.ensue("import events.jsonl").await.error();
    for part in ["events.jsonl, line 3: ", REMEDY, "before it: 1 stored"] {
        assert_has(&error, part);
    }

    let mut server = project.ensue("run --only web").start();
    let root = server.line_after("Dashboard: ").await;
    let requests = || {
        let inbound = client().post(format!("{root}/inbound/in")).bearer_auth("right");
        [
            client().post(format!("{root}/api/v1/events")).body(WITHDRAWN),
            inbound.header("content-type", "application/json").body(r#"{"amount": 5}"#),
        ]
    };
    let mut problems: Vec<Value> = Vec::new();
    for request in requests() {
        let answer = request.send().await.unwrap();
        assert_eq!(answer.status(), 422);
        let text = answer.text().await.unwrap();
        assert_has(&text, REMEDY);
        problems.push(serde_json::from_str(&text).unwrap());
    }
    assert_eq!([&problems[0]["code"], &problems[0]["handler"]], ["unguarded", "no-overdraft"]);

    project.set_timer("fee", "account.withdrawn", "2100-01-01 00:00:00").await;
    let error = project.ensue("fire-timer fee").await.error();
    assert_has(&error, REMEDY);
    assert_has(&error, "The timer is still pending");
    assert_eq!(project.events().await.len(), 1);

    assert_eq!(
        project.ensue("forget no-overdraft").await.success(),
        "Forgot no-overdraft, which lifts its guard on account.withdrawn.\n"
    );
    assert_eq!(project.ensue("import events.jsonl --json").await.json()["stored"], 2);
    for request in requests() {
        assert_eq!(request.send().await.unwrap().status(), 200);
    }
    project.ensue("fire-timer fee").await.success();
}

async fn forgetting_a_guard_counts_the_timers_that_it_has_refused(project: Project) {
    project.ensue("migrate").await.success();
    for name in ["fee-1", "fee-2"] {
        project.set_timer(name, "account.withdrawn", "2020-01-01 00:00:00").await;
    }
    project.run_guard(false).await;
    let table = project.ensue("status").await.success();
    assert_has(&table, "guard of account.withdrawn (refuses unguarded events)");
    assert_has(&table, "keeps the timers that no-overdraft has refused");
    assert_has(&project.ensue("failed no-overdraft.timers --json").await.success(), "the balance is too low");
    assert_has(&project.ensue("forget no-overdraft --count 1").await.error(), "2 failed messages");

    let discarded = project.ensue("discard no-overdraft.timers --count 2 --json").await.json();
    assert_eq!(discarded["discarded"], 2);
    project.set_timer("fee-3", "account.withdrawn", "2020-01-01 00:00:00").await;
    project.run_guard(false).await;
    assert_eq!(
        project.ensue("forget no-overdraft --count 1 --json").await.json(),
        json!({ "name": "no-overdraft", "forgotten": true, "guard_lifted": true, "refused_timers": 1 })
    );
    assert_eq!(project.observer("no-overdraft.timers").await, Value::Null);
}

#[tokio::test]
async fn a_guard_that_allows_unguarded_events_says_so_and_cannot_be_paused_or_switched() {
    let project = Project::sqlite();
    project.run_guard(true).await;
    assert_has(
        &project.ensue("status").await.success(),
        "guard of account.withdrawn (allows unguarded events)",
    );
    assert_eq!(project.ensue("import - --json").stdin(WITHDRAWN).await.json()["stored"], 1);
    assert_has(&project.ensue("pause no-overdraft").await.error(), "cannot be paused");
    assert_has(&project.ensue("mode no-overdraft async").await.error(), "cannot be switched");
}
