//! A backfill runs the events that were asked for and counted, and no others.

use chrono::{DateTime, TimeDelta, Utc};

use super::support::*;

tests![
    a_range_of_times_runs_only_its_events_and_a_later_backfill_the_rest,
    a_range_with_no_end_runs_to_where_it_was_counted,
    a_resumed_backfill_keeps_its_range,
    a_backfill_with_no_range_is_resumed_through_all_of_its_gaps,
    a_preview_tells_of_edits_and_discards,
    what_a_cancelled_backfill_finished_out_of_turn_counts_as_had,
    a_cancelled_backfill_runs_nothing_more,
    a_cancel_lets_running_events_finish,
    a_backfill_neither_ends_nor_goes_on_to_its_next_gap_under_a_cancel,
    a_backfill_finishes_when_the_hold_of_a_dead_cancel_runs_out,
    a_workers_stop_lets_a_spawned_backfill_finish_its_running_events,
];

fn day(number: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::days(number)
}

/// A handler that has had none of these notes, each of which is of its day.
async fn having_missed(world: &World, notes: &[(&str, i64)]) -> Ensue<Db> {
    world
        .bare()
        .await
        .publish_all(notes.iter().map(|(name, number)| note(name).time(day(*number))))
        .await
        .unwrap();
    world.builder().drain_timeout(Duration::ZERO).handler(recorder()).build().await.unwrap()
}

