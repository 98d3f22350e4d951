//! Answers that may be about the whole receiver, or about one message's own resource.

use axum::http::StatusCode;
use ensue::Destination;

use super::{promises::letters, support::*};

tests![
    a_deploy_behind_a_proxy_is_an_outage_that_ends_unaided,
    batches_meet_a_deploy_with_few_requests,
    one_refused_message_of_a_batch_holds_no_other,
    a_key_that_is_still_in_use_is_tried_again,
    a_gone_resource_journals_only_its_own_message,
    a_missing_resource_is_retried_for_under_a_minute,
    the_minute_is_counted_over_all_attempts_and_anew_after_a_retry,
    missing_resources_are_no_outage,
];

const SECOND: Duration = Duration::from_secs(1);

async fn program(world: &World, destination: Destination) -> Ensue<Db> {
    world.builder().destination(destination.events(["*"])).build().await.unwrap()
}

fn for_each_stream(receiver: &Receiver) -> Destination {
    Destination::new("out", format!("{}/{{{{ data.stream }}}}", receiver.url))
}

/// Two messages for each of 50 keys.
async fn publish_pairs(ensue: &Ensue<Db>) {
    ensue.publish_all((0..100).map(|n| note(&format!("{}{n}", letters(n % 50))))).await.unwrap();
}

async fn pass(ensue: &Ensue<Db>, time: Duration) {
    ensue.advance(time).await.unwrap();
    ensue.drain().await.unwrap();
}

async fn a_deploy_behind_a_proxy_is_an_outage_that_ends_unaided(world: World) {
    let (own, shared) = ("/{{ data.stream }}", "/{{ source }}?event={{ type }}");
    for (code, path) in [(403, ""), (404, ""), (405, ""), (409, ""), (403, own), (405, own), (404, shared)] {
        let (world, receiver) = (world.another().await, Receiver::start().await);
        receiver.judge(move |_| code);
        let destination = Destination::new("out", receiver.url.clone() + path);
        let ensue = program(&world, destination.backoff(Backoff::fixed(SECOND / 20))).await;
        publish_pairs(&ensue).await;
        let worker = Worker::start(&ensue);
        let shows_code = |trouble: String| trouble.contains(&code.to_string());
        until(true, async || status(&ensue, "out").await.trouble.is_some_and(shows_code)).await;

        receiver.judge(|_| 200);
        until(100, async || status(&ensue, "out").await.done).await;
        until(None, async || status(&ensue, "out").await.trouble).await;
        worker.stop().await;
    }
}

async fn batches_meet_a_deploy_with_few_requests(world: World) {
    let receiver = Receiver::start().await;
    for _ in 0..4 {
        receiver.answer(StatusCode::NOT_FOUND);
    }
    let destination = Destination::new("out", &receiver.url).batch_size(100).concurrency(1);
    let ensue = program(&world, destination.backoff(Backoff::fixed(SECOND / 20))).await;
    publish_pairs(&ensue).await;
    let worker = Worker::start(&ensue);
    until(100, async || status(&ensue, "out").await.done).await;
    worker.stop().await;

    // The batch is followed by three of its keys alone, and those by the breaker's probe.
    let sizes = receiver.requests().into_iter().map(|(_, body)| body.matches("specversion").count());
    assert_eq!(Vec::from_iter(sizes.take(5)), [100, 1, 1, 1, 1]);
    assert_eq!(status(&ensue, "out").await.failures, 3);
}

