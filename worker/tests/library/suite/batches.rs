use std::sync::Arc;

use ensue::BatchContext;
use parking_lot::Mutex;

use super::{promises::letters, support::*};

tests![
    a_batch_handler_takes_many_events_in_one_call,
    a_failing_batch_is_narrowed_to_the_event_at_fault,
    a_batch_can_ask_for_later,
    a_batch_handler_runs_sync_too,
];

type Sizes = Arc<Mutex<Vec<usize>>>;

async fn record_all(notes: Vec<(Note, Metadata)>, mut cx: BatchContext<'_, Db>) -> Result<(), Failure> {
    cx.state::<Sizes>()?.lock().push(notes.len());
    let how = cx.mode().as_str();
    for (_, meta) in &notes {
        write_effect(cx.db().await?, meta, how).await?;
        cx.publish(meta, NewEvent::new("seen")).await?;
        cx.state::<Script>()?.verdict(meta.id())?;
    }
    Ok(())
}

async fn program(world: &World, handler: Handler<Db>) -> (Ensue<Db>, Sizes) {
    let sizes = Sizes::default();
    (world.builder().state(sizes.clone()).handler(handler.retries(0)).build().await.unwrap(), sizes)
}

async fn a_batch_handler_takes_many_events_in_one_call(world: World) {
    let (ensue, sizes) =
        program(&world, Handler::new("bulk").on_batch(record_all).batch_size(40).concurrency(1)).await;
    ensue.publish_all((0..100).map(|n| note(&format!("{}{n}", letters(n % 7))))).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(*sizes.lock(), [40, 40, 20]);
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    let causes: Vec<_> = ensue
        .read(101..)
        .await
        .unwrap()
        .into_iter()
        .map(|e| e.meta.causation_id().unwrap().to_owned())
        .collect();
    assert_eq!(causes, world.effects().await);
}

async fn a_failing_batch_is_narrowed_to_the_event_at_fault(world: World) {
    let (ensue, _) = program(&world, Handler::new("bulk").on_batch(record_all)).await;
    world.script.fail("B2");
    publish(&ensue, &["A1", "B1", "C1", "A2", "B2", "C2", "A3", "B3", "C3"]).await;
    ensue.publish(NewEvent::new(Note::TYPE).stream("D").json("[]")).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1", "B1", "C1", "A2", "C2", "A3", "C3"]);
    assert_eq!(queue(&ensue, "bulk").await, [0, 0, 0, 1, 2]);

    world.script.fix("B2");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await[7..], ["B2", "B3"]);
}

async fn a_batch_can_ask_for_later(world: World) {
    async fn not_now(events: Vec<RecordedEvent>, cx: BatchContext<'_, Db>) -> Result<(), Failure> {
        cx.state::<Sizes>()?.lock().push(events.len());
        Err(Failure::later(HOUR))
    }
    let (ensue, sizes) = program(&world, Handler::new("bulk").on_any_batch(["*"], not_now)).await;
    publish(&ensue, &["A1", "B1", "A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(queue(&ensue, "bulk").await, [0, 0, 2, 1, 0]);
    assert_eq!(*sizes.lock(), [3]);
}

async fn a_batch_handler_runs_sync_too(world: World) {
    let (ensue, _) = program(&world, Handler::new("bulk").on_batch(record_all).mode(Mode::Sync)).await;
    publish(&ensue, &["A1", "A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(world.texts("SELECT how FROM effects").await, ["sync"; 2]);
}
