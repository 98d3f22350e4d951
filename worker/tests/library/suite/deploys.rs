//! Two releases of one program on one database: neither loses what the other wants, nor undoes what it needs.

use ensue::{
    Destination,
    model::{Handling, Outcome},
};
use serde::{Deserialize, Serialize};

use super::support::*;

tests![
    promise_2_nothing_lost_in_a_rolling_deploy,
    an_event_for_an_absent_release_waits_with_its_cause_and_runs_in_order_when_that_is_back,
    such_an_event_can_be_discarded,
    one_discard_by_their_class_gives_up_all_such_events_and_their_type,
    a_retry_runs_no_such_event_out_of_turn,
    a_retry_that_an_older_release_picks_up_waits_too,
    two_live_releases_that_each_lack_a_type_take_turns,
    a_type_stops_being_wanted_and_its_messages_then_free_their_keys,
    an_event_from_while_its_type_was_wanted_is_kept_however_late_it_is_read,
    a_live_process_with_no_worker_keeps_its_types_wanted,
    a_sync_run_does_not_overtake_an_event_of_another_release,
    an_event_from_before_its_type_was_wanted_is_not_shown_as_done,
    a_time_of_zero_that_is_left_in_place_cuts_no_later_release_short,
    an_older_release_undoes_nothing_until_the_newer_has_gone,
    kinds_and_additive_migrations_of_a_later_release_are_tolerated,
];

/// Heartbeats are then frequent, and a process that is silent soon counts as gone.
pub(super) const LEASE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Memo {
    stream: String,
}

impl Event for Memo {
    const TYPE: &str = "memo.made";

    fn stream(&self) -> Option<String> {
        Some(self.stream.clone())
    }
}

/// Named like a note.
pub(super) fn memo(name: &str) -> NewEvent {
    let stream = name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    NewEvent::from(Memo { stream }).id(name)
}

async fn record_memo(Memo { stream }: Memo, cx: Context<'_, Db>) -> Result<(), Failure> {
    record(Note { stream }, cx).await
}

pub(super) fn wide_recorder() -> Handler<Db> {
    recorder().on(record_memo)
}

pub(super) fn wide_counter() -> Reducer<i64> {
    counter().on(|_: Memo, _: &Metadata, count: i64| count * 10)
}

async fn outcome(ensue: &Ensue<Db>, position: i64) -> Option<Outcome> {
    ensue.operator().event("main", position).await.unwrap().outcomes.pop()
}

pub(super) async fn held_lanes(ensue: &Ensue<Db>) -> Vec<usize> {
    ensue.operator().workers().await.unwrap().iter().map(|worker| worker.lanes.len()).collect()
}

async fn promise_2_nothing_lost_in_a_rolling_deploy(world: World) {
    let receiver = Receiver::start().await;
    let release = async |events: &[&str], handler: Handler<Db>| {
        let billing = Destination::new("billing", &receiver.url).events(events.iter().copied()).lanes(4);
        world.builder().destination(billing).handler(handler.lanes(4)).build().await.unwrap()
    };
    let old = release(&[Note::TYPE], recorder()).await;
    let old_worker = Worker::start(&old);
    until([8], async || held_lanes(&old).await).await;

    // The old worker reads the first half for certain, since the new one has not started.
    let new = release(&[Note::TYPE, Memo::TYPE], wide_recorder()).await;
    let names: Vec<_> =
        (0..100).map(|number| format!("{}{number:03}", char::from(b'A' + number % 20))).collect();
    let early = new.publish_all(names[..50].iter().map(|name| memo(name))).await.unwrap();
    for observer in ["billing", "recorder"] {
        until(50, async || status(&new, observer).await.cursor).await;
        let waited = new.wait_for(observer, &early, Duration::ZERO).await;
        assert!(matches!(waited, Err(Error::NotYetHandled { .. })), "{waited:?}");
    }
    let new_worker = Worker::start(&new);
    let late = new.publish_all(names[50..].iter().map(|name| memo(name))).await.unwrap();
    old_worker.stop().await;
    for (observer, published) in
        ["billing", "recorder"].iter().flat_map(|name| [(name, &early), (name, &late)])
    {
        new.wait_for(observer, published, PATIENCE).await.unwrap();
    }
    new_worker.stop().await;

    let mut expected = names;
    expected.sort();
    for mut done in [receiver.ids(), world.effects().await] {
        // The sort is stable, so each stream's events stay in the order in which they came.
        done.sort_by_key(|id| id.as_bytes()[0]);
        assert_eq!(done, expected);
    }
    assert_eq!(journal(&new).await, [""; 0]);
}

