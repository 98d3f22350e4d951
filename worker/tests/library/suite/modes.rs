use std::sync::Arc;

use parking_lot::Mutex;

use super::support::*;

tests![
    a_switch_moves_the_handler_into_the_publishers_transaction_and_out,
    the_call_wins_over_the_switch_and_the_switch_over_the_default,
    a_switch_reaches_other_processes_and_survives_a_restart,
    a_failing_sync_handler_undoes_the_whole_publish_and_no_more,
    a_sync_handlers_panic_or_timeout_is_the_publishers_error,
    follow_ups_are_handled_in_the_order_that_they_were_published,
    sync_handlers_that_loop_stop_at_a_stated_depth,
    an_async_handlers_follow_up_runs_its_sync_handlers_with_it,
    a_backlog_defers_to_the_worker_in_order,
    each_other_reason_for_a_deferral_is_given,
    a_busy_stream_goes_inline_after_a_switch,
    a_handler_with_its_own_key_cannot_be_sync_and_says_why,
    each_run_has_a_span_with_its_ids,
    wait_for_tells_handled_from_stored,
];

async fn effects_within(transaction: &mut sqlx::Transaction<'_, Db>) -> Vec<String> {
    sqlx::query_scalar("SELECT id FROM effects ORDER BY n").fetch_all(&mut **transaction).await.unwrap()
}

async fn a_switch_moves_the_handler_into_the_publishers_transaction_and_out(world: World) {
    let ensue = world.with(recorder()).await;
    world.script.fail("F1");

    ensue.operator().switch_mode("recorder", Some(Mode::Sync)).await.unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    ensue.publish(note("A1")).within(&mut transaction).await.unwrap();
    assert_eq!(effects_within(&mut transaction).await, ["A1"]);
    assert_eq!(world.effect_count().await, 0);
    let failure = ensue.publish(note("F1")).within(&mut transaction).await.unwrap_err();
    assert_eq!(
        failure.to_string(),
        "handler `recorder` failed, so the event was not published: F1 is told to fail"
    );
    transaction.commit().await.unwrap();

    ensue.operator().switch_mode("recorder", Some(Mode::Async)).await.unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    ensue.publish_all([note("A2"), note("F1")]).within(&mut transaction).await.unwrap();
    assert_eq!(effects_within(&mut transaction).await, ["A1"]);
    transaction.commit().await.unwrap();

    ensue.drain().await.unwrap();
    assert_eq!(world.texts("SELECT id || ' ' || how FROM effects ORDER BY n").await, ["A1 sync", "A2 async"]);
    let status = status(&ensue, "recorder").await;
    assert_eq!((status.done, status.handler.unwrap().inline, status.failed), (2, 1, 1));
}

async fn the_call_wins_over_the_switch_and_the_switch_over_the_default(world: World) {
    let ensue = world.with(recorder().mode(Mode::Sync)).await;
    let operator = ensue.operator().by("night shift");
    let runs_inline = async |publish: ensue::Publish<'_, Db>| !publish.await.unwrap().ran.is_empty();

    assert!(runs_inline(ensue.publish(note("A1"))).await);
    assert!(!runs_inline(ensue.publish(note("B1")).mode(Mode::Async)).await);

    operator.switch_mode("recorder", Some(Mode::Async)).await.unwrap();
    assert!(!runs_inline(ensue.publish(note("C1"))).await);
    assert!(runs_inline(ensue.publish(note("D1")).mode(Mode::Sync)).await);
    assert!(runs_inline(ensue.publish(note("E1")).mode(Mode::Async).mode_of("recorder", Mode::Sync)).await);
    let handler = status(&ensue, "recorder").await.handler.unwrap();
    assert_eq!(
        (handler.mode, handler.declared, &*handler.switch.unwrap().by),
        (Mode::Async, Mode::Sync, "night shift")
    );

    operator.switch_mode("recorder", None).await.unwrap();
    assert!(runs_inline(ensue.publish(note("F1"))).await);
    let misspelt = ensue.publish(note("G1")).mode_of("recoder", Mode::Sync).await.unwrap_err();
    assert_eq!(misspelt.to_string(), "nothing is registered as `recoder`; did you mean `recorder`?");
}

