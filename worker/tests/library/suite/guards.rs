//! Guards, under deploys and operators' actions. The ledger's tests try each way into the log.

use ensue::{Poller, Schedule};
use futures_util::FutureExt;

use super::support::*;

tests![
    a_guard_runs_before_other_handlers_and_judges_each_event_of_a_publish,
    a_handler_that_becomes_a_guard_loses_its_pause_and_fails_on_a_backlog,
    a_guard_holds_at_once_for_a_program_that_was_already_running,
    a_guard_is_lifted_by_a_deploy_or_by_forgetting_it,
    an_older_release_lifts_a_guard_only_after_a_wait_and_while_its_process_is_away,
    a_guard_is_lifted_when_its_deploy_is_abandoned,
    a_guard_comes_back_when_the_release_that_lifted_it_has_gone,
    a_rollback_waits_only_if_it_weakens_a_guard,
    a_type_that_a_guard_has_dropped_holds_up_no_stream,
    an_older_release_cannot_publish_a_type_that_the_guard_has_gained,
    a_guard_that_allows_unguarded_events_judges_them_afterwards,
    an_import_stops_at_the_line_that_needs_a_guard,
    a_poller_and_a_schedule_wait_with_the_cause,
    a_handler_cannot_slip_an_event_past_a_guard_by_dropping_its_publish,
    a_guard_that_is_declared_wrongly_is_refused,
];

const SHORT_LIVENESS: Duration = Duration::from_millis(1500);

