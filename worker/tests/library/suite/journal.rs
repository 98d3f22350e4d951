use ensue::{Destination, model::Operation};

use super::support::*;

tests![
    messages_are_grouped_by_cause_and_retried_by_group,
    an_operation_shows_its_progress_through_restarts,
    a_discard_can_spare_what_failed_after_the_count,
    a_retrying_message_can_be_run_now,
    an_edit_is_retried_and_the_original_is_kept,
    of_two_edits_at_once_only_one_wins,
    the_counts_follow_every_change_and_leave_nothing_behind,
    a_message_that_was_only_put_off_can_be_listed_and_run_now,
];

fn figures(operation: Operation) -> (u64, u64, u64, bool) {
    (operation.total, operation.done, operation.failed_again, operation.is_finished())
}

async fn messages_are_grouped_by_cause_and_retried_by_group(world: World) {
    let ensue = world.with(recorder()).await;
    ["A1", "B22", "C333"].iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B22", "C333"]).await;
    ensue.publish(note("D1").json("7")).await.unwrap();
    ensue.drain().await.unwrap();

    let operator = ensue.operator();
    let causes = operator.causes(&JournalFilter::default(), 10).await.unwrap();
    let groups: Vec<_> = causes.iter().map(|cause| (cause.count, cause.class)).collect();
    assert_eq!(
        (groups, &*causes[0].cause),
        (vec![(3, FailureClass::Error), (1, FailureClass::Decode)], "# is told to fail")
    );
    assert!(causes[0].first <= causes[0].last);

    ["A1", "B22", "C333"].iter().for_each(|id| world.script.fix(id));
    assert_eq!(operator.retry(&causes[0].filter()).await.unwrap().total, 3);
    ensue.drain().await.unwrap();
    assert_eq!(operator.causes(&JournalFilter::default(), 10).await.unwrap(), causes[1..]);
}

async fn an_operation_shows_its_progress_through_restarts(world: World) {
    let ensue = world.with(recorder()).await;
    ["A1", "B1", "C1"].iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B1", "C1"]).await;
    ensue.drain().await.unwrap();
    ["A1", "B1"].iter().for_each(|id| world.script.fix(id));
    let retry = ensue.operator().by("Ada").retry(&JournalFilter::observer("recorder")).await.unwrap();
    assert_eq!(figures(retry.clone()), (3, 0, 0, false));

    let restarted = world.with(recorder()).await;
    let operator = restarted.operator();
    restarted.drain().await.unwrap();
    assert_eq!(figures(operator.operation(retry.id).await.unwrap()), (3, 2, 1, true));

    operator.discard(&JournalFilter::default()).await.unwrap();
    restarted.drain().await.unwrap();
    let latest = operator.operations(10).await.unwrap();
    assert_eq!(latest[1].by, "Ada");
    assert_eq!(Vec::from_iter(latest.into_iter().map(figures)), [(1, 1, 0, true), (3, 2, 1, true)]);
}

async fn a_discard_can_spare_what_failed_after_the_count(world: World) {
    let ensue = world.with(recorder()).await;
    let (operator, all) = (ensue.operator(), JournalFilter::default());
    ["A1", "B1"].iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    let counted = operator.causes(&all, 10).await.unwrap()[0].last;
    publish(&ensue, &["B1"]).await;
    ensue.drain().await.unwrap();

    operator.discard(&all.clone().failed_until(counted)).await.unwrap();
    ensue.drain().await.unwrap();
    let left = operator.failed(&all, None, 10).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|message| message.key.as_deref())), [Some("B")]);
    assert_eq!(operator.status().await.unwrap().observers[0].waiting_since, None);
}

async fn a_retrying_message_can_be_run_now(world: World) {
    let ensue = world.with(recorder().retries(5).backoff(Backoff::fixed(HOUR))).await;
    ["A1", "B1"].iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B1"]).await;
    ensue.drain().await.unwrap();
    let (operator, only_a) = (ensue.operator(), JournalFilter::default().key("A"));
    let waiting = operator.retrying(&only_a, None, 10).await.unwrap().remove(0);
    assert!(waiting.due_at.unwrap() > waiting.attempts[0].at + HOUR / 2);
    assert!(operator.status().await.unwrap().observers[0].waiting_since.unwrap() <= waiting.attempts[0].at);

    ["A1", "B1"].iter().for_each(|id| world.script.fix(id));
    assert_eq!(operator.retry_now(&JournalFilter::message(waiting.id)).await.unwrap(), 1);
    ensue.drain().await.unwrap();
    assert_eq!(
        (world.effects().await, queue(&ensue, "recorder").await),
        (vec!["A1".to_owned()], [0, 0, 1, 0, 0])
    );
}

