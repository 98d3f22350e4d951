//! One bad row, or one bad key, never stops another.

use super::*;

on_each_source![
    a_row_that_the_filter_fails_on_is_unfit_alone,
    keys_that_are_not_valid_text_are_unfit_alone,
    keys_that_sort_level_are_each_published,
    rows_with_a_null_key_are_counted,
    a_key_whose_type_has_changed_makes_no_false_delete,
];

async fn a_row_that_the_filter_fails_on_is_unfit_alone(world: World, mut source: Source) {
    let filter =
        source.pick(["json(name) <> ''", "name::integer > 0", "(SELECT 1 UNION SELECT name + 0) = 1"]);
    let poller = source.items(9).await.filter(filter).batch_size(4).overlap(HOUR);
    source.sql("UPDATE items SET name = CASE id WHEN 4 THEN 'bad' ELSE '1' END").await;
    let ensue = program(&world, poller.clone()).await;
    assert_eq!(news(&ensue).await.len(), 8);
    let status = poller_status(&ensue).await;
    assert_eq!(status.odd_rows.unfit, 1);
    assert!(
        status.warnings[0].starts_with("the row `4` makes no event: its source fails on it ("),
        "{status:?}"
    );

    source.sql("UPDATE items SET name = CASE id WHEN 2 THEN 'bad' ELSE '1' END, updated_at = NOW").await;
    source.sql("DELETE FROM items WHERE id = 3").await;
    assert_eq!(news(&ensue).await, ["items.changed items-4"]);
    assert_eq!(news_of_a_sweep(&ensue).await, ["items.deleted items-3"]);

    source.sql("UPDATE items SET updated_at = '2020-01-01 00:00:00'").await;
    let world = world.another().await;
    let later = program(&world, poller.start(Start::Now)).await;
    assert_eq!(news(&later).await, [""; 0]);
    assert_eq!(world.number("SELECT count(*) FROM ensue._row_hashes").await, 7);
}

async fn keys_that_are_not_valid_text_are_unfit_alone(world: World, mut source: Source) {
    let encodings = source.pick([&[""][..], &["SQL_ASCII", "WIN1252"], &["CHARACTER SET cp1250"]]);
    for encoding in encodings {
        let mut kind = format!("varchar(9) {encoding}");
        if source.pick([false, true, false]) {
            let options = format!("ENCODING {encoding} TEMPLATE template0");
            (source, kind) = (Source::open(new_postgres_database(&options).await).await, "text".to_owned());
        }
        let text = source.pick([
            "CAST(x'HEX' AS text)",
            "convert_from(decode('HEX', 'hex'), getdatabaseencoding())",
            "x'HEX'",
        ]);
        // In each of these encodings the bytes 81 and 90 stand for no character.
        let keys = ["61", "6181", "6190", "6190ff", "62", "81", "90", "7a"];
        source.sql(&format!("CREATE TABLE t (k {kind} PRIMARY KEY, n integer, updated_at STAMP)")).await;
        source
            .insert(
                "t",
                keys.iter().map(|hex| format!("{}, 0, '2020-01-01 00:00:00'", text.replace("HEX", hex))),
            )
            .await;
        let world = world.another().await;
        let ensue = program(&world, source.poller("t").batch_size(1).overlap(HOUR)).await;
        let expected = ["t.changed t-a", "t.changed t-b", "t.changed t-z"];
        assert_eq!(news(&ensue).await, expected, "{encoding}");
        source.sql("UPDATE t SET n = 1, updated_at = NOW").await;
        assert_eq!(news(&ensue).await, expected, "{encoding}");
        assert_eq!(news_of_a_sweep(&ensue).await, [""; 0], "{encoding}");
        let status = poller_status(&ensue).await;
        assert!(
            status.odd_rows.unfit == 5 && status.warnings[0].contains("cannot be read as UTF-8"),
            "{status:?}"
        );
    }
}

async fn keys_that_sort_level_are_each_published(world: World, mut source: Source) {
    let (kind, keys) = source.pick([
        ("text COLLATE NOCASE", ["'a'", "'A'", "'b'", "'B'"]),
        ("numeric", ["1.0", "1.00", "2", "2.0"]),
        ("varchar(9)", ["'a'", "'A'", "'b'", "'B'"]),
    ]);
    source.sql(&format!("CREATE TABLE t (k {kind}, n integer, updated_at STAMP)")).await;
    source.insert("t", keys.iter().map(|key| format!("{key}, 0, '2020-01-01 00:00:00'"))).await;
    let ensue = program(&world, source.poller("t").key(["k"]).batch_size(1).overlap(HOUR)).await;
    assert_eq!(news(&ensue).await.len(), 4);
    source.sql("UPDATE t SET n = 1, updated_at = NOW").await;
    assert_eq!(news(&ensue).await.len(), 4);
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
}

async fn rows_with_a_null_key_are_counted(world: World, mut source: Source) {
    let poller = source.items(4).await.key(["views"]).filter("id < 4");
    source.sql("UPDATE items SET views = NULL WHERE id > 1").await;
    let ensue = program(&world, poller).await;
    assert_eq!(news(&ensue).await, ["items.changed items-0"]);
    let status = poller_status(&ensue).await;
    assert_eq!(
        (status.odd_rows.unfit, &*status.warnings[0]),
        (2, "rows with a NULL in their key make no event")
    );
}

