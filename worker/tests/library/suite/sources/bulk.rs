//! Many rows with one timestamp, and the rows that are written after them.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use chrono::{TimeDelta, Utc};
use ensue::RowChange;

use super::*;

on_each_source![
    new_rows_overtake_a_bulk_update_in_any_offset,
    new_rows_overtake_the_second_reading_of_a_bulk_update,
    a_large_tie_is_read_once_where_the_index_lacks_the_key,
    todays_rows_are_not_read_at_each_poll,
];

const ROWS: u32 = 3000;

/// Row `id` fails to make an event, so it is tried, and counted, whenever it is read.
fn count_readings(poller: Poller, id: u32) -> (Poller, impl Fn() -> u32) {
    let count = Arc::new(AtomicU32::new(0));
    let counter = count.clone();
    let events = move |row: &RowChange| {
        if row.key != id.to_string() {
            return Ok(vec![NewEvent::new("changed")]);
        }
        counter.fetch_add(1, Ordering::SeqCst);
        Err(Failure::from("counted"))
    };
    (poller.map(events), move || count.load(Ordering::SeqCst))
}

async fn new_rows_overtake_a_bulk_update_in_any_offset(world: World, mut source: Source) {
    let poller = source.items(ROWS).await.start(Start::Now).overlap(HOUR);
    for index in [None, Some("CREATE INDEX by_time ON items (updated_at, id)")] {
        if let Some(index) = index {
            source
                .sql("DELETE FROM items WHERE id < 0; UPDATE items SET updated_at = '2020-01-01 00:00:00'")
                .await;
            source.sql(index).await;
        }
        let world = world.another().await;
        program(&world, poller.clone()).await.drain().await.unwrap();
        let ensue = program(&world, poller.clone().batch_size(4)).await;
        source.sql("UPDATE items SET name = concat(name, '!'), updated_at = NOW").await;
        let worker = Worker::start(&ensue);
        until(true, async || published(&ensue).await > 0).await;

        let at = |minutes, form| (Utc::now() + TimeDelta::minutes(minutes)).format(form).to_string();
        let (east, west) = (at(120, "'%F %T%.3f+02:00'"), at(-210, "'%FT%T%.3f-03:30'"));
        let [east, west] = [east, west].map(|text| source.pick([text.clone(), text, "NOW".to_owned()]));
        let rows = [(-1, "NOW"), (-2, &east), (-3, &west)];
        source.insert("items", rows.into_iter().map(|(id, stamp)| format!("{id}, 'new', 0, {stamp}"))).await;
        until(u64::from(ROWS) + 3, async || published(&ensue).await).await;
        worker.stop().await;

        let events = ensue.read(..).await.unwrap();
        let last_new = events.iter().rposition(|event| data(event)["name"] == "new").unwrap();
        assert!(last_new < events.len() - 100, "a new row came at {last_new}, with {index:?}");
    }
}

async fn new_rows_overtake_the_second_reading_of_a_bulk_update(world: World, mut source: Source) {
    let poller = source.items(ROWS).await.overlap(HOUR);
    source.sql("CREATE INDEX by_time ON items (updated_at, id)").await;
    source.sql(&format!("UPDATE items SET updated_at = {}", minute_ago())).await;
    let (poller, readings) = count_readings(poller, ROWS);
    let first = program(&world, poller.clone()).await;
    first.drain().await.unwrap();
    let before = readings();

    // A worker begins with a look-back, which here has a page for each row.
    let ensue = program(&world, poller.batch_size(1)).await;
    let worker = Worker::start(&ensue);
    for (id, expected) in [(-1, ROWS), (-2, ROWS + 1)] {
        source.sql(&format!("INSERT INTO items VALUES ({id}, 'new', 0, NOW)")).await;
        until(u64::from(expected), async || published(&ensue).await).await;
    }
    assert_eq!(readings(), before, "the look-back had come to the bulk's end");
    until(true, async || readings() > before).await;
    worker.stop().await;
}

async fn a_large_tie_is_read_once_where_the_index_lacks_the_key(world: World, mut source: Source) {
    let poller = source.items(ROWS).await.overlap(HOUR).every(HOUR).batch_size(20);
    source.sql("CREATE INDEX by_time ON items (updated_at)").await;
    let is_postgres = source.pick([false, true, false]);
    if is_postgres {
        // As just after a bulk update, the planner takes the new timestamp for a rare one.
        source.sql("ALTER TABLE items SET (autovacuum_enabled = off); ANALYZE items").await;
    }
    let ensue = program(&world, poller).await;
    assert_eq!(news(&ensue).await.len(), ROWS as usize);
    source
        .sql(&format!("UPDATE items SET name = 'new', updated_at = {} WHERE id % 10 > 0", minute_ago()))
        .await;
    source.sql("INSERT INTO items VALUES (0, 'after', 0, NOW)").await;
    let news = news(&ensue).await;
    assert_eq!((news.len(), &*news[2700]), (2701, "items.changed items-0"));

    if is_postgres {
        // A connection reports what it has read when it ends.
        let others =
            "SELECT '' FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
        until(0, async || source.sql(others).await.len()).await;
        let read = "SELECT (seq_tup_read + idx_tup_fetch)::text FROM pg_stat_user_tables";
        let read: u32 = source.sql(read).await[0].parse().unwrap();
        assert!((ROWS..20 * ROWS).contains(&read), "{read} rows were read");
    }
}

async fn todays_rows_are_not_read_at_each_poll(world: World, mut source: Source) {
    source.sql("CREATE TABLE days (id integer PRIMARY KEY, name text, updated_at date)").await;
    source.insert("days", (1..=1500).map(|id| format!("{id}, 'old', CURRENT_DATE"))).await;
    let (poller, readings) = count_readings(source.poller("days").overlap(HOUR), 1499);
    let ensue = program(&world, poller).await;
    ensue.drain().await.unwrap();
    let (drained, worker) = (readings(), Worker::start(&ensue));
    until(drained + 1, async || readings()).await;

    for id in 1501..1506 {
        source.sql(&format!("INSERT INTO days VALUES ({id}, 'new', CURRENT_DATE)")).await;
        until(id - 1, async || published(&ensue).await).await;
    }
    assert_eq!(readings(), drained + 1);
    worker.stop().await;
    source.sql("UPDATE days SET name = 'new' WHERE id = 7").await;
    assert_eq!(news(&ensue).await, ["changed days-7"]);
}

fn minute_ago() -> String {
    (Utc::now() - TimeDelta::minutes(1)).format("'%F %T'").to_string()
}