/// The receiver refuses a total that is not a number, and one such message is in the journal.
async fn refused(world: &World) -> (Ensue<Db>, Receiver, i64) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"total\":\"") { 422 } else { 200 });
    let destination = Destination::new("out", &receiver.url).events(["*"]);
    let ensue = world.builder().destination(destination).reducer(fallible(world)).build().await.unwrap();
    ensue.publish(NewEvent::new("paid").stream("A").json(r#"{"total":"12"}"#)).await.unwrap();
    ensue.drain().await.unwrap();
    let id = ensue.operator().failed(&JournalFilter::default(), None, 1).await.unwrap()[0].id;
    (ensue, receiver, id)
}

async fn an_edit_is_retried_and_the_original_is_kept(world: World) {
    let (ensue, receiver, id) = refused(&world).await;
    let operator = ensue.operator().by("Ada");
    assert!(matches!(operator.edit_and_retry(id, 0, "{oops").await, Err(Error::InvalidEvent(_))));
    operator.edit_and_retry(id, 0, r#"{"total":"twelve"}"#).await.unwrap();
    ensue.drain().await.unwrap();
    let message = operator.message(id).await.unwrap();
    let edit = message.edit.unwrap();
    assert_eq!(
        (&*message.data.unwrap(), &*edit.data, &*edit.by),
        (r#"{"total":"12"}"#, r#"{"total":"twelve"}"#, "Ada")
    );

    assert!(
        operator.edit_and_retry(id, 0, "{}").await.unwrap_err().to_string().contains("since you read it")
    );
    operator.edit_and_retry(id, 1, r#"{"total":12.0}"#).await.unwrap();
    ensue.drain().await.unwrap();
    assert!(receiver.requests()[2].1.ends_with(r#""data":{"total":12.0}}"#));
    assert_eq!(ensue.read(..).await.unwrap()[0].json(), Some(r#"{"total":"12"}"#));

    world.script.fail("B1");
    publish(&ensue, &["B1"]).await;
    ensue.drain().await.unwrap();
    let of_reducer = operator.failed(&JournalFilter::observer("counts"), None, 1).await.unwrap()[0].id;
    assert!(
        operator
            .edit_and_retry(of_reducer, 0, "{}")
            .await
            .unwrap_err()
            .to_string()
            .contains("fix the reducer")
    );
}

async fn of_two_edits_at_once_only_one_wins(world: World) {
    let (ensue, receiver, id) = refused(&world).await;
    let (operator, other) = (ensue.operator(), world.bare().await.operator());
    let (first, second) = tokio::join!(operator.edit_and_retry(id, 0, "1"), other.edit_and_retry(id, 0, "2"));
    assert!(first.is_ok() != second.is_ok(), "{first:?} {second:?}");
    ensue.drain().await.unwrap();
    let winner = if first.is_ok() { "\"data\":1}" } else { "\"data\":2}" };
    assert!(receiver.requests().len() == 2 && receiver.requests()[1].1.ends_with(winner));
}

async fn the_counts_follow_every_change_and_leave_nothing_behind(world: World) {
    let ensue = world.with(recorder()).await;
    let (operator, all) = (ensue.operator(), JournalFilter::default());
    let causes = async || {
        let causes = operator.causes(&all, 10).await.unwrap();
        Vec::from_iter(causes.into_iter().map(|cause| (cause.cause, cause.count)))
    };
    ["A1", "B1", "C"].into_iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "A2", "B1", "C"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(queue(&ensue, "recorder").await, [0, 0, 0, 1, 3]);
    assert_eq!(causes().await, [("# is told to fail".into(), 2), ("C is told to fail".into(), 1)]);

    world.script.fix("A1");
    operator.retry(&all).await.unwrap();
    assert_eq!((queue(&ensue, "recorder").await, causes().await), ([3, 0, 0, 1, 0], vec![]));
    ensue.drain().await.unwrap();
    assert_eq!(causes().await, [("# is told to fail".into(), 1), ("C is told to fail".into(), 1)]);

    operator.discard(&all).await.unwrap();
    let worker = Worker::start(&ensue);
    until(0, async || world.number("SELECT count(*) FROM ensue._counts").await).await;
    worker.stop().await;
}

async fn a_message_that_was_only_put_off_can_be_listed_and_run_now(world: World) {
    let handler =
        Handler::new("patient").on(async |_: Note, _: Context<'_, Db>| Err::<(), _>(Failure::later(HOUR)));
    let ensue = world.with(handler).await;
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    let (operator, all) = (ensue.operator(), JournalFilter::default());
    assert_eq!(operator.retrying(&all, None, 10).await.unwrap()[0].event_id, "A1");
    assert_eq!(operator.retry_now(&all).await.unwrap(), 1);
}
