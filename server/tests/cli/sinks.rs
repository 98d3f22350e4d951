//! Sinks from the config file, on the demo's reducer `invoices`.

use crate::support::*;

#[tokio::test]
async fn a_sink_shows_its_lag_until_a_worker_sends_its_models() {
    let project = Project::sqlite();
    project.configure_demo("[sinks.invoices]\nsequence = \"changes\"");
    project.demo("pause sequence:changes").await.success();
    project.demo("import -").stdin(&shop_line(2, 4)).await.success();
    let _worker = project.demo("run --only worker").start();
    project.until_count("invoices", "done", 1).await;
    let status = project.demo("status").await.success();
    let row = status.lines().find(|line| line.starts_with("sequence:changes")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().skip(1).take(4)), ["invoices", "1", "0", "paused"]);

    let exported = async || project.demo("export --sequence changes").await.success();
    for (command, events) in [("resume sequence:changes", 1), ("resend sequence:changes", 2)] {
        project.demo(command).await.success();
        until("the model is sent", async || exported().await.matches("invoices.changed").count() == events)
            .await;
    }
}

#[cfg(not(feature = "mongodb"))]
#[tokio::test]
async fn a_build_without_mongodb_names_the_feature() {
    let project = Project::sqlite();
    project.configure_demo("[sinks.invoices]\nurl = \"mongodb://127.0.0.1/shop\"");
    assert_has(
        &project.demo("migrate").await.error(),
        "sinks.invoices.url: this build has no MongoDB client",
    );
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs MongoDB: make test-servers"]
async fn a_mongodb_sink_is_checked_and_fed() {
    let (project, server) = (Project::sqlite(), std::env::var("ENSUE_TEST_MONGODB").unwrap());
    let database = format!("ensue_cli_{}", fastrand::u64(..));
    project
        .configure_demo(&format!("[sinks.invoices]\nurl = \"{server}/{database}\"\ncollection = \"sales\""));
    project.demo("import -").stdin(&shop_line(2, 4)).await.success();
    assert_has(&project.demo("check").await.success(), &format!("sink mongodb:{database}.sales"));

    let _worker = project.demo("run --only worker").start();
    project.until_count("invoices", "done", 1).await;
    until("the sink is level", async || {
        let sink = project.observer("invoices").await["reducer"]["sinks"][0].take();
        sink["waiting"] == 0 && sink["generation"] == 1
    })
    .await;
}
