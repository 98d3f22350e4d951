use super::{promises::letters, support::*};

tests![
    workers_share_observers_and_lanes_evenly,
    a_dead_workers_lanes_move,
    a_long_handler_keeps_its_lease_and_runs_once,
    a_joining_worker_makes_no_key_wait_for_a_slow_run,
    a_stopping_worker_finishes_what_runs_and_hands_over_at_once,
    a_stopping_worker_cuts_short_what_outlasts_the_drain,
    a_clean_stop_repeats_no_effect_outside,
    the_lane_count_changes_under_load,
    a_worker_takes_only_the_observers_that_it_has,
    concurrency_is_a_limit_that_is_reached,
    one_busy_key_does_not_crowd_out_the_others,
    a_name_cannot_change_its_kind_or_sequence,
];

async fn lanes_by_worker(world: &World, observer: &str) -> Vec<String> {
    let sql = format!(
        "SELECT CAST(count(*) AS text) FROM ensue._lanes l JOIN ensue._tracks t ON t.id = l.track
        WHERE t.observer LIKE '{observer}' AND l.worker IS NOT NULL GROUP BY l.worker ORDER BY 1"
    );
    world.texts(&sql).await
}

/// It has no transaction, and so no receipt.
async fn outside(_: Note, cx: Context<'_, Db>) -> Result<(), Failure> {
    cx.state::<Script>()?.begin(cx.meta().id()).await;
    Ok(())
}

async fn workers_share_observers_and_lanes_evenly(world: World) {
    let program = ["a", "b", "c"]
        .into_iter()
        .fold(world.builder(), |b, name| b.handler(Handler::new(name).on(outside)));
    // Were lanes not handed over, they would outlast the test.
    let ensue = program.handler(recorder().lanes(6)).lease(HOUR).build().await.unwrap();
    let first = Worker::start(&ensue);
    until(["9"], async || lanes_by_worker(&world, "%").await).await;

    let others = [Worker::start(&ensue), Worker::start(&ensue)];
    until(["3"; 3], async || lanes_by_worker(&world, "%").await).await;
    until(["2"; 3], async || lanes_by_worker(&world, "recorder").await).await;

    first.stop().await;
    until(["4", "5"], async || lanes_by_worker(&world, "%").await).await;
    assert_eq!(ensue.operator().status().await.unwrap().workers, 2);
    for worker in others {
        worker.stop().await;
    }
}

async fn a_dead_workers_lanes_move(world: World) {
    let ensue = WorkerProcess::program(world.pool.clone()).build().await.unwrap();
    let (doomed, survivor) = (WorkerProcess::start(&world), WorkerProcess::start(&world));
    until(["1", "2"], async || lanes_by_worker(&world, "%").await).await;
    doomed.kill().await;

    ensue.publish_all((0..30).map(|n| note(&format!("{}1", letters(n))))).await.unwrap();
    until(30, async || world.effect_count().await).await;
    assert_eq!(lanes_by_worker(&world, "%").await, ["3"]);
    survivor.stop().await;
}

async fn a_long_handler_keeps_its_lease_and_runs_once(world: World) {
    const LEASE: Duration = Duration::from_secs(2);

    let ensue = world.builder().handler(recorder()).lease(LEASE).build().await.unwrap();
    world.script.stall("A1");
    publish(&ensue, &["A1"]).await;
    let first = Worker::start(&ensue);
    until(1, async || world.script.times_begun("A1")).await;
    let second = Worker::start(&ensue);

    let latest_expiry = async || world.number("SELECT min(expires_at) FROM ensue._workers").await;
    let two_leases_on = latest_expiry().await + 2 * LEASE.as_micros() as i64;
    until(true, async || latest_expiry().await > two_leases_on).await;
    world.script.release("A1");
    until(["A1"], async || world.effects().await).await;
    tokio::join!(first.stop(), second.stop());
    assert_eq!(world.script.begun(), ["A1"]);
}

async fn a_joining_worker_makes_no_key_wait_for_a_slow_run(world: World) {
    let ensue = world.builder().handler(recorder().lanes(2)).build().await.unwrap();
    let notes = |number: usize| (0..8).map(move |key| format!("{}{number}", letters(number * 8 + key)));
    notes(0).for_each(|id| world.script.stall(&id));
    let first = Worker::start(&ensue);
    ensue.publish_all(notes(0).map(|id| note(&id))).await.unwrap();
    until(8, async || world.script.begun().len()).await;

    let second = Worker::start(&ensue);
    until(2, async || world.number("SELECT count(*) FROM ensue._workers").await).await;
    for round in 1..4 {
        ensue.publish_all(notes(round).map(|id| note(&id))).await.unwrap();
        until(8 * round as i64, async || world.effect_count().await).await;
    }
    assert_eq!(queue(&ensue, "recorder").await[2..], [0; 3], "a slow run timed out first");
    notes(0).for_each(|id| world.script.release(&id));
    tokio::join!(first.stop(), second.stop());
}

async fn a_stopping_worker_finishes_what_runs_and_hands_over_at_once(world: World) {
    let ensue = world.builder().handler(recorder()).lease(HOUR).drain_timeout(HOUR).build().await.unwrap();
    world.script.stall("A1");
    publish(&ensue, &["A1", "A2"]).await;
    let worker = Worker::start(&ensue);
    until(1, async || world.script.times_begun("A1")).await;

    let release_when_stopping = async {
        until(false, async || status(&ensue, "recorder").await.served).await;
        world.script.release("A1");
    };
    tokio::join!(worker.stop(), release_when_stopping);
    assert_eq!(world.effects().await, ["A1"]);

    ensue.drain().await.unwrap();
    assert_eq!(world.script.begun(), ["A1", "A2"]);
}

