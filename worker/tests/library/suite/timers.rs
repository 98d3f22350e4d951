//! Timers that an application sets, from Rust.

use std::collections::HashSet;

use ensue::{
    Scheduled,
    chrono::{DateTime, TimeDelta, Utc},
};
use futures_util::{FutureExt, future::join_all};

use super::support::*;

tests![
    promise_10_a_timer_fires_once_and_never_early,
    promise_10_a_timer_exists_only_if_its_transaction_commits,
    promise_10_of_a_firing_and_a_cancel_exactly_one_wins,
    a_running_worker_fires_a_timer_that_another_program_sets,
    a_name_replaces_and_can_keep_the_earlier_time_or_have_a_latest,
    a_streams_timers_fire_in_the_order_of_their_times,
    a_handlers_timer_commits_with_its_run_and_carries_its_ids,
    large_timers_and_many_sequences_fire_whole,
    a_timer_whose_id_is_in_the_log_stores_nothing,
    a_bad_timer_is_refused,
    tests_can_assert_on_what_is_scheduled,
];

async fn promise_10_a_timer_fires_once_and_never_early(world: World) {
    let ensue = world.with(recorder()).await;
    let at = ensue.now() + HOUR * 2;
    let data = r#"{"stream": "A", "n": 0.10}"#;
    let set = ensue.publish(note("A1").json(data).attribute("tenant", "x")).at(at).await.unwrap();
    assert_eq!((set.ids, set.due_at, set.replaced), (vec!["A1".to_owned()], at, false));
    ensue.publish(note("B1")).after(HOUR).await.unwrap();

    let _workers = [Worker::start(&ensue), Worker::start(&ensue)];
    for (minutes, fired) in
        [(58, &[][..]), (3, &["B1"]), (57, &["B1"]), (3, &["B1", "A1"]), (600, &["B1", "A1"])]
    {
        pass(&ensue, MINUTE * minutes).await;
        assert_eq!(world.effects().await, fired);
    }
    let event = ensue.read_stream("A", ..).await.unwrap().remove(0);
    assert_eq!((event.json(), event.meta.time(), event.meta.version()), (Some(data), at, Some(1)));
    assert!(event.meta.recorded_at() >= at);
    assert_eq!(event.meta.attribute::<String>("tenant").as_deref(), Some("x"));
    assert_eq!(timers(&ensue).await, []);
}

