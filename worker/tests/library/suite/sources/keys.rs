//! Keys that go, come back, change, or are shared.

use ensue::Deletes;

use super::*;

on_each_source![
    a_row_that_comes_back_makes_an_event_though_its_delete_made_none,
    triggers_show_a_changed_key_and_a_replaced_row,
    a_soft_delete_column_may_have_a_zero_for_no,
    rows_that_share_a_key_are_a_warning_and_repeat_nothing,
    a_twin_that_is_filtered_out_is_no_twin,
];

async fn a_row_that_comes_back_makes_an_event_though_its_delete_made_none(world: World, mut source: Source) {
    let ensue = program(&world, source.items(3).await.deletes(Deletes::None).overlap(HOUR)).await;
    assert_eq!(news(&ensue).await.len(), 3);
    source.sql("DELETE FROM items WHERE id > 1").await;
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
    assert_eq!(world.number("SELECT count(*) FROM ensue._row_hashes").await, 1);
    source.sql("INSERT INTO items VALUES (2, 'old', 0, NOW)").await;
    assert_eq!(news(&ensue).await, ["items.changed items-2"]);
}

async fn triggers_show_a_changed_key_and_a_replaced_row(world: World, mut source: Source) {
    let any_case = source.pick(["COLLATE NOCASE", "", ""]);
    source.sql("CREATE TABLE t (id integer PRIMARY KEY, code varchar(9), updated_at STAMP)").await;
    source.sql(&format!("CREATE UNIQUE INDEX by_code ON t (code {any_case})")).await;
    source
        .insert("t", ["1, 'a'", "2, 'b'", "3, 'c'"].into_iter().map(|row| format!("{row}, '2020-01-01'")))
        .await;
    // Polls glance at the newest rows, so with this one only a trigger can show the others.
    source.sql("INSERT INTO t VALUES (9, 'newest', '2021-01-01')").await;
    let poller = source.poller("t").deletes(Deletes::Trigger).overlap(HOUR);
    source.follow(&world, &poller).await;
    let ensue = program(&world, poller).await;
    assert_eq!(news(&ensue).await.len(), 4);

    source.sql("UPDATE t SET code = 'z' WHERE id = 1; UPDATE t SET code = 'a' WHERE id = 1").await;
    assert_eq!(source.sql("SELECT '' FROM t_ensue_deleted").await, [""; 0]);
    source.sql("UPDATE t SET id = 4 WHERE id = 1").await;
    assert_eq!(news(&ensue).await, ["t.deleted t-1", "t.changed t-4"]);
    let replace = source.pick([
        "INSERT OR REPLACE INTO t VALUES (5, 'B', NOW)",
        "DELETE FROM t WHERE code = 'b'; INSERT INTO t VALUES (5, 'B', NOW)",
        "REPLACE INTO t VALUES (5, 'B', NOW)",
    ]);
    source.sql(replace).await;
    assert_eq!(news(&ensue).await, ["t.changed t-5", "t.deleted t-2"]);
    if source.pick([true, false, false]) {
        source.sql("UPDATE OR REPLACE t SET code = 'c', updated_at = NOW WHERE id = 5").await;
        assert_eq!(news(&ensue).await, ["t.changed t-5", "t.deleted t-3"]);
    }
}

async fn a_soft_delete_column_may_have_a_zero_for_no(world: World, mut source: Source) {
    let own = source.pick([
        [("boolean", "'f'", "'t'"), ("text", "''", "NOW")],
        [("boolean", "FALSE", "TRUE"), ("timestamp", "'0001-01-01'", "NOW")],
        [("datetime(6)", "'0000-00-00 00:00:00'", "NOW"), ("date", "'0000-00-00'", "CURRENT_DATE")],
    ]);
    for (n, (kind, no, yes)) in own.into_iter().chain([("decimal(9, 2)", "0", "0.5")]).enumerate() {
        source
            .sql(&format!("CREATE TABLE t{n} (id integer PRIMARY KEY, gone {kind}, updated_at STAMP)"))
            .await;
        source.sql(&format!("INSERT INTO t{n} VALUES (1, {no}, NOW)")).await;
        let poller = source.poller("t").table(format!("t{n}")).deletes(Deletes::Soft("gone".to_owned()));
        let world = world.another().await;
        let ensue = program(&world, poller.overlap(HOUR)).await;
        assert_eq!(news(&ensue).await, ["t.changed t-1"], "{kind}");
        source.sql(&format!("UPDATE t{n} SET gone = {yes}")).await;
        assert_eq!(news(&ensue).await, ["t.deleted t-1"], "{kind}");
    }
}

async fn rows_that_share_a_key_are_a_warning_and_repeat_nothing(world: World, mut source: Source) {
    let poller = source.items(3).await.key(["views"]).batch_size(1).overlap(HOUR);
    source.sql("UPDATE items SET name = id, views = id % 2, updated_at = NOW").await;
    const WARNING: &str = "the row `1` makes no event: several rows have that key";
    assert!(advice(&world, &poller).await.unwrap().concat().contains(WARNING));
    let ensue = program(&world, poller.clone()).await;
    assert_eq!(news(&ensue).await, ["items.changed items-0"]);
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
    assert!(poller_status(&ensue).await.warnings.concat().contains(WARNING));

    source.sql("DELETE FROM items WHERE id = 1").await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["items.changed items-1"]);
    assert_eq!(poller_status(&ensue).await.warnings, [""; 0]);
    assert!(!advice(&world, &poller).await.unwrap().concat().contains("several rows"));
}

async fn a_twin_that_is_filtered_out_is_no_twin(world: World, mut source: Source) {
    let poller = source.items(3).await.key(["views"]).filter("id = 2").deletes(Deletes::Sweep).batch_size(1);
    assert!(!advice(&world, &poller).await.unwrap().concat().contains("several rows"));
    let ensue = program(&world, poller).await;
    let events = next_events(&ensue).await;
    assert_eq!(Vec::from_iter(events.iter().map(|event| data(event)["id"].clone())), [2]);
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
}
