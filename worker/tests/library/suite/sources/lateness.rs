//! Rows whose timestamp the clock has passed by the time that they show: in another zone, from a slow transaction, or
//! on a replica. No test here has a sweep to fall back on.

use std::time::Instant;

use chrono::{TimeDelta, Utc};

use super::*;

on_each_source![rows_that_arrive_late_in_order_are_found_by_polls];

const OVERLAP: Duration = Duration::from_secs(1);

/// Starts a worker, and waits until it has read the table.
async fn start(world: &World, poller: Poller) -> (Ensue<Db>, Worker) {
    let ensue = program(world, poller).await;
    let worker = Worker::start(&ensue);
    until(true, async || poller_status(&ensue).await.swept_at.is_some()).await;
    (ensue, worker)
}

/// Has other rows written and published until the poller is well past any row that is stamped now.
async fn move_on(ensue: &Ensue<Db>, source: &mut Source) {
    let began = Instant::now();
    while began.elapsed() < 3 * OVERLAP {
        let count = published(ensue).await;
        source.sql(&format!("INSERT INTO items VALUES ({}, 'prompt', 0, NOW)", 100 + count)).await;
        until(true, async || published(ensue).await > count).await;
    }
}

async fn until_published(ensue: &Ensue<Db>, stream: &str) {
    until(true, async || sorted_streams(ensue).await.iter().any(|one| one == stream)).await;
}

/// That is how a replica of any kind looks, whether or not it says that it is one.
async fn rows_that_arrive_late_in_order_are_found_by_polls(world: World, mut source: Source) {
    let poller = source.items(1).await.batch_size(20);
    let ago = |minutes| (Utc::now() - TimeDelta::minutes(minutes)).format("'%F %T'").to_string();
    source.sql(source.pick(["", "SET TIME ZONE 'UTC'", "DO 0"])).await;
    let (ensue, worker) = start(&world, poller).await;
    let first = ago(30);
    source.sql(&format!("INSERT INTO items VALUES (3, 'late', 0, {first})")).await;
    until(2, async || published(&ensue).await).await;
    source.sql(&format!("INSERT INTO items VALUES (2, 'tied', 0, {first})")).await;
    until(3, async || published(&ensue).await).await;

    source.insert("items", (10..110).map(|id| format!("{id}, 'late', 0, {}", ago(20)))).await;
    until(103, async || published(&ensue).await).await;

    // It catches up at once, and the newest rows of the gap have no change to a watched column.
    let (late, later) = (ago(15), ago(10));
    source
        .sql(&format!(
            "BEGIN; INSERT INTO items VALUES (4, 'late', 0, {late}), (5, 'prompt', 0, NOW);
            UPDATE items SET updated_at = {later} WHERE id >= 10; COMMIT"
        ))
        .await;
    until(105, async || published(&ensue).await).await;
    worker.stop().await;
}

mod on_servers {
    use super::*;

    on_each_server![
        polls_cover_both_utc_and_the_databases_own_zone,
        a_prepared_transaction_is_followed_to_its_commit,
        a_statement_that_waits_for_a_lock_is_followed,
    ];

    /// The tests' MySQL servers are five hours west of UTC.
    async fn polls_cover_both_utc_and_the_databases_own_zone(world: World, mut source: Source) {
        let (kind, now) = source.pick([("", ""), ("timestamp", "localtimestamp"), ("datetime(6)", "now(6)")]);
        let zones = source.pick([&[][..], &["'America/New_York'", "'Asia/Tokyo'"], &["@@global.time_zone"]]);
        for (n, zone) in zones.iter().enumerate() {
            if source.pick([false, true, false]) {
                set_default(&source.url, &format!("TimeZone = {zone}")).await;
            }
            source.sql(&format!("CREATE TABLE t{n} (id integer PRIMARY KEY, updated_at {kind})")).await;
            let world = world.another().await;
            let ensue = program(&world, source.poller("t").table(format!("t{n}"))).await;
            ensue.drain().await.unwrap();
            for (id, zone) in [source.pick(["", "'UTC'", "'+00:00'"]), zone].repeat(2).into_iter().enumerate()
            {
                let set = source.pick(["", "SET TIME ZONE", "SET time_zone ="]);
                source.sql(&format!("{set} {zone}; INSERT INTO t{n} VALUES ({id}, {now})")).await;
                assert_eq!(news(&ensue).await, [format!("t.changed t-{id}")], "{zone}");
                assert_eq!(poller_status(&ensue).await.odd_rows.future, 0, "{zone}");
            }
        }
    }

    async fn a_prepared_transaction_is_followed_to_its_commit(world: World, mut source: Source) {
        let poller = source.items(1).await.overlap(OVERLAP);
        let (ensue, worker) = start(&world, poller).await;
        let (mut writer, name) =
            (Source::open(source.url.clone()).await, format!("'late{}'", fastrand::u32(..)));
        let steps = source.pick([
            ["", "", ""],
            ["BEGIN", "PREPARE TRANSACTION NAME", "COMMIT PREPARED NAME"],
            ["XA START NAME", "XA END NAME; XA PREPARE NAME", "XA COMMIT NAME"],
        ]);
        let [begin, prepare, commit] = steps.map(|sql| sql.replace("NAME", &name));
        writer.sql(&format!("{begin}; INSERT INTO items VALUES (0, 'late', 0, NOW)")).await;
        move_on(&ensue, &mut source).await;
        writer.sql(&prepare).await;
        drop(writer);
        move_on(&ensue, &mut source).await;
        source.sql(&commit).await;
        until_published(&ensue, "items-0").await;
        worker.stop().await;
    }

