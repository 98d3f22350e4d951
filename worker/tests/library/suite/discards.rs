//! Discarding messages that are not in the journal.

use std::collections::HashSet;

use axum::http::StatusCode;
use ensue::{
    Destination,
    model::MessageState::{self, Held, Retrying},
};

use super::{promises::letters, support::*};

tests![
    a_retrying_message_is_discarded_and_its_key_goes_on,
    a_held_message_is_discarded_and_the_rest_keep_their_order,
    only_a_discard_takes_a_state,
    the_message_that_paused_a_destination_can_be_discarded,
    a_discard_frees_its_key_while_the_breaker_is_open,
    retries_that_are_due_can_be_discarded_in_an_outage,
    a_held_message_can_be_discarded_behind_a_slow_run,
    what_a_worker_has_in_hand_is_refused_until_a_pause,
    a_message_that_was_reported_discarded_never_runs,
];

fn all(name: &str, state: MessageState) -> JournalFilter {
    JournalFilter::observer(name).state(state)
}

async fn discard(ensue: &Ensue<Db>, filter: JournalFilter) -> u64 {
    ensue.operator().discard(&filter).await.unwrap().total
}

async fn sending(world: &World, receiver: &Receiver, wait: Duration) -> Ensue<Db> {
    let destination = Destination::new("out", &receiver.url).events(["*"]).retries(1000);
    world.builder().destination(destination.backoff(Backoff::fixed(wait))).build().await.unwrap()
}

async fn held_id(ensue: &Ensue<Db>, name: &str, event_id: &str) -> i64 {
    let held = ensue.operator().held(&JournalFilter::observer(name), None, 100).await.unwrap();
    held.iter().find(|message| message.event_id == event_id).unwrap().id
}

async fn a_retrying_message_is_discarded_and_its_key_goes_on(world: World) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::INTERNAL_SERVER_ERROR);
    let ensue = sending(&world, &receiver, HOUR).await;
    publish(&ensue, &["A1", "A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(discard(&ensue, JournalFilter::observer("out")).await, 0);
    assert_eq!(discard(&ensue, all("out", Retrying).key("B")).await, 0);

    let operator = ensue.operator();
    let operation = operator.discard(&all("out", Retrying)).await.unwrap();
    assert_eq!((operation.total, queue(&ensue, "out").await), (1, [0, 0, 0, 1, 0]));
    ensue.advance(HOUR).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(receiver.ids(), ["A1", "A2"]);
    assert_eq!((queue(&ensue, "out").await, status(&ensue, "out").await.done), ([0; 5], 1));
    assert_eq!(operator.operation(operation.id).await.unwrap().done, 1);
    let audit = world.texts("SELECT what FROM ensue._audit ORDER BY id DESC LIMIT 1").await;
    assert_eq!(audit, ["discarded 1 message of out with the state retrying"]);
}

async fn a_held_message_is_discarded_and_the_rest_keep_their_order(world: World) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::BAD_REQUEST);
    let ensue = sending(&world, &receiver, HOUR).await;
    let other = NewEvent::new("note.lost").id("A4").stream("A");
    ensue.publish_all([note("A1"), note("A2"), note("A3"), other, note("A5")]).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(discard(&ensue, all("out", Held).id(held_id(&ensue, "out", "A2").await)).await, 1);
    ensue.drain().await.unwrap();
    assert_eq!((queue(&ensue, "out").await, receiver.ids().len()), ([0, 0, 0, 3, 1], 1));

    // The lane meets this discard and the retry together.
    assert_eq!(discard(&ensue, all("out", Held).event_type("note.lost")).await, 1);
    ensue.operator().retry(&JournalFilter::observer("out")).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(receiver.ids(), ["A1", "A1", "A3", "A5"]);
    assert_eq!(queue(&ensue, "out").await, [0; 5]);
}

async fn only_a_discard_takes_a_state(world: World) {
    let operator = world.with(recorder()).await.operator();
    let refusals = [
        operator.retry(&all("recorder", Held)).await.unwrap_err(),
        operator.retry_now(&all("recorder", Held)).await.unwrap_err(),
        operator.failed(&all("recorder", Retrying), None, 1).await.unwrap_err(),
        operator.discard(&all("recorder", MessageState::Running)).await.unwrap_err(),
    ];
    assert!(refusals.iter().all(|error| matches!(error, Error::InvalidArgument(_))), "{refusals:?}");
}

async fn the_message_that_paused_a_destination_can_be_discarded(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"id\":\"A1\"") { 410 } else { 200 });
    let ensue = sending(&world, &receiver, HOUR).await;
    publish(&ensue, &["A1", "A2"]).await;
    let (worker, operator) = (Worker::start(&ensue), ensue.operator());
    until((true, 1), async || {
        let status = status(&ensue, "out").await;
        (status.paused, status.retrying)
    })
    .await;
    let operation = operator.discard(&all("out", Retrying)).await.unwrap();
    until(1, async || operator.operation(operation.id).await.unwrap().done).await;
    assert_eq!(queue(&ensue, "out").await, [1, 0, 0, 0, 0]);

    operator.resume("out").await.unwrap();
    until(1, async || status(&ensue, "out").await.done).await;
    worker.stop().await;
    assert_eq!(receiver.ids(), ["A1", "A2"]);
}

