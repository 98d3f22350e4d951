use ensue::model::{Activity, MarkKind, Period};

use super::support::*;

tests![
    work_backlog_lag_and_run_times_are_charted_once_in_every_period,
    deploys_switches_and_swaps_are_marked,
    a_story_has_the_time_of_each_run,
    the_runs_of_a_fast_lane_are_known_to_lie_in_a_range,
];

async fn chart(ensue: &Ensue<Db>, observer: Option<&str>, period: Period) -> Vec<Activity> {
    ensue.operator().activity(observer, period).await.unwrap()
}

fn totals(chart: &[Activity]) -> (u64, u64, Option<u64>) {
    let sum = |read: fn(&Activity) -> u64| chart.iter().map(read).sum();
    (sum(|one| one.done), sum(|one| one.failures), chart.iter().filter_map(|one| one.backlog).max())
}

async fn work_backlog_lag_and_run_times_are_charted_once_in_every_period(world: World) {
    let slow = async |_: Note, _: Context<'_, Db>| {
        tokio::time::sleep(Duration::from_millis(30)).await;
        Ok::<_, Failure>(())
    };
    let program = async || {
        let builder = world.builder().handler(recorder()).handler(Handler::new("slow").on(slow));
        builder.handler(Handler::new("stopped").on(slow)).build().await.unwrap()
    };
    let (ensue, other) = (program().await, program().await);
    ensue.operator().pause("stopped").await.unwrap();
    world.script.fail("B1");
    publish(&ensue, &["A1", "A2", "B1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(totals(&chart(&ensue, None, Period::FiveMinutes).await), (5, 1, None));

    let workers = [&ensue, &other].map(Worker::start);
    until((5, 1, Some(3)), async || totals(&chart(&ensue, None, Period::FiveMinutes).await)).await;
    for worker in workers {
        worker.stop().await;
    }
    for &period in Period::VARIANTS {
        let [all, slow, stopped] = [
            chart(&ensue, None, period).await,
            chart(&ensue, Some("slow"), period).await,
            chart(&ensue, Some("stopped"), period).await,
        ];
        assert_eq!(
            [&all, &slow, &stopped].map(|one| totals(one)),
            [(5, 1, Some(3)), (3, 0, Some(0)), (0, 0, Some(3))],
            "{period}"
        );
        assert_eq!(
            (all.len() as i64, all[0].backlog, all[1].from - all[0].from),
            (period.stretches(), None, period.stretch())
        );
        assert!(stopped.iter().any(|one| one.lag_micros >= Some(30_000)));
        let timed = slow.iter().find(|one| one.median_run_micros.is_some()).unwrap();
        assert!(
            timed.median_run_micros >= Some(28_000) && timed.p99_run_micros >= timed.median_run_micros,
            "{timed:?}"
        );
    }
    let times = ensue.operator().run_times().await.unwrap();
    assert_eq!(
        Vec::from_iter(times.iter().map(|one| (one.observer.as_str(), one.runs))),
        [("recorder", 3), ("slow", 3)]
    );
    assert!(times[1].within.contains(&(25_000, 0)) && times[1].micros >= 90_000, "{times:?}");

    ensue.advance(10 * 24 * HOUR).await.unwrap();
    assert_eq!(totals(&chart(&ensue, None, Period::Week).await), (0, 0, None));
    let worker = Worker::start(&ensue);
    let old = "SELECT count(*) FROM ensue._history WHERE figures LIKE '%\"failures\":1%' AND step > 0 AND observer = ''";
    until((1, 0), async || (world.number(old).await, world.number("SELECT count(*) FROM ensue._runs").await))
        .await;
    worker.stop().await;
    assert_eq!(totals(&chart(&ensue, None, Period::Month).await), (5, 1, Some(3)));
}

async fn deploys_switches_and_swaps_are_marked(world: World) {
    let count = |_: Note, _: &Metadata, count: Option<u32>| count.unwrap_or(0) + 1;
    let program = async |lanes| {
        let builder = world.builder().handler(recorder().lanes(lanes));
        builder.reducer(Reducer::<u32>::new("counts").on(count)).build().await.unwrap()
    };
    drop(program(1).await);
    let ensue = program(2).await;
    let operator = ensue.operator().by("ada");
    operator.switch_mode("recorder", Some(Mode::Sync)).await.unwrap();
    operator.pause("recorder").await.unwrap();
    operator.replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    operator.swap("counts", false).await.unwrap();

    let marks = async |name| {
        Vec::from_iter(
            operator.marks(name, Period::Hour).await.unwrap().into_iter().map(|mark| (mark.kind, mark.what)),
        )
    };
    let own = marks(Some("recorder")).await;
    assert_eq!(
        Vec::from_iter(own.iter().map(|mark| mark.0)),
        [MarkKind::Deploy, MarkKind::Deploy, MarkKind::Switch]
    );
    assert_eq!(own[1].1, "a release changed recorder");
    assert_eq!(
        marks(None).await.pop().unwrap(),
        (MarkKind::Swap, "ada swapped in generation 2 of counts".to_owned())
    );
    let worker = Worker::start(&ensue);
    until(true, async || {
        marks(Some("counts")).await.iter().any(|mark| mark.1.starts_with("a worker started on "))
    })
    .await;
    worker.stop().await;
    ensue.advance(2 * HOUR).await.unwrap();
    assert_eq!(marks(None).await, []);
}

async fn a_story_has_the_time_of_each_run(world: World) {
    let slow = async |_: Note, cx: Context<'_, Db>| {
        tokio::time::sleep(Duration::from_millis(30)).await;
        if cx.attempt() == 1 { Err(Failure::from("not yet")) } else { Ok(()) }
    };
    let slow = Handler::new("slow").on(slow).backoff(Backoff::fixed(Duration::from_millis(1)));
    let ensue = world.builder().handler(recorder().mode(Mode::Sync)).handler(slow).build().await.unwrap();
    publish(&ensue, &["A1", "A2"]).await;
    ensue.drain().await.unwrap();

    let story = ensue.operator().event("main", 1).await.unwrap();
    let [inline, slow] = &story.outcomes[..] else { panic!("{story:?}") };
    assert_eq!(
        Vec::from_iter(inline.runs.iter().map(|run| (run.is_inline, run.started_at))),
        [(true, story.event.recorded_at)]
    );
    let ([failed], [run]) = (&slow.attempts[..], &slow.runs[..]) else { panic!("{slow:?}") };
    assert!(story.event.recorded_at < failed.at && failed.at < run.started_at, "{slow:?}");
    assert!(run.micros >= 30_000 && !run.is_approximate && !run.is_inline, "{run:?}");
    let next = ensue.operator().event("main", 2).await.unwrap().outcomes.remove(1).runs.remove(0);
    assert!((next.started_at - run.started_at).num_milliseconds() >= 60);
}

async fn the_runs_of_a_fast_lane_are_known_to_lie_in_a_range(world: World) {
    let count = |_: Note, _: &Metadata, count: Option<u32>| count.unwrap_or(0) + 1;
    let ensue = world.builder().reducer(Reducer::<u32>::new("counts").on(count)).build().await.unwrap();
    ensue.publish_all((0..6000).map(|n| note(&format!("A{n}")))).await.unwrap();
    ensue.drain().await.unwrap();

    let mut approximate = 0;
    for position in (1..=6000).step_by(250) {
        let story = ensue.operator().event("main", position).await.unwrap();
        let [run] = &story.outcomes[0].runs[..] else { panic!("{story:?}") };
        assert!(run.started_at > story.event.recorded_at);
        approximate += u32::from(run.is_approximate);
    }
    assert!(approximate > 0 && world.number("SELECT count(*) FROM ensue._runs").await < 20);
}
