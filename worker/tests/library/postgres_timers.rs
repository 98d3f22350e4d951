//! Timers beside an application's open transactions.

use super::suite::support::*;

tests![
    an_open_transaction_delays_only_the_timers_that_it_has_locked,
    a_cancel_that_commits_while_a_firing_waits_for_its_stream_wins,
    a_timer_waits_for_an_uncommitted_event_with_its_id,
    timers_need_their_triggers
];

async fn an_open_transaction_delays_only_the_timers_that_it_has_locked(world: World) {
    let ensue = world.bare().await;
    publish(&ensue, &["Old0"]).await;
    for (name, minutes) in [
        ("Cancelling1", 1),
        ("Old1", 1),
        ("New1", 1),
        ("Free1", 2),
        ("Cancelling2", 3),
        ("Old2", 3),
        ("New2", 3),
        ("Free2", 4),
    ] {
        ensue.publish(note(name)).after(MINUTE * minutes).timer(name).await.unwrap();
    }
    let mut transaction = begin_read_committed(&ensue).await;
    assert!(ensue.cancel("Cancelling1").within(&mut transaction).await.unwrap());
    ensue.publish_all([note("Old9"), note("New9")]).within(&mut transaction).await.unwrap();

    ensue.advance(HOUR).await.unwrap();
    let _worker = Worker::start(&ensue);
    until(["Old0", "Free1", "Free2"], async || ids(&ensue).await).await;
    until_overdue(
        &ensue,
        "an open transaction has locked it or its stream, or the workers are still firing a backlog.",
    )
    .await;
    for timer in &timers(&ensue).await[..2] {
        let refusal = ensue.operator().fire_timer(timer.id).await.unwrap_err().to_string();
        assert!(refusal.starts_with("an open transaction has locked the timer"), "{refusal}");
    }

    assert!(ensue.cancel("Old1").within(&mut transaction).await.unwrap());
    transaction.rollback().await.unwrap();
    ensue.drain().await.unwrap();
    for stream in ["Cancelling", "Old", "New"] {
        let found =
            ensue.read_stream(stream, ..).await.unwrap().into_iter().map(|event| event.meta.id().to_owned());
        assert!(Vec::from_iter(found).ends_with(&[format!("{stream}1"), format!("{stream}2")]), "{stream}");
    }
}

async fn a_timer_waits_for_an_uncommitted_event_with_its_id(world: World) {
    let ensue = world.bare().await;
    ensue.publish_all(["A1", "B1", "C1", "D1"].map(note)).after(MINUTE).await.unwrap();
    let mut transaction = begin_read_committed(&ensue).await;
    ensue.publish(NewEvent::new("other").id("B1")).within(&mut transaction).await.unwrap();
    ensue.advance(HOUR).await.unwrap();
    let _worker = Worker::start(&ensue);
    until(["A1", "C1", "D1"], async || ids(&ensue).await).await;
    transaction.rollback().await.unwrap();
    until(["A1", "C1", "D1", "B1"], async || ids(&ensue).await).await;
}

async fn a_cancel_that_commits_while_a_firing_waits_for_its_stream_wins(world: World) {
    let nag = ensue::TimerRule::new("nag", HOUR, "nag").events(["x", "nag"]).cancel(["done"]);
    let ensue = world.builder().timer(nag).build().await.unwrap();
    let _worker = Worker::start(&ensue);
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";
    for stream in ["A", "B", "C"] {
        publish_json(&ensue, &[("x", stream, "0")]).await;
        until(1, async || timers(&ensue).await.len()).await;
        let mut transaction = begin_read_committed(&ensue).await;
        ensue.publish(NewEvent::new("done").stream(stream)).within(&mut transaction).await.unwrap();
        ensue.advance(HOUR * 2).await.unwrap();
        until(true, async || world.number(waiting).await > 0).await;
        transaction.commit().await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!((ensue.read_stream(stream, ..).await.unwrap().len(), timers(&ensue).await), (2, vec![]));
    }
}

async fn timers_need_their_triggers(world: World) {
    world.bare().await;
    let sql = "SET LOCAL session_replication_role = replica; SELECT ensue.schedule('a', after => '1 hour')";
    let refusal = sqlx::raw_sql(sql).execute(&world.pool).await.unwrap_err().to_string();
    assert!(refusal.contains("session_replication_role is replica"), "{refusal}");
}