async fn a_discard_frees_its_key_while_the_breaker_is_open(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"id\":\"A2\"") { 200 } else { 503 });
    let ensue = sending(&world, &receiver, HOUR).await;
    publish(&ensue, &["A1", "B1", "C1", "A2"]).await;
    let worker = Worker::start(&ensue);
    until((true, 3), async || {
        let status = status(&ensue, "out").await;
        (status.trouble.is_some(), status.retrying)
    })
    .await;
    assert_eq!(discard(&ensue, all("out", Retrying).key("A")).await, 1);
    until(1, async || status(&ensue, "out").await.done).await;
    until(None, async || status(&ensue, "out").await.trouble).await;
    worker.stop().await;
}

async fn retries_that_are_due_can_be_discarded_in_an_outage(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|_| 502);
    let ensue = sending(&world, &receiver, Duration::ZERO).await;
    ensue.publish_all((0..6).map(|n| Note { stream: letters(n) })).await.unwrap();
    let worker = Worker::start(&ensue);
    until(true, async || status(&ensue, "out").await.trouble.is_some()).await;
    let before = receiver.ids().len();
    until(true, async || receiver.ids().len() > before && queue(&ensue, "out").await == [0, 0, 6, 0, 0])
        .await;

    for key in 0..6 {
        assert_eq!(discard(&ensue, all("out", Retrying).key(letters(key))).await, 1);
    }
    until(0, async || world.number("SELECT count(*) FROM ensue._queue").await).await;
    worker.stop().await;
}

async fn a_held_message_can_be_discarded_behind_a_slow_run(world: World) {
    let ensue = world.with(recorder()).await;
    world.script.stall("A1");
    publish(&ensue, &["A1", "A2", "A3"]).await;
    let worker = Worker::start(&ensue);
    until([0, 1, 0, 2, 0], async || queue(&ensue, "recorder").await).await;
    assert_eq!(discard(&ensue, all("recorder", Held).id(held_id(&ensue, "recorder", "A2").await)).await, 1);
    world.script.release("A1");
    until([0; 5], async || queue(&ensue, "recorder").await).await;
    worker.stop().await;
    assert_eq!(world.script.begun(), ["A1", "A3"]);
}

async fn what_a_worker_has_in_hand_is_refused_until_a_pause(world: World) {
    let ensue = world.with(recorder()).await;
    let operator = ensue.operator();
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2", "A3", "A4"]).await;
    ensue.drain().await.unwrap();
    let third = all("recorder", Held).id(held_id(&ensue, "recorder", "A3").await);

    // A retry takes the held messages in with it.
    world.script.fix("A1");
    world.script.stall("A1");
    operator.retry(&JournalFilter::observer("recorder")).await.unwrap();
    let worker = Worker::start(&ensue);
    until(2, async || world.script.times_begun("A1")).await;
    let refusal = operator.discard(&third).await.unwrap_err().to_string();
    assert!(refusal.contains("nothing was discarded"), "{refusal}");

    operator.pause("recorder").await.unwrap();
    until(true, async || operator.discard(&third).await.is_ok_and(|operation| operation.total == 1)).await;
    world.script.release("A1");
    operator.resume("recorder").await.unwrap();
    until([0; 5], async || queue(&ensue, "recorder").await).await;
    worker.stop().await;
    assert_eq!(world.script.begun(), ["A1", "A1", "A2", "A4"]);
}

/// Each key's first message fails over and over with no wait, so the discards race the lanes all the time.
async fn a_message_that_was_reported_discarded_never_runs(world: World) {
    const KEYS: usize = 8;
    let handler = recorder().retries(u32::MAX).backoff(Backoff::fixed(Duration::from_millis(30)));
    let (ensue, script) = (world.with(handler.lanes(2)).await, &world.script);
    let name = |key: usize, number: usize| format!("{}{number}", letters(key));
    (0..KEYS).for_each(|key| script.fail(&name(key, 1)));
    ensue
        .publish_all((0..KEYS).flat_map(|key| [1, 2, 3].map(|number| note(&name(key, number)))))
        .await
        .unwrap();
    let (worker, operator) = (Worker::start(&ensue), ensue.operator());
    until(2 * KEYS as u64, async || status(&ensue, "recorder").await.held).await;

    let (mut runs, mut expected) = (Vec::new(), HashSet::new());
    for key in 0..KEYS {
        let second = held_id(&ensue, "recorder", &name(key, 2)).await;
        for filter in [all("recorder", Held).id(second), all("recorder", Retrying).key(letters(key))] {
            until(true, async || operator.discard(&filter).await.is_ok_and(|operation| operation.total == 1))
                .await;
        }
        runs.push(script.times_begun(&name(key, 1)));
        expected.extend([name(key, 1), name(key, 3)]);
    }
    until([0; 5], async || queue(&ensue, "recorder").await).await;
    worker.stop().await;
    assert_eq!(Vec::from_iter((0..KEYS).map(|key| script.times_begun(&name(key, 1)))), runs);
    assert_eq!(HashSet::from_iter(script.begun()), expected);
}
