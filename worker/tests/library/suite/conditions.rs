//! A handler's or a destination's `when`.

use ensue::Destination;

use super::support::*;

tests![
    an_event_that_is_left_out_is_counted_and_has_no_row,
    an_event_that_a_condition_fails_on_goes_to_the_journal,
    an_event_that_is_left_out_neither_defers_nor_reorders_a_sync_handler,
    an_older_release_keeps_the_events_that_only_the_newer_condition_takes,
    a_destinations_rules_do_not_refuse_what_it_leaves_out,
    what_became_of_the_events_ahead_of_the_cursor_outlasts_an_edit,
    a_wider_release_runs_no_event_after_a_later_one_of_its_key,
];

/// Takes the notes whose ids do not end in this digit.
fn all_but(digit: u8) -> Handler<Db> {
    recorder().when(format!("id[-1:] != '{digit}'"))
}

async fn an_event_that_is_left_out_is_counted_and_has_no_row(world: World) {
    publish(&world.bare().await, &["B1", "B2"]).await;
    let ensue = world.with(all_but(2).lanes(2)).await;
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2", "A3", "C2"]).await;
    ensue.drain().await.unwrap();
    let figures = status(&ensue, "recorder").await;
    assert_eq!((figures.filtered, figures.done, figures.when.as_deref()), (2, 0, Some("id[-1:] != '2'")));
    assert_eq!(world.number("SELECT count(*) FROM ensue._queue").await, 2);
    assert_eq!(world.number("SELECT count(*) FROM ensue._receipts").await, 0);
    let backfill = ensue.operator().backfill("recorder").await.unwrap();
    assert_eq!((backfill.total, backfill.done, backfill.filtered), (2, 1, 1));

    // An edit of the condition does not change what is said of the earlier events.
    let edited = world.with(all_but(1).lanes(2)).await;
    publish(&edited, &["D1", "D2"]).await;
    edited.drain().await.unwrap();
    let expected = ["done", "filtered", "failed", "filtered", "held", "filtered", "filtered", "done"];
    assert_eq!(handlings(&edited, "recorder", 8).await, expected);
}

