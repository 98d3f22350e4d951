//! Large rows are read a bounded page at a time, and none is missed where a page is cut short.

use chrono::{TimeDelta, Utc};
use ensue::Deletes;

use super::*;

on_each_source![
    each_way_of_reading_large_rows_takes_bounded_pages,
    a_tie_and_the_rows_after_it_share_one_bound,
    an_outbox_of_large_rows_takes_bounded_pages,
    a_huge_unfit_row_does_not_shrink_the_pages_of_an_outbox
];

const ROWS: usize = 30;
const ROW_BYTES: usize = 900_000;
/// The tenth takes a page past 8 MiB.
const ROWS_TO_A_PAGE: usize = 10;

/// SQL for a text of `ROW_BYTES` such letters.
fn filler(source: &Source, letter: char) -> String {
    let repeat = format!("repeat('{letter}', {ROW_BYTES})");
    source.pick([format!("printf('%.{ROW_BYTES}c', '{letter}')"), repeat.clone(), repeat])
}

/// The events of one page are recorded at one time. Returns their streams, in order.
#[track_caller]
fn streams_of_bounded_pages(events: &[RecordedEvent]) -> Vec<String> {
    let pages = events.chunk_by(|a, b| a.meta.recorded_at() == b.meta.recorded_at());
    let is_large = |event: &&RecordedEvent| event.json().unwrap().len() >= ROW_BYTES;
    let sizes: Vec<_> = pages.map(|page| page.iter().filter(is_large).count()).collect();
    assert!(sizes.iter().all(|size| *size <= ROWS_TO_A_PAGE), "{sizes:?}");
    events.iter().map(|event| event.meta.stream().unwrap().to_owned()).collect()
}

fn streams(ids: impl Iterator<Item = usize>) -> Vec<String> {
    ids.map(|id| format!("items-{id}")).collect()
}

async fn each_way_of_reading_large_rows_takes_bounded_pages(world: World, mut source: Source) {
    let text = source.pick(["text", "text", "mediumtext"]);
    source.sql(&format!("CREATE TABLE items (id bigint PRIMARY KEY, body {text}, updated_at STAMP)")).await;
    source.insert("items", (1..=ROWS).map(|id| format!("{id}, '', '2020-01-01 00:00:00'"))).await;
    source.sql(&format!("UPDATE items SET body = {}", filler(&source, 'a'))).await;
    let poller = source.poller("items").deletes(Deletes::Trigger).overlap(HOUR);
    source.follow(&world, &poller).await;

    // A baseline that missed a row would leave it for the sweep to publish.
    let other = world.another().await;
    let silent = program(&other, poller.clone().start(Start::Now)).await;
    assert_eq!(news(&silent).await, [""; 0]);
    assert_eq!(news_of_a_sweep(&silent).await, [""; 0]);

    let ensue = program(&world, poller).await;
    assert_eq!(streams_of_bounded_pages(&next_events(&ensue).await), streams(1..=ROWS));

    // A new key with the old timestamp shows only in the trigger's notes.
    source.sql("UPDATE items SET id = id + 100").await;
    assert_eq!(in_any_order(&ensue).await, streams((1..=ROWS).chain(101..=100 + ROWS)));

    source.sql(&format!("UPDATE items SET body = {}, updated_at = NOW", filler(&source, 'b'))).await;
    assert_eq!(in_any_order(&ensue).await, streams(101..=100 + ROWS));
}

async fn a_tie_and_the_rows_after_it_share_one_bound(world: World, mut source: Source) {
    let poller = source.items(ROWS as u32).await.overlap(HOUR).every(HOUR);
    if source.pick([false, false, true]) {
        source.sql("ALTER TABLE items MODIFY name mediumtext").await;
    }
    let ensue = program(&world, poller).await;
    assert_eq!(news(&ensue).await.len(), ROWS);
    let (name, earlier) = (filler(&source, 'a'), (Utc::now() - TimeDelta::minutes(1)).format("'%F %T'"));
    source.sql(&format!("UPDATE items SET name = {name}, updated_at = NOW")).await;
    source.sql(&format!("UPDATE items SET updated_at = {earlier} WHERE id <= 17")).await;
    assert_eq!(in_any_order(&ensue).await, streams(1..=ROWS));
}

/// A quick poll reads the newest rows between the pages of a look-back, so the streams are sorted here.
async fn in_any_order(ensue: &Ensue<Db>) -> Vec<String> {
    let mut found = streams_of_bounded_pages(&next_events(ensue).await);
    found.sort_by_key(|stream| (stream.len(), stream.clone()));
    found
}

async fn an_outbox_of_large_rows_takes_bounded_pages(world: World, mut source: Source) {
    let poller = source.poller("outbox").outbox(true);
    source.sql(sql_of(&advice(&world, &poller).await.unwrap_err())).await;
    let data = format!(r#"concat('"', {}, '"'){}"#, filler(&source, 'a'), source.pick(["", "::json", ""]));
    for id in 1..=ROWS {
        source
            .sql(&format!("INSERT INTO outbox (type, stream, data) VALUES ('x', 'items-{id}', {data})"))
            .await;
    }
    let ensue = program(&world, poller).await;
    assert_eq!(streams_of_bounded_pages(&next_events(&ensue).await), streams(1..=ROWS));
    assert_eq!(source.sql("SELECT type FROM outbox").await, [""; 0]);
}

async fn a_huge_unfit_row_does_not_shrink_the_pages_of_an_outbox(world: World, mut source: Source) {
    let poller = source.poller("outbox").outbox(true);
    source.sql(sql_of(&advice(&world, &poller).await.unwrap_err())).await;
    let (text, cast) = (vec![filler(&source, 'a'); 10].join(", "), source.pick(["", "::json", ""]));
    let huge = format!(r#"('x', 'huge', concat('"', {text}, '"'){cast})"#);
    let rows = [huge].into_iter().chain((1..=200).map(|id| format!("('x', 'items-{id}', '1')")));
    source
        .sql(&format!("INSERT INTO outbox (type, stream, data) VALUES {}", Vec::from_iter(rows).join(", ")))
        .await;
    let ensue = program(&world, poller).await;
    let events = next_events(&ensue).await;
    assert_eq!(streams_of_bounded_pages(&events), streams(1..=200));
    let pages = events.chunk_by(|a, b| a.meta.recorded_at() == b.meta.recorded_at()).count();
    assert!(pages < 10, "{pages} pages");
    assert_eq!(source.sql("SELECT stream FROM outbox").await, ["huge"]);
}
