//! What comes of having one writer, and of other programs opening the same file.

use super::suite::support::*;

tests![
    waiting_for_the_write_lock_spends_no_attempt_and_no_time,
    a_plain_begin_waits_for_the_lock_when_it_publishes_first,
    text_that_is_not_utf_8_blocks_nothing,
    a_full_disk_is_a_clear_error_and_loses_nothing_that_was_acknowledged,
];

async fn waiting_for_the_write_lock_spends_no_attempt_and_no_time(world: World) {
    const TIMEOUT: Duration = Duration::from_secs(1);

    let ensue = world.with(recorder().timeout(TIMEOUT)).await;
    world.script.stall("A1");
    publish(&ensue, &["A1"]).await;
    let worker = Worker::start(&ensue);
    until(1, async || world.script.times_begun("A1")).await;

    let writer = world.pool.begin_with("BEGIN IMMEDIATE").await.unwrap();
    world.script.release("A1");
    // What is tested is that time passes.
    tokio::time::sleep(TIMEOUT * 2).await;
    writer.commit().await.unwrap();
    until(["A1"], async || world.effects().await).await;
    worker.stop().await;
    assert_eq!(world.script.begun(), ["A1"]);
}

async fn a_plain_begin_waits_for_the_lock_when_it_publishes_first(world: World) {
    let ensue = world.with(recorder().mode(Mode::Sync)).await;
    let publishers = (0..6).map(async |publisher| {
        for n in 0..20 {
            let mut transaction = world.pool.begin().await?;
            ensue.publish(note(&format!("A{}", n * 6 + publisher))).within(&mut transaction).await?;
            transaction.commit().await?;
        }
        Ok::<_, Error>(())
    });
    futures_util::future::try_join_all(publishers).await.unwrap();
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn text_that_is_not_utf_8_blocks_nothing(world: World) {
    let ensue = world.with(recorder()).await;
    let latin_1 = r#"INSERT INTO ensue_publish (type, id, stream, data)
        VALUES ('note.made', 7, CAST(x'e9' AS TEXT), '{"stream": "' || CAST(x'e9' AS TEXT) || '"}')"#;
    world.sql(latin_1).await;
    ensue.drain().await.unwrap();
    assert_eq!(world.texts("SELECT id || stream FROM effects").await, ["7\u{fffd}"]);
}

/// SQLite gives the same error at its page limit as when the file system has no room.
async fn a_full_disk_is_a_clear_error_and_loses_nothing_that_was_acknowledged(world: World) {
    let roomy = world.with(recorder()).await;
    let pages = world.number("SELECT page_count + 40 FROM pragma_page_count").await;
    let options = (*world.pool.connect_options()).clone().pragma("max_page_count", pages.to_string());
    let program = Ensue::builder(Pool::connect_with(options).await.unwrap()).state(world.script.clone());
    let cramped = program.handler(recorder()).build().await.unwrap();
    world.sql(&format!("CREATE TRIGGER padding AFTER INSERT ON effects BEGIN UPDATE effects SET how = '{}' WHERE n = NEW.n; END", "x".repeat(20_000))).await;

    let mut acknowledged = Vec::new();
    let refusal = loop {
        let id = format!("A{}", acknowledged.len());
        match cramped.publish(note(&id).attribute("padding", "x".repeat(5000))).await {
            Ok(_) => acknowledged.push(id),
            Err(refusal) => break refusal,
        }
    };
    assert!(refusal.to_string().contains("database or disk is full"), "{refusal}");
    let worker = Worker::start(&cramped);
    until(true, async || world.script.times_begun("A0") > 1).await;
    worker.stop().await;

    // The disk is no fault of the event's, so with room it goes on unaided.
    roomy.advance(HOUR).await.unwrap();
    roomy.drain().await.unwrap();
    assert_eq!((ids(&roomy).await, world.effects().await), (acknowledged.clone(), acknowledged));
}
