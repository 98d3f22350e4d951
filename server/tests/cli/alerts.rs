//! Alerts from real processes, and the commands and routes on them.

use ensue::{
    Database,
    sqlx::{self, AssertSqlSafe, Postgres, Sqlite},
};

use crate::support::*;

on_both_databases!(
    three_processes_raise_and_resolve_an_outage_once,
    a_process_that_has_lost_its_database_says_so_directly,
    an_alert_can_be_tested_listed_and_silenced
);

fn with_pager(pager: &Receiver, thresholds: &str) -> String {
    format!("[alerts.oncall]\nurl = \"{}\"\n[alerting]\n{thresholds}\n", pager.url)
}

/// Each alert as the last word of its type and its cause.
fn described(events: &[Value]) -> Vec<String> {
    let describe = |event: &Value| {
        format!(
            "{} {}",
            &event["type"].as_str().unwrap()["ensue.alert.".len()..],
            event["data"]["cause"].as_str().unwrap()
        )
    };
    events.iter().map(describe).collect()
}

async fn three_processes_raise_and_resolve_an_outage_once(project: Project) {
    let (billing, pager) = (Receiver::start().await, Receiver::start().await);
    let thresholds = "[thresholds.billing]\nafter = \"1s\"\nresolve_after = \"2s\"";
    let options = "lanes = 3\nretries = 100\nbackoff = [\"200ms\"]\n";
    project.configure(&format!("{}{options}{}", billing.as_destination(), with_pager(&pager, thresholds)));
    project.ensue("migrate").await.success();
    let mut processes =
        ["run", "run --only worker", "run --only worker"].map(|command| project.ensue(command).start());
    let dashboard = processes[0].line_after("Dashboard: ").await;
    until("all are alive", async || project.ensue("status --json").await.json()["workers"] == 3).await;
    assert_eq!(project.ensue("status --check").await.success(), "There is no fault.\n");

    billing.answer(StatusCode::SERVICE_UNAVAILABLE);
    let orders = String::from_iter(
        (0..60).map(|order| format!("{}\n", json!({ "type": "order.placed", "subject": order.to_string() }))),
    );
    project.ensue("import -").stdin(&orders).await.success();
    let raised = pager.events(1).await.remove(0);
    assert_eq!(raised["data"]["link"], format!("{dashboard}/queues/billing"));
    let check = project.ensue("status --check").await;
    assert_has(&check.stdout, "billing cannot go on");
    assert_eq!(check.error(), "found 1 fault");

    billing.answer(StatusCode::OK);
    project.until_count("billing", "done", 60).await;
    pager.events(2).await;
    project.ensue("pause billing").await.success();
    project.ensue("status --check").await.success();
    assert_eq!(described(&pager.events(2).await), ["raised trouble", "resolved trouble"]);
    assert_eq!(project.ensue("export --sequence alerts").await.success().lines().count(), 2);
}

async fn a_process_that_has_lost_its_database_says_so_directly(project: Project) {
    let pager = Receiver::start().await;
    project.configure(&with_pager(
        &pager,
        "after = \"1s\"\nresolve_after = \"0s\"\ndashboard_url = \"http://ops.example\"",
    ));
    let mut worker = project.ensue("run --only worker").start();
    worker.line_after("The worker is running").await;
    let direct = || {
        Vec::from_iter(
            pager
                .bodies()
                .iter()
                .map(|body| body.parse::<Value>().unwrap())
                .filter(|event| event["data"]["cause"] == "database_lost"),
        )
    };

    if project.is_postgres() {
        let (server, name) = project.url.rsplit_once('/').unwrap();
        let admin = Postgres::open(&format!("{server}/postgres")).await.unwrap();
        let allow = async |is_allowed: bool| {
            let sql = format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {is_allowed}");
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&admin).await.unwrap();
        };
        allow(false).await;
        sqlx::query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1")
            .bind(name)
            .execute(&admin)
            .await
            .unwrap();
        until("it is raised", async || direct().len() == 1).await;
        allow(true).await;
    } else {
        let pool = Sqlite::open(&project.url).await.unwrap();
        let lock = pool.begin_with("BEGIN IMMEDIATE").await.unwrap();
        until("it is raised", async || direct().len() == 1).await;
        lock.rollback().await.unwrap();
    }
    until("it is resolved", async || direct().len() == 2).await;
    assert_eq!(described(&direct()), ["raised database_lost", "resolved database_lost"]);
    assert_eq!(direct()[0]["subject"], direct()[1]["subject"]);
    until("it is on record", async || {
        project.ensue("alerts").await.success().contains("cannot write to its database")
    })
    .await;
}