    /// Its time is that of its start, and on MySQL no transaction is listed for it until it has the lock.
    async fn a_statement_that_waits_for_a_lock_is_followed(world: World, mut source: Source) {
        let poller = source.items(1).await.overlap(OVERLAP);
        source.sql("CREATE TABLE gate (id integer); INSERT INTO gate VALUES (0)").await;
        let (ensue, worker) = start(&world, poller).await;
        let (mut holder, mut writer) =
            (Source::open(source.url.clone()).await, Source::open(source.url.clone()).await);
        holder.sql(source.pick(["", "BEGIN; LOCK TABLE gate", "LOCK TABLES gate WRITE"])).await;
        let hold = async {
            move_on(&ensue, &mut source).await;
            holder.sql(source.pick(["", "COMMIT", "UNLOCK TABLES"])).await;
        };
        tokio::join!(writer.sql("INSERT INTO items SELECT id, 'late', 0, NOW FROM gate"), hold);
        until_published(&ensue, "items-0").await;
        worker.stop().await;
    }
}

mod on_postgres {
    use super::*;

    declare_tests![
        ignore = "needs PostgreSQL: make test-servers";
        another_roles_slow_transaction_is_followed_with_no_grant,
        a_transaction_of_unknown_age_is_followed_by_a_sweep,
        polls_cover_a_zone_that_only_the_servers_file_names,
        a_standby_that_lags_misses_no_late_commit,
    ];

    /// With a poller whose role may only read the table.
    async fn plain_reader() -> (Source, Poller) {
        let (mut source, user) =
            (Source::on_server("ENSUE_TEST_POSTGRES").await, format!("reader{}", fastrand::u32(..)));
        let poller = source.items(1).await.overlap(OVERLAP).source(source.url_of(&user));
        source.sql(&format!("CREATE USER {user}; GRANT SELECT ON items TO {user}")).await;
        (source, poller)
    }

    async fn another_roles_slow_transaction_is_followed_with_no_grant(world: World) {
        let (mut source, poller) = plain_reader().await;
        let ((ensue, worker), mut writer) =
            (start(&world, poller).await, Source::open(source.url.clone()).await);
        writer.sql("BEGIN ISOLATION LEVEL READ COMMITTED").await;
        move_on(&ensue, &mut source).await;
        writer.sql("INSERT INTO items VALUES (0, 'late', 0, NOW); COMMIT").await;
        until_published(&ensue, "items-0").await;
        worker.stop().await;
    }

    async fn a_transaction_of_unknown_age_is_followed_by_a_sweep(world: World) {
        let (source, poller) = plain_reader().await;
        let mut writer = Source::open(source.url.clone()).await;
        writer.sql("BEGIN; INSERT INTO items VALUES (0, 'late', 0, '2019-01-01')").await;
        let (ensue, worker) = start(&world, poller.sweep(HOUR)).await;
        writer.sql("COMMIT").await;
        until_published(&ensue, "items-0").await;
        worker.stop().await;
    }

    async fn polls_cover_a_zone_that_only_the_servers_file_names(world: World) {
        let server = Server::start("timezone = 'America/New_York'");
        let mut source = Source::open(server.url.clone()).await;
        source.sql("CREATE TABLE t (id integer PRIMARY KEY, updated_at timestamp)").await;
        source.sql("CREATE USER reader; GRANT SELECT ON t TO reader").await;
        source.sql("GRANT EXECUTE ON FUNCTION pg_show_all_file_settings() TO reader").await;
        let ensue = program(&world, source.poller("t").source(source.url_of("reader"))).await;
        ensue.drain().await.unwrap();
        for (id, zone) in ["UTC", "America/New_York"].repeat(2).into_iter().enumerate() {
            source.sql(&format!("INSERT INTO t VALUES ({id}, now() AT TIME ZONE '{zone}')")).await;
            assert_eq!(news(&ensue).await, [format!("t.changed t-{id}")], "{zone}");
        }
    }

    async fn a_standby_that_lags_misses_no_late_commit(world: World) {
        let server = Server::start("");
        let mut primary = Source::open(server.url.clone()).await;
        let poller = primary.items(1).await.overlap(OVERLAP);
        let mut standby = Source::open(server.start_standby()).await;
        let (ensue, worker) = start(&world, poller.source(&standby.url)).await;
        let mut writer = Source::open(server.url.clone()).await;
        writer.sql("BEGIN; INSERT INTO items VALUES (0, 'late', 0, NOW)").await;
        move_on(&ensue, &mut primary).await;

        standby.sql("SELECT pg_wal_replay_pause()::text").await;
        until(["paused"], async || standby.sql("SELECT pg_get_wal_replay_pause_state()").await).await;
        primary.sql("INSERT INTO items VALUES (2, 'delayed', 0, NOW)").await;
        writer.sql("COMMIT").await;
        let is_old =
            "SELECT (updated_at < clock_timestamp() - interval '3 seconds')::text FROM items WHERE id = 2";
        until(["true"], async || primary.sql(is_old).await).await;
        standby.sql("SELECT pg_wal_replay_resume()::text").await;
        until_published(&ensue, "items-2").await;
        until_published(&ensue, "items-0").await;
        worker.stop().await;
    }
}
