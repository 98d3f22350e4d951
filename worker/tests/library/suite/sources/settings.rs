//! A source's own settings change nothing that a poller publishes.

use super::*;

mod on_servers {
    use super::*;

    on_each_server![the_defaults_of_the_sources_sessions_do_not_matter, a_password_is_enough_without_tls];

    /// MySQL's default login needs an RSA exchange for a user whose password the server has not seen since its start.
    async fn a_password_is_enough_without_tls(world: World, mut source: Source) {
        let (items, user) = (source.items(1).await, format!("reader{}", fastrand::u32(..)));
        let (password, no_tls) =
            source.pick([("", ""), ("PASSWORD", "sslmode=disable"), ("IDENTIFIED BY", "ssl-mode=disabled")]);
        source.sql(&format!("CREATE USER {user} {password} 'hush'; GRANT SELECT ON items TO {user}")).await;
        let url = format!("{}?{no_tls}", source.url_of(&format!("{user}:hush")));
        assert_eq!(news(&program(&world, items.source(url)).await).await, ["items.changed items-1"]);
    }

    /// MariaDB and MySQL give every user but root the defaults that `scripts/with-servers` sets.
    async fn the_defaults_of_the_sources_sessions_do_not_matter(world: World, mut source: Source) {
        let (items, user) = (source.items(3).await.overlap(HOUR), format!("reader{}", fastrand::u32(..)));
        source.sql(&format!("CREATE USER {user}; GRANT SELECT ON items TO {user}")).await;
        let is_postgres = source.pick([false, true, false]);
        if is_postgres {
            source.sql(&format!("ALTER ROLE {user} SET idle_session_timeout = '300ms'")).await;
        }
        let ensue = program(&world, items.source(source.url_of(&user)).every(HOUR)).await;
        let worker = Worker::start(&ensue);
        until(true, async || poller_status(&ensue).await.swept_at.is_some()).await;
        if is_postgres {
            let sessions = format!("SELECT count(*)::text FROM pg_stat_activity WHERE usename = '{user}'");
            until(["0"], async || source.sql(&sessions).await).await;
        }
        source.sql("INSERT INTO items VALUES (4, 'new', 0, NOW)").await;
        ensue.operator().poll_now("items").await.unwrap();
        until(4, async || {
            let status = poller_status(&ensue).await;
            assert_eq!(status.trouble, None);
            status.published
        })
        .await;
        worker.stop().await;
    }
}

mod on_postgres {
    use super::*;

    declare_tests![ignore = "needs PostgreSQL: make test-servers"; values_are_spelled_one_way];

    async fn values_are_spelled_one_way(world: World) {
        let url = if ON_POSTGRES { world.url.clone() } else { new_postgres_database("").await };
        let mut source = Source::open(url).await;
        let table = r"CREATE TABLE items (
                id int PRIMARY KEY, bytes bytea, span interval, ratio float8, stay tstzrange, path text, updated_at STAMP
            );
            INSERT INTO items VALUES (
                1, 'ab', '26 hours', 0.1::float8 + 0.2::float8, '[2020-01-31 09:30Z,)', E'a\\b', '2020-01-31 09:30Z'
            )";
        source.sql(table).await;
        let expected = concat!(
            r#"{"id":1,"bytes":"\\x6162","span":"26:00:00","ratio":0.30000000000000004,"#,
            r#""stay":"[\"2020-01-31 09:30:00+00\",)","path":"a\\b","updated_at":"2020-01-31T09:30:00+00:00"}"#
        );

        // The driver sets a few of them itself, but an application may set them again on its pool.
        let own_pool = sqlx::pool::PoolOptions::<Db>::new().after_connect(|session, _| {
            let settings =
                "SET TIME ZONE 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -3";
            Box::pin(async move { sqlx::Executor::execute(session, settings).await.map(drop) })
        });
        let poller = |name| Poller::new(name).table("items").sequence(name).filter(r"path = 'a\b'");
        let mut program = world.builder();
        if ON_POSTGRES {
            program = Ensue::builder(own_pool.connect(&world.url).await.unwrap()).poller(poller("own"));
        }
        let program = program.poller(poller("direct").source(&source.url));
        let program = program.poller(poller("pooled").source(through_pgbouncer(&source.url)));
        let ensue =
            program.poller(poller("later").source(&source.url).start(Start::Now)).build().await.unwrap();
        ensue.drain().await.unwrap();
        for name in ["direct", "pooled"].into_iter().chain(ON_POSTGRES.then_some("own")) {
            let events = ensue.read(..).sequence(name).await.unwrap();
            assert_eq!(Vec::from_iter(events.iter().map(RecordedEvent::json)), [Some(expected)], "{name}");
        }

        ensue.operator().sweep("later").await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!(
            ensue.read(..).sequence("later").await.unwrap(),
            [],
            "the snapshot spelled the row otherwise"
        );
    }
}
