use chrono::{DateTime, TimeDelta};

use super::{promises::letters, support::*};

tests![
    a_new_handler_starts_now_unless_it_asks_for_the_beginning,
    an_interrupted_backfill_resumes_and_each_past_event_has_one_effect,
    going_past_where_the_handler_started_needs_consent,
    a_backfill_covers_a_range_of_positions_or_times,
    a_backfills_failures_are_retried_by_any_worker,
    a_cancelled_backfill_makes_way_and_nothing_is_repeated,
    a_backfill_that_cannot_run_says_why,
];

async fn a_new_handler_starts_now_unless_it_asks_for_the_beginning(world: World) {
    world.bare().await.publish(note("A1")).await.unwrap();
    let from_the_start = Handler::new("historian").on(record).start(Start::Beginning);
    let ensue = world.builder().handler(recorder()).handler(from_the_start).build().await.unwrap();
    publish(&ensue, &["A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!((world.script.times_begun("A1"), world.script.times_begun("A2")), (1, 2));

    // It is read once.
    world.with(recorder().start(Start::Beginning)).await.drain().await.unwrap();
    assert_eq!(world.script.times_begun("A1"), 1);
}

async fn an_interrupted_backfill_resumes_and_each_past_event_has_one_effect(world: World) {
    let past = (0..600)
        .map(|n| note(&format!("{}{n}", letters(n % 9))).correlation_id(format!("c{n}")).causation_id("d"));
    world.bare().await.publish_all(past.chain([NewEvent::new("other")])).await.unwrap();
    let program = world.builder().lease(Duration::from_millis(500)).drain_timeout(Duration::ZERO);
    let ensue = program.handler(recorder()).build().await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    let reaches = async |id| until(1, async || world.script.times_begun(id)).await;

    // First it is asked to stop, and then it dies.
    world.script.stall("b100");
    let stopping = world.script.clone();
    let stop = async move { until_begun(&stopping, "b100").await };
    let progress = operator.backfill("recorder").until(stop).await.unwrap();
    assert!(!progress.finished && progress.total == 600, "{progress:?}");
    assert_eq!(progress.done, world.effect_count().await as u64);
    world.script.release("b100");

    world.script.stall("b460");
    tokio::select! {
        finished = operator.backfill("recorder").into_future() => panic!("{finished:?}"),
        () = reaches("b460") => {}
    }
    world.script.release("b460");

    let mut seen = Vec::new();
    let progress =
        operator.backfill("recorder").on_progress(|progress| seen.push(progress.done)).await.unwrap();
    assert!(progress.finished && progress.done == 600 && seen.is_sorted() && seen[0] > 0, "{seen:?}");
    assert_eq!(operator.backfill("recorder").await.unwrap().total, 0);
    worker.stop().await;

    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    assert_eq!(world.texts("SELECT DISTINCT how FROM effects").await, ["backfill"]);
}

async fn until_begun(script: &Script, id: &str) {
    while script.times_begun(id) == 0 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn going_past_where_the_handler_started_needs_consent(world: World) {
    publish(&world.bare().await, &["A1"]).await;
    let ensue = world.with(recorder()).await;
    publish(&ensue, &["A2", "A3"]).await;
    ensue.drain().await.unwrap();

    let operator = ensue.operator();
    let asked = operator.backfill("recorder").positions(..=1000).await;
    assert!(
        matches!(&asked, Err(Error::ConsentNeeded(why)) if why.contains("2 of these events")),
        "{asked:?}"
    );
    assert_eq!(world.effects().await, ["A2", "A3"]);

    operator.backfill("recorder").positions(..=1000).consent(true).await.unwrap();
    assert_eq!(world.effects().await, ["A2", "A3", "A1", "A2", "A3"]);
}

async fn a_backfill_covers_a_range_of_positions_or_times(world: World) {
    let day = |n| DateTime::UNIX_EPOCH + TimeDelta::days(n);
    world.bare().await.publish_all((1..=9).map(|n| note(&format!("A{n}")).time(day(n)))).await.unwrap();
    let operator = world.with(recorder()).await.operator();

    operator.backfill("recorder").positions(4..=5).await.unwrap();
    operator.backfill("recorder").times(day(7)..day(9)).await.unwrap();
    assert_eq!(operator.backfill("recorder").times(day(50)..).await.unwrap().total, 0);
    assert_eq!(world.effects().await, ["A4", "A5", "A7", "A8"]);

    let again = operator.backfill("recorder").positions(5..=7).await;
    assert!(
        matches!(&again, Err(Error::ConsentNeeded(why)) if why.contains("2 of these events")),
        "{again:?}"
    );

    // With no range it does what is left, and repeats nothing.
    assert_eq!(operator.backfill("recorder").await.unwrap().done, 5);
    assert_eq!(world.effects().await[4..], ["A1", "A2", "A3", "A6", "A9"]);
}

async fn a_backfills_failures_are_retried_by_any_worker(world: World) {
    publish(&world.bare().await, &["A1", "A2", "B1"]).await;
    let ensue = world.with(recorder()).await;
    world.script.fail("A1");
    let progress = ensue.operator().backfill("recorder").await.unwrap();
    assert_eq!((progress.done, progress.failed, progress.held, progress.finished), (1, 1, 1, true));
    assert_eq!(queue(&ensue, "recorder").await, [0, 0, 0, 1, 1]);

    world.script.fix("A1");
    ensue.operator().retry(&JournalFilter::observer("recorder")).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        world.texts("SELECT id FROM effects WHERE how = 'backfill' ORDER BY n").await,
        ["B1", "A1", "A2"]
    );
}

async fn a_cancelled_backfill_makes_way_and_nothing_is_repeated(world: World) {
    publish(&world.bare().await, &["A1", "B1", "C1", "A2", "D1"]).await;
    let ensue = world.builder().drain_timeout(Duration::ZERO).handler(recorder()).build().await.unwrap();
    let operator = ensue.operator();
    world.script.stall("B1");
    let (sender, stop) = tokio::sync::oneshot::channel::<()>();
    let interrupt = async {
        until(4, async || world.effect_count().await).await;
        drop(sender);
    };
    let interrupted =
        tokio::join!(operator.backfill("recorder").until(async { _ = stop.await }), interrupt).0;
    assert_eq!(interrupted.unwrap().done, 4);
    let unfinished = status(&ensue, "recorder").await.backfill.unwrap();
    assert_eq!((unfinished.from, unfinished.to, unfinished.running), (1, 5, false));

    operator.cancel_backfill("recorder").await.unwrap();
    assert_eq!(status(&ensue, "recorder").await.backfill, None);
    world.script.release("B1");
    operator.backfill("recorder").await.unwrap();
    // If B1 had run for long enough to become a message, it has gone to the journal.
    operator.retry(&JournalFilter::observer("recorder")).await.unwrap();
    ensue.drain().await.unwrap();
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn a_backfill_that_cannot_run_says_why(world: World) {
    let ensue = world.builder().handler(recorder()).reducer(counter()).build().await.unwrap();
    let refusal =
        async |ensue: &Ensue<Db>, name| ensue.operator().backfill(name).await.unwrap_err().to_string();
    assert_eq!(refusal(&ensue, "counts").await, "`counts` is a reducer, not a handler or a destination");
    assert!(
        refusal(&world.bare().await, "recorder").await.contains("this program does not have the handler")
    );
    ensue.operator().pause("recorder").await.unwrap();
    assert_eq!(refusal(&ensue, "recorder").await, "`recorder` is paused; resume it first");
}