async fn promise_10_a_timer_exists_only_if_its_transaction_commits(world: World) {
    let ensue = world.bare().await;
    for (name, commits) in [("A", false), ("B", true)] {
        let mut transaction = ensue.begin().await.unwrap();
        let from_rust = ensue.publish(note(&format!("{name}1"))).after(Duration::ZERO);
        from_rust.within(&mut transaction).await.unwrap();
        let id = format!("'{name}2'");
        let by_sql = schedule_by_sql(&[("type", "'a'"), ("id", &id), ("at", "'2020-01-01 00:00:00Z'")]);
        sqlx::query(by_sql).execute(&mut *transaction).await.unwrap();
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    ensue.publish(note("C1")).after(MINUTE).timer("c").await.unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    assert!(ensue.cancel("c").within(&mut transaction).await.unwrap());
    transaction.rollback().await.unwrap();

    pass(&ensue, HOUR).await;
    assert_eq!(ids(&ensue).await, ["B2", "B1", "C1"]);
    assert!(!ensue.cancel("c").await.unwrap());
}

/// Each cancel first publishes to its timer's stream, so it takes the two locks in the other order than a firing does.
async fn promise_10_of_a_firing_and_a_cancel_exactly_one_wins(world: World) {
    const AT_ONCE: usize = 4;
    const IN_A_WAVE: usize = 20;
    let (ensue, mut cancelled) = (world.bare().await, HashSet::new());
    let _workers = [Worker::start(&ensue), Worker::start(&world.bare().await)];
    let cancel = async |name: String, by_sql: bool| {
        let mut transaction = begin_read_committed(&ensue).await;
        ensue.publish(NewEvent::new("confirmed").stream(&name)).within(&mut transaction).await.unwrap();
        let has_won = match by_sql {
            true => cancel_by_sql(&mut transaction, &name).await,
            false => ensue.cancel(&name).within(&mut transaction).await.unwrap(),
        };
        transaction.commit().await.unwrap();
        has_won.then_some(name)
    };
    for wave in 0..1000 / IN_A_WAVE {
        let names = Vec::from_iter((0..IN_A_WAVE).map(|number| format!("{wave}-{number}")));
        let mut transaction = begin_read_committed(&ensue).await;
        let event = |name: &String| NewEvent::new("expired").stream(name).id(name);
        for (name, delay) in names.iter().zip(0..) {
            let timer = ensue.publish(event(name)).after(Duration::from_millis(delay)).timer(name);
            timer.within(&mut transaction).await.unwrap();
        }
        transaction.commit().await.unwrap();
        // In every other wave the cancels start as soon as the workers are seen to be firing.
        while wave % 2 == 1 && timers(&ensue).await.len() == IN_A_WAVE {}
        for names in names.chunks(AT_ONCE).rev() {
            let races = names.iter().zip(0..).map(|(name, place)| cancel(name.clone(), place % 2 == 0));
            cancelled.extend(join_all(races).await.into_iter().flatten());
        }
    }

    let log = ensue.read(..).await.unwrap();
    let fired = log
        .iter()
        .filter(|event| event.meta.event_type() == "expired")
        .map(|event| event.meta.id().to_owned());
    let fired = HashSet::from_iter(fired);
    assert!(fired.is_disjoint(&cancelled));
    assert_eq!((fired.len() + cancelled.len(), timers(&ensue).await), (1000, vec![]));
    assert!(!fired.is_empty() && !cancelled.is_empty());
}

async fn a_running_worker_fires_a_timer_that_another_program_sets(world: World) {
    let (ensue, other) = (world.with(recorder()).await, world.bare().await);
    other.publish(note("A2")).after(HOUR).await.unwrap();
    let _worker = Worker::start(&ensue);
    until(true, async || status(&ensue, "recorder").await.served).await;
    let due_at = other.publish(note("A1")).after(Duration::from_millis(300)).await.unwrap().due_at;
    until(["A1"], async || world.effects().await).await;
    assert!(ensue.read(..).await.unwrap()[0].meta.recorded_at() >= due_at);
}

async fn a_name_replaces_and_can_keep_the_earlier_time_or_have_a_latest(world: World) {
    let ensue = world.bare().await;
    let start = ensue.now();
    let hour = |hours| start + HOUR * hours;
    let set = |id, hours| ensue.publish(note(id)).at(hour(hours)).timer("a");
    let outcome = |set: ensue::Result<Scheduled>| {
        set.map(|set| ((set.due_at - start).num_hours(), set.replaced)).unwrap()
    };

    assert_eq!(outcome(set("A1", 2).keep_earlier().await), (2, false));
    assert_eq!(outcome(set("A2", 5).await), (5, true));
    assert_eq!(outcome(set("A3", 6).keep_earlier().await), (5, true));
    assert_eq!(outcome(set("A4", 3).keep_earlier().await), (3, true));
    assert_eq!(outcome(set("A5", 4).latest(hour(6)).await), (4, true));
    assert_eq!(outcome(set("A6", 5).latest(hour(7)).await), (5, true));
    assert_eq!(outcome(set("A7", 7).latest_after(HOUR * 9).await), (6, true));
    assert_eq!(timers(&ensue).await[0].latest, Some(hour(6)));
    assert_eq!(outcome(set("A8", 8).await), (8, true));
    assert_eq!(outcome(set("A9", 9).latest_after(HOUR).await), (1, true));

    pass(&ensue, HOUR * 20).await;
    assert_eq!(ids(&ensue).await, ["A9"]);
    assert_eq!(outcome(set("A10", 30).await), (30, false));
    assert_eq!((ensue.cancel("a").await.unwrap(), ensue.cancel("a").await.unwrap()), (true, false));
}

async fn a_streams_timers_fire_in_the_order_of_their_times(world: World) {
    let ensue = world.bare().await;
    let (start, mut random) = (ensue.now() - HOUR, fastrand::Rng::with_seed(7));
    let mut transaction = ensue.begin().await.unwrap();
    for number in 0..120 {
        // There are more timers than one batch takes, and many share a time.
        let events = (0..50).map(|part| note(&format!("{}{number:03}{part:02}", ["A", "B", "C"][part % 3])));
        let at = start + MINUTE * random.u32(0..30);
        ensue.publish_all(events).at(at).within(&mut transaction).await.unwrap();
    }
    transaction.commit().await.unwrap();
    let _workers = [Worker::start(&ensue), Worker::start(&ensue)];
    ensue.drain().await.unwrap();

    let mut count = 0;
    for stream in ["A", "B", "C"] {
        let events = ensue.read_stream(stream, ..).await.unwrap();
        assert!(events.is_sorted_by_key(|event| (event.meta.time(), event.meta.id().to_owned())));
        count += events.len();
    }
    assert_eq!(count, 6000);
}

async fn a_handlers_timer_commits_with_its_run_and_carries_its_ids(world: World) {
    async fn hold(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let (meta, deadline) = (cx.meta(), cx.now() + HOUR);
        let stream = meta.stream().unwrap();
        if meta.id().ends_with('2') {
            assert!(cx.cancel(stream).await?);
        } else {
            cx.publish(NewEvent::new("hold.expired").stream(stream)).at(deadline).timer(stream).await?;
        }
        cx.state::<Script>()?.verdict(meta.id())
    }
    for mode in [Mode::Async, Mode::Sync] {
        let world = world.another().await;
        let ensue = world.with(Handler::new("hold").on(hold).retries(0).mode(mode)).await;
        ensue.advance(HOUR * 100).await.unwrap();
        world.script.fail("C1");
        for name in ["A1", "B1", "B2", "C1"] {
            let published =
                ensue.publish(note(name).correlation_id("order").attribute("traceparent", "00-1")).await;
            assert_eq!(published.is_err(), (name, mode) == ("C1", Mode::Sync));
        }
        ensue.drain().await.unwrap();
        pass(&ensue, MINUTE * 58).await;
        assert_eq!(Vec::from_iter(timers(&ensue).await.into_iter().map(|timer| timer.name.unwrap())), ["A"]);

        pass(&ensue, MINUTE * 3).await;
        let meta = ensue.read(..).await.unwrap().pop().unwrap().meta;
        assert_eq!(
            (meta.event_type(), meta.correlation_id(), meta.causation_id()),
            ("hold.expired", "order", Some("A1"))
        );
        assert_eq!(meta.attribute::<String>("traceparent").as_deref(), Some("00-1"));
    }
}

async fn large_timers_and_many_sequences_fire_whole(world: World) {
    let ensue = world.builder().max_event_size(16 << 20).build().await.unwrap();
    let sizes = [10, 3000, 9 << 20, 10, 5 << 20, 5 << 20, 10];
    for (size, place) in sizes.into_iter().zip(1..) {
        let event = NewEvent::new("a").stream("A").data(&"x".repeat(size));
        ensue.publish(event).after(MINUTE * place).await.unwrap();
        ensue.publish(note(&format!("A{place}"))).after(MINUTE * place).sequence("other").await.unwrap();
    }
    pass(&ensue, HOUR).await;
    let found = ensue.read(..).await.unwrap().into_iter().map(|event| event.json().unwrap().len() - 2);
    assert_eq!(Vec::from_iter(found), sizes);
    assert_eq!(ensue.read_stream("A", ..).sequence("other").await.unwrap().len(), sizes.len());
}

async fn a_timer_whose_id_is_in_the_log_stores_nothing(world: World) {
    let ensue = world.bare().await;
    publish(&ensue, &["A100"]).await;
    let events = (0..200).chain([150]).map(|number| note(&format!("A{number}")));
    ensue.publish_all(events).after(MINUTE).await.unwrap();
    pass(&ensue, HOUR).await;
    let versions = ensue.read(..).await.unwrap().into_iter().map(|event| event.meta.version().unwrap());
    assert_eq!((Vec::from_iter(versions), timers(&ensue).await), (Vec::from_iter(1..=200), vec![]));
}

async fn a_bad_timer_is_refused(world: World) {
    let ensue = world.bare().await;
    let (one, year_10000) =
        (|| ensue.publish(note("A1")), "+10000-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap());
    for (timer, cause) in [
        (one().at(year_10000), "in the years 1 to 9999, not 10000"),
        (one().after(HOUR).timer("a").latest(DateTime::<Utc>::MIN_UTC), "in the years 1 to 9999"),
        (one().after(Duration::MAX), "at most 100 years"),
        (one().after(HOUR).timer(""), "the timer's name is empty"),
        (one().after(HOUR).timer("a\0"), "the timer's name has a control character"),
        (one().after(HOUR).keep_earlier(), "give it a name"),
        (one().expected_version(0).after(HOUR), "no expected version"),
        (one().mode(Mode::Sync).after(HOUR), "no modes"),
        (one().after(HOUR).sequence("Not valid"), "is not a valid name"),
        (ensue.publish(NewEvent::new("a").json("{")).after(HOUR), "data is not JSON"),
        (ensue.publish_all([note("A1"), note("A2")]).after(HOUR).timer("a"), "exactly one event"),
    ] {
        let error = timer.await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(ensue.cancel("").await.unwrap_err().to_string().contains("name is empty"));
    assert_eq!(timers(&ensue).await, []);

    let just_after = ensue.now() + HOUR + TimeDelta::nanoseconds(1);
    assert_eq!(one().at(just_after).await.unwrap().due_at, just_after + TimeDelta::nanoseconds(999));
}

async fn tests_can_assert_on_what_is_scheduled(world: World) {
    let ensue = world.bare().await;
    let (at, long) = (ensue.now() + HOUR, Note { stream: "B".repeat(400) });
    ensue.publish(long.clone()).at(at + HOUR).await.unwrap();
    ensue.publish(note("A1")).at(at).timer("a").await.unwrap();
    let short = Note { stream: "A".to_owned() };
    assert_eq!(ensue.scheduled::<Note>().await.unwrap(), [(at, short.clone()), (at + HOUR, long)]);
    assert_eq!(ensue.assert_scheduled(|note: &Note| *note == short).await.name.as_deref(), Some("a"));
    ensue.assert_not_scheduled(|note: &Note| note.stream == "C").await;

    let missing = std::panic::AssertUnwindSafe(ensue.assert_scheduled(|note: &Note| note.stream == "C"));
    let message = missing.catch_unwind().await.unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains("The timers are:\n  note.made on A, due at"), "{message}");
    let present = std::panic::AssertUnwindSafe(ensue.assert_not_scheduled(|note: &Note| *note == short));
    assert!(present.catch_unwind().await.is_err());
}
