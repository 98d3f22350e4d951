use super::{promises::letters, support::*};

tests![
    a_replay_resumes_from_its_checkpoint_while_the_hot_generation_goes_on,
    a_generation_is_fed_only_by_its_own_version,
    a_replay_of_an_empty_log_finishes,
    a_replay_where_almost_nothing_matches_counts_all_that_it_passes,
    a_replay_can_be_paused_and_given_another_rate,
    a_replay_can_be_cancelled,
];

async fn a_replay_resumes_from_its_checkpoint_while_the_hot_generation_goes_on(world: World) {
    let program = async |doubler| {
        let program = world.builder().lease(Duration::from_millis(500)).reducer(counter().hot_at_first());
        program.reducer(doubler).build().await.unwrap()
    };
    let ensue = program(doubler().replay_rate(10)).await;
    ensue.publish_all((0..3000).map(|n| note(&format!("{}{n}", letters(n % 3))))).await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    assert_eq!(operator.replay("counts").await.unwrap(), 2);
    until(true, async || generation(&ensue, GenerationState::Cold).await.unwrap().cursor > 3).await;

    let later = ensue.publish(note("a9999")).await.unwrap();
    ensue.wait_for("counts", &later, PATIENCE).await.unwrap();
    assert_eq!(ensue.model("counts", "a").await.unwrap(), Some(1001));
    assert!(operator.swap("counts", true).await.unwrap_err().to_string().contains("has not caught up"));
    assert!(
        operator.replay("counts").await.unwrap_err().to_string().contains("already has a cold generation")
    );
    worker.crash().await;

    let (ensue, mut cursors) = (program(doubler()).await, Vec::new());
    let operator = ensue.operator();
    let hot = operator
        .finish_replay("counts")
        .then_swap()
        .on_progress(|cold| cursors.push(cold.cursor))
        .await
        .unwrap();
    assert!(cursors[0] > 3 && cursors.is_sorted(), "{cursors:?}");
    assert_eq!((hot.state, hot.version, hot.models), (GenerationState::Hot, 2, 3));
    assert_eq!(view(&world, "counts").await, ["a=2002@3001", "b=2000@2999", "c=2000@3000"]);
    assert_eq!(generation(&ensue, GenerationState::Retired).await.unwrap().number, 1);
}

async fn a_generation_is_fed_only_by_its_own_version(world: World) {
    let first = world.builder().reducer(counter()).build().await.unwrap();
    publish(&first, &["A1"]).await;
    first.drain().await.unwrap();

    let second = world.builder().reducer(doubler()).build().await.unwrap();
    publish(&second, &["A2"]).await;
    second.drain().await.unwrap();
    assert_eq!(
        (view(&world, "counts").await, queue(&second, "counts").await[0]),
        (vec!["A=1@1".to_owned()], 1)
    );

    let stranded =
        async || status(&second, "counts").await.reducer.unwrap().stranded().map(|hot| hot.version);
    assert_eq!(stranded().await, Some(1));

    let refusal = second.operator().replay("counts").version(1).await.unwrap_err();
    assert_eq!(refusal.to_string(), "`counts` has no such version; it has 2");
    second.operator().replay("counts").await.unwrap();
    let refusal = first.operator().finish_replay("counts").await.unwrap_err();
    assert!(refusal.to_string().contains("no worker has that version"), "{refusal}");
    second.operator().finish_replay("counts").then_swap().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=4@2"]);
    assert_eq!(stranded().await, None);
}

async fn a_replay_of_an_empty_log_finishes(world: World) {
    let ensue = world.builder().reducer(counter()).reducer(doubler()).build().await.unwrap();
    assert_eq!(generation(&ensue, GenerationState::Hot).await.unwrap().version, 2);
    ensue.operator().replay("counts").version(1).await.unwrap();
    let progress = generation(&ensue, GenerationState::Cold).await.unwrap().progress.unwrap();
    assert_eq!((progress.done, progress.total, progress.rate, progress.seconds_left), (0, 0, 0, None));
    let hot = ensue.operator().finish_replay("counts").then_swap().await.unwrap();
    assert_eq!((hot.state, hot.version, hot.cursor, hot.progress), (GenerationState::Hot, 1, 0, None));
}

async fn a_replay_where_almost_nothing_matches_counts_all_that_it_passes(world: World) {
    let ensue = world.builder().reducer(counter()).build().await.unwrap();
    let event = |position| {
        if position % 200 == 7 { Note { stream: "A".to_owned() }.into() } else { NewEvent::new("noise") }
    };
    ensue.publish_all((1..=10_000).map(event)).await.unwrap();
    let (operator, mut seen) = (ensue.operator(), Vec::new());
    operator.replay("counts").rate(1).await.unwrap();

    let is_measured = tokio::sync::Notify::new();
    let finish = operator.finish_replay("counts").on_progress(|cold| {
        seen.extend(cold.progress);
        if cold.progress.is_some_and(|progress| progress.done > 200 && progress.rate > 0) {
            is_measured.notify_one();
        }
    });
    let hurry = async {
        is_measured.notified().await;
        operator.limit_replay("counts", None).await.unwrap();
    };
    let cold = tokio::join!(finish, hurry).0.unwrap();

    assert_eq!((cold.caught_up, cold.cursor, cold.models, cold.progress), (true, 10_000, 1, None));
    assert!(seen.iter().map(|progress| progress.done).is_sorted(), "{seen:?}");
    for progress in seen {
        assert_eq!(progress.total, 10_000);
        let left = (progress.rate > 0).then(|| (10_000 - progress.done).div_ceil(progress.rate));
        assert_eq!(progress.seconds_left, left);
    }
}

async fn a_replay_can_be_paused_and_given_another_rate(world: World) {
    let ensue = world.builder().reducer(counter()).build().await.unwrap();
    ensue.publish_all((0..3000).map(|n| note(&format!("A{n}")))).await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    let cold = async || generation(&ensue, GenerationState::Cold).await.unwrap();
    operator.replay("counts").rate(10).await.unwrap();
    until(true, async || cold().await.cursor > 0).await;
    operator.pause_replay("counts").await.unwrap();
    worker.stop().await;

    operator.limit_replay("counts", None).await.unwrap();
    let paused_at = cold().await.cursor;
    publish(&ensue, &["B1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!((cold().await.cursor, ensue.model("counts", "B").await.unwrap()), (paused_at, Some(1)));
    let refusal = operator.finish_replay("counts").await.unwrap_err();
    assert!(refusal.to_string().contains("the replay is paused"), "{refusal}");

    operator.resume_replay("counts").await.unwrap();
    assert_eq!(operator.finish_replay("counts").await.unwrap().cursor, 3001);
}

async fn a_replay_can_be_cancelled(world: World) {
    let ensue = world.builder().reducer(counter().replay_rate(10)).build().await.unwrap();
    ensue.publish_all((0..3000).map(|n| note(&format!("A{n}")))).await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.operator().replay("counts").await.unwrap();
    until(1, async || generation(&ensue, GenerationState::Cold).await.unwrap().models).await;
    ensue.operator().cancel_replay("counts").await.unwrap();
    until(Some(3000), async || ensue.model::<i64>("counts", "A").await.unwrap()).await;
    worker.stop().await;

    assert_eq!(generation(&ensue, GenerationState::Cold).await, None);
    assert_eq!(world.number("SELECT count(*) FROM ensue._models_counts").await, 1);
}