async fn an_alert_can_be_tested_listed_and_silenced(project: Project) {
    let (billing, pager) = (Receiver::start().await, Receiver::start().await);
    billing.answer(StatusCode::BAD_REQUEST);
    project.configure(
        &(billing.as_destination()
            + &with_pager(&pager, "resolve_after = \"1h\"\n[thresholds.billing]\nafter = \"0s\"")),
    );
    let mut server = project.ensue("run").start();
    let (root, api) = (server.line_after("Dashboard: ").await, project.operator().await);
    assert_eq!(project.ensue("alerts").await.success(), "There are no alerts.\n");
    project.publish("order.placed", "order-1", "{}").await;
    let id = pager.events(1).await[0]["data"]["id"].clone();

    assert_has(
        &project.ensue(&format!("silence {id} --for 2h")).await.success(),
        "raises no new alert until",
    );
    assert_has(
        &one_line(&project.ensue("alerts --open").await.success()),
        &format!("{id} open, silenced until"),
    );
    let silence = format!("{root}/api/v1/alerts/{id}/silence");
    assert_eq!(api.delete(&silence).send().await.unwrap().status(), 200);
    assert_has(&project.ensue(&format!("unsilence {id}")).await.error(), "is not silenced");
    assert_eq!(api.post(&silence).body(r#"{"for": "soon"}"#).send().await.unwrap().status(), 400);
    assert_eq!(api.post(&silence).body(r#"{"for": "1h"}"#).send().await.unwrap().status(), 200);

    assert_has(&project.ensue("test-alert").await.success(), "It is queued for oncall.");
    assert_eq!(api.post(format!("{root}/api/v1/alerts/test")).send().await.unwrap().status(), 200);
    assert_eq!(described(&pager.events(3).await), ["raised failed", "raised test", "raised test"]);
    let read =
        async |path: &str| api.get(format!("{root}{path}")).send().await.unwrap().text().await.unwrap();
    let page = read("/api/v1/alerts?state=open&limit=2").await.parse::<Value>().unwrap();
    let rest = read(&format!("/api/v1/alerts?before={}", page["next"])).await.parse::<Value>().unwrap();
    assert!(rest["alerts"][0]["id"] == id && rest["alerts"][0]["silenced_until"].is_string(), "{rest}");
    assert_has(&read("/api/v1/audit").await, &format!("silenced alert {id} of billing for 2 h"));

    project.until_count("oncall", "done", 3).await;
    pager.answer(StatusCode::NOT_FOUND);
    assert_has(&project.ensue("test-alert").await.error(), "it did not reach oncall");

    let metrics = read("/metrics").await;
    assert_has(&metrics, "ensue_fault{name=\"billing\",kind=\"destination\",cause=\"failed\"} 1");
    assert_has(&metrics, "ensue_alerts_open 4");
    let rules = include_str!("../../../docs/examples/prometheus-rules.yml");
    let words = Vec::from_iter(
        rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("ensue_")),
    );
    assert!(
        !words.is_empty() && words.iter().all(|metric| metrics.contains(&format!("\n{metric}"))),
        "{words:?}"
    );
}
