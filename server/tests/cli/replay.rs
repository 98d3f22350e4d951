//! `replay` and `swap`, with the demo's reducer `customers`.

use crate::support::*;

on_both_databases!(replay_with_swap_needs_no_worker, readers_see_a_replay_only_after_its_swap);

/// Version 1 makes the total 10.00. Version 2 counts the cancellation too.
async fn add_history(project: &Project) {
    project.demo("import -").stdin(&(shop_line(2, 4) + &shop_line(3, -1))).await.success();
}

async fn total(project: &Project) -> Value {
    let view = if project.is_postgres() { "ensue.customers" } else { "ensue_customers" };
    let model = project.value(&format!("SELECT model FROM {view} WHERE key = '7'")).await;
    serde_json::from_str::<Value>(&model).unwrap()["total"].take()
}

async fn replay_with_swap_needs_no_worker(project: Project) {
    add_history(&project).await;
    let report = project.demo("replay customers --swap").await.success();
    assert_has(&report, "Generation 2 of customers is hot: version 2, 1 model");
    assert_eq!(total(&project).await, "7.50");
}

async fn readers_see_a_replay_only_after_its_swap(project: Project) {
    add_history(&project).await;
    project.demo("replay customers --version 1 --swap").await.success();
    assert_has(&project.demo("swap customers").await.error(), "no cold generation");

    assert_has(&project.demo("replay customers").await.success(), "`swap customers`");
    assert_eq!(total(&project).await, "10.00");
    assert_eq!(project.demo("swap customers --json").await.json()["generation"]["version"], 2);
    assert_eq!(total(&project).await, "7.50");
}

#[tokio::test]
async fn a_cold_generation_of_another_version_must_be_cancelled_first() {
    let project = Project::sqlite();
    add_history(&project).await;
    project.demo("replay customers").await.success();
    assert_has(&project.demo("replay customers --version 1").await.error(), "--cancel");

    project.demo("replay customers --cancel").await.success();
    assert_has(&project.demo("replay customers --version 1").await.success(), "cold: version 1");
}
