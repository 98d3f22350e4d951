//! What comes of having one writer, and of other programs opening the same file.

use super::suite::support::*;

tests![
    waiting_for_the_write_lock_spends_no_attempt_and_no_time,
    a_plain_begin_waits_for_the_lock_when_it_publishes_first,
    text_that_is_not_utf_8_blocks_nothing,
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