async fn a_key_whose_type_has_changed_makes_no_false_delete(world: World, mut source: Source) {
    let kind = source.pick(["text", "text", "enum('1', '2', 'x', '3')"]);
    source.sql(&format!("CREATE TABLE t (k {kind} PRIMARY KEY, updated_at STAMP)")).await;
    source
        .insert("t", ["1", "2", "x", "3"].iter().map(|key| format!("'{key}', '2020-01-01 00:00:00'")))
        .await;
    let ensue = program(&world, source.poller("t").watch(["updated_at"])).await;
    assert_eq!(news(&ensue).await.len(), 4);

    source.sql("DELETE FROM t WHERE k IN ('x', '2')").await;
    let alter = source.pick([
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (k PRIMARY KEY, updated_at text);
        INSERT INTO t SELECT k + 0, updated_at FROM old",
        "ALTER TABLE t ALTER k TYPE integer USING k::integer",
        "ALTER TABLE t MODIFY k enum('3', '1')",
    ]);
    source.sql(alter).await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["t.deleted t-2", "t.deleted t-x"]);
    let said = poller_status(&ensue).await.warnings.concat();
    assert_eq!(said.contains("no longer accepts the key `x`"), source.pick([false, true, false]), "{said}");
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
}

mod on_sqlite {
    use super::*;

    tests![
        two_values_that_make_one_key_are_reported_and_repeat_nothing,
        two_values_of_one_key_may_be_on_pages_in_a_row,
        text_keys_survive_in_utf16
    ];

    async fn sqlite(world: &World) -> Source {
        Source::open(format!("sqlite://{}/source.db", world.folder.path().display())).await
    }

    async fn two_values_that_make_one_key_are_reported_and_repeat_nothing(world: World) {
        let mut source = sqlite(&world).await;
        source.sql("CREATE TABLE t (k PRIMARY KEY, n, updated_at)").await;
        source.sql("INSERT INTO t VALUES (1, 1, NOW), ('1', 2, NOW), (2, 3, NOW)").await;
        let ensue = program(&world, source.poller("t").overlap(HOUR)).await;
        assert_eq!(news(&ensue).await, ["t.changed t-1", "t.changed t-2"]);
        assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
        assert!(poller_status(&ensue).await.warnings[0].contains("several rows have that key"));
        source.sql("DELETE FROM t WHERE n = 1").await;
        assert_eq!(news_of_a_sweep(&ensue).await, ["t.changed t-1"]);
    }

    async fn two_values_of_one_key_may_be_on_pages_in_a_row(world: World) {
        let mut source = sqlite(&world).await;
        source.sql("CREATE TABLE t (k PRIMARY KEY, n, updated_at)").await;
        source
            .sql("INSERT INTO t VALUES (1, 1, '2020-01-01'), ('1', 2, '2020-01-01'), ('2', 3, '2020-01-01')")
            .await;
        let ensue = program(&world, source.poller("t").batch_size(1).every(HOUR)).await;
        assert_eq!(news(&ensue).await, ["t.changed t-1", "t.changed t-2"]);
        assert_eq!(poller_status(&ensue).await.odd_rows.unfit, 1);
    }

    async fn text_keys_survive_in_utf16(world: World) {
        let mut source = sqlite(&world).await;
        source.sql("PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (k text PRIMARY KEY, updated_at)").await;
        source.sql("INSERT INTO t VALUES ('a', NOW), ('é', NOW), ('😀', NOW)").await;
        let ensue = program(&world, source.poller("t").batch_size(1)).await;
        ensue.drain().await.unwrap();
        assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
        assert_eq!(sorted_streams(&ensue).await, ["t-a", "t-é", "t-😀"]);
    }
}

mod on_postgres {
    use super::*;

    declare_tests![
        ignore = "needs PostgreSQL: make test-servers";
        a_key_that_a_child_table_repeats_is_reported_and_repeats_nothing,
        a_type_in_a_schema_that_is_closed_comes_with_its_grant,
    ];

    async fn a_key_that_a_child_table_repeats_is_reported_and_repeats_nothing(world: World) {
        let mut source = Source::on_server("ENSUE_TEST_POSTGRES").await;
        let poller = source.items(2).await.overlap(HOUR);
        source
            .sql("CREATE TABLE more () INHERITS (items); INSERT INTO more VALUES (1, 'other', 0, NOW)")
            .await;
        let ensue = program(&world, poller).await;
        assert_eq!(news(&ensue).await, ["items.changed items-2"]);
        assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
        assert!(poller_status(&ensue).await.warnings[0].contains("`1` makes no event: several rows"));
    }

    async fn a_type_in_a_schema_that_is_closed_comes_with_its_grant(world: World) {
        let (mut source, user) =
            (Source::on_server("ENSUE_TEST_POSTGRES").await, format!("reader{}", fastrand::u32(..)));
        source.sql("CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext").await;
        source.sql("CREATE TABLE t (k ext.citext PRIMARY KEY, updated_at STAMP); INSERT INTO t VALUES ('a', NOW)").await;
        source.sql(&format!("CREATE USER {user}; GRANT SELECT ON t TO {user}")).await;
        let poller = source.poller("t").source(source.url_of(&user));
        let error = advice(&world, &poller).await.unwrap_err();
        source.sql(&sql_of(&error).replace("its_role", &user)).await;
        assert_eq!(news(&program(&world, poller).await).await, ["t.changed t-a"]);
    }
}
