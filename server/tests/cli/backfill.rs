//! `backfill`, with the demo's handler `reserve-stock`.

use crate::support::*;

on_both_databases!(repeating_effects_needs_consent, an_interrupted_backfill_resumes);

const RESERVED: &str = "SELECT coalesce(sum(reserved), 0) FROM shop_stock";

/// Ten orders for one item each, which are older than the handler.
async fn add_history(project: &Project) {
    let lines: String = (1..=10).map(|invoice| shop_line(invoice, 1)).collect();
    project.ensue("import -").stdin(&lines).await.success();
    project.demo("migrate").await.success();
}

async fn repeating_effects_needs_consent(project: Project) {
    add_history(&project).await;
    let backfill = |flags| project.demo(&format!("backfill reserve-stock {flags}"));
    assert_eq!(backfill("--to 4").await.success(), "Ran reserve-stock on 4 of 4 events.\n");
    assert_eq!(backfill("--json").await.json()["done"], 6);
    assert_eq!(backfill("--json").await.json()["done"], 0);

    let error = backfill("--from 2 --to 4").await.error();
    assert_has(&error, "3 of these events");
    assert_has(&error, "add --yes");
    assert_eq!(project.value(RESERVED).await, "10");

    assert_has(&backfill("--from 2 --to 4 --dry-run").await.success(), "covers 3 events");
    assert_has(&backfill("--from 2 --to 4 --accept repeats:2").await.error(), "--accept repeats:3");
    assert_eq!(project.value(RESERVED).await, "10");

    backfill("--from 2 --to 4 --yes").await.success();
    backfill("--from 2 --to 4 --accept repeats:3").await.success();
    assert_eq!(project.value(RESERVED).await, "16");
}

async fn an_interrupted_backfill_resumes(project: Project) {
    add_history(&project).await;
    // Lets one order through and keeps the others retrying, so the backfill cannot end by itself.
    project.sql("CREATE UNIQUE INDEX obstacle ON shop_stock (reserved)").await;
    let mut backfill = project.demo("backfill reserve-stock").start();
    until("one order is reserved", async || project.value(RESERVED).await == "1").await;
    backfill.terminate().await;
    let outcome = backfill.finish().await;
    assert_eq!(outcome.code, Some(1));
    assert_has(&outcome.stderr, "run the same command to go on");

    project.sql("DROP INDEX obstacle").await;
    assert_has(&project.demo("backfill reserve-stock").await.success(), "10 of 10 events");
    assert_eq!(project.value(RESERVED).await, "10");
    assert_eq!(project.demo("export").await.success().matches("shop.stock_reserved").count(), 10);
}

#[tokio::test]
async fn a_range_of_times_includes_its_start_and_not_its_end() {
    let project = Project::sqlite();
    let dated = |day| shop_line(day, 1).replacen('{', &format!(r#"{{"time":"2025-03-0{day}T00:00:00Z","#), 1);
    project.ensue("import -").stdin(&(1..=3).map(dated).collect::<String>()).await.success();

    let backwards = project.demo("backfill reserve-stock --since 2025-03-03 --until 2025-03-02").await;
    assert_has(&backwards.error(), "ends before it starts");
    project.demo("backfill reserve-stock --since 2025-03-02 --until 2025-03-03").await.success();
    assert_eq!(project.value("SELECT group_concat(product) FROM shop_stock").await, "product-2");
}