async fn an_event_that_a_condition_fails_on_goes_to_the_journal(world: World) {
    let ensue = world.with(recorder().when("data.urgent")).await;
    let (urgent, plain) = (r#"{"stream":"A","urgent":true}"#, r#"{"stream":"A"}"#);
    publish_json(&ensue, &[("note.made", "A", plain), ("note.made", "A", urgent)]).await;
    ensue.drain().await.unwrap();
    assert!(journal(&ensue).await[0].starts_with("A: `when` fails: `data.urgent` is missing"));
    assert_eq!(queue(&ensue, "recorder").await, [0, 0, 0, 1, 1]);
    let inline = ensue.publish(note("B1")).mode(Mode::Sync).await;
    assert!(matches!(inline, Err(Error::Handler { .. })), "{inline:?}");

    ensue.operator().pause("recorder").await.unwrap();
    let paused = ensue.publish(note("B1")).mode(Mode::Sync).await.unwrap();
    assert_eq!(paused.deferred[0].reason, DeferralReason::Paused);
    ensue.operator().resume("recorder").await.unwrap();

    let fixed = world.with(recorder().when("data.urgent | default(false)")).await;
    fixed.operator().retry(&JournalFilter::default()).await.unwrap();
    fixed.drain().await.unwrap();
    assert_eq!((world.effect_count().await, status(&fixed, "recorder").await.filtered), (1, 2));
    assert_eq!(handlings(&fixed, "recorder", 2).await, ["filtered", "done"]);
    let reversed = world.with(recorder().when("data.urgent is undefined")).await;
    reversed.drain().await.unwrap();
    assert_eq!(handlings(&reversed, "recorder", 2).await, ["filtered", "done"]);
}

async fn an_event_that_is_left_out_neither_defers_nor_reorders_a_sync_handler(world: World) {
    let ensue = world.with(all_but(2).mode(Mode::Sync)).await;
    for name in ["A1", "A2", "A3"] {
        assert_eq!(ensue.publish(note(name)).await.unwrap().deferred, []);
    }
    assert_eq!(handlings(&ensue, "recorder", 3).await, ["done", "filtered", "done"]);
    ensue.publish(note("B1")).mode(Mode::Async).await.unwrap();
    assert_eq!(ensue.publish(note("B2")).await.unwrap().deferred, []);
    assert_eq!(ensue.publish(note("B3")).await.unwrap().deferred[0].reason, DeferralReason::Backlog);

    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1", "A3", "B1", "B3"]);
    assert_eq!(status(&ensue, "recorder").await.filtered, 2);
    assert_eq!(world.number("SELECT count(*) FROM ensue._receipts").await, 0);
}

async fn an_older_release_keeps_the_events_that_only_the_newer_condition_takes(world: World) {
    let old = world.with(recorder().when("id[-1:] == '1'")).await;
    let _old_worker = Worker::start(&old);
    let new = world.with(all_but(3)).await;
    publish(&new, &["A1", "A2", "B3"]).await;
    let figures = async || {
        let status = status(&new, "recorder").await;
        (status.done, status.filtered, status.undeployed)
    };
    until((1, 1, 1), figures).await;

    let _new_worker = Worker::start(&new);
    until((2, 1, 0), figures).await;
    assert_eq!(world.effects().await, ["A1", "A2"]);
    assert_eq!(handlings(&new, "recorder", 3).await, ["done", "done", "filtered"]);
}

async fn a_destinations_rules_do_not_refuse_what_it_leaves_out(world: World) {
    let receiver = Receiver::start().await;
    let has_email = |event: &RecordedEvent| {
        event.json().unwrap().contains("email").then_some(()).ok_or("no email".to_owned())
    };
    let large = Destination::new("large", &receiver.url).events(["sale"]).when("data.total > 100");
    let ensue = world.builder().destination(large.validate(has_email)).build().await.unwrap();
    publish_json(
        &ensue,
        &[("sale", "", r#"{"total":"100.00"}"#), ("sale", "", r#"{"total":"100.01","email":"a"}"#)],
    )
    .await;
    assert!(ensue.publish(NewEvent::new("sale").json(r#"{"total":101}"#)).await.is_err());
    ensue.drain().await.unwrap();
    assert_eq!((receiver.requests().len(), status(&ensue, "large").await.filtered), (1, 1));
}

async fn what_became_of_the_events_ahead_of_the_cursor_outlasts_an_edit(world: World) {
    let old = world
        .builder()
        .drain_timeout(Duration::ZERO)
        .handler(all_but(2).concurrency(1))
        .build()
        .await
        .unwrap();
    // Y1 never gets the one runner, so the cursor stays before it. B3 has the receipt of a run.
    world.script.stall("Z1");
    publish(&old, &["Z1", "Y1", "A2", "B3"]).await;
    world.sql("INSERT INTO ensue._receipts (track, serial, inline) SELECT t.id, e.serial, FALSE FROM ensue._tracks t, ensue._events e WHERE e.id = 'B3'").await;
    let worker = Worker::start(&old);
    until(1, async || world.script.times_begun("Z1")).await;
    worker.stop().await;
    assert!(status(&old, "recorder").await.cursor < 2);

    world.script.release("Z1");
    let new = world.with(all_but(3)).await;
    new.drain().await.unwrap();
    assert_eq!(handlings(&new, "recorder", 4).await, ["done", "done", "filtered", "done"]);
    assert_eq!((world.effect_count().await, world.script.times_begun("A2")), (2, 0));
    let figures = status(&new, "recorder").await;
    assert_eq!((figures.done, figures.filtered), (3, 1));
}

async fn a_wider_release_runs_no_event_after_a_later_one_of_its_key(world: World) {
    async fn record_any(_: RecordedEvent, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let meta = cx.meta();
        Ok(write_effect(cx.db().await?, meta, "").await?)
    }
    let old = world.with(all_but(2)).await;
    let other = |name: &str| NewEvent::new("other").stream(&name[..1]).id(name);
    old.publish_all([note("A2"), other("B1"), note("C2"), other("D1"), note("E1")]).await.unwrap();
    old.publish_all((0..2500).map(|_| note("Z2").id(uuid::Uuid::now_v7().to_string() + "2"))).await.unwrap();
    publish(&old, &["A3", "B3", "Z3"]).await;
    // A worker has crashed before its first checkpoint, after it had run these three on a later page.
    world.sql("INSERT INTO ensue._receipts (track, serial, inline) SELECT t.id, e.serial, FALSE FROM ensue._tracks t, ensue._events e WHERE e.id IN ('A3', 'B3', 'Z3')").await;

    let new = world.with(recorder().on_any(["other"], record_any)).await;
    new.drain().await.unwrap();
    let mut effects = world.effects().await;
    effects.sort();
    assert_eq!(effects, ["C2", "D1", "E1"]);
    assert_eq!(handlings(&new, "recorder", 4).await, ["filtered", "filtered", "done", "done"]);
}
