//! Timers whose events have a guard.

use super::support::*;

tests![
    a_guarded_timer_waits_for_a_worker_that_has_the_guard,
    a_refused_timer_goes_to_the_journal_and_can_be_retried_or_edited,
    guarded_and_other_timers_fire_once_and_in_order_among_workers,
    a_guard_that_cannot_decide_gets_the_timer_again,
];

async fn a_guarded_timer_waits_for_a_worker_that_has_the_guard(world: World) {
    let (guarded, other) = (world.with(solvent().guard().allow_unguarded(true)).await, world.bare().await);
    guarded.drain().await.unwrap();
    other
        .publish_all([paid_in("A", 5).id("A1"), note("A2"), note("B1")])
        .after(Duration::ZERO)
        .await
        .unwrap();
    other.publish(paid_in("C", 5)).after(Duration::ZERO).timer("c").await.unwrap();
    pass(&other, MINUTE).await;
    assert_eq!(ids(&other).await, ["B1"]);
    let worker = Worker::start(&other);
    until_overdue(
        &other,
        "no live worker has its guard solvent. Start one that has, or forget the guard to lift it.",
    )
    .await;
    worker.stop().await;
    assert!(other.cancel("c").await.unwrap());

    guarded.drain().await.unwrap();
    assert_eq!(ids(&other).await, ["B1", "A1", "A2"]);
    assert_eq!(status(&guarded, "solvent").await.handler.unwrap().inline, 1);
}

async fn a_refused_timer_goes_to_the_journal_and_can_be_retried_or_edited(world: World) {
    let ensue = world.with(solvent().guard()).await;
    let events =
        [paid_out("A", 5).id("out").attribute("tenant", "x"), note("A1"), paid_out("B", 9).id("big")];
    let due_at = ensue.publish_all(events).after(MINUTE).await.unwrap().due_at;
    pass(&ensue, HOUR).await;
    assert_eq!((ids(&ensue).await, timers(&ensue).await), (vec!["A1".to_owned()], vec![]));
    let (operator, refused) = (ensue.operator(), JournalFilter::observer("solvent.timers"));
    let [big, out] = &operator.failed(&refused, None, 10).await.unwrap()[..] else { panic!() };
    assert_eq!((&*out.event_type, out.data.as_deref()), ("paid.out", Some(r#"{"cents":5}"#)));
    assert!(out.attempts[0].message.ends_with("short by 5"), "{out:?}");
    assert_eq!(
        concerns(&ensue, ensue::model::ConcernCause::Failed).await,
        ["solvent.timers has 2 failed messages."]
    );

    ensue.publish(paid_in("A", 5).id("in")).await.unwrap();
    operator.retry(&refused).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        (ids(&ensue).await, journal(&ensue).await.len()),
        (["A1", "in", "out"].map(String::from).into(), 1)
    );
    let meta = ensue.read(3..=3).await.unwrap().remove(0).meta;
    assert_eq!(
        (meta.time(), meta.version(), meta.attribute("tenant")),
        (due_at, Some(3), Some("x".to_owned()))
    );
    assert!(!format!("{meta:?}").contains("refusal"), "{meta:?}");

    operator.edit_and_retry(big.id, 0, r#"{"cents": 0}"#).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(ensue.read_stream("B", ..).await.unwrap()[0].json(), Some(r#"{"cents": 0}"#));

    // A timer with the id of one that was discarded is still reported.
    for _ in 0..2 {
        ensue.publish(paid_out("C", 1).id("again")).after(Duration::ZERO).await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!(operator.discard(&refused).await.unwrap().total, 1);
    }

    // A guard that is deployed again does not publish the timers that went with the old one.
    ensue.publish(paid_in("C", 5)).await.unwrap();
    Worker::start(&ensue).stop().await;
    operator.forget("solvent").await.unwrap();
    let again = world.with(solvent().guard()).await;
    again.drain().await.unwrap();
    assert_eq!((balance(&again, "C").await, operator.status().await.unwrap().observers.len()), (5, 1));
    again.publish(paid_out("C", 6)).after(Duration::ZERO).await.unwrap();
    again.drain().await.unwrap();
    assert_eq!(queue(&again, "solvent.timers").await, [0, 0, 0, 0, 1]);
}

async fn guarded_and_other_timers_fire_once_and_in_order_among_workers(world: World) {
    let ensue = world.with(solvent().guard()).await;
    let stream = |n: usize| ["A", "B", "C"][n % 3];
    let event = |n: usize| match n / 3 % 5 {
        0 => paid_in(stream(n), 2),
        1 => paid_out(stream(n), 2),
        2 => paid_out(stream(n), 1),
        _ => note(stream(n)),
    };
    ensue.publish_all((0..90).map(|n| event(n).id(n.to_string()))).after(Duration::ZERO).await.unwrap();

    let workers = [Worker::start(&ensue), Worker::start(&ensue), Worker::start(&world.bare().await)];
    until(0, async || timers(&ensue).await.len()).await;
    // A later timer has paid for each refused one by now, but the refusal stands.
    until([0, 0, 0, 0, 18], async || queue(&ensue, "solvent.timers").await).await;
    for worker in workers {
        worker.stop().await;
    }
    for first in 0..3 {
        let found = ensue.read_stream(stream(first), ..).await.unwrap();
        let expected = (first..90).step_by(3).filter(|n| n / 3 % 5 != 2).map(|n| n.to_string());
        assert_eq!(Vec::from_iter(found.iter().map(|event| event.meta.id())), Vec::from_iter(expected));
    }
}

async fn a_guard_that_cannot_decide_gets_the_timer_again(world: World) {
    let guard = Handler::new("asks").guard().on(async |_: Note, cx: Context<'_, Db>| {
        cx.state::<Script>()?.verdict(cx.meta().id()).map_err(|_| Failure::unreachable("the bureau is down"))
    });
    let ensue = world.with(guard).await;
    world.script.fail("A1");
    ensue.publish(note("A1")).after(Duration::ZERO).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(queue(&ensue, "asks.timers").await, [0, 0, 1, 0, 0]);
    world.script.fix("A1");
    pass(&ensue, MINUTE).await;
    assert_eq!(ids(&ensue).await, ["A1"]);
}
