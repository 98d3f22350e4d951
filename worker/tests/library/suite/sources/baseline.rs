//! Pollers that start from now, and what is written while they take their baseline.

use ensue::Deletes;

use super::*;

on_each_source![
    a_baseline_loses_no_write_and_invents_none,
    a_baseline_that_is_cut_short_loses_no_stamped_write
];

/// With a page for each row, the last rows are read long after the start.
const ROWS: u32 = 1000;

/// Starts a worker while a transaction that changes row 996 is open, and commits that once the baseline has begun.
async fn begin_baseline(world: &World, source: &mut Source) -> (Ensue<Db>, Worker) {
    let poller =
        source.items(ROWS).await.start(Start::Now).deletes(Deletes::Sweep).batch_size(1).overlap(HOUR);
    source.sql("UPDATE items SET updated_at = NOW WHERE id = 995").await;
    let mut writer = Source::open(source.url.clone()).await;
    writer.sql("BEGIN; UPDATE items SET name = 'late', updated_at = NOW WHERE id = 996").await;
    let ensue = program(world, poller).await;
    let worker = Worker::start(&ensue);
    until(true, async || poller_status(&ensue).await.cursor.is_some()).await;
    writer.sql("COMMIT").await;
    (ensue, worker)
}

async fn write_with_whole_seconds(source: &mut Source) {
    let second = chrono::Utc::now().format("'%F %T'");
    source.sql(&format!("UPDATE items SET name = 'new', updated_at = {second} WHERE id = 997")).await;
    source.sql(&format!("INSERT INTO items VALUES (1001, 'new', 0, {second})")).await;
}

async fn a_baseline_loses_no_write_and_invents_none(world: World, mut source: Source) {
    let (ensue, worker) = begin_baseline(&world, &mut source).await;
    write_with_whole_seconds(&mut source).await;
    source.sql("UPDATE items SET views = 1, updated_at = NOW WHERE id = 998").await;
    source.sql("UPDATE items SET name = 'quiet' WHERE id = 994; DELETE FROM items WHERE id = 999").await;
    assert!(poller_status(&ensue).await.sweeping);
    until(true, async || published(&ensue).await >= 3).await;
    worker.stop().await;

    ensue.drain().await.unwrap();
    assert_eq!(sorted_streams(&ensue).await, ["items-1001", "items-996", "items-997"]);
    assert_eq!(news_of_a_sweep(&ensue).await, ["items.changed items-994", "items.deleted items-999"]);
}

async fn a_baseline_that_is_cut_short_loses_no_stamped_write(world: World, mut source: Source) {
    let (ensue, worker) = begin_baseline(&world, &mut source).await;
    worker.crash().await;
    assert!(poller_status(&ensue).await.sweeping);
    write_with_whole_seconds(&mut source).await;

    ensue.drain().await.unwrap();
    // With the snapshot gone, nothing tells that 995 was written before the start.
    assert_eq!(sorted_streams(&ensue).await, ["items-1001", "items-995", "items-996", "items-997"]);
}