async fn by_sql(world: &World, event_type: &str) -> Result<(), String> {
    let (event_type, data) = (format!("'{event_type}'"), r#"'{"cents": 5}'"#);
    let publish = publish_by_sql(&[("type", &event_type), ("stream", "'A'"), ("data", data)]);
    sqlx::query(publish).execute(&world.pool).await.map(drop).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_unguarded<T: std::fmt::Debug>(outcome: ensue::Result<T>) {
    assert!(matches!(&outcome, Err(Error::Unguarded { guard, .. }) if guard == "solvent"), "{outcome:?}");
}

/// Builds a release whose process counts as live for `SHORT_LIVENESS` after each heartbeat.
async fn short_lived(builder: Builder<Db>, handler: Handler<Db>) -> Ensue<Db> {
    builder.handler(handler).lease(Duration::from_secs(1)).build().await.unwrap()
}

async fn until_guarded(world: &World, is_guarded: bool) {
    until(is_guarded, async || by_sql(world, "paid.in").await.is_err()).await;
}

async fn a_guard_runs_before_other_handlers_and_judges_each_event_of_a_publish(world: World) {
    let mailer = Handler::new("mailer").mode(Mode::Sync).on(async |_: Payment, cx: Context<'_, Db>| {
        cx.state::<Script>()?.begin(cx.meta().id()).await;
        Ok::<_, Failure>(())
    });
    let ensue = world.builder().handler(mailer).handler(solvent().guard()).build().await.unwrap();
    assert_short(ensue.publish_all([paid_out("A", 5).id("early"), paid_in("A", 10)]).await, 5);
    assert_eq!(world.script.begun(), [""; 0]);

    let published = ensue.publish_all([paid_in("A", 10), paid_out("A", 5)]).await.unwrap();
    let order = Vec::from_iter(published.ran.iter().map(|run| &*run.handler));
    assert_eq!(order, ["solvent", "mailer", "solvent", "mailer"]);
    ensue.drain().await.unwrap();
    let figures = status(&ensue, "solvent").await;
    assert_eq!((figures.done, figures.runs, figures.handler.unwrap().inline), (2, 0, 2));
    assert!(ensue.operator().status().await.unwrap().observer("solvent.timers").is_none());
}

async fn a_handler_that_becomes_a_guard_loses_its_pause_and_fails_on_a_backlog(world: World) {
    let old = world.with(solvent()).await;
    old.operator().pause("solvent").await.unwrap();
    old.operator().switch_mode("solvent", Some(Mode::Async)).await.unwrap();
    old.publish(paid_in("A", 10)).await.unwrap();

    let ensue = world.with(solvent().guard()).await;
    let figures = status(&ensue, "solvent").await;
    assert_eq!((figures.paused, figures.handler.unwrap().mode), (false, Mode::Sync));
    let behind = ensue.publish(paid_out("A", 1)).await;
    assert!(matches!(behind, Err(Error::Deferred { reason: DeferralReason::Backlog, .. })), "{behind:?}");
    assert_unguarded(old.publish(paid_out("A", 50)).await);
    ensue.drain().await.unwrap();
    assert_short(ensue.publish(paid_out("A", 11)).await, 1);

    let operator = old.operator();
    for refused in [operator.pause("solvent").await, operator.switch_mode("solvent", Some(Mode::Async)).await]
    {
        assert!(refused.unwrap_err().to_string().starts_with("`solvent` is a guard"));
    }
    let asked = ensue.publish(paid_out("A", 11)).mode_of("solvent", Mode::Async).await;
    assert_eq!(asked.unwrap_err().to_string(), "`solvent` is a guard, so it cannot run async");
    assert_eq!(balance(&ensue, "A").await, 10);
}

async fn a_guard_holds_at_once_for_a_program_that_was_already_running(world: World) {
    let other = world.bare().await;
    other.publish(paid_in("A", 1).id("before")).await.unwrap();
    let _guarded = world.with(solvent().guard()).await;
    assert_unguarded(other.publish(paid_out("A", 5)).await);
    assert_unguarded(other.publish_all([note("A1"), paid_out("A", 5)]).await);

    // The refusal leaves a transaction usable, and spares duplicates, other types and other sequences.
    let mut transaction = other.begin().await.unwrap();
    assert_unguarded(other.publish(paid_out("A", 5)).within(&mut transaction).await);
    let again = other.publish(paid_in("A", 1).id("before")).within(&mut transaction).await.unwrap();
    assert_eq!((again.events[0].duplicate, again.events[0].version), (true, Some(1)));
    other.publish(note("A2")).expected_version(1).within(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    other.publish(paid_out("A", 5)).sequence("other").await.unwrap();
    assert_eq!(ids(&other).await, ["before", "A2"]);
}

async fn a_guard_is_lifted_by_a_deploy_or_by_forgetting_it(world: World) {
    let (guarded, operator) = (world.with(solvent().guard()).await, world.bare().await.operator());
    let refusal = by_sql(&world, "paid.out").await.unwrap_err();
    assert!(
        refusal.contains(if ON_POSTGRES { "`ensue forget solvent`" } else { "`ensue forget NAME`" }),
        "{refusal}"
    );
    by_sql(&world, "paid.outside").await.unwrap();
    let too_soon = operator.forget("solvent").await.unwrap_err().to_string();
    assert!(too_soon.starts_with("a process that has `solvent` is alive"), "{too_soon}");

    assert_eq!(operator.forget("solvent.timers").await.unwrap_err().to_string(), too_soon);

    Worker::start(&guarded).stop().await;
    operator.forget("solvent").await.unwrap();
    by_sql(&world, "paid.out").await.unwrap();
    assert!(operator.status().await.unwrap().observers.is_empty());
    assert_eq!(world.number("SELECT count(*) FROM ensue._observers").await, 0);
    // A process that still has the code never publishes past it.
    until(true, async || guarded.publish(note("A9")).mode_of("solvent.timers", Mode::Async).await.is_err())
        .await;
    assert_short(guarded.publish(paid_out("B", 1)).await, 1);

    world.with(solvent().guard()).await;
    assert!(by_sql(&world, "paid.out").await.is_err());
    world.with(solvent()).await;
    by_sql(&world, "paid.out").await.unwrap();
}

async fn an_older_release_lifts_a_guard_only_after_a_wait_and_while_its_process_is_away(world: World) {
    world.with(solvent()).await;
    let pool = sqlx::pool::PoolOptions::<Db>::new().max_connections(1).connect(&world.url).await.unwrap();
    let guarded = short_lived(Ensue::builder(pool.clone()), solvent().guard()).await;
    // Without its one connection, the guard's process sends no heartbeat.
    let connection = pool.acquire().await.unwrap();
    world.sql("DELETE FROM ensue._processes").await;
    let started = std::time::Instant::now();
    let _older = short_lived(world.builder(), solvent()).await;
    until_guarded(&world, false).await;
    assert!(started.elapsed() >= SHORT_LIVENESS);

    drop(connection);
    until_guarded(&world, true).await;
    drop(guarded);
    until_guarded(&world, false).await;
}

async fn a_guard_is_lifted_when_its_deploy_is_abandoned(world: World) {
    let running = short_lived(world.builder(), solvent()).await;
    let canary = short_lived(world.builder(), solvent().guard()).await;
    assert_unguarded(running.publish(paid_in("A", 1)).await);
    drop(canary);
    until(true, async || running.publish(paid_in("A", 1)).await.is_ok()).await;
}

async fn a_guard_comes_back_when_the_release_that_lifted_it_has_gone(world: World) {
    let _guarded = short_lived(world.builder(), solvent().guard()).await;
    let lifter = short_lived(world.builder(), solvent()).await;
    until_guarded(&world, false).await;
    drop(lifter);
    until_guarded(&world, true).await;
}

async fn a_rollback_waits_only_if_it_weakens_a_guard(world: World) {
    let accept = async |_: Note, _: Context<'_, Db>| Ok::<_, Failure>(());
    let wide = || solvent().on(accept).guard();
    let (lax, narrow) = (|| wide().allow_unguarded(true), || solvent().guard());
    let deploy = async |handler| {
        Worker::start(&world.with(handler).await).stop().await;
        by_sql(&world, Note::TYPE).await.is_err()
    };
    assert!(deploy(wide()).await);
    for weaker in [lax(), narrow()] {
        assert!(!deploy(weaker).await);
        assert!(deploy(wide()).await);
    }
    // The newest release differs only in its lanes, so that each older one weakens it in just one way.
    assert!(deploy(wide().lanes(3)).await);
    for weaker in [lax(), narrow()] {
        assert!(deploy(weaker).await);
    }
}

async fn a_type_that_a_guard_has_dropped_holds_up_no_stream(world: World) {
    let accept = async |_: Note, _: Context<'_, Db>| Ok::<_, Failure>(());
    Worker::start(&world.with(solvent().on(accept).guard()).await).stop().await;
    let ensue = world.with(solvent().guard()).await;
    ensue.publish(note("A1")).await.unwrap();
    ensue.publish(paid_in("A", 1)).await.unwrap();
    ensue.publish_all([note("A2"), paid_out("A", 1)]).await.unwrap();
}

async fn an_older_release_cannot_publish_a_type_that_the_guard_has_gained(world: World) {
    let old = world.with(solvent().guard()).await;
    let refuse = async |_: RecordedEvent, _: Context<'_, Db>| Err("no notes");
    let upcast = Upcast::new(["withdrawn"]).event_type("paid.out");
    let new = world.builder().upcast(upcast).handler(solvent().on_any(["note.*"], refuse).guard());
    let new = new.build().await.unwrap();
    let withdrawn = || NewEvent::new("withdrawn").stream("A").json(r#"{"cents": 5}"#);
    assert_short(new.publish(withdrawn()).await, 5);
    assert!(by_sql(&world, "note.torn").await.is_err());

    let restarted = world.with(solvent().guard()).await;
    for program in [old, restarted] {
        assert_unguarded(program.publish(note("A1")).await);
        assert_unguarded(program.publish(withdrawn()).await);
        program.publish(paid_in("A", 1)).await.unwrap();
    }
}

async fn a_guard_that_allows_unguarded_events_judges_them_afterwards(world: World) {
    let ensue = world.with(solvent().guard().allow_unguarded(true).retries(0)).await;
    assert_short(ensue.publish(paid_out("A", 5)).await, 5);
    by_sql(&world, "paid.out").await.unwrap();
    let elsewhere = world.bare().await.publish(paid_in("B", 5)).await.unwrap();
    assert_eq!(elsewhere.deferred[0].reason, DeferralReason::NotInThisProcess);
    ensue.drain().await.unwrap();
    assert_eq!((status(&ensue, "solvent").await.done, queue(&ensue, "solvent").await), (1, [0, 0, 0, 0, 1]));
    assert!(matches!(ensue.publish(paid_in("A", 5)).await, Err(Error::Deferred { .. })));
}

async fn an_import_stops_at_the_line_that_needs_a_guard(world: World) {
    let line = |event_type: &str, id: usize| format!(r#"{{"type": "{event_type}", "id": "{id}"}}"#);
    let mut lines = Vec::from_iter((1..=150).map(|id| line(if id == 70 { "paid.in" } else { "other" }, id)));
    world.bare().await.import(lines[69].as_bytes()).await.unwrap();

    let ensue = world.with(solvent().guard()).await;
    lines.extend([String::new(), line("paid.out", 151), line("other", 152), line("paid.in", 153)]);
    let error = ensue.import(lines.join("\n").as_bytes()).await.unwrap_err();
    assert!(matches!(error, Error::Import { line: 152, stored: 149, duplicates: 1, .. }), "{error}");
    assert!(error.to_string().contains("`paid.out` must pass the guard `solvent`"), "{error}");
    assert_eq!(ids(&ensue).await.len(), 150);
}

async fn a_poller_and_a_schedule_wait_with_the_cause(world: World) {
    world.sql("CREATE TABLE paid (id bigint PRIMARY KEY, updated_at timestamp); INSERT INTO paid VALUES (1, '2020-01-01 00:00:00')").await;
    let everything =
        Handler::new("solvent").on_any(["paid.*"], async |_: RecordedEvent, _: Context<'_, Db>| Err("no"));
    let ensue = world
        .builder()
        .handler(everything.guard())
        .poller(Poller::new("paid").start(Start::Beginning))
        .schedule(Schedule::new("rent", "* * * * *", NewEvent::new("paid.out")));
    let ensue = ensue.build().await.unwrap();
    ensue.advance(MINUTE).await.unwrap();
    let _worker = Worker::start(&ensue);
    until(2, async || {
        let concerns = ensue.operator().status().await.unwrap().concerns();
        concerns.iter().filter(|one| one.text.contains("must pass the guard `solvent`")).count()
    })
    .await;
    assert_unguarded(ensue.operator().fire_schedule("rent").await);
    assert_eq!(ids(&ensue).await, [""; 0]);
}

async fn a_handler_cannot_slip_an_event_past_a_guard_by_dropping_its_publish(world: World) {
    async fn impatient(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.db().await?;
        // On a busy machine the database may answer within the first poll, and that publish is not dropped midway.
        let is_dropped = |_| cx.publish(paid_out("account", 5)).into_future().now_or_never().is_none();
        assert!((0..100).any(is_dropped));
        Ok(())
    }
    let program = world.builder().handler(solvent().guard()).handler(Handler::new("impatient").on(impatient));
    let ensue = program.build().await.unwrap();
    let error = ensue.publish(note("A1")).mode(Mode::Sync).await.unwrap_err().to_string();
    assert!(error.contains("gave up midway on publishing a guarded event"), "{error}");
    assert_eq!(ids(&ensue).await, [""; 0]);
}

async fn a_guard_that_is_declared_wrongly_is_refused(world: World) {
    for (handler, cause) in [
        (solvent().guard().mode(Mode::Async), "a guard always runs inline"),
        (solvent().allow_unguarded(true), "it is not a guard"),
        (
            solvent().guard().key(|event| event.meta.source().to_owned()),
            "it cannot be a guard: it orders by a key",
        ),
    ] {
        let error = world.builder().handler(handler).build().await.err().unwrap().to_string();
        assert!(error.starts_with(&format!("handler `solvent`: {cause}")), "{error}");
    }
}
