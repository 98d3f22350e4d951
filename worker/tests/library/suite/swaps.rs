use std::{cell::Cell, collections::BTreeMap};

use super::{promises::letters, support::*};

tests![
    ten_swaps_and_rollbacks_under_load_never_show_readers_less,
    a_risky_swap_needs_consent,
    a_worker_swaps_when_the_replay_has_caught_up,
    an_ordered_swap_waits_while_it_needs_consent,
    a_rollback_catches_the_retired_generation_up,
    a_rollback_without_its_code_needs_consent,
    a_rollback_retries_what_had_failed,
    a_swap_to_a_version_that_is_gone_needs_consent,
    retired_generations_are_kept_up_to_a_number_or_dropped,
];

const KEYS: usize = 20;

/// Its models name its version, and count their events.
fn tagged(version: u32) -> Reducer<(u32, i64)> {
    Reducer::new("counts")
        .version(version)
        .on(move |_: Note, _: &Metadata, (_, count): (u32, i64)| (version, count + 1))
}

/// Each key's count, from a whole collection of one version.
async fn read(db: &mut <Db as sqlx::Database>::Connection) -> (u32, BTreeMap<String, i64>) {
    let query = AssertSqlSafe(own_names("SELECT key, CAST(model AS text) FROM ensue.counts"));
    let rows: Vec<(String, String)> = sqlx::query_as(query).fetch_all(db).await.unwrap();
    let models: Vec<(_, (u32, i64))> =
        rows.into_iter().map(|(key, json)| (key, serde_json::from_str(&json).unwrap())).collect();
    assert_eq!(models.len(), KEYS, "a partial collection");
    let version = models[0].1.0;
    assert!(models.iter().all(|(_, model)| model.0 == version), "mixed versions: {models:?}");
    (version, models.into_iter().map(|(key, (_, count))| (key, count)).collect())
}

