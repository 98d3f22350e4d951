//! Promises 1 to 8 of `docs/guarantees.md`, by number.

use std::sync::atomic::{AtomicBool, Ordering};

use ensue::Destination;
use futures_util::future::join_all;

use super::support::*;

tests![
    promise_1_atomic,
    promise_2_nothing_lost_in_crashes,
    promise_2_nothing_lost_in_a_dump_and_restore,
    promise_3_once_in_ensues_database,
    promise_4_in_order_by_key_a_failure_holds_only_its_own,
    promise_4_in_order_by_key_a_slow_event_delays_no_other,
    promise_5_same_in_both_modes,
    promise_5_same_in_both_modes_switching_under_load,
    promise_6_readers_never_see_a_half_built_collection,
    promise_7_data_stays_as_published,
    promise_8_a_worker_that_lost_its_lease_can_commit_nothing,
];

async fn promise_1_atomic(world: World) {
    let ensue = world.with(recorder()).await;
    for (names, commit) in [(["A1", "A2", "A3", "A4"], false), (["B1", "B2", "B3", "B4"], true)] {
        let mut transaction = world.pool.begin().await.unwrap();
        ensue.publish(note(names[0])).within(&mut transaction).await.unwrap();
        ensue.publish_all([note(names[1]), note(names[2])]).within(&mut transaction).await.unwrap();
        let by_sql = publish_by_sql(&[("type", "'other'"), ("id", &format!("'{}'", names[3]))]);
        sqlx::raw_sql(by_sql).execute(&mut *transaction).await.unwrap();

        assert_eq!(ids(&ensue).await, [""; 0]);
        if commit { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    ensue.drain().await.unwrap();
    assert_eq!(ids(&ensue).await, ["B1", "B2", "B3", "B4"]);
    assert_eq!(world.effects().await, ["B1", "B2", "B3"]);
}

/// A stream's name for a number.
pub(crate) fn letters(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

async fn promise_2_nothing_lost_in_crashes(world: World) {
    let ensue = WorkerProcess::program(world.pool.clone()).build().await.unwrap();
    for round in 0..3 {
        let worker = WorkerProcess::start(&world);
        ensue
            .publish_all((0..400).map(|n| note(&format!("{}{}", letters(n % 30), round * 400 + n))))
            .await
            .unwrap();
        until(true, async || world.effect_count().await > round as i64 * 400 + 50).await;
        worker.kill().await;
    }
    ensue.drain().await.unwrap();
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn promise_2_nothing_lost_in_a_dump_and_restore(world: World) {
    let ensue = world.with(recorder()).await;
    world.script.fail("A2");
    publish(&ensue, &["A1", "A2", "A3"]).await;
    ensue.drain().await.unwrap();
    // On PostgreSQL this one has no position yet.
    ensue.publish(note("B1")).await.unwrap();

    let url = new_database(&world.folder).await;
    if ON_POSTGRES {
        let copy =
            "set -o pipefail; pg_dump \"$0\" | psql --quiet --output /dev/null --set ON_ERROR_STOP=1 \"$1\"";
        assert!(
            std::process::Command::new("bash")
                .args(["-c", copy, &world.url, &url])
                .status()
                .unwrap()
                .success()
        );
    } else {
        world.sql(&format!("VACUUM INTO '{}'", url.trim_start_matches("sqlite://"))).await;
    }
    let mut world = world;
    world.pool = Db::open(&url).await.unwrap();

    let restored = world.with(recorder()).await;
    world.script.fix("A2");
    publish(&restored, &["B2", "A4"]).await;
    assert_eq!(restored.operator().retry(&JournalFilter::default()).await.unwrap().total, 1);
    restored.drain().await.unwrap();
    assert_eq!(world.effect_count().await, 6);
    world.assert_each_note_had_one_effect_in_order(&restored).await;
}

async fn promise_3_once_in_ensues_database(world: World) {
    async fn record_and_publish(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.state::<Script>()?.begin(&format!("before {}", cx.meta().id())).await;
        cx.publish(NewEvent::new("note.seen")).await?;
        record(note, cx).await
    }
    let handler = Handler::new("recorder").on(record_and_publish).concurrency(2).retries(0);
    let program = world.builder().lease(Duration::from_millis(500)).handler(handler).reducer(counter());
    let ensue = program.build().await.unwrap();

    // The worker dies with the cursor before A1, and B1 committed beyond it.
    world.script.stall("before A1");
    world.script.fail("C1");
    publish(&ensue, &["A1", "B1", "C1"]).await;
    let worker = Worker::start(&ensue);
    until(["B1"], async || world.effects().await).await;
    worker.crash().await;

    world.script.release("before A1");
    ensue.drain().await.unwrap();
    world.script.fix("C1");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(world.effects().await, ["B1", "A1", "C1"]);
    assert_eq!(world.script.times_begun("B1"), 1);
    assert_eq!(world.number("SELECT count(*) FROM ensue._events WHERE type = 'note.seen'").await, 3);
    assert_eq!(world.texts("SELECT CAST(model AS text) FROM ensue.counts").await, ["1", "1", "1"]);
    assert_eq!(world.number("SELECT count(*) FROM ensue._receipts").await, 0);
}

async fn promise_4_in_order_by_key_a_failure_holds_only_its_own(world: World) {
    let ensue = world.with(recorder()).await;
    let worker = Worker::start(&ensue);
    world.script.fail("A2");
    publish(&ensue, &["A1", "A2"]).await;
    until([0, 0, 0, 0, 1], async || queue(&ensue, "recorder").await).await;

    publish(&ensue, &["A3", "B1"]).await;
    until(["A1", "B1"], async || world.effects().await).await;
    until([0, 0, 0, 1, 1], async || queue(&ensue, "recorder").await).await;
    assert_eq!(world.script.times_begun("A3"), 0);

    world.script.fix("A2");
    assert_eq!(ensue.operator().retry(&JournalFilter::observer("recorder")).await.unwrap().total, 1);
    until(["A1", "B1", "A2", "A3"], async || world.effects().await).await;
    worker.stop().await;
    assert_eq!(world.number("SELECT count(*) FROM ensue._queue").await, 0);
}

/// The slow event has more behind it than a lane keeps in memory, and lasts until the other key is done.
async fn promise_4_in_order_by_key_a_slow_event_delays_no_other(world: World) {
    async fn wait_if_told(_: Note, cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.state::<Script>()?.begin(cx.meta().id()).await;
        Ok(())
    }
    let ensue = world.with(Handler::new("slow").on(wait_if_told)).await;
    let behind: Vec<_> = (0..12_000).map(|n| format!("A{n}")).collect();
    world.script.stall("A0");
    ensue.publish_all(behind.iter().map(|name| note(name)).chain([note("B1")])).await.unwrap();

    let worker = Worker::start(&ensue);
    until([0, 1, 0, 11_999, 0], async || queue(&ensue, "slow").await).await;
    assert_eq!(world.script.begun(), ["A0", "B1"]);
    assert_eq!(status(&ensue, "slow").await.cursor, 12_001);

    world.script.release("A0");
    until([0; 5], async || queue(&ensue, "slow").await).await;
    worker.stop().await;
    assert_eq!(world.script.begun()[2..], behind[1..]);
    assert_eq!(status(&ensue, "slow").await.done, 12_001);
}

async fn promise_5_same_in_both_modes(world: World) {
    type Seen = std::sync::Arc<parking_lot::Mutex<Vec<RecordedEvent>>>;

    async fn look(event: RecordedEvent, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.state::<Seen>()?.lock().push(event);
        cx.publish(NewEvent::new("seen")).await?;
        Ok(())
    }
    let seen = Seen::default();
    let handler = |name, mode| Handler::new(name).on_any(["note.*"], look).mode(mode);
    let program = world.builder().state(seen.clone()).handler(handler("now", Mode::Sync));
    let ensue = program.handler(handler("later", Mode::Async)).build().await.unwrap();

    ensue
        .publish(note("A1").correlation_id("basket").causation_id("click").attribute("till", 4))
        .await
        .unwrap();
    ensue.drain().await.unwrap();

    let [inline, by_worker] = <[_; 2]>::try_from(seen.lock().clone()).unwrap();
    assert_eq!((inline.meta.position(), by_worker.meta.position()), (None, Some(1)));
    assert_eq!(
        format!("{inline:?}").replace("position: None", "position: Some(1)"),
        format!("{by_worker:?}")
    );
    let follow_ups = ensue.read(2..).await.unwrap();
    let ids: Vec<_> = follow_ups.iter().map(|e| (e.meta.correlation_id(), e.meta.causation_id())).collect();
    assert_eq!(ids, [("basket", Some("A1")); 2]);
}

/// Eight publishers, fifty switches and a killed worker.
async fn promise_5_same_in_both_modes_switching_under_load(world: World) {
    let program = async || WorkerProcess::program(Db::open(&world.url).await.unwrap()).build().await.unwrap();
    // The second learns of each switch late, so the two disagree for most of the test.
    let (ensue, elsewhere) = (program().await, program().await);
    let done = AtomicBool::new(false);

    let publishers = join_all((0..8).map(async |publisher| {
        let (ensue, mut random) =
            (if publisher < 5 { &ensue } else { &elsewhere }, fastrand::Rng::with_seed(publisher));
        for n in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
            let name = format!("{}{}", letters(random.usize(..40)), n * 8 + publisher);
            let event = note(&name).correlation_id(format!("for {name}")).causation_id(format!("by {name}"));
            let mut transaction = begin_read_committed(ensue).await;
            ensue.publish(event).within(&mut transaction).await.unwrap();
            if random.u8(..10) == 0 { transaction.rollback().await } else { transaction.commit().await }
                .unwrap();
            // Steady load, which a worker can keep up with.
            tokio::time::sleep(Duration::from_millis(random.u64(..40))).await;
        }
    }));
    let operator = async {
        let mut worker = WorkerProcess::start(&world);
        for switch in 0..50 {
            let mode = if switch % 2 == 0 { Mode::Sync } else { Mode::Async };
            let count =
                async || world.number(&format!("SELECT count(*) FROM effects WHERE how = '{mode}'")).await;
            ensue.operator().switch_mode("recorder", Some(mode)).await.unwrap();
            let before = count().await;
            until(true, async || count().await > before + 3).await;
            if switch == 25 {
                std::mem::replace(&mut worker, WorkerProcess::start(&world)).kill().await;
            }
        }
        done.store(true, Ordering::Relaxed);
        worker
    };
    let (_, worker) = tokio::join!(publishers, operator);
    until([0; 5], async || queue(&ensue, "recorder").await).await;
    worker.stop().await;

    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    let mut echoes = Vec::new();
    for RecordedEvent { meta, .. } in ensue.read(..).await.unwrap() {
        if let Some(cause) = meta.stream().unwrap().strip_prefix("echo-") {
            assert_eq!((meta.correlation_id(), meta.causation_id()), (&*format!("for {cause}"), Some(cause)));
            echoes.push(meta.version());
        }
    }
    assert_eq!(echoes, vec![Some(1); world.effect_count().await as usize]);
}

async fn promise_6_readers_never_see_a_half_built_collection(world: World) {
    let doubled =
        Reducer::new("counts").version(2).batch_size(7).on(|_: Note, _: &Metadata, count: i64| count + 2);
    let receiver = Receiver::start().await;
    let program = world.builder().reducer(counter().hot_at_first()).reducer(doubled).handler(recorder());
    let ensue =
        program.destination(Destination::new("out", &receiver.url).events(["*"])).build().await.unwrap();
    ensue.publish_all((0..200).map(|n| note(&format!("{}{n}", letters(n % 50))))).await.unwrap();
    ensue.drain().await.unwrap();

    let worker = Worker::start(&ensue);
    let operator = ensue.operator();
    let replay = async {
        operator.replay("counts").await.unwrap();
        operator.finish_replay("counts").then_swap().await.unwrap();
    };
    let reader = async {
        loop {
            let models = world.texts("SELECT CAST(model AS text) FROM ensue.counts").await;
            if models == ["8"; 50] {
                break;
            }
            assert_eq!(models, ["4"; 50]);
        }
    };
    tokio::join!(replay, reader);
    worker.stop().await;
    assert_eq!((world.effect_count().await, receiver.ids().len(), ids(&ensue).await.len()), (200, 200, 200));
}

async fn promise_7_data_stays_as_published(world: World) {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Raw(Box<serde_json::value::RawValue>);

    impl Event for Raw {
        const TYPE: &str = "raw";
    }
    const DATA: &str = r#"{"z": 12345678901234567890.123456789010, "a": 1e2, "z": -0.0, "é": "\u00e9"}"#;

    let receiver = Receiver::start().await;
    receiver.answer(axum::http::StatusCode::BAD_REQUEST);
    let latest = Reducer::<Raw>::new("latest").on(|raw: Raw, _: &Metadata, _: Option<Raw>| raw);
    let destination = Destination::new("out", &receiver.url).events(["*"]);
    let ensue = world.builder().reducer(latest).destination(destination).build().await.unwrap();
    ensue.publish(NewEvent::new("raw").stream("s").json(DATA)).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(ensue.read(..).await.unwrap()[0].json(), Some(DATA));
    assert!(receiver.requests()[0].1.ends_with(&format!("\"data\":{DATA}}}")));
    assert_eq!(world.texts("SELECT CAST(model AS text) FROM ensue.latest").await, [DATA]);
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 1).await.unwrap();
    assert_eq!(failed[0].data.as_deref(), Some(DATA));
}

async fn promise_8_a_worker_that_lost_its_lease_can_commit_nothing(world: World) {
    suspend_and_resume(world, "suspend-before1").await;
}

/// One worker is suspended on the event past its lease, another finishes it, and the first resumes.
pub(crate) async fn suspend_and_resume(world: World, name: &str) {
    let ensue = WorkerProcess::program(world.pool.clone()).build().await.unwrap();
    let first = WorkerProcess::start(&world);
    ensue.publish(note(name)).await.unwrap();
    first.suspend_in_its_run(&world, &ensue).await;

    let second = WorkerProcess::start(&world);
    until([name], async || world.effects().await).await;
    second.stop().await;

    // When the first has done a later event, it has had its chance with the earlier one.
    first.signal("CONT").await;
    let later = format!("{}2", name.trim_end_matches('1'));
    ensue.publish(note(&later)).await.unwrap();
    until([name, &later], async || world.effects().await).await;
    until([0; 5], async || queue(&ensue, "recorder").await).await;
    first.stop().await;

    assert_eq!(world.effects().await, [name, &later]);
    assert_eq!(status(&ensue, "recorder").await.done, 2);
    assert_eq!(world.number("SELECT count(*) FROM ensue._attempts").await, 0);
}
