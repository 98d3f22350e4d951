//! What only a database with many writers can show.

use ensue::model::MessageState;

use super::suite::{
    promises::{letters, suspend_and_resume},
    support::*,
};

tests![
    an_open_transaction_delays_no_other_and_loses_nothing,
    a_worker_suspended_inside_its_transaction_commits_nothing,
    a_worker_that_lost_its_lease_cannot_overwrite_a_success,
    three_workers_behind_pgbouncer_lose_and_repeat_nothing,
    an_uncommitted_duplicate_does_not_stall_numbering,
    crossed_streams_give_one_retryable_error,
    a_handlers_deadlock_spends_no_attempt,
    an_old_snapshot_does_not_hide_a_switch_from_other_publishers,
    an_ignored_sql_error_is_not_mistaken_for_success,
    a_worker_outlasts_its_connections,
    slow_handlers_leave_the_host_its_share_of_the_pool,
    the_printed_grants_are_enough,
    the_sql_statement_takes_text_json_and_jsonb,
    an_unreachable_server_is_one_line_without_the_password,
    an_older_transaction_is_numbered_in_turn_behind_a_long_backlog,
    events_that_a_restore_brings_are_numbered,
    each_run_has_a_new_transaction,
    a_worker_keeps_no_connection_that_the_host_needs,
    a_read_that_races_numbering_works_under_repeatable_read,
    a_small_queue_is_not_scanned_for_each_event_of_a_backlog,
];

async fn until_someone_waits(world: &World) {
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    until(true, async || world.number(waiting).await > 0).await;
}

async fn an_open_transaction_delays_no_other_and_loses_nothing(world: World) {
    let ensue = world.with(recorder()).await;
    let worker = Worker::start(&ensue);
    let (mut late, mut never) = (begin_read_committed(&ensue).await, begin_read_committed(&ensue).await);
    ensue.publish(note("late-1")).within(&mut late).await.unwrap();
    ensue.publish(note("never-1")).within(&mut never).await.unwrap();

    for n in 0..100 {
        let mut transaction = ensue.begin().await.unwrap();
        ensue.publish(note(&format!("{}1", letters(n)))).within(&mut transaction).await.unwrap();
        transaction.commit().await.unwrap();
    }
    until(100, async || status(&ensue, "recorder").await.done).await;

    never.rollback().await.unwrap();
    late.commit().await.unwrap();
    until(101, async || status(&ensue, "recorder").await.done).await;
    worker.stop().await;
    assert_eq!(world.effects().await[100..], ["late-1"]);
}

/// It holds the lock of the stream that it has published to, which its successor needs.
async fn a_worker_suspended_inside_its_transaction_commits_nothing(world: World) {
    suspend_and_resume(world, "suspend-inside1").await;
}

async fn a_worker_that_lost_its_lease_cannot_overwrite_a_success(world: World) {
    suspend_and_resume(world, "suspend-inside-then-fail1").await;
}

