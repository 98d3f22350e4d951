//! `status`, `mode`, `pause`, `resume` and `forget`.

use crate::support::*;

on_both_databases!(
    status_counts_each_observers_backlog,
    a_switch_of_mode_lasts_until_it_is_cleared,
    a_paused_destination_keeps_its_events_until_it_resumes,
    only_what_no_worker_has_can_be_forgotten,
);

async fn status_counts_each_observers_backlog(project: Project) {
    project.demo("import -").stdin(&(shop_line(2, 1) + &shop_line(3, -1))).await.success();

    for (name, kind, waiting) in
        [("reserve-stock", "handler", 1), ("invoices", "reducer", 2), ("warehouse", "destination", 1)]
    {
        let observer = project.observer(name).await;
        let found = ["kind", "waiting", "retrying", "held", "failed"].map(|field| &observer[field]);
        assert_eq!(json!(found), json!([kind, waiting, 0, 0, 0]), "{name}");
    }
    assert_eq!(project.demo("status").env("ENSUE_JSON", "1").await.json()["pollers"][0]["name"], "products");

    let table = one_line(&project.demo("status").await.success());
    assert_has(&table, "reserve-stock handler 1 0 0 0 0 0 no worker; async");
    assert_has(&table, "0 workers running.");
}

async fn a_switch_of_mode_lasts_until_it_is_cleared(project: Project) {
    assert_eq!(project.demo("mode reserve-stock sync").await.success(), "reserve-stock is now sync.\n");
    assert_has(&project.demo("status").await.success(), "sync (set by command line)");

    assert_eq!(project.demo("mode reserve-stock default --json").await.json()["mode"], "async");
    assert_eq!(project.observer("reserve-stock").await["handler"]["switch"], Value::Null);
    assert_has(&project.demo("mode invoices sync").await.error(), "is a reducer, not a handler");
}

async fn a_paused_destination_keeps_its_events_until_it_resumes(project: Project) {
    let (billing, witness) = (Receiver::start().await, Receiver::start().await);
    project.configure(&(billing.as_destination() + &witness.as_destination().replace("billing", "witness")));
    assert_eq!(project.ensue("pause billing").await.success(), "Paused billing.\n");
    let mut worker = project.ensue("run").start();
    worker.line_after("Dashboard: ").await;

    project.publish("order.placed", "order-1", "{}").await;
    project.until_count("witness", "done", 1).await;
    let paused = project.observer("billing").await;
    assert_eq!(json!([paused["paused"], paused["waiting"], billing.bodies().len()]), json!([true, 1, 0]));

    project.ensue("resume billing").await.success();
    assert_eq!(billing.events(1).await[0]["subject"], "order-1");
}

async fn only_what_no_worker_has_can_be_forgotten(project: Project) {
    project.configure(&Receiver::start().await.as_destination());
    project.ensue("migrate").await.success();
    let mut worker = project.ensue("run").start();
    until("a worker has billing", async || project.observer("billing").await["served"] == true).await;

    project.configure("");
    assert_has(&project.ensue("forget billing").await.error(), "a live worker has `billing`");
    worker.terminate().await;
    worker.finish().await.success();
    assert_eq!(project.ensue("forget billing").await.success(), "Forgot billing.\n");
    assert_eq!(project.observer("billing").await, Value::Null);
}

#[tokio::test]
async fn a_misspelt_name_gets_the_nearest() {
    let project = Project::sqlite();
    for command in ["pause", "resume", "forget", "retry", "discard", "backfill", "replay", "swap"] {
        let error = project.demo(&format!("{command} custmers")).await.error();
        assert_eq!(error, "nothing is registered as `custmers`; did you mean `customers`?", "{command}");
    }
}
