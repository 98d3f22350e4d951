use std::{collections::BTreeMap, time::Instant};

use ensue::Deletes;

use super::*;

on_each_source![
    rows_that_tie_are_each_published_once_through_a_crash,
    a_bulk_update_an_unwatched_one_and_a_delete,
    a_commit_later_than_the_overlap_is_published_once,
    a_sweep_finds_what_no_timestamp_shows,
    a_trigger_shows_deletes_at_the_next_poll,
    a_row_that_is_marked_or_filtered_out_counts_as_deleted,
    after_a_sweep_the_events_fold_to_the_table,
    an_outbox_misses_no_late_commit,
];

/// The shape of Sakila's `rental`.
async fn rows_that_tie_are_each_published_once_through_a_crash(world: World, mut source: Source) {
    const ROWS: usize = 16_044;
    source
        .sql("CREATE TABLE rental (rental_id integer PRIMARY KEY, staff_id integer, last_update STAMP)")
        .await;
    let stamp = |id| if id == 14_098 { "2006-02-23 04:12:08" } else { "2006-02-15 21:30:53" };
    source.insert("rental", (1..=ROWS).map(|id| format!("{id}, 1, '{}'", stamp(id)))).await;
    let ensue = program(&world, source.poller("rental").column("last_update").batch_size(100)).await;
    let worker = Worker::start(&ensue);
    until(true, async || published(&ensue).await > 0).await;
    worker.crash().await;
    assert!(published(&ensue).await < ROWS as u64);
    ensue.drain().await.unwrap();

    assert_eq!(news(&ensue).await, [""; 0]);
    let versions = ensue.read(..).await.unwrap().into_iter().map(|event| event.meta.version());
    assert!(versions.eq([Some(1); ROWS]));
}

async fn a_bulk_update_an_unwatched_one_and_a_delete(world: World, mut source: Source) {
    let ensue = program(&world, source.items(5500).await.deletes(Deletes::Sweep).overlap(HOUR)).await;
    assert_eq!(news(&ensue).await.len(), 5500);
    source.sql("UPDATE items SET name = 'new', updated_at = NOW WHERE id <= 5000").await;
    assert_eq!(news(&ensue).await.len(), 5000);
    source.sql("UPDATE items SET views = 1, updated_at = NOW").await;
    assert_eq!(news(&ensue).await, [""; 0]);
    source.sql("DELETE FROM items WHERE id = 4321").await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["items.deleted items-4321"]);
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
}

/// SQLite has one writer and no list of transactions, so there the others cannot commit, and a sweep finds the row.
async fn a_commit_later_than_the_overlap_is_published_once(world: World, mut source: Source) {
    const OVERLAP: Duration = Duration::from_secs(2);
    let ensue = program(&world, source.items(1).await.overlap(OVERLAP)).await;
    let (worker, has_others) = (Worker::start(&ensue), source.pick([false, true, true]));
    until(1, async || published(&ensue).await).await;
    let (mut writer, began, mut rows) = (Source::open(source.url.clone()).await, Instant::now(), 1);
    writer.sql("BEGIN; INSERT INTO items VALUES (0, 'late', 0, NOW)").await;
    while has_others && began.elapsed() < 3 * OVERLAP {
        rows += 1;
        source.sql(&format!("INSERT INTO items VALUES ({rows}, 'prompt', 0, NOW)")).await;
        until(rows, async || published(&ensue).await).await;
    }
    writer.sql("COMMIT").await;
    if !has_others {
        ensue.operator().sweep("items").await.unwrap();
    }
    until(rows + 1, async || published(&ensue).await).await;
    worker.stop().await;
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
    assert_eq!(data(ensue.read(..).await.unwrap().last().unwrap())["name"], "late");
}

async fn a_sweep_finds_what_no_timestamp_shows(world: World, mut source: Source) {
    let poller = source.items(5).await.batch_size(2).start(Start::Now).sweep(HOUR);
    // Polls glance at the table's newest rows, however old those are.
    source.sql("UPDATE items SET updated_at = '2021-01-01 00:00:00' WHERE id = 5").await;
    let ensue = program(&world, poller).await;
    assert_eq!(news(&ensue).await, [""; 0]);
    source.sql("UPDATE items SET name = 'quiet' WHERE id = 3; DELETE FROM items WHERE id = 4").await;
    assert_eq!(news(&ensue).await, [""; 0]);
    ensue.advance(HOUR).await.unwrap();
    assert_eq!(news(&ensue).await, ["items.changed items-3", "items.deleted items-4"]);
}

