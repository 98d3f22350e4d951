//! The commands on reducers, with the demo's reducer `customers`.

use crate::support::*;

on_both_databases!(
    replay_with_swap_needs_no_worker,
    readers_see_a_replay_only_after_its_swap,
    a_diff_shows_what_a_swap_changes_and_a_rollback_undoes_it,
    one_key_has_a_history_and_a_replay_of_its_own
);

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

async fn a_diff_shows_what_a_swap_changes_and_a_rollback_undoes_it(project: Project) {
    add_history(&project).await;
    project.demo("replay customers --version 1 --swap").await.success();
    project.demo("replay customers").await.success();
    let diff = project.demo("diff customers --json").await.json();
    assert_eq!(["added", "removed", "changed", "same", "pending"].map(|count| &diff[count]), [0, 0, 1, 0, 0]);
    let text = project.demo("diff customers").await.success();
    assert_has(&text, "0 added, 0 removed, 1 changed, 0 the same, 0 pending.");
    assert_has(&text, r#"total     "10.00"  "7.50""#);

    assert_has(&project.demo("swap customers --generation 2").await.error(), "would act on generation 3");
    let swapped = project.demo("swap customers --generation 3").await;
    assert_has(
        &swapped.stderr,
        "if this goes through, the retired generation 1, of version 1, is deleted for good",
    );
    swapped.success();
    project.demo("import -").stdin(&shop_line(4, 2)).await.success();
    assert_has(&project.demo("rollback customers --generation 2").await.success(), "is hot: version 1");
    assert_has(&project.demo("rollback customers --generation 2").await.error(), "is hot now");
    assert_eq!(total(&project).await, "15.00");

    assert_eq!(project.demo("drop-retired customers --json").await.json()["dropped"], 1);
    assert_has(&project.demo("rollback customers").await.error(), "no retired generation");
}

async fn one_key_has_a_history_and_a_replay_of_its_own(project: Project) {
    add_history(&project).await;
    project.demo("replay customers --swap").await.success();
    project.demo("reindex customers").await.success();
    let history = project.demo("history customers 7 --limit 1").await.success();
    for part in ["2 events with that key", "shop.line_ordered", r#""total":"10.00""#, "--from 2"] {
        assert_has(&history, part);
    }

    let table = if project.is_postgres() { "ensue._models_customers" } else { "ensue__models_customers" };
    project.sql(&format!("UPDATE {table} SET model = '{{}}'")).await;
    assert_has(&project.demo("replay customers --key 7").await.success(), r#""total":"7.50""#);
    assert_eq!(total(&project).await, "7.50");
}

#[tokio::test]
async fn a_detached_replay_is_steered_and_then_swapped_by_a_worker() {
    let project = Project::sqlite();
    add_history(&project).await;
    let risky = project.demo("replay customers --detach --swap --accept failed:1").await.error();
    assert_has(&risky, "--detach cannot accept `failed:1`");
    project.demo("replay customers --detach --swap --rate 5").await.success();
    project.demo("replay customers --pause").await.success();
    assert_has(&project.demo("status").await.success(), "cold v2 (0%, paused, to become hot)");
    assert_has(&project.demo("replay customers").await.error(), "add --resume");
    assert_eq!(project.demo("replay customers --pause --swap").await.code, Some(2));

    project.demo("replay customers --resume --detach --rate 1000").await.success();
    let _worker = project.demo("run --only worker").start();
    until("version 2 is hot", async || project.demo("status").await.success().contains("hot v2")).await;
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
