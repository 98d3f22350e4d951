//! The trigger that `check` prints for updates that leave the timestamp alone.

use super::*;

on_each_source![
    the_printed_trigger_stamps_an_update_in_the_columns_own_form,
    the_printed_trigger_says_what_it_assumes
];

async fn the_printed_trigger_says_what_it_assumes(world: World, mut source: Source) {
    let local = source.pick(["text", "timestamp", "datetime"]);
    source.sql(&format!("CREATE TABLE t (id integer PRIMARY KEY, updated_at {local}, changed bigint)")).await;
    source.sql("INSERT INTO t VALUES (1, '2020-01-01 00:00:00', 1577836800000)").await;
    let poller = source.poller("t");
    let zones = source.pick([
        ["times in UTC.", "the process that updates, which must be Europe/Berlin."],
        ["times in the zone of the session that updates.", "times in Europe/Berlin."],
        ["times in UTC.", "the server does not know the zone `Europe/Berlin`. Load its zone tables"],
    ]);
    for (poller, expected) in [
        (poller.clone(), zones[0]),
        (poller.clone().zone("Europe/Berlin"), zones[1]),
        (poller.column("changed"), "It writes Unix milliseconds."),
    ] {
        let said = all_advice(&world, &poller).await.unwrap().pop().unwrap();
        assert!(said.contains(expected), "{said}");
    }
}

async fn the_printed_trigger_stamps_an_update_in_the_columns_own_form(world: World, mut source: Source) {
    let numbers =
        [("bigint", "1577836800", ""), ("bigint", "1577836800000", ""), ("date", "'2020-01-01'", "")];
    let own = source.pick([
        vec![
            ("datetime", "'2020-01-01 00:00:00.000000'", ""),
            ("text", "'2020-01-01T00:00:00.000Z'", ""),
            ("real", "2458849.6", ""),
        ],
        vec![("timestamptz", "'2020-01-01'", ""), ("timestamp", "'2020-01-01'", "America/New_York")],
        vec![("datetime(6)", "'2020-01-01'", ""), ("timestamp(6) NULL", "'2020-01-01'", "")],
    ]);
    for (n, (kind, old, zone)) in numbers.into_iter().chain(own).enumerate() {
        source
            .sql(&format!("CREATE TABLE t{n} (id integer PRIMARY KEY, name text, updated_at {kind})"))
            .await;
        source.sql(&format!("INSERT INTO t{n} VALUES (1, 'a', {old}), (2, 'b', {old})")).await;
        let poller = source.poller("t").table(format!("t{n}"));
        let poller = if zone.is_empty() { poller } else { poller.zone(zone) };
        let said = all_advice(&world, &poller).await.unwrap().pop().unwrap();
        assert!(said.starts_with(STAMP_ADVICE) && said.contains("`update_all`"), "{said}");
        source.raw_sql(sql_of(&said)).await;
        assert!(!all_advice(&world, &poller).await.unwrap().concat().contains(STAMP_ADVICE), "{kind}");

        let world = world.another().await;
        let ensue = program(&world, poller).await;
        let before = data(&next_events(&ensue).await[0])["updated_at"].to_string();
        source.sql(&format!("UPDATE t{n} SET name = 'new' WHERE id = 1")).await;
        let events = next_events(&ensue).await;
        let after = data(&events[0])["updated_at"].to_string();
        assert!(events.len() == 1 && after > before, "{kind}: {after}");

        // Only a row whose stamp reads as just now is sent again.
        let since = chrono::Utc::now() - chrono::TimeDelta::hours(if kind == "date" { 48 } else { 1 });
        ensue.operator().resend_rows("t", Some(since)).await.unwrap();
        assert_eq!(news(&ensue).await, ["t.changed t-1"], "{kind}: {after}");
        assert_eq!(poller_status(&ensue).await.odd_rows.future, 0, "{kind}: {after}");
    }
}
