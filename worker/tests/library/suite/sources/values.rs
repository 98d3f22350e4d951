use chrono::{TimeDelta, Utc};
use ensue::{Deletes, RowChange};

use super::*;

on_each_source![
    values_keep_their_meaning,
    odd_names_and_a_view_with_a_binary_key,
    times_are_read_in_each_form,
    a_zone_gives_local_times_their_meaning,
    a_view_of_a_join_is_polled_by_its_own_timestamp,
    odd_timestamps_hide_no_row_and_are_counted,
    rows_are_shaped_by_columns_and_a_stream_or_by_a_function,
];

async fn values_keep_their_meaning(world: World, mut source: Source) {
    let common = [
        ("bigint", "9007199254740993", "9007199254740993"),
        ("boolean", "TRUE", "true"),
        ("date", "'2024-02-29'", r#""2024-02-29""#),
        ("text", r#"'ü "😀" 7'"#, r#""ü \"😀\" 7""#),
        ("text", "NULL", "null"),
    ];
    let uuid =
        ("uuid", "'0189f7e2-7c1a-4000-8000-00000000002a'", r#""0189f7e2-7c1a-4000-8000-00000000002a""#);
    let json = |spelled| ("json", r#"'{"z": 1.50, "a": [null]}'"#, spelled);
    let decimal = ("decimal(30, 10)", "12345678901234567890.1234567890", "12345678901234567890.1234567890");
    let mut own = source.pick([
        vec![("real", "0.1", "0.1"), ("blob", "x'00ff'", r#""\\x00ff""#)],
        vec![
            decimal,
            ("bytea", r"E'\\x00ff'", r#""\\x00ff""#),
            ("integer[]", "ARRAY[1, NULL]", "[1,null]"),
            ("mood", "'glad'", r#""glad""#),
        ],
        vec![
            decimal,
            ("blob", "x'00ff'", r#""\\x00ff""#),
            ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
            ("enum('glad')", "'glad'", r#""glad""#),
            ("double", "-1.2345678901234568e-300", "-1.2345678901234568e-300"),
            ("double zerofill", "1.0000000000000002e-300", "1.0000000000000002e-300"),
            ("float", "0.1", "0.1"),
            ("float", "1234.5677", "1234.5677"),
            ("float", "16777216", "16777216"),
            ("float", "-1.2345678e30", "-1.2345678e30"),
            ("float(9, 2) zerofill", "12345.67", "12345.67"),
        ],
    ]);
    // MySQL has no type for a UUID, and keeps JSON in a form of its own.
    if source.pick([false, false, true]) && !source.is_mariadb().await {
        own.push(json(r#"{"a": [null], "z": 1.5}"#));
    } else {
        own.extend([uuid, json(r#"{"z": 1.50, "a": [null]}"#)]);
    }
    if source.pick([false, true, false]) {
        source.sql("CREATE TYPE mood AS ENUM ('glad')").await;
    }
    let all = || common.iter().chain(&own).enumerate();
    let list = |part: fn(usize, &(&str, &str, &str)) -> String| {
        all().map(|(n, column)| part(n, column)).collect::<Vec<_>>().join(",")
    };
    let columns = list(|n, (kind, ..)| format!("c{n} {kind}"));
    source.sql(&format!("CREATE TABLE t ({columns}, updated_at STAMP, PRIMARY KEY (c0))")).await;
    source.sql(&format!("INSERT INTO t VALUES ({}, NULL)", list(|_, (_, sql, _)| (*sql).to_owned()))).await;
    let events = next_events(&program(&world, source.poller("t")).await).await;
    let expected = list(|n, (.., json)| format!("\"c{n}\":{json}"));
    assert_eq!(events[0].json().unwrap(), format!("{{{expected},\"updated_at\":null}}"));
}

async fn odd_names_and_a_view_with_a_binary_key(world: World, mut source: Source) {
    let [kind, first, second] = source.pick([
        ["BLOB", "x'00ff'", "x'01'"],
        ["bytea", r"E'\\x00ff'", r"E'\\x01'"],
        ["varbinary(9)", "x'00ff'", "x'01'"],
    ]);
    source.sql(&format!(r#"CREATE TABLE t ("it's `a` ?" {kind}, "Changed At" STAMP)"#)).await;
    source.sql(r#"CREATE VIEW "My ""T""" AS SELECT * FROM t"#).await;
    let poller = source.poller("odd").table(r#"My "T""#).column("Changed At").batch_size(1).overlap(HOUR);
    assert!(advice(&world, &poller).await.unwrap_err().contains("has no primary key"));
    let ensue = program(&world, poller.key(["it's `a` ?"]).deletes(Deletes::Sweep)).await;
    assert_eq!(news(&ensue).await, [""; 0]);
    source.sql(&format!("INSERT INTO t VALUES ({first}, NOW), ({second}, NOW)")).await;
    assert_eq!(news(&ensue).await, [r"odd.changed odd-\x00ff", r"odd.changed odd-\x01"]);
    source.sql(&format!(r#"DELETE FROM t WHERE "it's `a` ?" = {first}"#)).await;
    assert_eq!(news_of_a_sweep(&ensue).await, [r"odd.deleted odd-\x00ff"]);
}

/// After a row of half an hour ago, a poll finds one of a minute ago, and leaves one of two hours ago to the sweep.
async fn times_are_read_in_each_form(world: World, mut source: Source) {
    let (local, west) = ("'%F %T%.6f'", ("Etc/GMT+5", -5));
    let common = [("bigint", "%s", ("UTC", 0)), ("bigint", "%s%3f", ("UTC", 0))];
    let own = source.pick([
        vec![
            ("TEXT", local, west),
            ("DATETIME", "'%FT%T%.3fZ'", ("UTC", 0)),
            ("TEXT", "'%FT%T-05:00'", ("UTC", -5)),
            ("", "%s.5", ("UTC", 0)),
        ],
        vec![
            ("timestamp", local, west),
            ("timestamptz", "'%F %T+09'", ("Etc/GMT+5", 9)),
            ("audited", "'%F %T+00'", ("Etc/GMT+5", 0)),
        ],
        vec![("datetime(6)", local, west), ("timestamp(6) NULL", local, ("Etc/GMT+5", 0))],
    ]);
    if source.pick([false, true, false]) {
        source.sql("CREATE DOMAIN moment AS timestamptz(3); CREATE DOMAIN audited AS moment NOT NULL").await;
    }
    for (n, (kind, format, (zone, hours))) in common.into_iter().chain(own).enumerate() {
        let ago =
            |minutes| (Utc::now() + TimeDelta::hours(hours) - TimeDelta::minutes(minutes)).format(format);
        source.sql(&format!("CREATE TABLE t{n} (id integer PRIMARY KEY, updated_at {kind})")).await;
        source.sql(&format!("INSERT INTO t{n} VALUES (0, {})", ago(30))).await;
        let world = world.another().await;
        let ensue = program(&world, source.poller("t").table(format!("t{n}")).zone(zone).overlap(HOUR)).await;
        ensue.drain().await.unwrap();
        source.sql(&format!("INSERT INTO t{n} VALUES (1, {}), (2, {})", ago(1), ago(120))).await;
        assert_eq!(news(&ensue).await, ["t.changed t-1"], "{kind} {format}");
    }
}

async fn a_zone_gives_local_times_their_meaning(world: World, mut source: Source) {
    let kind = source.pick(["TEXT", "timestamp", "datetime"]);
    source.sql(&format!("CREATE TABLE t (id integer PRIMARY KEY, updated_at {kind})")).await;
    let ensue = program(&world, source.poller("t").zone("Asia/Kolkata").overlap(HOUR)).await;
    ensue.drain().await.unwrap();
    let ahead = |minutes| (Utc::now() + TimeDelta::minutes(minutes)).format("'%F %T'");
    // There these are two hours ago, now, and an hour ahead.
    source
        .insert("t", (1..).zip([210, 330, 390]).map(|(id, minutes)| format!("{id}, {}", ahead(minutes))))
        .await;
    let news = sorted_news(&ensue).await;
    assert_eq!(news[news.len() - 2..], ["t.changed t-2", "t.changed t-3"]);
    assert_eq!(poller_status(&ensue).await.odd_rows.future, 1);

    news_of_a_sweep(&ensue).await;
    ensue.operator().resend_rows("t", Some(Utc::now() - TimeDelta::hours(1))).await.unwrap();
    assert_eq!(
        next_events(&ensue).await.iter().map(|event| data(event)["id"].clone()).collect::<Vec<_>>(),
        [2, 3]
    );
}

async fn a_view_of_a_join_is_polled_by_its_own_timestamp(world: World, mut source: Source) {
    let poller = source.items(3).await.table("priced").key(["id"]).watch(["name", "price"]);
    source.sql("CREATE TABLE prices (item bigint PRIMARY KEY, price integer)").await;
    source.sql("INSERT INTO prices VALUES (1, 10), (2, 20)").await;
    source
        .sql("CREATE VIEW priced AS SELECT id, name, price, updated_at FROM items JOIN prices ON item = id")
        .await;
    assert_eq!(advice(&world, &poller).await.unwrap(), [""; 0]);
    let ensue = program(&world, poller.deletes(Deletes::Sweep).start(Start::Now).overlap(HOUR)).await;
    assert_eq!(news(&ensue).await, [""; 0]);

    source.sql("UPDATE prices SET price = 11 WHERE item = 1; UPDATE items SET updated_at = NOW").await;
    assert_eq!(news(&ensue).await, ["items.changed items-1"]);
    source.sql("DELETE FROM prices WHERE item = 2").await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["items.deleted items-2"]);
}

async fn odd_timestamps_hide_no_row_and_are_counted(world: World, mut source: Source) {
    source.sql("CREATE TABLE t (id integer PRIMARY KEY, updated_at STAMP, created_at STAMP)").await;
    let ensue = program(&world, source.poller("t").fallback("created_at").overlap(HOUR)).await;
    ensue.drain().await.unwrap();
    source
        .sql("INSERT INTO t VALUES (1, '2999-01-01 00:00:00', NULL), (2, NULL, NOW), (3, NULL, NULL)")
        .await;
    assert_eq!(sorted_news(&ensue).await, ["t.changed t-1", "t.changed t-2", "t.changed t-3"]);
    let unreadable = source.pick(["last week", "-infinity", "0000-00-00 00:00:00"]);
    source.sql(&format!("INSERT INTO t VALUES (4, NOW, NULL), (5, '{unreadable}', NULL)")).await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["t.changed t-4", "t.changed t-5"]);
    let odd = poller_status(&ensue).await.odd_rows;
    assert_eq!((odd.null, odd.unreadable, odd.future, odd.unfit), (1, 1, 1, 0));
}

async fn rows_are_shaped_by_columns_and_a_stream_or_by_a_function(world: World, mut source: Source) {
    let poller = source.items(2).await.deletes(Deletes::Sweep);
    let shaped =
        poller.clone().columns(["name"]).stream("named-{{ data.name }}").changed_type("a").deleted_type("b");
    let ensue = program(&world, shaped).await;
    assert_eq!(next_events(&ensue).await[0].json(), Some(r#"{"name":"old"}"#));

    let twice = |row: &RowChange| match &*row.key {
        "1" => Err(Failure::from("not that one")),
        _ => Ok(vec![NewEvent::new("first"), NewEvent::new("second").stream("own")]),
    };
    let other_world = world.another().await;
    let mapped = program(&other_world, poller.map(twice)).await;
    assert_eq!(news(&mapped).await, ["first items-2", "second own"]);
    let status = poller_status(&mapped).await;
    assert!(status.odd_rows.unfit == 1 && status.warnings.concat().contains("not that one"), "{status:?}");

    source.sql("DELETE FROM items WHERE id = 1").await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["b named-old"]);
}