async fn ten_swaps_and_rollbacks_under_load_never_show_readers_less(world: World) {
    let ensue = world.builder().reducer(tagged(1).hot_at_first()).reducer(tagged(2)).build().await.unwrap();
    ensue.publish_all((0..KEYS).map(|n| Note { stream: letters(n) })).await.unwrap();
    ensue.drain().await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    let application = Db::open(&world.url).await.unwrap();
    let (in_snapshot, is_over) = (Cell::new(0), Cell::new(false));

    let operations = async {
        // So that one of the snapshot reader's transactions spans each swap and each rollback.
        let expect_version = async |version| {
            assert_eq!(read(&mut application.acquire().await.unwrap()).await.0, version);
            until(version, async || in_snapshot.get()).await;
        };
        expect_version(1).await;
        for _ in 0..10 {
            operator.replay("counts").await.unwrap();
            operator.finish_replay("counts").then_swap().await.unwrap();
            expect_version(2).await;
            operator.rollback("counts").await.unwrap();
            expect_version(1).await;
        }
        is_over.set(true);
    };
    let writer = async || {
        while !is_over.get() {
            let stream = letters(fastrand::usize(..KEYS));
            let published = ensue.publish(Note { stream: stream.clone() }).await.unwrap();
            ensue.wait_for("counts", &published, PATIENCE).await.unwrap();
            let count = read(&mut application.acquire().await.unwrap()).await.1[&stream];
            assert!(Some(count) >= published.events[0].version, "a stale read of {stream}");
        }
    };
    let reader = async {
        let mut before = BTreeMap::new();
        while !is_over.get() {
            let (_, now) = read(&mut application.acquire().await.unwrap()).await;
            assert!(before.iter().all(|(key, count)| now[key] >= *count), "from {before:?} back to {now:?}");
            before = now;
        }
    };
    let snapshot_reader = async {
        while !is_over.get() {
            let begin = if ON_POSTGRES { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
            let mut transaction = application.begin_with(begin).await.unwrap();
            let first = read(&mut transaction).await;
            in_snapshot.set(first.0);
            let has_swapped = async || read(&mut application.acquire().await.unwrap()).await.0 != first.0;
            until(true, async || is_over.get() || has_swapped().await).await;
            assert_eq!(read(&mut transaction).await, first);
        }
    };
    tokio::join!(operations, writer(), writer(), reader, snapshot_reader);
    worker.stop().await;

    operator.replay("counts").version(1).await.unwrap();
    ensue.drain().await.unwrap();
    let diff = operator.diff("counts", None, 10).await.unwrap();
    assert_eq!((diff.same, diff.keys), (KEYS as u64, vec![]));
    let (_, counts) = read(&mut application.acquire().await.unwrap()).await;
    assert_eq!(counts.values().sum::<i64>(), world.number("SELECT count(*) FROM ensue._events").await);
}

async fn a_risky_swap_needs_consent(world: World) {
    let failing = Reducer::<i64>::new("counts")
        .version(2)
        .on(|_: Note, _: &Metadata, _: i64| Err::<i64, Failure>("no".into()));
    let empty = Reducer::<i64>::new("counts").version(3).on(|_: Note, _: &Metadata, _: i64| None);
    let ensue = world
        .builder()
        .reducer(counter().hot_at_first())
        .reducer(failing)
        .reducer(empty)
        .build()
        .await
        .unwrap();
    let operator = ensue.operator();
    publish(&ensue, &["A1"]).await;

    for (version, reason) in [(2, "failed on an event"), (3, "is empty, and the hot one is not")] {
        let _ = operator.cancel_replay("counts").await;
        operator.replay("counts").version(version).await.unwrap();
        ensue.drain().await.unwrap();
        let asked = operator.swap("counts", false).await;
        assert!(matches!(&asked, Err(Error::ConsentNeeded(why)) if why.contains(reason)), "{asked:?}");
        assert_eq!(view(&world, "counts").await, ["A=1@1"]);
    }
    operator.swap("counts", true).await.unwrap();
    assert_eq!(view(&world, "counts").await, [""; 0]);
}

async fn a_worker_swaps_when_the_replay_has_caught_up(world: World) {
    let ensue = world.builder().reducer(counter().hot_at_first()).reducer(doubler()).build().await.unwrap();
    publish(&ensue, &["A1", "A2"]).await;
    ensue.operator().replay("counts").await.unwrap();
    ensue.operator().swap_when_caught_up("counts", true).await.unwrap();
    assert!(generation(&ensue, GenerationState::Cold).await.unwrap().swapping);

    let worker = Worker::start(&ensue);
    until(["A=4@2"], async || view(&world, "counts").await).await;
    worker.stop().await;
}

async fn an_ordered_swap_waits_while_it_needs_consent(world: World) {
    let reducer = fallible(&world).version(2);
    let ensue = world.builder().reducer(counter().hot_at_first()).reducer(reducer).build().await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    world.script.fail("A2");
    publish(&ensue, &["A1", "A2"]).await;
    operator.replay("counts").await.unwrap();
    operator.swap_when_caught_up("counts", true).await.unwrap();
    until(true, async || generation(&ensue, GenerationState::Cold).await.unwrap().risk.is_some()).await;
    worker.stop().await;
    ensue.drain().await.unwrap();
    assert_eq!(generation(&ensue, GenerationState::Hot).await.unwrap().version, 1);

    world.script.fix("A2");
    operator.retry(&JournalFilter::observer("counts")).await.unwrap();
    let worker = Worker::start(&ensue);
    until(2, async || generation(&ensue, GenerationState::Hot).await.unwrap().version).await;
    assert_eq!(view(&world, "counts").await, ["A=2@2"]);
    worker.stop().await;
}

/// Version 2 is hot, and has folded one event more than version 1, which is retired.
async fn swapped(world: &World) -> Ensue<Db> {
    let ensue = world.builder().reducer(counter().hot_at_first()).reducer(doubler()).build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    ensue.operator().replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    ensue.operator().swap("counts", false).await.unwrap();
    publish(&ensue, &["A2"]).await;
    ensue.drain().await.unwrap();
    ensue
}

async fn a_rollback_catches_the_retired_generation_up(world: World) {
    let ensue = swapped(&world).await;
    assert_eq!(generation(&ensue, GenerationState::Retired).await.unwrap().cursor, 1);
    assert_eq!(ensue.operator().rollback("counts").await.unwrap().number, 1);
    assert_eq!(view(&world, "counts").await, ["A=2@2"]);
    assert_eq!(ensue.operator().rollback("counts").await.unwrap().number, 2);
    assert_eq!(view(&world, "counts").await, ["A=4@2"]);
}

async fn a_rollback_without_its_code_needs_consent(world: World) {
    swapped(&world).await;
    let operator = world.builder().reducer(doubler()).build().await.unwrap().operator();
    let asked = operator.rollback("counts").await;
    assert!(
        matches!(&asked, Err(Error::ConsentNeeded(why)) if why.contains("no worker has version 1")),
        "{asked:?}"
    );
    assert_eq!(view(&world, "counts").await, ["A=4@2"]);

    operator.rollback("counts").consent(true).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=1@1"]);
}

async fn a_rollback_retries_what_had_failed(world: World) {
    let ensue =
        world.builder().reducer(fallible(&world).hot_at_first()).reducer(doubler()).build().await.unwrap();
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2"]).await;
    ensue.operator().replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    ensue.operator().swap("counts", false).await.unwrap();

    world.script.fix("A1");
    ensue.operator().rollback("counts").await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=2@2"]);
}

async fn a_swap_to_a_version_that_is_gone_needs_consent(world: World) {
    let ensue = world.builder().reducer(counter().hot_at_first()).reducer(doubler()).build().await.unwrap();
    ensue.operator().replay("counts").await.unwrap();
    ensue.operator().finish_replay("counts").await.unwrap();
    let asked =
        world.builder().reducer(counter()).build().await.unwrap().operator().swap("counts", false).await;
    assert!(
        matches!(&asked, Err(Error::ConsentNeeded(why)) if why.contains("no longer deployed")),
        "{asked:?}"
    );
}

async fn retired_generations_are_kept_up_to_a_number_or_dropped(world: World) {
    let stored =
        async || world.texts("SELECT CAST(generation AS text) FROM ensue._models_counts ORDER BY 1").await;
    let swap_with = async |reducer| {
        let ensue = world.builder().reducer(reducer).build().await.unwrap();
        publish(&ensue, &["A1"]).await;
        ensue.operator().replay("counts").await.unwrap();
        ensue.drain().await.unwrap();
        ensue.operator().swap("counts", false).await.unwrap();
        ensue.operator()
    };
    swap_with(counter()).await;
    swap_with(counter()).await;
    assert_eq!(stored().await, ["2", "3"]);
    let operator = swap_with(counter().keep_retired(2)).await;
    assert_eq!(stored().await, ["2", "3", "4"]);

    assert_eq!(operator.drop_retired("counts").await.unwrap(), 2);
    assert_eq!(stored().await, ["4"]);
    assert!(operator.rollback("counts").await.unwrap_err().to_string().contains("has no retired generation"));
}