/// Leaves `A2` waiting for the release that has been rolled back, and `A3` behind it.
async fn roll_back(world: &World) -> Ensue<Db> {
    world.with(recorder()).await;
    world.with(wide_recorder()).await;
    let old = world.with(recorder()).await;
    old.publish_all([note("A1"), memo("A2"), note("A3"), note("B1")]).await.unwrap();
    old.drain().await.unwrap();
    old
}

async fn sorted_effects(world: &World) -> Vec<String> {
    world.texts("SELECT id FROM effects ORDER BY stream, n").await
}

async fn an_event_for_an_absent_release_waits_with_its_cause_and_runs_in_order_when_that_is_back(
    world: World,
) {
    let old = roll_back(&world).await;
    assert_eq!(sorted_effects(&world).await, ["A1", "B1"]);
    let seen = status(&old, "recorder").await;
    assert_eq!((seen.cursor, seen.held, seen.undeployed, seen.failures), (4, 1, 1, 0));
    assert_eq!(seen.undeployed_note().unwrap(), "1 message waiting for a release that handles memo.made");
    assert_eq!(journal(&old).await, ["A: it waits for a release that handles `memo.made`"]);
    assert_eq!(outcome(&old, 2).await.unwrap().attempts[0].class, FailureClass::Undeployed);

    let new = world.with(wide_recorder()).await;
    new.drain().await.unwrap();
    assert_eq!(sorted_effects(&world).await, ["A1", "A2", "A3", "B1"]);
    assert_eq!(queue(&new, "recorder").await, [0; 5]);
}

async fn such_an_event_can_be_discarded(world: World) {
    let old = roll_back(&world).await;
    assert_eq!(old.operator().discard(&JournalFilter::observer("recorder")).await.unwrap().total, 1);
    old.drain().await.unwrap();
    assert_eq!(sorted_effects(&world).await, ["A1", "A3", "B1"]);
    assert_eq!(outcome(&old, 2).await.unwrap().handling, Handling::Discarded);
    old.publish(memo("A4")).await.unwrap();
    old.drain().await.unwrap();
    assert_eq!(status(&old, "recorder").await.undeployed, 1, "the type is still wanted");
}

async fn one_discard_by_their_class_gives_up_all_such_events_and_their_type(world: World) {
    let old = roll_back(&world).await;
    old.publish_all([memo("A4"), memo("A5"), note("A6")]).await.unwrap();
    old.drain().await.unwrap();
    let filter = JournalFilter::observer("recorder").class(FailureClass::Undeployed);
    assert_eq!(old.operator().discard(&filter).await.unwrap().total, 3);
    old.publish_all([memo("A7"), note("A8")]).await.unwrap();
    old.drain().await.unwrap();
    assert_eq!(sorted_effects(&world).await, ["A1", "A3", "A6", "A8", "B1"]);
    assert_eq!(queue(&old, "recorder").await, [0; 5]);
}

async fn a_retry_runs_no_such_event_out_of_turn(world: World) {
    let new = world.with(wide_recorder()).await;
    let old = world.with(recorder()).await;
    world.script.fail("A1");
    old.publish_all([note("A1"), note("A2"), memo("A3")]).await.unwrap();
    old.drain().await.unwrap();
    let waiting = JournalFilter::observer("recorder").class(FailureClass::Undeployed);
    assert_eq!(old.operator().retry(&waiting).await.unwrap().total, 0);
    new.drain().await.unwrap();
    assert_eq!(world.effect_count().await, 0);

    world.script.fix("A1");
    new.operator().retry(&JournalFilter::default()).await.unwrap();
    new.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1", "A2", "A3"]);
}

async fn a_retry_that_an_older_release_picks_up_waits_too(world: World) {
    let new = world.with(wide_recorder()).await;
    world.script.fail("A1");
    new.publish(memo("A1")).await.unwrap();
    new.drain().await.unwrap();
    world.script.fix("A1");

    let old = world.with(recorder()).await;
    old.operator().retry(&JournalFilter::default()).await.unwrap();
    old.drain().await.unwrap();
    assert_eq!(status(&old, "recorder").await.undeployed, 1);
    new.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1"]);
}

