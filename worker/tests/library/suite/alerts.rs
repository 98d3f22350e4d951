//! When alerts are raised and resolved, and how they are written. The tests move the database's clock, and so go by the
//! real thresholds.

use axum::http::StatusCode;
use ensue::{
    AlertFormat, Alerting, Destination, Inbound, Thresholds,
    model::{Alert, ConcernCause},
};
use serde_json::{Value, json};

use super::support::*;

tests![
    a_failed_message_is_raised_once_and_resolved_once,
    a_fault_that_comes_back_soon_stays_one_alert,
    a_pause_is_no_fault_and_each_name_has_its_thresholds,
    a_silenced_fault_is_raised_only_when_the_silence_ends,
    refusals_resolve_within_a_minute_of_the_last,
    an_outage_and_its_backlog_are_one_alert_and_a_stop_after_lag_is_another,
    a_bare_dashboard_leaves_the_settings_alone,
    a_process_without_a_worker_reports_that_none_is_alive,
    each_format_says_that_an_alert_is_raised_and_resolved,
    the_heartbeat_is_called_only_while_a_worker_is_alive,
];

/// A short threshold of any name makes the checks frequent, so this gives one to a handler that never has a fault.
fn program(world: &World, alerting: Alerting) -> Builder<Db> {
    let quick = Thresholds::new().after(Duration::ZERO).enabled(false);
    let idle = Handler::new("idle")
        .on_any(["never"], async |_: RecordedEvent, _: Context<'_, Db>| Ok::<_, Failure>(()));
    world.builder().handler(recorder()).handler(idle).alerting(alerting.thresholds_of("idle", quick))
}

/// Waits for a check that has begun after this call, and has ended.
async fn check(world: &World) {
    for _ in 0..3 {
        let before = world.number("SELECT checked_at FROM ensue._alerting").await;
        until(true, async || world.number("SELECT checked_at FROM ensue._alerting").await > before).await;
    }
}

async fn check_after(world: &World, ensue: &Ensue<Db>, seconds: u64) {
    check(world).await;
    ensue.advance(Duration::from_secs(seconds)).await.unwrap();
    check(world).await;
}

/// Each event of the alerts, as the last word of its type and its cause.
async fn reported(ensue: &Ensue<Db>) -> Vec<String> {
    let describe = |event: RecordedEvent| {
        let cause = event.decode::<Value>().unwrap()["cause"].as_str().unwrap().to_owned();
        format!("{} {cause}", event.meta.event_type().strip_prefix("ensue.alert.").unwrap())
    };
    ensue.read(..).sequence("alerts").await.unwrap().into_iter().map(describe).collect()
}

async fn alerts(ensue: &Ensue<Db>) -> Vec<Alert> {
    ensue.operator().alerts(None, None, 100).await.unwrap()
}

async fn fail(world: &World, ensue: &Ensue<Db>, id: &str) {
    world.script.fail(id);
    publish(ensue, &[id]).await;
    until(1, async || status(ensue, "recorder").await.failed).await;
}

async fn discard(ensue: &Ensue<Db>) {
    ensue.operator().discard(&JournalFilter::observer("recorder")).await.unwrap();
    until(0, async || status(ensue, "recorder").await.failed).await;
}

async fn a_failed_message_is_raised_once_and_resolved_once(world: World) {
    let ensue =
        program(&world, Alerting::new().dashboard_url("https://ops.example/ensue/")).build().await.unwrap();
    let workers = [(); 3].map(|()| Worker::start(&ensue));
    fail(&world, &ensue, "a1").await;
    check_after(&world, &ensue, 10).await;
    until(["raised failed"], async || reported(&ensue).await).await;
    check_after(&world, &ensue, 3600).await;
    assert_eq!(ensue.operator().status().await.unwrap().alerts.open, 1);

    discard(&ensue).await;
    check_after(&world, &ensue, 30).await;
    until(["raised failed", "resolved failed"], async || reported(&ensue).await).await;
    for worker in workers {
        worker.stop().await;
    }
    let events = ensue.read(..).sequence("alerts").await.unwrap();
    let (data, [alert]) =
        (events[0].decode::<Value>().unwrap(), <[Alert; 1]>::try_from(alerts(&ensue).await).unwrap());
    assert_eq!(events[0].meta.stream(), events[1].meta.stream());
    assert_eq!((&data["id"], &data["text"]), (&json!(alert.id), &json!("recorder has 1 failed message.")));
    assert_eq!(data["link"], "https://ops.example/ensue/failed?observer=recorder");
    assert!(alert.resolved_at > Some(alert.raised_at));
}

async fn a_fault_that_comes_back_soon_stays_one_alert(world: World) {
    let thresholds = Thresholds::new().after(HOUR).resolve_after(HOUR);
    let ensue = program(&world, Alerting::new().thresholds(thresholds)).build().await.unwrap();
    let worker = Worker::start(&ensue);
    for (id, failed_for, clear_for, expected) in [
        ("a1", 3000, 0, 0),
        ("a2", 3000, 0, 0),
        ("a3", 3600, 3000, 1),
        ("a4", 0, 3000, 1),
        ("a5", 0, 3600, 2),
    ] {
        fail(&world, &ensue, id).await;
        check_after(&world, &ensue, failed_for).await;
        discard(&ensue).await;
        check_after(&world, &ensue, clear_for).await;
        assert_eq!(reported(&ensue).await.len(), expected, "{id}");
    }
    worker.stop().await;
}

async fn a_pause_is_no_fault_and_each_name_has_its_thresholds(world: World) {
    let alerting = Alerting::new().thresholds_of("recorder", Thresholds::new().lag(24 * HOUR));
    let ensue = program(&world, alerting).build().await.unwrap();
    let (worker, operator) = (Worker::start(&ensue), ensue.operator());
    operator.pause("recorder").await.unwrap();
    world.script.stall("a1");
    publish(&ensue, &["a1"]).await;
    for _ in 0..2 {
        check_after(&world, &ensue, 3600).await;
    }
    let concerns = operator.status().await.unwrap().concerns();
    assert_eq!(
        Vec::from_iter(concerns.iter().map(|one| (one.cause, one.is_fault))),
        [(ConcernCause::Paused, false)]
    );

    operator.resume("recorder").await.unwrap();
    check_after(&world, &ensue, 3600).await;
    assert_eq!((operator.status().await.unwrap().concerns(), reported(&ensue).await), (vec![], vec![]));
    for seconds in [24 * 3600, 30] {
        check_after(&world, &ensue, seconds).await;
    }
    assert_eq!(reported(&ensue).await, ["raised behind"]);
    world.script.release("a1");
    worker.stop().await;
}

async fn a_silenced_fault_is_raised_only_when_the_silence_ends(world: World) {
    let ensue = program(&world, Alerting::new()).build().await.unwrap();
    let (worker, operator) = (Worker::start(&ensue), ensue.operator());
    fail(&world, &ensue, "a1").await;
    check_after(&world, &ensue, 10).await;
    let id = alerts(&ensue).await[0].id;
    assert!(operator.silence_alert(id, HOUR).await.unwrap().silenced_until.is_some());
    discard(&ensue).await;
    check_after(&world, &ensue, 30).await;

    fail(&world, &ensue, "a2").await;
    check_after(&world, &ensue, 3000).await;
    assert_eq!(reported(&ensue).await, ["raised failed", "resolved failed"]);
    check_after(&world, &ensue, 600).await;
    assert_eq!(reported(&ensue).await, ["raised failed", "resolved failed", "raised failed"]);
    assert!(operator.unsilence_alert(id).await.unwrap_err().to_string().contains("is not silenced"));
    assert!(matches!(operator.silence_alert(999, HOUR).await, Err(Error::NotFound(_))));
    worker.stop().await;
}

async fn refusals_resolve_within_a_minute_of_the_last(world: World) {
    let alerting = Alerting::new().thresholds_of("in", Thresholds::new().after(Duration::ZERO));
    let ensue = program(&world, alerting).inbound(Inbound::http("in").token("sesame")).build().await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.inbox().receive("in", &Default::default(), b"{}").await.unwrap_err();
    until(["raised refused"], async || reported(&ensue).await).await;
    for seconds in [20, 30] {
        check_after(&world, &ensue, seconds).await;
    }
    assert_eq!(reported(&ensue).await, ["raised refused", "resolved refused"]);
    worker.stop().await;
}

async fn an_outage_and_its_backlog_are_one_alert_and_a_stop_after_lag_is_another(world: World) {
    let (receiver, listen) = Receiver::not_yet_listening();
    // After three quick attempts the breaker is open, and no retry is due within this test.
    let backoff = Backoff::list([Duration::ZERO, Duration::ZERO, 1000 * HOUR, 1000 * HOUR, 1000 * HOUR]);
    let billing = Destination::new("billing", &receiver.url).events(["paid"]).backoff(backoff);
    let ensue = program(&world, Alerting::new()).destination(billing).build().await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.publish(NewEvent::new("paid")).await.unwrap();
    until(true, async || status(&ensue, "billing").await.trouble.is_some()).await;
    check_after(&world, &ensue, 3600).await;
    assert_eq!(reported(&ensue).await, ["raised trouble"]);

    // A worker that takes over knows nothing of the outage, and shows only the lag.
    worker.stop().await;
    let worker = Worker::start(&ensue);
    until(true, async || !concerns(&ensue, ConcernCause::Behind).await.is_empty()).await;
    check_after(&world, &ensue, 3600).await;
    assert_eq!(reported(&ensue).await, ["raised trouble"]);

    listen();
    ensue.operator().retry_now(&JournalFilter::observer("billing")).await.unwrap();
    until(1, async || status(&ensue, "billing").await.done).await;
    check_after(&world, &ensue, 30).await;
    assert_eq!(reported(&ensue).await, ["raised trouble", "resolved trouble"]);

    receiver.answer((StatusCode::BAD_GATEWAY, "busy"));
    receiver.answer((StatusCode::BAD_GATEWAY, "busy"));
    receiver.answer((StatusCode::BAD_GATEWAY, "busy"));
    ensue.publish(NewEvent::new("paid")).await.unwrap();
    until(6, async || status(&ensue, "billing").await.failures).await;
    for seconds in [120, 30] {
        check_after(&world, &ensue, seconds).await;
    }
    receiver.answer(StatusCode::GONE);
    ensue.operator().retry_now(&JournalFilter::observer("billing")).await.unwrap();
    until(true, async || status(&ensue, "billing").await.paused).await;
    check_after(&world, &ensue, 30).await;
    assert_eq!(reported(&ensue).await[2..], ["raised behind", "raised paused_by_receiver"]);
    worker.stop().await;
}

async fn a_bare_dashboard_leaves_the_settings_alone(world: World) {
    let ensue = program(&world, Alerting::new().dashboard_url("http://ops.example")).build().await.unwrap();
    let worker = Worker::start(&ensue);
    check(&world).await;
    let bare = world.builder().alerting(Alerting::new().served_at("http://laptop")).build().await.unwrap();
    let watcher = tokio::spawn(bare.watch_until(std::future::pending::<()>()));
    until(1, async || world.number("SELECT count(served_at) FROM ensue._alerting").await).await;

    bare.operator().test_alert().await.unwrap();
    assert_eq!(
        ensue.read(..).sequence("alerts").await.unwrap()[0].decode::<Value>().unwrap()["link"],
        "http://ops.example/alerts"
    );
    assert!(world.texts("SELECT thresholds FROM ensue._alerting").await[0].contains("idle"));
    worker.stop().await;
    watcher.abort();
}

async fn a_process_without_a_worker_reports_that_none_is_alive(world: World) {
    let receiver = Receiver::start().await;
    let builder = program(&world, Alerting::new());
    let ensue = builder
        .alert_receiver(Destination::new("oncall", &receiver.url), AlertFormat::CloudEvent)
        .build()
        .await
        .unwrap();
    let watcher = tokio::spawn(ensue.watch_until(std::future::pending::<()>()));
    publish(&ensue, &["a1"]).await;
    for seconds in [120, 30] {
        check_after(&world, &ensue, seconds).await;
    }
    until(1, async || receiver.bodies().len()).await;
    assert_eq!(ensue.operator().status().await.unwrap().workers, 0);

    let worker = Worker::start(&ensue);
    until(1, async || status(&ensue, "recorder").await.done).await;
    check_after(&world, &ensue, 30).await;
    until(2, async || receiver.bodies().len()).await;
    assert_eq!(reported(&ensue).await, ["raised no_worker", "resolved no_worker"]);
    worker.stop().await;
    watcher.abort();
}

async fn each_format_says_that_an_alert_is_raised_and_resolved(world: World) {
    let (slack, ntfy, pager) = (Receiver::start().await, Receiver::start().await, Receiver::start().await);
    let ensue = program(&world, Alerting::new().dashboard_url("http://ops.example"))
        .alert_receiver(Destination::new("slack", &slack.url), AlertFormat::Slack)
        .alert_receiver(Destination::new("ntfy", &ntfy.url).header("priority", "5"), AlertFormat::Ntfy)
        .alert_receiver(
            Destination::new("pager", &pager.url),
            AlertFormat::PagerDuty { routing_key: "R0UT1NG".to_owned() },
        );
    let ensue = ensue.build().await.unwrap();
    let worker = Worker::start(&ensue);
    check(&world).await;
    ensue.operator().by("\"Zoë\" <!channel> & co").test_alert().await.unwrap();
    check_after(&world, &ensue, 30).await;
    until([2; 3], async || [&slack, &ntfy, &pager].map(|receiver| receiver.bodies().len())).await;
    worker.stop().await;

    let parsed = |receiver: &Receiver| {
        Vec::from_iter(receiver.bodies().iter().map(|body| body.parse::<Value>().unwrap()))
    };
    let escaped = r#"This is a test. Sender: "Zoë" &lt;!channel&gt; &amp; co."#;
    assert_eq!(
        parsed(&slack)[0]["text"],
        format!(":rotating_light: *Alert:* {escaped} <http://ops.example/alerts|See the alerts>")
    );
    assert_eq!(parsed(&slack)[1]["text"], format!(":white_check_mark: *Resolved.* It was: {escaped}"));

    let text = r#"This is a test. Sender: "Zoë" <!channel> & co."#;
    assert_eq!(ntfy.bodies(), [text, &format!("It was: {text}")]);
    let headers = Vec::from_iter(ntfy.requests().into_iter().map(|(headers, _)| headers));
    assert_eq!([&headers[0]["title"], &headers[1]["title"]], ["Alert: ensue", "Resolved: ensue"]);
    assert_eq!([&headers[0]["priority"], &headers[0]["click"]], ["5", "http://ops.example/alerts"]);

    let [raised, resolved] = <[Value; 2]>::try_from(parsed(&pager)).unwrap();
    assert_eq!(
        [&raised["event_action"], &resolved["event_action"], &resolved["routing_key"]],
        ["trigger", "resolve", "R0UT1NG"]
    );
    assert_eq!([&raised["payload"]["summary"], &raised["payload"]["severity"]], [text, "info"]);
    assert_eq!(raised["links"][0]["href"], "http://ops.example/alerts");
    assert!(raised["dedup_key"].is_string() && raised["dedup_key"] == resolved["dedup_key"]);
}

async fn the_heartbeat_is_called_only_while_a_worker_is_alive(world: World) {
    let (listener, calls) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), tokio::sync::watch::Sender::new(0));
    let (url, counter) = (format!("http://{}/ping", listener.local_addr().unwrap()), calls.clone());
    let router = axum::Router::new()
        .route("/ping", axum::routing::get(async move || counter.send_modify(|count| *count += 1)));
    tokio::spawn(axum::serve(listener, router).into_future());
    let alerting = Alerting::new().heartbeat(url).heartbeat_every(Duration::from_millis(50));
    let ensue = program(&world, alerting).build().await.unwrap();

    let watcher = tokio::spawn(ensue.watch_until(std::future::pending::<()>()));
    check(&world).await;
    assert_eq!(*calls.borrow(), 0);
    let worker = Worker::start(&ensue);
    until(true, async || *calls.borrow() >= 3).await;
    worker.stop().await;
    watcher.abort();
}