async fn a_switch_reaches_other_processes_and_survives_a_restart(world: World) {
    let (here, there) = (world.with(recorder()).await, world.with(recorder()).await);
    let runs_inline = async |ensue: &Ensue<Db>| {
        let note = Note { stream: uuid::Uuid::now_v7().to_string() };
        !ensue.publish(note).await.unwrap().ran.is_empty()
    };
    assert!(!runs_inline(&there).await);

    here.operator().switch_mode("recorder", Some(Mode::Sync)).await.unwrap();
    let switched = std::time::Instant::now();
    // However slow the machine, a publish that begins after the second is up must see it.
    while let (began, false) = (switched.elapsed(), runs_inline(&there).await) {
        assert!(began < Duration::from_secs(1));
    }
    assert!(runs_inline(&world.with(recorder()).await).await);
}

async fn a_failing_sync_handler_undoes_the_whole_publish_and_no_more(world: World) {
    async fn break_sql(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.publish(NewEvent::new("follow.up")).await?;
        if note.stream == "B" {
            sqlx::query("SELECT * FROM no_such_table").execute(cx.db().await?).await?;
        }
        Ok(())
    }
    let second = Handler::new("second").on(break_sql).mode(Mode::Sync);
    let ensue = world.builder().handler(recorder().mode(Mode::Sync)).handler(second).build().await.unwrap();

    let mut transaction = ensue.begin().await.unwrap();
    sqlx::query("INSERT INTO effects (id) VALUES ('the caller')").execute(&mut *transaction).await.unwrap();
    let failed = ensue.publish_all([note("A1"), note("B1")]).within(&mut transaction).await;
    let Err(Error::Handler { handler, failure, .. }) = failed else { panic!("{failed:?}") };
    assert!(handler == "second" && failure.downcast_ref::<sqlx::Error>().is_some());
    transaction.commit().await.unwrap();
    ensue.publish(note("B1")).await.unwrap_err();

    assert_eq!((world.effects().await, ids(&ensue).await), (vec!["the caller".to_owned()], vec![]));
    assert_eq!(ensue.publish(note("A1")).await.unwrap().events[0].version, Some(1));
}

async fn a_sync_handlers_panic_or_timeout_is_the_publishers_error(world: World) {
    async fn misbehave(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let meta = cx.meta();
        write_effect(cx.db().await?, meta, "sync").await?;
        assert_ne!(note.stream, "panic");
        std::future::pending().await
    }
    let ensue =
        world.with(Handler::new("bad").on(misbehave).mode(Mode::Sync).timeout(Duration::from_secs(1))).await;
    for (name, class) in [("panic1", FailureClass::Panic), ("hang1", FailureClass::Timeout)] {
        let failed = ensue.publish(note(name)).await;
        assert!(
            matches!(&failed, Err(Error::Handler { failure, .. }) if failure.class() == class),
            "{failed:?}"
        );
    }
    assert_eq!((world.effect_count().await, ids(&ensue).await.len()), (0, 0));
}

async fn follow_ups_are_handled_in_the_order_that_they_were_published(world: World) {
    async fn branch(parent: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let id = cx.meta().id();
        for child in ["1", "2"].into_iter().filter(|_| id.len() < 4) {
            cx.publish(note(&format!("{id}{child}"))).await?;
        }
        record(parent, cx).await
    }
    let ensue = world.with(Handler::new("tree").on(branch).mode(Mode::Sync)).await;
    let published = ensue.publish(note("A1")).refuse_deferral().await.unwrap();

    let order = ["A1", "A11", "A12", "A111", "A112", "A121", "A122"];
    assert_eq!(published.ran.iter().map(|run| &run.event_id).collect::<Vec<_>>(), order);
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, order);
    assert_eq!(
        world.texts("SELECT correlation || ' ' || causation FROM effects WHERE id = 'A121'").await,
        ["A1 A12"]
    );
}

async fn sync_handlers_that_loop_stop_at_a_stated_depth(world: World) {
    async fn again(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.publish(note).await?;
        Ok(())
    }
    let ensue = world.with(Handler::new("again").on(again).mode(Mode::Sync)).await;
    let error = ensue.publish(note("A1")).await.unwrap_err().to_string();
    assert!(error.contains("more than 10 deep, up to `note.made` for `again`"), "{error}");
    assert_eq!(ids(&ensue).await, [""; 0]);
}

