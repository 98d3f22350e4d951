//! What workers prune, and what they leave.

use ensue::{Retention, model::EventFilter};

use super::support::*;

tests![
    old_events_go_but_none_that_an_observer_or_the_journal_needs,
    a_kind_from_a_later_release_keeps_the_events_that_it_has_not_read,
    a_sequence_that_was_emptied_goes_on_counting,
    a_reducers_sequence_is_refused_unless_told_otherwise,
    what_pruning_has_made_unsafe_for_a_reducer_needs_consent_or_is_refused,
    old_bookkeeping_goes_unasked_but_not_the_journals,
];

const DAY: Duration = Duration::from_secs(24 * 3600);

fn a_day() -> Retention {
    Retention::new("main", DAY)
}

/// A worker prunes when it starts.
async fn prune_until(ensue: &Ensue<Db>, left: &[&str]) {
    let worker = Worker::start(ensue);
    until(left, async || ids(ensue).await).await;
    worker.stop().await;
}

async fn old_events_go_but_none_that_an_observer_or_the_journal_needs(world: World) {
    let idle = Handler::new("idle").on(async |_: Note, _: Context<'_, Db>| Ok::<_, Failure>(()));
    let ensue = world.builder().handler(recorder()).handler(idle).retention(a_day()).build().await.unwrap();
    ensue.publish(note("other1")).sequence("other").await.unwrap();
    world.script.fail("B1");
    publish(&ensue, &["A1", "B1", "B2", "A2"]).await;
    ensue.drain().await.unwrap();
    ensue.operator().pause("idle").await.unwrap();
    publish(&ensue, &["A3"]).await;
    ensue.drain().await.unwrap();
    ensue.advance(DAY * 2).await.unwrap();
    publish(&ensue, &["A4"]).await;
    prune_until(&ensue, &["B1", "B2", "A3", "A4"]).await;

    ensue.operator().resume("idle").await.unwrap();
    world.script.fix("B1");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(world.effect_count().await, 6);
    prune_until(&ensue, &["A4"]).await;
    assert_eq!(world.number("SELECT count(*) FROM ensue._attempts").await, 0);
    assert_eq!(ensue.read(..).sequence("other").await.unwrap().len(), 1);
}

async fn a_kind_from_a_later_release_keeps_the_events_that_it_has_not_read(world: World) {
    let ensue = world.builder().retention(a_day()).build().await.unwrap();
    world
        .sql(
            "INSERT INTO ensue._observers (name, kind, sequence, versions, details, lanes)
            VALUES ('nightly', 'workflow', 'main', '[]', '{}', 1);
            INSERT INTO ensue._tracks (observer, generation, version, role, events, starts_after, started_at, by_stream)
            VALUES ('nightly', 1, 1, 'live', '[]', 0, 0, FALSE);
            INSERT INTO ensue._lanes (track, number, out_of, cursor) SELECT max(id), 0, 1, 1 FROM ensue._tracks",
        )
        .await;
    publish(&ensue, &["A1", "A2", "A3"]).await;
    ensue.advance(DAY * 2).await.unwrap();
    prune_until(&ensue, &["A2", "A3"]).await;
}

async fn a_sequence_that_was_emptied_goes_on_counting(world: World) {
    let many = |event_type: &'static str| (0..12_500).map(move |_| NewEvent::new(event_type).stream("A"));
    let ensue = world.builder().retention(a_day()).build().await.unwrap();
    ensue.publish_all(many("old")).await.unwrap();
    ensue.advance(DAY * 2).await.unwrap();
    let worker = Worker::start(&ensue);
    until(0, async || world.number("SELECT count(*) FROM ensue._events").await).await;

    let late = world.with(recorder().start(Start::Beginning)).await;
    ensue.publish(note("A1")).await.unwrap();
    ensue.publish_all(many("new")).await.unwrap();
    late.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1"]);
    let meta = ensue.read(..=12_501).await.unwrap().remove(0).meta;
    assert_eq!((meta.position(), meta.version()), (Some(12_501), Some(12_501)));
    assert_eq!(ensue.read_stream("A", ..=5).await.unwrap().len(), 0);
    assert_eq!(ensue.read_stream("A", ..=12_502).await.unwrap().len(), 2);

    let summarised = "SELECT type FROM ensue._spans ORDER BY type";
    until(["new", Note::TYPE], async || world.texts(summarised).await).await;
    worker.stop().await;
    let notes = EventFilter::default().event_type(Note::TYPE);
    assert_eq!(ensue.operator().events(&notes, None, 10).await.unwrap().events.len(), 1);
}

async fn a_reducers_sequence_is_refused_unless_told_otherwise(world: World) {
    let refusal = async |builder: Builder<Db>| builder.build().await.err().unwrap().to_string();
    let cause = "retention `main`: a replay of the reducer `counts` needs all of these events";
    assert!(refusal(world.builder().reducer(counter()).retention(a_day())).await.starts_with(cause));
    world.builder().reducer(counter()).retention(Retention::new("other", DAY)).build().await.unwrap();
    // It need not be this program's.
    assert!(refusal(world.builder().retention(a_day())).await.starts_with(cause));
    let checked = world.builder().retention(a_day()).migration_sql().await;
    assert!(checked.unwrap_err().to_string().starts_with(cause));
    world.builder().retention(a_day().despite_reducers(true)).build().await.unwrap();

    let brief = Retention::new("other", Duration::from_secs(59));
    assert!(refusal(world.builder().retention(brief)).await.contains("at least a minute"));
}

async fn what_pruning_has_made_unsafe_for_a_reducer_needs_consent_or_is_refused(world: World) {
    let program = world.builder().reducer(BY_STREAM_AND_BY_OWN_KEY[1](counter()));
    let ensue = program.retention(a_day().despite_reducers(true)).build().await.unwrap();
    let operator = ensue.operator();
    publish(&ensue, &["A1"]).await;
    operator.replay("counts").await.unwrap();
    operator.finish_replay("counts").then_swap().await.unwrap();
    publish(&ensue, &["A2"]).await;
    ensue.drain().await.unwrap();
    ensue.advance(DAY * 2).await.unwrap();
    let worker = Worker::start(&ensue);
    until(0, async || world.number("SELECT count(*) FROM ensue._key_events").await).await;
    worker.stop().await;
    publish(&ensue, &["A3"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(ids(&ensue).await, ["A3"]);

    let refusal = operator.rollback("counts").consent(true).await.unwrap_err();
    assert!(matches!(&refusal, Error::Refused(why) if why.contains("pruned")), "{refusal}");
    operator.replay("counts").await.unwrap();
    operator.finish_replay("counts").await.unwrap();
    for outcome in
        [operator.swap("counts", false).await, operator.replay_key("counts", "A", false).await.map(drop)]
    {
        assert!(matches!(&outcome, Err(Error::ConsentNeeded(why)) if why.contains("pruned")), "{outcome:?}");
    }
    assert_eq!(view(&world, "counts").await, ["A=3@3"]);
    operator.swap("counts", true).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=1@3"]);
}

async fn old_bookkeeping_goes_unasked_but_not_the_journals(world: World) {
    let ensue = world.with(recorder()).await;
    let fail_and_fix = async |id: &str| {
        world.script.fail(id);
        publish(&ensue, &[id]).await;
        ensue.drain().await.unwrap();
        world.script.fix(id);
        let own = JournalFilter::default().key(&id[..1]);
        ensue.operator().retry(&own).await.unwrap();
        ensue.drain().await.unwrap();
    };
    world.script.fail("B1");
    publish(&ensue, &["B1"]).await;
    fail_and_fix("A1").await;
    ensue.advance(DAY * 31).await.unwrap();
    fail_and_fix("C1").await;
    world.sql("INSERT INTO ensue._workers VALUES ('dead', '[]', 0, 0, 0, 1, 'host', '[]', '[]', 2)").await;

    let worker = Worker::start(&ensue);
    let attempts = "SELECT message FROM ensue._attempts ORDER BY position";
    until(["B1 is told to fail", "C1 is told to fail"], async || world.texts(attempts).await).await;
    worker.stop().await;
    assert_eq!(world.number("SELECT count(*) FROM ensue._workers").await, 0);
    assert_eq!(ids(&ensue).await, ["B1", "A1", "C1"]);
}