async fn a_trigger_shows_deletes_at_the_next_poll(world: World, mut source: Source) {
    let poller = source.items(3).await.deletes(Deletes::Trigger).overlap(HOUR);
    let ensue = program(&world, poller.clone()).await;
    assert_eq!(news(&ensue).await.len(), 3);
    assert!(poller_status(&ensue).await.warnings[0].contains("trigger is missing"));
    source.follow(&world, &poller).await;

    source.sql("DELETE FROM items WHERE id < 3; INSERT INTO items VALUES (2, 'back', 0, NOW)").await;
    assert_eq!(news(&ensue).await, ["items.changed items-2", "items.deleted items-1"]);
    assert_eq!(ensue.read(..).await.unwrap()[4].json(), Some(r#"{"id":1}"#));
    source.sql("INSERT INTO items VALUES (1, 'old', 0, NOW)").await;
    assert_eq!(news(&ensue).await, ["items.changed items-1"]);
    assert_eq!(poller_status(&ensue).await.warnings, [""; 0]);
}

async fn a_row_that_is_marked_or_filtered_out_counts_as_deleted(world: World, mut source: Source) {
    let poller = source.items(3).await.deletes(Deletes::Soft("gone".to_owned())).filter("views < 9 -- few");
    source.sql("ALTER TABLE items ADD gone STAMP; UPDATE items SET views = 9 WHERE id = 3").await;
    let ensue = program(&world, poller.overlap(HOUR)).await;
    assert_eq!(news(&ensue).await, ["items.changed items-1", "items.changed items-2"]);
    for (change, expected) in [
        ("gone = NOW WHERE id = 1", "items.deleted items-1"),
        ("views = 9 WHERE id = 2", "items.deleted items-2"),
        ("gone = NULL WHERE id = 1", "items.changed items-1"),
    ] {
        source.sql(&format!("UPDATE items SET updated_at = NOW, {change}")).await;
        assert_eq!(news(&ensue).await, [expected]);
    }
}

async fn after_a_sweep_the_events_fold_to_the_table(world: World, mut source: Source) {
    source
        .sql("CREATE TABLE pairs (a integer, b varchar(9), n integer, updated_at STAMP, PRIMARY KEY (a, b))")
        .await;
    let poller = source.poller("pairs").deletes(Deletes::Sweep).batch_size(3);
    let ensue = program(&world, poller.sweep(Duration::from_millis(200))).await;
    for seed in 0..4 {
        let (mut random, mut worker) = (fastrand::Rng::with_seed(seed), Worker::start(&ensue));
        for _ in 0..6 {
            for _ in 0..20 {
                source.sql(&random_write(&mut random)).await;
            }
            // So that each round of writes meets a poller at work.
            let swept_at = poller_status(&ensue).await.swept_at;
            until(true, async || {
                let status = poller_status(&ensue).await;
                status.sweeping || status.swept_at != swept_at
            })
            .await;
            if random.u8(..3) == 0 {
                worker.crash().await;
                worker = Worker::start(&ensue);
            }
        }
        worker.crash().await;
        news_of_a_sweep(&ensue).await;

        let mut folded = BTreeMap::new();
        for event in ensue.read(..).await.unwrap() {
            let row = data(&event);
            let key = format!("{} {}", row["a"], row["b"].as_str().unwrap());
            let now = (event.meta.event_type() == "pairs.changed").then(|| row["n"].clone());
            assert_ne!(
                folded.insert(key, now.clone()).flatten(),
                now,
                "seed {seed}: an event with no change"
            );
        }
        let folded = folded.into_iter().filter_map(|(key, n)| Some(format!("{key} {}", n?)));
        let mut table = source.sql("SELECT concat(a, ' ', b, ' ', n) FROM pairs").await;
        table.sort();
        assert_eq!(folded.collect::<Vec<_>>(), table, "seed {seed}");
    }
}

fn random_write(random: &mut fastrand::Rng) -> String {
    let (a, b, n) = (random.u8(..6), random.char('a'..='e'), random.u8(..3));
    let stamps = ["NOW", "NOW", "'2020-01-01 00:00:00'", "'2999-01-01 00:00:00'", "NULL"];
    let (stamp, row) = (random.choice(stamps).unwrap(), format!("a = {a} AND b = '{b}'"));
    match random.u8(..8) {
        0 => format!("DELETE FROM pairs WHERE {row}"),
        1 => format!("DELETE FROM pairs WHERE a = {a} AND n = {n}"),
        2 => format!("UPDATE pairs SET n = {n}, updated_at = {stamp} WHERE a <= {a}"),
        3 => format!("UPDATE pairs SET n = {n} WHERE b = '{b}'"),
        _ => format!("DELETE FROM pairs WHERE {row}; INSERT INTO pairs VALUES ({a}, '{b}', {n}, {stamp})"),
    }
}

async fn an_outbox_misses_no_late_commit(world: World, mut source: Source) {
    const INSERT: &str = "INSERT INTO outbox (type, stream, data) VALUES";
    let poller = source.poller("outbox").outbox(true).batch_size(2);
    source.sql(sql_of(&advice(&world, &poller).await.unwrap_err())).await;
    let (ensue, mut writer) = (program(&world, poller).await, Source::open(source.url.clone()).await);
    let (late, has_one_writer) =
        (format!("BEGIN; {INSERT} ('late', 'a', NULL)"), source.pick([true, false, false]));
    if !has_one_writer {
        writer.sql(&late).await;
    }
    source
        .sql(&format!(r#"{INSERT} ('x', 'b', '{{"z": 1.50, "a": 2}}'), ('y', 'b', '1'), ('z', 'b', '2')"#))
        .await;
    assert_eq!(news(&ensue).await, ["x b", "y b", "z b"]);
    writer.sql(&format!("{} COMMIT", if has_one_writer { late + ";" } else { String::new() })).await;
    assert_eq!(news(&ensue).await, ["late a"]);

    // As after a crash between the publish and the delete.
    let first = ensue.read(..).await.unwrap().remove(0);
    assert_eq!(first.json(), Some(r#"{"z": 1.50, "a": 2}"#));
    source.sql(&format!("INSERT INTO outbox (id, type) VALUES ('{}', 'x')", first.meta.id())).await;
    assert_eq!(news(&ensue).await, [""; 0]);
    assert_eq!(source.sql("SELECT type FROM outbox").await, [""; 0]);
}