async fn two_live_releases_that_each_lack_a_type_take_turns(world: World) {
    let release = |handler: Handler<Db>| world.builder().lease(LEASE).handler(handler.lanes(4)).build();
    let notes = release(recorder()).await.unwrap();
    let memos = release(Handler::new("recorder").on(record_memo)).await.unwrap();
    let _workers = [Worker::start(&notes), Worker::start(&memos)];
    let names: Vec<_> = (0..32).map(|n| format!("{}{}", char::from(b'A' + n / 4), n % 4)).collect();
    let events =
        names.iter().enumerate().map(|(n, name)| if (n + n / 4) % 2 == 0 { note(name) } else { memo(name) });
    let published = notes.publish_all(events).await.unwrap();
    notes.wait_for("recorder", &published, PATIENCE).await.unwrap();
    assert_eq!(sorted_effects(&world).await, names);
}

async fn a_type_stops_being_wanted_and_its_messages_then_free_their_keys(world: World) {
    world.with(wide_recorder()).await;
    let narrow = world.builder().lease(LEASE).handler(recorder()).build().await.unwrap();
    let _worker = Worker::start(&narrow);
    narrow.publish_all([memo("A1"), note("A2"), memo("A3"), note("A4")]).await.unwrap();
    until([0, 0, 0, 2, 2], async || queue(&narrow, "recorder").await).await;

    narrow.advance(HOUR * 2).await.unwrap();
    until(["A2", "A4"], async || world.effects().await).await;
    until([Note::TYPE], async || status(&narrow, "recorder").await.events).await;
    let later = narrow.publish_all([memo("A5"), note("A6")]).await.unwrap();
    narrow.wait_for("recorder", &later, PATIENCE).await.unwrap();
    assert_eq!(status(&narrow, "recorder").await.undeployed, 2, "those from before stay");
    assert_eq!(outcome(&narrow, 5).await, None);
}

async fn an_event_from_while_its_type_was_wanted_is_kept_however_late_it_is_read(world: World) {
    let wide = world.with(wide_recorder()).await;
    wide.publish_all([memo("A1"), note("A2")]).await.unwrap();
    drop(wide);
    let narrow = world.builder().unwanted_after(Duration::ZERO).handler(recorder()).build().await.unwrap();
    narrow.publish_all([memo("A3"), note("A4")]).await.unwrap();
    narrow.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A2", "A4"]);

    world.with(wide_recorder()).await.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A2", "A4", "A1"]);
}

async fn a_live_process_with_no_worker_keeps_its_types_wanted(world: World) {
    let web = world.builder().lease(LEASE * 4).handler(wide_recorder()).build().await.unwrap();
    until(1, async || world.number("SELECT count(*) FROM ensue._processes").await).await;
    let narrow = world.builder().lease(LEASE).unwanted_after(Duration::ZERO).handler(recorder());
    let narrow = narrow.build().await.unwrap();
    assert_eq!(status(&narrow, "recorder").await.events, [Note::TYPE, Memo::TYPE]);

    drop(web);
    until([Note::TYPE], async || status(&narrow, "recorder").await.events).await;
}

async fn a_sync_run_does_not_overtake_an_event_of_another_release(world: World) {
    let old = world.with(recorder()).await;
    // This fills the old release's cache of what is registered.
    old.publish(memo("B1")).await.unwrap();
    world.with(wide_recorder()).await;
    old.publish(memo("A1")).await.unwrap();
    let published = old.publish(note("A2")).mode(Mode::Sync).await.unwrap();
    assert_eq!(published.deferred[0].reason, DeferralReason::Backlog);
}

async fn an_event_from_before_its_type_was_wanted_is_not_shown_as_done(world: World) {
    let old = world.with(recorder()).await;
    old.publish(memo("A1")).await.unwrap();
    old.drain().await.unwrap();
    old.publish(memo("A2")).await.unwrap();
    let new = world.with(wide_recorder()).await;
    new.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A2"]);
    assert_eq!(outcome(&new, 1).await.unwrap().handling, Handling::Earlier);
    assert_eq!(outcome(&new, 2).await.unwrap().handling, Handling::Done);
}