async fn one_refused_message_of_a_batch_holds_no_other(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"D1\"") { 403 } else { 200 });
    let destination = Destination::new("out", &receiver.url).batch_size(100).concurrency(1).retries(0);
    let ensue = program(&world, destination).await;
    publish(&ensue, &["A1", "B1", "C1", "D1", "E1", "D2", "A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(journal(&ensue).await, ["D: the receiver answered 403 Forbidden"]);
    assert_eq!((status(&ensue, "out").await.done, queue(&ensue, "out").await), (5, [0, 0, 0, 1, 1]));
}

async fn a_key_that_is_still_in_use_is_tried_again(world: World) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::CONFLICT);
    let ensue = program(&world, Destination::new("out", &receiver.url).backoff(Backoff::fixed(HOUR))).await;
    publish(&ensue, &["A1", "A2"]).await;
    pass(&ensue, Duration::ZERO).await;
    assert_eq!(queue(&ensue, "out").await, [0, 0, 1, 1, 0]);
    pass(&ensue, HOUR).await;
    assert_eq!(receiver.ids(), ["A1", "A1", "A2"]);
}

async fn a_gone_resource_journals_only_its_own_message(world: World) {
    for fields in ["/{{ data.stream }}", "?user={{ data.stream }}"] {
        let (world, receiver) = (world.another().await, Receiver::start().await);
        receiver.judge(|body| if body.contains("\"good\"") { 200 } else { 410 });
        let ensue =
            program(&world, Destination::new("out", receiver.url.clone() + fields).concurrency(1)).await;
        publish(&ensue, &["A1", "B1", "C1", "D1", "A2", "good1"]).await;
        ensue.drain().await.unwrap();
        let status = status(&ensue, "out").await;
        assert_eq!((status.paused, status.trouble, status.done), (false, None, 1));
        assert_eq!(queue(&ensue, "out").await, [0, 0, 0, 1, 4]);
    }
}

async fn a_missing_resource_is_retried_for_under_a_minute(world: World) {
    let receiver = Receiver::start().await;
    receiver.answer((StatusCode::NOT_FOUND, [("retry-after", "1800")]));
    receiver.judge(|body| if body.contains("\"A\"") { 404 } else { 409 });
    let ensue =
        program(&world, for_each_stream(&receiver).backoff(Backoff::fixed(HOUR)).concurrency(1)).await;
    publish(&ensue, &["A1", "B1", "C1"]).await;
    pass(&ensue, Duration::ZERO).await;
    assert_eq!(queue(&ensue, "out").await, [0, 0, 3, 0, 0]);

    receiver.judge(|body| if body.contains("\"C\"") { 200 } else { 409 });
    pass(&ensue, SECOND * 58).await;
    assert_eq!((queue(&ensue, "out").await, status(&ensue, "out").await.done), ([0, 0, 0, 0, 2], 1));
}

async fn the_minute_is_counted_over_all_attempts_and_anew_after_a_retry(world: World) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::BAD_GATEWAY);
    receiver.judge(|_| 404);
    let ensue = program(&world, for_each_stream(&receiver).backoff(Backoff::fixed(SECOND * 30))).await;
    publish(&ensue, &["A1"]).await;
    // The hour after the 502 is no part of the minute.
    for (time, failed) in [(Duration::ZERO, 0), (HOUR, 0), (SECOND * 30, 0), (SECOND * 28, 1)] {
        pass(&ensue, time).await;
        assert_eq!(queue(&ensue, "out").await, [0, 0, 1 - failed, 0, failed]);
    }
    ensue.operator().retry(&JournalFilter::observer("out")).await.unwrap();
    for time in [Duration::ZERO, SECOND * 30] {
        pass(&ensue, time).await;
        assert_eq!(queue(&ensue, "out").await, [0, 0, 1, 0, 0]);
    }
}

async fn missing_resources_are_no_outage(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"good\"") { 200 } else { 404 });
    let ensue = program(&world, for_each_stream(&receiver).backoff(Backoff::fixed(HOUR))).await;
    publish_pairs(&ensue).await;
    let worker = Worker::start(&ensue);
    until([0, 0, 50, 50, 0], async || {
        assert_eq!(status(&ensue, "out").await.trouble, None);
        queue(&ensue, "out").await
    })
    .await;
    let published = ensue.publish(note("good1")).await.unwrap();
    ensue.wait_for("out", &published, PATIENCE).await.unwrap();
    worker.stop().await;
}
