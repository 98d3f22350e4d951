use std::{collections::HashMap, time::Instant};

use ensue::Destination;

use super::{promises::letters, support::*};

tests![
    an_outage_costs_no_rows_and_ends_unaided,
    an_outage_is_not_shown_once_it_is_over,
    an_expired_token_stops_the_sending_until_it_is_renewed,
    one_bad_message_never_opens_the_breaker,
    a_few_bad_messages_do_not_keep_the_breaker_open,
    a_key_that_gets_503_holds_no_other,
    a_run_of_bad_messages_does_not_hide_the_good_ones,
    other_operator_actions_do_not_hasten_a_probe,
    a_message_that_is_tried_reaches_the_journal_in_an_outage,
    a_dead_or_silent_destination_slows_no_other,
    a_rate_spaces_the_messages_out,
    a_rate_counts_what_halving_sends_again,
];

const BACKLOG: usize = 1500;
const KEYS: usize = 30;

fn destination(receiver: &Receiver) -> Destination {
    Destination::new("out", &receiver.url).events(["*"]).backoff(Backoff::fixed(Duration::from_millis(50)))
}

async fn publish_backlog(ensue: &Ensue<Db>) {
    ensue.publish_all((0..BACKLOG).map(|n| note(&format!("{}{n}", letters(n % KEYS))))).await.unwrap();
}

async fn attempts(world: &World) -> i64 {
    world.number("SELECT count(*) FROM ensue._attempts").await
}

/// Only the messages that were tried have rows, and after the first few each probe has another key.
async fn expect_open(world: &World, ensue: &Ensue<Db>, cause: &str) {
    until(true, async || status(ensue, "out").await.trouble.is_some_and(|trouble| trouble.contains(cause)))
        .await;
    let at_first = attempts(world).await;
    until(true, async || attempts(world).await > at_first).await;
    let [waiting, running, retrying, held, failed] = queue(ensue, "out").await;
    assert_eq!((held, failed), (0, 0));
    assert!(
        retrying <= KEYS as u64 && waiting + running + retrying >= BACKLOG as u64 - 1,
        "{waiting} {retrying}"
    );
    assert!(attempts(world).await < 2 * KEYS as i64);
}

async fn expect_all_in_order(ensue: &Ensue<Db>, receiver: &Receiver, from_request: usize) {
    until(BACKLOG as u64, async || status(ensue, "out").await.done).await;
    until(None, async || status(ensue, "out").await.trouble).await;
    let mut last = HashMap::new();
    for id in &receiver.ids()[from_request..] {
        let number: usize = id.trim_start_matches(char::is_alphabetic).parse().unwrap();
        let before = last.insert(number % KEYS, number);
        assert!(before == number.checked_sub(KEYS) || before == Some(number), "{number} after {before:?}");
    }
    assert_eq!(last.values().sum::<usize>(), (BACKLOG - KEYS..BACKLOG).sum::<usize>());
}

async fn an_outage_costs_no_rows_and_ends_unaided(world: World) {
    let (receiver, listen) = Receiver::not_yet_listening();
    let ensue = world.builder().destination(destination(&receiver)).build().await.unwrap();
    publish_backlog(&ensue).await;
    let worker = Worker::start(&ensue);
    expect_open(&world, &ensue, "refused").await;
    listen();
    expect_all_in_order(&ensue, &receiver, 0).await;
    assert_eq!(receiver.ids().len(), BACKLOG);
    worker.stop().await;
}

async fn an_outage_is_not_shown_once_it_is_over(world: World) {
    let (receiver, listen) = Receiver::not_yet_listening();
    let ensue = world.builder().destination(destination(&receiver)).build().await.unwrap();
    publish_backlog(&ensue).await;
    let worker = Worker::start(&ensue);
    expect_open(&world, &ensue, "refused").await;
    // A heartbeat would carry it only after it had lasted for a second.
    let beat_at = async || ensue.operator().workers().await.unwrap()[0].beat_at;
    let first = beat_at().await;
    until(true, async || (beat_at().await - first).num_seconds() >= 3).await;

    listen();
    let recorded = "SELECT count(*) FROM ensue._lanes WHERE trouble IS NOT NULL";
    until(0, async || world.number(recorded).await).await;
    assert_eq!(status(&ensue, "out").await.trouble, None);
    worker.stop().await;
}

async fn an_expired_token_stops_the_sending_until_it_is_renewed(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|_| 401);
    let ensue = world.builder().destination(destination(&receiver)).build().await.unwrap();
    publish_backlog(&ensue).await;
    let worker = Worker::start(&ensue);
    expect_open(&world, &ensue, "401").await;
    worker.stop().await;

    receiver.judge(|_| 200);
    let (refused, worker) = (receiver.ids().len(), Worker::start(&ensue));
    expect_all_in_order(&ensue, &receiver, refused).await;
    worker.stop().await;
}

async fn one_bad_message_never_opens_the_breaker(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"A1\"") { 500 } else { 200 });
    let ensue = world.builder().destination(destination(&receiver)).build().await.unwrap();
    let worker = Worker::start(&ensue);
    publish(&ensue, &["A1", "A2"]).await;
    until([0, 0, 0, 1, 1], async || {
        assert_eq!(status(&ensue, "out").await.trouble, None);
        queue(&ensue, "out").await
    })
    .await;
    assert_eq!(receiver.ids(), ["A1"; 9]);

    publish_backlog(&ensue).await;
    expect_all_in_order(&ensue, &receiver, 9).await;
    worker.stop().await;
}