async fn an_async_handlers_follow_up_runs_its_sync_handlers_with_it(world: World) {
    async fn make_note(_: RecordedEvent, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.publish(note("A1")).await?;
        Ok(())
    }
    let first = Handler::new("first").on_any(["start"], make_note).retries(0);
    let ensue = world.builder().handler(first).handler(recorder().mode(Mode::Sync)).build().await.unwrap();
    world.script.fail("A1");
    ensue.publish(NewEvent::new("start").id("S")).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!((ids(&ensue).await, status(&ensue, "first").await.failed), (vec!["S".to_owned()], 1));

    world.script.fix("A1");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        world.texts("SELECT how || ' ' || correlation || ' ' || causation FROM effects").await,
        ["sync S S"]
    );
}

async fn reasons(publish: ensue::Publish<'_, Db>) -> Vec<DeferralReason> {
    publish.await.unwrap().deferred.iter().map(|deferral| deferral.reason).collect()
}

async fn a_backlog_defers_to_the_worker_in_order(world: World) {
    let ensue = world.with(recorder().mode(Mode::Sync).lanes(3)).await;
    let by_sql =
        [("type", "'note.made'"), ("stream", "'A'"), ("id", "'A1'"), ("data", r#"'{"stream": "A"}'"#)];
    sqlx::raw_sql(publish_by_sql(&by_sql)).execute(&world.pool).await.unwrap();
    // An event that the handler does not match is no backlog, and hides none.
    ensue.publish_all(["A", "B"].map(|stream| NewEvent::new("other").stream(stream))).await.unwrap();

    assert_eq!(reasons(ensue.publish(note("A2"))).await, [DeferralReason::Backlog]);
    assert_eq!(reasons(ensue.publish(note("B1"))).await, []);
    let refused = ensue.publish(note("A9")).refuse_deferral().await;
    assert!(matches!(refused, Err(Error::Deferred { reason: DeferralReason::Backlog, .. })), "{refused:?}");

    // Behind the cursor, a failure is still a backlog.
    world.script.fail("A2");
    ensue.drain().await.unwrap();
    assert_eq!(reasons(ensue.publish(note("A3"))).await, [DeferralReason::Backlog]);

    world.script.fix("A2");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(reasons(ensue.publish_all([note("A4"), note("A5")])).await, []);
    assert_eq!(world.effects().await, ["B1", "A1", "A2", "A3", "A4", "A5"]);
}

async fn each_other_reason_for_a_deferral_is_given(world: World) {
    async fn not_inline(note: Note, cx: Context<'_, Db>) -> Result<(), Failure> {
        let shy = note.stream == "shy" && cx.mode() == Mode::Sync;
        record(note, cx).await?;
        if shy { Err(Failure::later(HOUR)) } else { Ok(()) }
    }
    let ensue = world.with(Handler::new("recorder").on(not_inline).mode(Mode::Sync)).await;
    assert_eq!(reasons(ensue.publish(note("shy1"))).await, [DeferralReason::AskedForLater]);
    assert_eq!(reasons(world.bare().await.publish(note("A1"))).await, [DeferralReason::NotInThisProcess]);

    ensue.operator().pause("recorder").await.unwrap();
    assert_eq!(reasons(ensue.publish(note("B1"))).await, [DeferralReason::Paused]);
    ensue.drain().await.unwrap();
    assert_eq!(world.effect_count().await, 0);

    ensue.operator().resume("recorder").await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(world.texts("SELECT how FROM effects").await, ["async"; 3]);
}

/// Three streams start with a long backlog, and each gets up to a hundred more events a second throughout.
async fn a_busy_stream_goes_inline_after_a_switch(world: World) {
    let ensue = world.with(recorder()).await;
    ensue.publish_all((0..300).map(|n| note(&format!("{}{n}", ["A", "B", "C"][n % 3])))).await.unwrap();
    ensue.operator().switch_mode("recorder", Some(Mode::Sync)).await.unwrap();
    let worker = Worker::start(&ensue);

    let publishers = ["A", "B", "C"].map(async |stream| {
        let mut inline_in_a_row = 0;
        for n in 1000..6000 {
            let inline = reasons(ensue.publish(note(&format!("{stream}{n}")))).await.is_empty();
            assert!(inline || inline_in_a_row == 0, "{stream} fell back to the worker");
            inline_in_a_row += u32::from(inline);
            if inline_in_a_row == 20 {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("{stream} never went inline");
    });
    futures_util::future::join_all(publishers).await;
    worker.stop().await;
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn a_handler_with_its_own_key_cannot_be_sync_and_says_why(world: World) {
    let keyed = |name| Handler::new(name).on_key(|note: &Note| note.stream.len(), record);
    let program =
        world.builder().handler(keyed("keyed")).handler(keyed("loose").ordered(false).mode(Mode::Sync));
    let ensue = program.build().await.unwrap();

    let refusal = ensue.operator().switch_mode("keyed", Some(Mode::Sync)).await.unwrap_err().to_string();
    assert!(refusal.starts_with("`keyed` cannot be sync: it orders by a key of its own"), "{refusal}");
    let published = ensue.publish(note("A1")).mode(Mode::Sync).await.unwrap();
    assert_eq!((&*published.ran[0].handler, published.deferred[0].reason), ("loose", DeferralReason::OwnKey));
}

async fn each_run_has_a_span_with_its_ids(world: World) {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);

    impl std::io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    async fn speak(_: Note, _: Context<'_, Db>) -> Result<(), Failure> {
        tracing::info!("hello");
        Ok(())
    }

    // A subscriber that is not global covers one thread, so the worker gets a runtime with only one.
    let (log, url) = (Log::default(), world.url.clone());
    let writer = log.clone();
    // With only one subscriber alive, tracing lets another test's thread switch a span off for everyone.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let on_one_thread = tokio::task::spawn_blocking(move || {
        let _default = tracing::subscriber::set_default(
            tracing_subscriber::fmt().with_writer(move || writer.clone()).finish(),
        );
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let program = Ensue::builder(Db::open(&url).await?).handler(Handler::new("speaker").on(speak));
            let ensue = program.build().await?;
            ensue.publish(note("A1").correlation_id("c").causation_id("d")).mode(Mode::Sync).await?;
            ensue.publish(note("B1").correlation_id("c").causation_id("d")).await?;
            ensue.drain().await
        })
    });
    on_one_thread.await.unwrap().unwrap();

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    for (mode, event) in [("sync", "A1"), ("async", "B1")] {
        let span = format!(
            r#"handler{{handler="speaker" mode="{mode}" event="{event}" correlation_id="c" causation_id="d"}}"#
        );
        assert!(log.lines().any(|line| line.contains(&span) && line.ends_with("hello")), "{log}");
    }
}

