//! The demo's `--reset`.

use crate::support::*;

on_both_databases!(
    reset_drops_the_shop_and_the_log_and_no_more,
    reset_spares_a_database_that_never_held_the_shop
);

async fn reset_drops_the_shop_and_the_log_and_no_more(project: Project) {
    project.demo("import -").stdin(&shop_line(2, 1)).await.success();
    project.demo("replay customers --swap").await.success();
    project.sql("INSERT INTO shop_orders VALUES (1, 7); CREATE TABLE notes AS SELECT 'mine' AS note").await;

    assert_has(&project.demo("--reset check").await.error(), "--reset needs a command that migrates");
    project.demo("--reset migrate").await.success();

    assert_eq!(project.demo("export").await.success(), "");
    assert_eq!(project.value("SELECT count(*) FROM shop_orders").await, "0");
    assert_eq!(project.observer("customers").await["reducer"]["generations"].as_array().unwrap().len(), 1);
    assert_eq!(project.value("SELECT note FROM notes").await, "mine");
}

async fn reset_spares_a_database_that_never_held_the_shop(project: Project) {
    project.ensue("import -").stdin(r#"{"type":"order.placed"}"#).await.success();
    project.demo("--reset migrate").await.success();
    assert_eq!(project.ensue("export").await.json()["type"], "order.placed");
}
