use super::*;

on_each_source![
    an_operator_polls_now_and_sends_rows_again,
    a_source_that_is_not_there_is_named_and_then_read,
    the_right_to_read_is_enough_and_blindness_is_a_warning,
    two_workers_on_one_table_publish_each_change_once,
];

async fn an_operator_polls_now_and_sends_rows_again(world: World, mut source: Source) {
    let ensue = program(&world, source.items(2).await.every(HOUR).overlap(HOUR)).await;
    let worker = Worker::start(&ensue);
    until(true, async || poller_status(&ensue).await.swept_at.is_some()).await;
    source.sql("INSERT INTO items VALUES (3, 'new', 0, NOW)").await;
    ensue.operator().poll_now("items").await.unwrap();
    until(3, async || published(&ensue).await).await;
    worker.stop().await;

    ensue.operator().resend_rows("items", Some("2021-01-01T00:00:00Z".parse().unwrap())).await.unwrap();
    assert_eq!(news(&ensue).await, ["items.changed items-3"]);
    ensue.operator().resend_rows("items", None).await.unwrap();
    assert_eq!(news(&ensue).await.len(), 3);
}

async fn a_source_that_is_not_there_is_named_and_then_read(world: World, mut source: Source) {
    let url = format!("{}_later", source.url);
    let ensue = program(&world, source.poller("items").source(&url)).await;
    let (worker, error) =
        (Worker::start(&ensue), async || poller_status(&ensue).await.trouble.unwrap_or_default());
    until(true, async || error().await.starts_with("cannot open its source")).await;
    if source.pick([false, true, true]) {
        source.sql(&format!("CREATE DATABASE {}", url.rsplit('/').next().unwrap())).await;
    }
    let _ = Source::open(url).await.items(2).await;
    until(2, async || published(&ensue).await).await;
    until("", error).await;
    worker.stop().await;
}

async fn the_right_to_read_is_enough_and_blindness_is_a_warning(world: World, mut source: Source) {
    let (poller, user) = (source.items(1).await, format!("reader{}", fastrand::u32(..)));
    source.sql("CREATE INDEX by_time ON items (updated_at, id)").await;
    if source.pick([false, true, true]) {
        source.sql(&format!("CREATE USER {user}; GRANT SELECT ON items TO {user}")).await;
    }
    let url = source.url_of(&user);
    let (poller, remedy) = (poller.source(url), source.pick(["", "", "GRANT PROCESS"]));
    let ensue = program(&world, poller.clone()).await;
    assert_eq!(news(&ensue).await, ["items.changed items-1"]);
    for said in [advice(&world, &poller).await.unwrap(), poller_status(&ensue).await.warnings] {
        assert!(said.len() == usize::from(!remedy.is_empty()) && said.concat().contains(remedy), "{said:?}");
    }
}

async fn two_workers_on_one_table_publish_each_change_once(world: World, mut source: Source) {
    let poller = source.items(50).await.batch_size(7).overlap(HOUR);
    let programs = [program(&world, poller.clone()).await, program(&world, poller).await];
    let mut workers = std::collections::VecDeque::from(programs.each_ref().map(Worker::start));
    // Each worker crashes in turn, and so whichever has the poller does.
    for round in 1..=4 {
        until(50 * round, async || published(&programs[0]).await).await;
        source.sql(&format!("UPDATE items SET name = '{round}', updated_at = NOW")).await;
        workers.pop_front().unwrap().crash().await;
        workers.push_back(Worker::start(&programs[(round as usize + 1) % 2]));
    }
    until(250, async || published(&programs[0]).await).await;
    for worker in workers {
        worker.stop().await;
    }

    assert_eq!(news_of_a_sweep(&programs[0]).await, [""; 0]);
    for event in programs[0].read(..).await.unwrap() {
        let version = usize::try_from(event.meta.version().unwrap()).unwrap();
        assert_eq!(data(&event)["name"], ["old", "1", "2", "3", "4"][version - 1]);
    }
}