async fn wait_for_tells_handled_from_stored(world: World) {
    let ensue = world.builder().handler(recorder()).reducer(counter()).build().await.unwrap();
    world.script.stall("A1");
    world.script.fail("F1");
    let worker = Worker::start(&ensue);

    let slow = ensue.publish_all([note("B1"), note("A1")]).await.unwrap();
    ensue.wait_for("counts", &slow, PATIENCE).await.unwrap();
    assert_eq!(ensue.model("counts", "A").await.unwrap(), Some(1));
    // The cursor passes a slow event, which must not look like the end of it.
    until(2, async || status(&ensue, "recorder").await.cursor).await;
    let late = ensue.wait_for("recorder", &slow, Duration::from_millis(20)).await.unwrap_err();
    assert_eq!(late.to_string(), "the event is stored, not yet handled by `recorder`");

    world.script.release("A1");
    ensue.wait_for("recorder", &slow, PATIENCE).await.unwrap();
    assert_eq!(world.effects().await, ["B1", "A1"]);

    let failing = ensue.publish(note("F1")).await.unwrap();
    assert!(matches!(ensue.wait_for("recorder", &failing, PATIENCE).await, Err(Error::InJournal { .. })));
    worker.stop().await;

    let inline = ensue.publish(note("C1")).mode(Mode::Sync).await.unwrap();
    ensue.wait_for("recorder", &inline, Duration::ZERO).await.unwrap();
    let unmatched = ensue.publish(NewEvent::new("other")).await.unwrap();
    ensue.wait_for("recorder", &unmatched, Duration::ZERO).await.unwrap();

    let mut transaction = ensue.begin().await.unwrap();
    let undone = ensue.publish(note("D1")).within(&mut transaction).await.unwrap();
    transaction.rollback().await.unwrap();
    assert!(matches!(ensue.wait_for("recorder", &undone, Duration::ZERO).await, Err(Error::NotCommitted)));
}