async fn a_stopping_worker_cuts_short_what_outlasts_the_drain(world: World) {
    let program = world.builder().handler(recorder()).lease(HOUR).drain_timeout(Duration::from_millis(50));
    let ensue = program.build().await.unwrap();
    world.script.stall("A1");
    publish(&ensue, &["A1", "A2"]).await;
    let worker = Worker::start(&ensue);
    until([0, 1, 0, 1, 0], async || queue(&ensue, "recorder").await).await;
    worker.stop().await;
    assert_eq!(queue(&ensue, "recorder").await, [1, 0, 0, 1, 0]);

    world.script.release("A1");
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1", "A2"]);
}

async fn a_clean_stop_repeats_no_effect_outside(world: World) {
    let program = world.builder().handler(Handler::new("mailer").on(outside)).drain_timeout(Duration::ZERO);
    let ensue = program.build().await.unwrap();
    world.script.stall("A1");
    publish(&ensue, &["A1", "B1", "B2"]).await;
    let worker = Worker::start(&ensue);
    until(1, async || world.script.times_begun("B2")).await;
    worker.stop().await;

    world.script.release("A1");
    ensue.drain().await.unwrap();
    assert_eq!(["A1", "B1", "B2"].map(|id| world.script.times_begun(id)), [2, 1, 1]);
    assert_eq!(status(&ensue, "mailer").await.done, 3);
}

async fn the_lane_count_changes_under_load(world: World) {
    let ensue = world.with(recorder().lanes(2)).await;
    let workers = [Worker::start(&ensue), Worker::start(&ensue)];
    world.script.fail("a0");
    let mut count = 0;
    for lanes in [5, 3, 1] {
        world.with(recorder().lanes(lanes)).await;
        until(lanes, async || {
            ensue
                .publish_all((count..count + 10).map(|n| note(&format!("{}{n}", letters(n % 23)))))
                .await
                .unwrap();
            count += 10;
            status(&ensue, "recorder").await.lanes
        })
        .await;
    }
    until(1, async || status(&ensue, "recorder").await.failed).await;
    world.script.fix("a0");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    until(count as u64, async || status(&ensue, "recorder").await.done).await;
    for worker in workers {
        worker.stop().await;
    }
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    assert_eq!(world.script.begun().len(), count + 1);
}

async fn a_worker_takes_only_the_observers_that_it_has(world: World) {
    let old = world
        .builder()
        .handler(Handler::new("retired").on(outside))
        .reducer(counter())
        .build()
        .await
        .unwrap();
    let new = world.with(recorder()).await;
    let worker = Worker::start(&new);
    publish(&old, &["A1"]).await;
    until(["A1"], async || world.effects().await).await;

    let retired = status(&new, "retired").await;
    assert_eq!((retired.served, retired.waiting, status(&new, "recorder").await.served), (false, 1, true));
    let refusal = new.operator().forget("recorder").await.unwrap_err().to_string();
    assert!(refusal.starts_with("a live worker has `recorder`"), "{refusal}");

    for name in ["retired", "counts"] {
        new.operator().forget(name).await.unwrap();
    }
    assert_eq!(new.operator().status().await.unwrap().observers.len(), 1);
    assert!(
        sqlx::raw_sql(AssertSqlSafe(own_names("SELECT * FROM ensue.counts")))
            .execute(&world.pool)
            .await
            .is_err()
    );
    worker.stop().await;
}

async fn concurrency_is_a_limit_that_is_reached(world: World) {
    let ensue = world.with(Handler::new("three").on(outside).concurrency(3)).await;
    let names = ["A1", "B1", "C1", "D1", "E1"];
    names.into_iter().for_each(|id| world.script.stall(id));
    publish(&ensue, &names).await;
    let worker = Worker::start(&ensue);
    until([2, 3, 0, 0, 0], async || queue(&ensue, "three").await).await;
    assert_eq!(world.script.begun().len(), 3);

    names.into_iter().for_each(|id| world.script.release(id));
    until(5, async || status(&ensue, "three").await.done).await;
    worker.stop().await;
}

/// No one event is slow, but in order they would take twenty minutes.
async fn one_busy_key_does_not_crowd_out_the_others(world: World) {
    async fn unhurried(note: Note, cx: Context<'_, Db>) -> Result<(), Failure> {
        tokio::time::sleep(Duration::from_millis(100)).await;
        outside(note, cx).await
    }
    let ensue = world.with(Handler::new("busy").on(unhurried)).await;
    ensue.publish_all((0..13_000).map(|n| note(&format!("A{n}"))).chain([note("B1")])).await.unwrap();
    let worker = Worker::start(&ensue);
    until(1, async || world.script.times_begun("B1")).await;
    worker.stop().await;

    let busy: Vec<_> = world.script.begun().into_iter().filter(|id| id != "B1").collect();
    assert_eq!(busy, (0..busy.len()).map(|n| format!("A{n}")).collect::<Vec<_>>());
}

async fn a_name_cannot_change_its_kind_or_sequence(world: World) {
    world.builder().handler(recorder()).reducer(counter()).build().await.unwrap();
    for (handler, was) in
        [(recorder().sequence("other"), "handler"), (Handler::new("counts").on(record), "reducer")]
    {
        let refusal = world.builder().handler(handler).build().await.err().unwrap().to_string();
        assert!(refusal.contains(&format!("has that name as a {was} on the sequence `main`")), "{refusal}");
    }
}