/// Stops a backfill while it is running this note.
async fn interrupt<'a>(world: &'a World, backfill: ensue::Backfill<'a>, id: &'a str) {
    world.script.stall(id);
    let stop = async {
        while world.script.times_begun(id) == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(!backfill.until(stop).await.unwrap().finished);
    world.script.release(id);
}

async fn until_a_cancel_waits(world: &World) {
    let held = "SELECT 'held' FROM ensue._tracks WHERE held_until IS NOT NULL";
    until(["held"], async || world.texts(held).await).await;
}

async fn a_range_of_times_runs_only_its_events_and_a_later_backfill_the_rest(world: World) {
    let ensue =
        having_missed(&world, &[("A1", 1), ("A2", 5), ("A3", 9), ("A4", 9), ("A5", 5), ("A6", 9)]).await;
    let operator = ensue.operator();
    assert_eq!(operator.backfill("recorder").times(day(5)..day(6)).await.unwrap().total, 2);
    assert_eq!(world.effects().await, ["A2", "A5"]);
    let last = status(&ensue, "recorder").await.last_backfill.unwrap();
    assert_eq!((last.events, last.done, last.since, last.cancelled), (Some(2), 2, Some(day(5)), false));

    // Those that lay between its events were not covered by it.
    assert!(!operator.backfill("recorder").positions(3..=4).preview().await.unwrap().is_risky());
    assert_eq!(operator.backfill("recorder").await.unwrap().total, 4);
    assert_eq!(world.effects().await[2..], ["A1", "A3", "A4", "A6"]);
    let reversed = operator.backfill("recorder").times(day(6)..day(5)).await;
    assert!(matches!(reversed, Err(Error::InvalidArgument(_))), "{reversed:?}");
}

async fn a_range_with_no_end_runs_to_where_it_was_counted(world: World) {
    let ensue = having_missed(&world, &[("A1", 1)]).await;
    let operator = ensue.operator();
    publish(&ensue, &["A2", "A3"]).await;
    assert_eq!(operator.backfill("recorder").positions(3..).preview().await.unwrap().count, Some(1));
    let preview = operator.backfill("recorder").times(day(2)..).preview().await.unwrap();
    assert_eq!(preview.count, Some(2));

    publish(&ensue, &["A4"]).await;
    let counted = operator.expecting(Expected::default().count(2));
    let grown = counted.backfill("recorder").times(day(2)..).consent(true).await.unwrap_err();
    assert_eq!(
        grown.to_string(),
        "nothing was done, since it would cover 3 events, and only 2 had been confirmed; look again"
    );
    operator.expecting(preview.confirmed()).backfill("recorder").times(day(2)..).await.unwrap();
    assert_eq!(world.effects().await, ["A2", "A3"]);
}

async fn a_resumed_backfill_keeps_its_range(world: World) {
    for by_time in [false, true] {
        let world = world.another().await;
        let ensue = having_missed(&world, &[("A1", 1), ("A2", 5), ("A3", 5), ("A4", 5), ("A5", 9)]).await;
        let (operator, backfill) = (ensue.operator(), || async { status(&ensue, "recorder").await.backfill });
        let whole = operator.backfill("recorder");
        interrupt(&world, if by_time { whole.times(day(5)..day(6)) } else { whole.positions(2..=4) }, "A3")
            .await;
        let resuming = operator.expecting(Expected::default().backfill(backfill().await.unwrap().number));

        assert_eq!(resuming.backfill("recorder").await.unwrap().total, 3);
        let again = resuming.backfill("recorder").await.unwrap_err();
        assert!(again.to_string().contains("is not unfinished now"), "{again}");
        assert_eq!(world.effects().await, ["A2", "A3", "A4"]);
    }
}

async fn a_backfill_with_no_range_is_resumed_through_all_of_its_gaps(world: World) {
    let ensue = having_missed(&world, &[("A1", 1), ("A2", 1), ("A3", 1), ("A4", 1)]).await;
    let operator = ensue.operator();
    operator.backfill("recorder").positions(3..=3).await.unwrap();
    interrupt(&world, operator.backfill("recorder"), "A2").await;
    let narrower = operator.backfill("recorder").positions(1..=2).await.unwrap_err();
    assert!(narrower.to_string().contains("unfinished backfill of all that it has never had"), "{narrower}");
    operator.backfill("recorder").await.unwrap();
    assert_eq!(world.effects().await, ["A3", "A1", "A2", "A4"]);
    let last = status(&ensue, "recorder").await.last_backfill.unwrap();
    assert_eq!((last.done, last.events, last.from, last.to), (3, Some(3), 1, 4));
}

async fn a_preview_tells_of_edits_and_discards(world: World) {
    let ensue = world.with(recorder()).await;
    let operator = ensue.operator();
    world.script.fail("A1");
    world.script.fail("B1");
    publish(&ensue, &["A1", "B1", "C1"]).await;
    ensue.drain().await.unwrap();
    let of_key = |key| JournalFilter::observer("recorder").key(key);
    operator.discard(&of_key("A")).await.unwrap();
    let failed = operator.failed(&of_key("B"), None, 1).await.unwrap().remove(0);
    operator.edit_and_retry(failed.id, 0, &failed.data.unwrap()).await.unwrap();

    let codes = async |from| {
        let preview = operator.backfill("recorder").positions(from..=3).preview().await.unwrap();
        preview.consequences.into_iter().map(|one| one.code).collect::<Vec<_>>()
    };
    assert_eq!(codes(1).await, ["repeats:3", "edited:1", "discarded:1"]);
    assert_eq!(codes(3).await, ["repeats:1"]);
}

async fn what_a_cancelled_backfill_finished_out_of_turn_counts_as_had(world: World) {
    let ensue = having_missed(&world, &[("A1", 1), ("B1", 1), ("C1", 1)]).await;
    let operator = ensue.operator();
    world.script.stall("A1");
    let others_are_done = async {
        while world.effect_count().await < 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    operator.backfill("recorder").until(others_are_done).await.unwrap();
    operator.cancel_backfill("recorder").await.unwrap();
    world.script.release("A1");
    let last = async || status(&ensue, "recorder").await.last_backfill.unwrap();
    assert_eq!(last().await.done, 2);
    let preview = operator.backfill("recorder").positions(2..=3).preview().await.unwrap();
    assert_eq!(preview.consequences[0].code, "repeats:2");

    // A1 is in the journal if it ran for long enough to become a message, and otherwise it is all that is left.
    let left = 1 - last().await.failed;
    assert_eq!(operator.backfill("recorder").consent(true).await.unwrap().total, left);
    assert_eq!(last().await.done, 2 - left);
    operator.retry(&JournalFilter::observer("recorder")).await.unwrap();
    ensue.drain().await.unwrap();
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn a_cancelled_backfill_runs_nothing_more(world: World) {
    publish(&world.bare().await, &["A1", "A2"]).await;
    let ensue = world.with(Handler::new("recorder").on(record).backoff(Backoff::list([HOUR]))).await;
    let operator = ensue.operator();
    world.script.fail("A1");
    operator.backfill("recorder").spawn().await.unwrap();
    until([0, 0, 1, 1, 0], async || queue(&ensue, "recorder").await).await;
    operator.cancel_backfill("recorder").await.unwrap();
    world.script.fix("A1");
    assert_eq!(queue(&ensue, "recorder").await, [0, 0, 0, 1, 1]);
    let causes = operator.causes(&JournalFilter::default(), 9).await.unwrap();
    assert_eq!((causes.len(), causes[0].cause.as_str()), (1, "its backfill was cancelled"));

    operator.retry(&causes[0].filter()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1", "A2"]);
}

async fn a_cancel_lets_running_events_finish(world: World) {
    publish(&world.bare().await, &["A1", "A2"]).await;
    let ensue = world.with(recorder()).await;
    let operator = ensue.operator();
    world.script.stall("A1");
    operator.backfill("recorder").spawn().await.unwrap();
    until(1, async || world.script.times_begun("A1")).await;

    let release = async {
        until_a_cancel_waits(&world).await;
        world.script.release("A1");
    };
    tokio::join!(operator.cancel_backfill("recorder"), release).0.unwrap();
    assert_eq!(queue(&ensue, "recorder").await, [0; 5]);
    operator.backfill("recorder").await.unwrap();
    assert_eq!(world.script.begun(), ["A1", "A2"]);
}

/// Starts a cancel while A1 is running, drops it while it waits, and lets A1 finish.
async fn abandon_a_cancel(world: &World, ensue: &Ensue<Db>) {
    until(1, async || world.script.times_begun("A1")).await;
    let operator = ensue.operator();
    tokio::select! {
        outcome = operator.cancel_backfill("recorder") => panic!("it did not wait: {outcome:?}"),
        () = until_a_cancel_waits(world) => world.script.release("A1"),
    }
    until(1, async || status(ensue, "recorder").await.backfill.map_or(1, |backfill| backfill.done)).await;
}

async fn a_backfill_neither_ends_nor_goes_on_to_its_next_gap_under_a_cancel(world: World) {
    for notes in [&["A1", "A2"][..], &["A1", "A2", "A3"]] {
        let world = world.another().await;
        publish(&world.bare().await, notes).await;
        let ensue = world.with(recorder()).await;
        let operator = ensue.operator();
        operator.backfill("recorder").positions(2..=2).await.unwrap();
        world.script.stall("A1");

        let (stop, stopped) = tokio::sync::oneshot::channel();
        let backfill = operator.backfill("recorder").until(async { stopped.await.unwrap() });
        let (outcome, _) = tokio::join!(backfill.into_future(), async {
            abandon_a_cancel(&world, &ensue).await;
            stop.send(())
        });
        assert!(!outcome.unwrap().finished);
        operator.cancel_backfill("recorder").await.unwrap();
        let last = status(&ensue, "recorder").await.last_backfill.unwrap();
        assert_eq!((last.done, last.cancelled), (1, true));
        assert_eq!(world.effects().await, ["A2", "A1"]);
    }
}

async fn a_backfill_finishes_when_the_hold_of_a_dead_cancel_runs_out(world: World) {
    publish(&world.bare().await, &["A1"]).await;
    let ensue = world.with(recorder()).await;
    let operator = ensue.operator();
    world.script.stall("A1");
    let (outcome, ()) = tokio::join!(operator.backfill("recorder").into_future(), async {
        abandon_a_cancel(&world, &ensue).await;
        until(false, async || status(&ensue, "recorder").await.backfill.unwrap().running).await;
        world.sql("UPDATE ensue._tracks SET held_until = 0 WHERE held_until IS NOT NULL").await;
    });
    assert!(outcome.unwrap().finished);
    assert!(!status(&ensue, "recorder").await.last_backfill.unwrap().cancelled);
}

async fn a_workers_stop_lets_a_spawned_backfill_finish_its_running_events(world: World) {
    publish(&world.bare().await, &["A1", "A2"]).await;
    let ensue = world.with(recorder()).await;
    let worker = Worker::start(&ensue);
    world.script.stall("A1");
    ensue.operator().backfill("recorder").spawn().await.unwrap();
    until(1, async || world.script.times_begun("A1")).await;

    let stop = async {
        worker.stop().await;
        world.effects().await
    };
    let release = async {
        // The backfill has a worker of its own, which says that it runs nothing more as soon as it is told to stop.
        until(false, async || status(&ensue, "recorder").await.backfill.unwrap().running).await;
        world.script.release("A1");
    };
    assert_eq!(tokio::join!(stop, release).0, ["A1"]);
    ensue.operator().backfill("recorder").await.unwrap();
    assert_eq!(world.script.begun(), ["A1", "A2"]);
}