async fn a_time_of_zero_that_is_left_in_place_cuts_no_later_release_short(world: World) {
    let release =
        |handler| world.builder().lease(LEASE).unwanted_after(Duration::ZERO).handler(handler).build();
    let old = release(recorder()).await.unwrap();
    let _worker = Worker::start(&old);
    drop(release(wide_recorder()).await.unwrap());
    // A want is ended after a heartbeat, and not before the fourth.
    let mut beats = std::collections::HashSet::new();
    let beat = "SELECT coalesce(max(expires_at), 0) FROM ensue._processes";
    until(8, async || {
        beats.insert(world.number(beat).await);
        beats.len()
    })
    .await;
    assert_eq!(status(&old, "recorder").await.events, [Note::TYPE, Memo::TYPE]);
}

async fn an_older_release_undoes_nothing_until_the_newer_has_gone(world: World) {
    let older =
        || world.builder().lease(LEASE * 5).max_event_size(2048).handler(recorder()).reducer(counter());
    let newer = world.builder().max_event_size(4096).handler(recorder().lanes(3));
    let newer = newer.reducer(counter()).reducer(doubler().index("field"));
    older().build().await.unwrap();
    let new = newer.build().await.unwrap();
    let new_worker = Worker::start(&new);
    let indexes = match ON_POSTGRES {
        true => "SELECT count(*) FROM pg_indexes WHERE starts_with(indexname, '_field_')",
        false => "SELECT count(*) FROM sqlite_master WHERE name GLOB 'ensue__field_*'",
    };
    let stored = async || {
        let versions = status(&new, "counts").await.reducer.unwrap().versions.len() as i64;
        let lanes = world.number("SELECT lanes FROM ensue._observers WHERE name = 'recorder'").await;
        let size = world.number("SELECT value FROM ensue._settings WHERE name = 'max_event_size'").await;
        [versions, lanes, world.number(indexes).await, size]
    };
    until(1, async || held_lanes(&new).await.len()).await;

    let old = older().build().await.unwrap();
    assert_eq!(stored().await, [2, 3, 1, 4096]);
    let _old_worker = Worker::start(&old);
    new_worker.stop().await;
    until([1, 1, 0, 2048], stored).await;
    until(1, async || status(&old, "recorder").await.lanes).await;
}

async fn kinds_and_additive_migrations_of_a_later_release_are_tolerated(world: World) {
    let running = world.with(recorder()).await;
    world
        .sql(
            r#"INSERT INTO ensue._migrations SELECT max(version) + 1 FROM ensue._migrations;
            ALTER TABLE ensue._observers ADD COLUMN novelty text;
            INSERT INTO ensue._observers (name, kind, sequence, versions, details, lanes)
            VALUES ('nightly', 'workflow', 'main', '{"cron": 3}', '7', 1);
            INSERT INTO ensue._tracks (observer, generation, version, role, events, starts_after, started_at, by_stream)
            VALUES ('nightly', 1, 1, 'live', '[]', 0, 0, FALSE), ('nightly', 2, 1, 'ticking', '[]', 0, 0, FALSE);
            INSERT INTO ensue._lanes (track, number, out_of, cursor) SELECT max(id), 0, 1, 0 FROM ensue._tracks;
            INSERT INTO ensue._queue (track, position, hash, attempts, state, type, class, cause, cluster, failed_at)
            SELECT max(id), 1, 0, 1, 'failed', 'tick', 'late', 'it was late', 1, 0 FROM ensue._tracks;
            INSERT INTO ensue._workers (id, abilities, filters, stalls, migrations, started_at, beat_at, expires_at, process, host)
            VALUES ('later', '[{"workflow": "nightly"}]', '[]', '[]', 99, 0, 0, 9000000000000000, 1, 'host')"#,
        )
        .await;

    let started = world.with(recorder().lanes(2)).await;
    for (ensue, name) in [(&running, "A1"), (&started, "A2")] {
        publish(ensue, &[name]).await;
        ensue.drain().await.unwrap();
        assert_eq!(ensue.operator().status().await.unwrap().observers.len(), 1);
        assert_eq!(ensue.operator().workers().await.unwrap().len(), 1);
        assert_eq!(journal(ensue).await, [""; 0]);
        assert_eq!(ensue.operator().causes(&JournalFilter::default(), 10).await.unwrap(), []);
    }
    assert_eq!(world.effects().await, ["A1", "A2"]);
    let clash = world.builder().handler(Handler::new("nightly").on(record)).build().await.err().unwrap();
    assert!(clash.to_string().contains("has that name as a `workflow`, from a newer release"), "{clash}");
}