async fn a_few_bad_messages_do_not_keep_the_breaker_open(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"good\"") { 200 } else { 500 });
    let ensue = world
        .builder()
        .destination(destination(&receiver).backoff(Backoff::fixed(HOUR)))
        .build()
        .await
        .unwrap();
    // Their followers fill all that a lane keeps in memory.
    ensue.publish_all((0..12_000).map(|n| Note { stream: letters(n % 3) })).await.unwrap();
    let published = ensue.publish(note("good1")).await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.wait_for("out", &published, PATIENCE).await.unwrap();
    until([0, 0, 3, 11_997, 0], async || queue(&ensue, "out").await).await;
    worker.stop().await;
}

/// Runs until an event that comes after these, which all get this answer, is delivered.
async fn expect_to_pass(world: &World, answer: u16, bad: impl Iterator<Item = Note>) {
    let receiver = Receiver::start().await;
    receiver.judge(move |body| if body.contains("\"good\"") { 200 } else { answer });
    let destination = destination(&receiver).backoff(Backoff::fixed(HOUR));
    let ensue = world.builder().destination(destination).build().await.unwrap();
    ensue.publish_all(bad).await.unwrap();
    ensue.publish(note("good1")).await.unwrap();
    let worker = Worker::start(&ensue);
    until(true, async || receiver.ids().contains(&"good1".to_owned())).await;
    worker.stop().await;
}

async fn a_key_that_gets_503_holds_no_other(world: World) {
    expect_to_pass(&world, 503, (0..12_000).map(|_| Note { stream: letters(0) })).await;
}

async fn a_run_of_bad_messages_does_not_hide_the_good_ones(world: World) {
    expect_to_pass(&world, 500, (0..300).map(|n| Note { stream: letters(n) })).await;
}

async fn other_operator_actions_do_not_hasten_a_probe(world: World) {
    let (receiver, other) = (Receiver::start().await, Receiver::start().await);
    for _ in 0..3 {
        receiver.answer((axum::http::StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1800")]));
    }
    let program = world.builder().destination(destination(&receiver).concurrency(1));
    let ensue =
        program.destination(Destination::new("other", &other.url).events(["*"])).build().await.unwrap();
    ensue.operator().pause("other").await.unwrap();
    publish(&ensue, &["A1", "B1", "C1", "D1"]).await;
    let worker = Worker::start(&ensue);
    until(true, async || status(&ensue, "out").await.trouble.is_some()).await;
    ensue.operator().resume("other").await.unwrap();
    until(4, async || status(&ensue, "other").await.done).await;
    worker.stop().await;
    assert_eq!(receiver.ids(), ["A1", "B1", "C1"]);
}

async fn a_message_that_is_tried_reaches_the_journal_in_an_outage(world: World) {
    let (receiver, _down) = Receiver::not_yet_listening();
    let ensue = world.builder().destination(destination(&receiver).retries(3)).build().await.unwrap();
    let worker = Worker::start(&ensue);
    publish(&ensue, &["A1", "A2"]).await;
    until([0, 0, 0, 1, 1], async || queue(&ensue, "out").await).await;
    assert_eq!(attempts(&world).await, 4);
    worker.stop().await;
}

async fn a_dead_or_silent_destination_slows_no_other(world: World) {
    let (receiver, (dead, _down)) = (Receiver::start().await, Receiver::not_yet_listening());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let other = |name, url| Destination::new(name, url).events(["*"]).timeout(HOUR);
    let program = world.builder().drain_timeout(Duration::ZERO).destination(other("dead", dead.url));
    let program = program.destination(other("silent", format!("http://{}", silent.local_addr().unwrap())));
    let ensue = program.destination(destination(&receiver)).build().await.unwrap();
    publish_backlog(&ensue).await;
    let worker = Worker::start(&ensue);
    expect_all_in_order(&ensue, &receiver, 0).await;
    assert_eq!(queue(&ensue, "silent").await, [BACKLOG as u64, 0, 0, 0, 0]);
    worker.stop().await;
}

async fn a_rate_spaces_the_messages_out(world: World) {
    let receiver = Receiver::start().await;
    let ensue = world.builder().destination(destination(&receiver).rate(40).lanes(2)).build().await.unwrap();
    ensue.publish_all((0..42).map(|n| Note { stream: letters(n) })).await.unwrap();
    let began = Instant::now();
    ensue.drain().await.unwrap();
    // Only a lower bound, which no slow machine can break.
    assert!(began.elapsed() > Duration::from_millis(900) && receiver.ids().len() == 42);
}

async fn a_rate_counts_what_halving_sends_again(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|_| 422);
    let destination = destination(&receiver).rate(80).batch_size(8).concurrency(1);
    let ensue = world.builder().destination(destination).build().await.unwrap();
    ensue.publish_all((0..32).map(|n| Note { stream: letters(n) })).await.unwrap();
    let began = Instant::now();
    ensue.drain().await.unwrap();
    // Each of the first three batches sent its eight events four times over.
    assert!(began.elapsed() > Duration::from_millis(1100) && status(&ensue, "out").await.failed == 32);
}