async fn three_workers_behind_pgbouncer_lose_and_repeat_nothing(world: World) {
    let url = through_pgbouncer(&world.url);
    let ensue = WorkerProcess::program(Db::open(&url).await.unwrap()).build().await.unwrap();
    let mut workers: Vec<_> = (0..3).map(|_| WorkerProcess::start_on(&world, &url)).collect();
    until(3, async || world.number("SELECT count(DISTINCT worker) FROM ensue._lanes").await).await;

    for round in 0..60 {
        let names = (round * 20..round * 20 + 20).map(|n| note(&format!("{}{n}", letters(n % 37))));
        ensue.publish_all(names).mode(if round % 3 == 0 { Mode::Sync } else { Mode::Async }).await.unwrap();
        if round == 30 {
            workers.remove(0).kill().await;
            workers.push(WorkerProcess::start_on(&world, &url));
        }
    }
    until(1200, async || status(&ensue, "recorder").await.done).await;
    for worker in workers {
        worker.stop().await;
    }
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn an_uncommitted_duplicate_does_not_stall_numbering(world: World) {
    let ensue = world.bare().await;
    let mut open = ensue.begin().await.unwrap();
    ensue.publish(NewEvent::new("tick").id("twin")).within(&mut open).await.unwrap();

    let bulk = ensue.publish_all([NewEvent::new("tick").id("twin"), note("A1")]).into_future();
    let meanwhile = async {
        until_someone_waits(&world).await;
        ensue.publish(note("B1")).await.unwrap();
        assert_eq!(ids(&ensue).await, ["B1"]);
        open.commit().await.unwrap();
    };
    assert!(tokio::join!(bulk, meanwhile).0.unwrap().events[0].duplicate);
    assert_eq!(ids(&ensue).await, ["B1", "twin", "A1"]);
}

async fn crossed_streams_give_one_retryable_error(world: World) {
    let ensue = world.bare().await;
    let both_hold_one = tokio::sync::Barrier::new(2);
    let cross = async |first, second| {
        let mut transaction = begin_read_committed(&ensue).await;
        ensue.publish(note(first)).within(&mut transaction).await?;
        both_hold_one.wait().await;
        ensue.publish(note(second)).within(&mut transaction).await?;
        Ok::<_, Error>(transaction.commit().await?)
    };
    let outcomes = tokio::join!(cross("X1", "Y1"), cross("Y2", "X2"));
    assert!(
        matches!(outcomes, (Ok(()), Err(Error::Conflict(_))) | (Err(Error::Conflict(_)), Ok(()))),
        "{outcomes:?}"
    );

    let mut snapshot =
        world.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await.unwrap();
    ensue.publish(note("X3")).await.unwrap();
    let stale = ensue.publish(note("X4")).within(&mut snapshot).await;
    assert!(matches!(stale, Err(Error::Conflict(_))), "{stale:?}");
}

async fn a_handlers_deadlock_spends_no_attempt(world: World) {
    async fn cross(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.publish(NewEvent::new("crossed").stream(format!("for-{}", note.stream))).await?;
        cx.state::<Script>()?.begin(cx.meta().id()).await;
        cx.publish(NewEvent::new("crossed").stream(if note.stream == "X" { "for-Y" } else { "for-X" }))
            .await?;
        Ok(())
    }
    let ensue = world.with(Handler::new("crosser").on(cross).retries(0)).await;
    ["X1", "Y1"].into_iter().for_each(|id| world.script.stall(id));
    publish(&ensue, &["X1", "Y1"]).await;
    let release = async {
        until(2, async || world.script.begun().len()).await;
        ["X1", "Y1"].into_iter().for_each(|id| world.script.release(id));
    };
    tokio::join!(ensue.drain(), release).0.unwrap();
    assert_eq!(
        (world.script.begun().len(), queue(&ensue, "crosser").await, ids(&ensue).await.len()),
        (3, [0; 5], 6)
    );
}

async fn an_old_snapshot_does_not_hide_a_switch_from_other_publishers(world: World) {
    let ensue = world.with(recorder()).await;
    let mut snapshot =
        world.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await.unwrap();
    ensue.operator().switch_mode("recorder", Some(Mode::Sync)).await.unwrap();
    ensue.publish(note("A1")).within(&mut snapshot).await.unwrap();
    assert_eq!(ensue.publish(note("B1")).await.unwrap().ran.len(), 1);
}

async fn an_ignored_sql_error_is_not_mistaken_for_success(world: World) {
    async fn careless(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let _ = sqlx::query("SELECT 1 / 0").execute(cx.db().await?).await;
        Ok(())
    }
    let ensue = world.with(Handler::new("careless").on(careless).retries(0)).await;
    assert!(matches!(ensue.publish(note("A1")).mode(Mode::Sync).await, Err(Error::Handler { .. })));
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(queue(&ensue, "careless").await, [0, 0, 0, 0, 1]);
}

async fn a_worker_outlasts_its_connections(world: World) {
    let ensue = WorkerProcess::program(world.pool.clone()).build().await.unwrap();
    ensue.publish_all((0..1500).map(|n| note(&format!("{}{n}", letters(n % 37))))).await.unwrap();
    let worker = WorkerProcess::start_on(&world, &format!("{}?application_name=victim", world.url));
    for cut in 1..=5 {
        until(true, async || world.effect_count().await > cut * 200).await;
        let victims =
            "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'victim'";
        assert!(world.number(&format!("SELECT count(pg_terminate_backend(pid)) {victims}")).await > 0);
    }
    until(1500, async || status(&ensue, "recorder").await.done).await;
    worker.stop().await;
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn slow_handlers_leave_the_host_its_share_of_the_pool(world: World) {
    async fn hog(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.db().await?;
        cx.state::<Script>()?.begin("hog").await;
        Ok(())
    }
    let program = world
        .builder()
        .connections(6)
        .handler(Handler::new("hog").on(hog).concurrency(30))
        .reducer(counter());
    let ensue = program.build().await.unwrap();
    world.script.stall("hog");
    let published = ensue.publish_all((0..30).map(|n| note(&letters(n)))).await.unwrap();
    let worker = Worker::start(&ensue);
    until(30, async || status(&ensue, "hog").await.running).await;
    ensue.wait_for("counts", &published, PATIENCE).await.unwrap();
    assert_eq!(world.script.times_begun("hog"), 4);

    world.script.release("hog");
    ensue.wait_for("hog", &published, PATIENCE).await.unwrap();
    worker.stop().await;
}

async fn the_printed_grants_are_enough(world: World) {
    let sql = world.builder().reducer(counter()).migration_sql().await.unwrap();
    let suffix = format!("_{}", fastrand::u64(..));
    let sql = format!(
        "CREATE ROLE ensue_role LOGIN; CREATE ROLE app_role LOGIN; {}",
        sql.replace("-- GRANT", "GRANT")
    );
    world
        .sql(
            &sql.replace("ensue_role", &format!("ensue{suffix}"))
                .replace("app_role", &format!("app{suffix}")),
        )
        .await;
    let sign_in = async |role| Db::open(&format!("{}?user={role}{suffix}", world.url)).await.unwrap();

    let ensue =
        Ensue::builder(sign_in("ensue").await).reducer(counter()).migrate(false).build().await.unwrap();
    let app = sign_in("app").await;
    sqlx::query(r#"SELECT ensue.publish('note.made', 'A', '{"stream": "A"}')"#).execute(&app).await.unwrap();
    publish(&ensue, &["A2"]).await;
    ensue.drain().await.unwrap();
    let count: String =
        sqlx::query_scalar("SELECT model::text FROM ensue.counts").fetch_one(&app).await.unwrap();
    assert_eq!(count, "2");
    assert!(sqlx::query("SELECT * FROM ensue._events").execute(&app).await.is_err());
}

async fn the_sql_statement_takes_text_json_and_jsonb(world: World) {
    let ensue = world.bare().await;
    sqlx::query("SELECT ensue.publish($1, $2, $3)")
        .bind("a")
        .bind("s")
        .bind("[1]")
        .execute(&world.pool)
        .await
        .unwrap();
    world
        .sql("SELECT ensue.publish('a', NULL, json_build_array(2)), ensue.publish('a', data => '[3]'::jsonb)")
        .await;
    world.sql("SELECT ensue.publish('a', 's', NULL)").await;
    let events = ensue.read(..).await.unwrap();
    assert_eq!(
        events.iter().map(RecordedEvent::json).collect::<Vec<_>>(),
        [Some("[1]"), Some("[2]"), Some("[3]"), None]
    );
}

async fn an_unreachable_server_is_one_line_without_the_password(world: World) {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for (url, cause) in [
        (format!("postgres://me:hunter2@{}/shop", closed.local_addr().unwrap()), "refused"),
        (format!("{}_missing?password=hunter2", world.url), "does not exist"),
        ("postgres://me:hunter2/x@127.0.0.1/shop".to_owned(), "special characters"),
    ] {
        let error = Db::open(&url).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2") && !error.contains('\n'), "{error}");
    }
}

async fn an_older_transaction_is_numbered_in_turn_behind_a_long_backlog(world: World) {
    let ensue = world.bare().await;
    let mut older = world
        .pool
        .begin_with("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_current_xact_id()")
        .await
        .unwrap();
    publish(&ensue, &["A0"]).await;
    assert_eq!(ids(&ensue).await, ["A0"]);

    world.sql("SELECT ensue.publish('tick', 'A-' || n % 100) FROM generate_series(1, 5200) n").await;
    ensue.publish(NewEvent::new("last").stream("A-1")).within(&mut older).await.unwrap();
    older.commit().await.unwrap();
    assert_eq!(ensue.read(5202..).await.unwrap()[0].meta.event_type(), "last");
    let misplaced = "SELECT count(*) FROM ensue._events WHERE position IS DISTINCT FROM serial";
    assert_eq!(world.number(misplaced).await, 0);
}

/// A restore brings staged events whose transaction ids are another server's, in a table with new files.
async fn events_that_a_restore_brings_are_numbered(world: World) {
    let ensue = world.bare().await;
    publish(&ensue, &["A1"]).await;
    assert_eq!(ids(&ensue).await, ["A1"]);

    publish(&ensue, &["A2"]).await;
    world.sql("UPDATE ensue._events SET writer = '3' WHERE position IS NULL").await;
    world.sql("VACUUM FULL ensue._events").await;
    assert_eq!(ids(&ensue).await, ["A1", "A2"]);
}

async fn each_run_has_a_new_transaction(world: World) {
    async fn look(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let clock = sqlx::query_scalar("SELECT clock_timestamp()::text");
        let before: String = clock.fetch_one(cx.state::<sqlx::PgPool>()?).await?;
        let is_new =
            "SELECT now() >= $1::timestamptz AND coalesce(current_setting('shop.mark', TRUE), '') = ''";
        let is_new: bool = sqlx::query_scalar(is_new).bind(before).fetch_one(cx.db().await?).await?;
        sqlx::query("SET LOCAL shop.mark = 'used'").execute(cx.db().await?).await?;
        if is_new { Ok(()) } else { Err("the transaction is an earlier run's".into()) }
    }
    let program = world.builder().state(world.pool.clone());
    let ensue = program.handler(Handler::new("look").on(look).retries(0)).build().await.unwrap();
    ensue.publish_all((0..50).map(|number| note(&format!("A{number}")))).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(status(&ensue, "look").await.done, 50);
}

async fn a_worker_keeps_no_connection_that_the_host_needs(world: World) {
    let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).connect(&world.url).await.unwrap();
    let program = Ensue::builder(pool.clone()).state(world.script.clone());
    let ensue = program.handler(recorder()).build().await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.publish_all((0..50).map(|number| note(&format!("A{number}")))).await.unwrap();
    until(50, async || status(&ensue, "recorder").await.done).await;
    worker.stop().await;
    pool.close().await;
    world.assert_each_note_had_one_effect_in_order(&world.bare().await).await;
}

async fn a_read_that_races_numbering_works_under_repeatable_read(world: World) {
    let strict = format!("{}?options=-c%20default_transaction_isolation%3Drepeatable%5C%20read", world.url);
    let ensue = Ensue::builder(Db::open(&strict).await.unwrap()).build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    assert_eq!(ids(&ensue).await, ["A1"]);
    sqlx::query(publish_by_sql(&[("type", "'late'"), ("id", "'A2'")])).execute(&world.pool).await.unwrap();

    let mut rival = world.pool.begin().await.unwrap();
    sqlx::query("SELECT ensue._number_all(NULL, TRUE)").execute(&mut *rival).await.unwrap();
    let commit = async {
        until_someone_waits(&world).await;
        rival.commit().await.unwrap();
    };
    assert_eq!(tokio::join!(ids(&ensue), commit).0, ["A1", "A2"]);
}

/// The table may grow while the plan is in use, and the read would then take many minutes.
async fn a_small_queue_is_not_scanned_for_each_event_of_a_backlog(world: World) {
    let pool = Db::open(&world.url).await.unwrap();
    let ensue = Ensue::builder(pool.clone()).handler(recorder()).build().await.unwrap();
    ensue.publish_all((0..500).map(|number| note(&format!("A{number}")))).await.unwrap();
    let small = "INSERT INTO ensue._receipts SELECT id, 1000, FALSE FROM ensue._tracks;
        INSERT INTO ensue._queue (track, position, hash, attempts, state) SELECT id, 1000, 0, 0, 'held' FROM ensue._tracks;
        ANALYZE ensue._queue, ensue._receipts";
    world.sql(small).await;

    assert_eq!(status(&ensue, "recorder").await.waiting, 500);
    let page = ensue.operator().queued("recorder", MessageState::Waiting, None, None, 500).await.unwrap();
    assert_eq!(page.messages.len(), 500);

    // A connection reports its counts when it ends, if not before.
    pool.close().await;
    let reads = |kinds: &str| {
        format!(
            "SELECT sum({kinds})::bigint FROM pg_stat_user_tables WHERE relname IN ('_queue', '_receipts')"
        )
    };
    until(true, async || world.number(&reads("seq_scan + idx_scan")).await >= 4 * 500).await;
    let scans = world.number(&reads("seq_scan")).await;
    assert!(scans < 100, "{scans} scans");
}
