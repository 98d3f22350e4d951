use chrono::DateTime;
use futures_util::future::try_join_all;

use super::support::*;

tests![
    events_get_positions_in_order_and_versions_by_stream,
    an_event_keeps_all_that_it_was_given,
    the_same_source_and_id_is_one_event,
    racing_duplicates_are_stored_once_with_no_gaps,
    an_expected_version_lets_one_of_two_writers_through,
    a_wrong_version_leaves_the_callers_transaction_usable,
    sequences_are_apart,
    ranges_and_streams_are_read_across_pages,
    invalid_events_are_refused_with_their_cause,
    the_sql_statement_publishes_like_the_library,
    the_sql_statement_refuses_what_the_library_does,
    processes_that_start_together_migrate_once,
    a_team_can_run_the_migrations_itself,
    a_newer_database_is_refused,
    duplicates_in_the_middle_of_a_large_publish_are_found,
];

async fn places(ensue: &Ensue<Db>) -> Vec<(String, i64, Option<i64>)> {
    let events = ensue.read(..).await.unwrap().into_iter();
    events
        .map(|event| (event.meta.id().into(), event.meta.position().unwrap(), event.meta.version()))
        .collect()
}

async fn events_get_positions_in_order_and_versions_by_stream(world: World) {
    let ensue = world.bare().await;
    ensue.publish(note("A1")).await.unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    ensue.publish_all([note("B1"), note("A2")]).within(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    let last = ensue.publish_all([note("A3"), NewEvent::new("tick").id("T")]).await.unwrap();

    assert_eq!(last.events.iter().map(|event| event.version).collect::<Vec<_>>(), [Some(3), None]);
    let expected =
        [("A1", 1, Some(1)), ("B1", 2, Some(1)), ("A2", 3, Some(2)), ("A3", 4, Some(3)), ("T", 5, None)];
    assert_eq!(
        places(&ensue).await,
        expected.map(|(id, position, version)| (id.to_owned(), position, version))
    );
    assert!(ensue.publish_all(Vec::<Note>::new()).await.unwrap().events.is_empty());
}

async fn an_event_keeps_all_that_it_was_given(world: World) {
    let ensue = world.builder().source("shop").build().await.unwrap();
    let time = DateTime::parse_from_rfc3339("2010-12-01T08:26:00.000123Z").unwrap().to_utc();
    let full = |id: &str| {
        let event = NewEvent::new("it's {odd}").id(id).source("till").stream("ensue._ \"1\" 🧾").time(time);
        event.correlation_id("c").causation_id("d").attribute("traceparent", "00-ab").json("[1, \"\\u0000\"]")
    };
    ensue.publish(full("one")).await.unwrap();
    ensue.publish_all([full("many"), NewEvent::new("plain")]).await.unwrap();

    let events = ensue.read(..).await.unwrap();
    for event in &events[..2] {
        let meta = &event.meta;
        assert_eq!((meta.event_type(), meta.source(), meta.time()), ("it's {odd}", "till", time));
        assert_eq!(meta.stream(), Some("ensue._ \"1\" 🧾"));
        assert_eq!((meta.correlation_id(), meta.causation_id()), ("c", Some("d")));
        assert_eq!(meta.attribute::<String>("traceparent").as_deref(), Some("00-ab"));
        assert_eq!(event.json(), Some("[1, \"\\u0000\"]"));
        assert!(meta.recorded_at() > time);
    }
    let plain = &events[2].meta;
    assert_eq!(
        (plain.source(), plain.correlation_id(), plain.time()),
        ("shop", plain.id(), plain.recorded_at())
    );
    assert_eq!(events[2].json(), None);
}

async fn the_same_source_and_id_is_one_event(world: World) {
    let ensue = world.bare().await;
    ensue.publish(note("A1")).await.unwrap();
    assert!(ensue.publish(note("A1")).await.unwrap().events[0].duplicate);

    let again =
        ensue.publish_all([note("A1"), note("A2"), note("A2"), note("A1").source("other")]).await.unwrap();
    let outcomes: Vec<_> = again.events.iter().map(|event| (event.duplicate, event.version)).collect();
    assert_eq!(outcomes, [(true, Some(1)), (false, Some(2)), (true, Some(2)), (false, Some(3))]);
    assert_eq!(ids(&ensue).await, ["A1", "A2", "A1"]);
}

async fn racing_duplicates_are_stored_once_with_no_gaps(world: World) {
    let ensue = world.bare().await;
    let racers = (0..6).map(async |racer| {
        for round in 0..20 {
            let events = (0..=racer % 3).map(|n| note(&format!("A{}", round * 3 + n)));
            ensue.publish_all(events).await?;
        }
        Ok::<_, Error>(())
    });
    try_join_all(racers).await.unwrap();

    let numbers: Vec<_> =
        places(&ensue).await.into_iter().map(|(_, position, version)| (position, version)).collect();
    assert_eq!(numbers, (1..=60).map(|n| (n, Some(n))).collect::<Vec<_>>());
}

async fn an_expected_version_lets_one_of_two_writers_through(world: World) {
    let ensue = world.bare().await;
    ensue.publish(note("A1")).expected_version(0).await.unwrap();
    let (first, second) = tokio::join!(
        ensue.publish(note("A2")).expected_version(1).into_future(),
        ensue.publish_all([note("A3"), note("A4")]).expected_version(1).into_future(),
    );
    let actual = if first.is_ok() { 2 } else { 3 };
    let refusal = first.and(second).unwrap_err();
    assert_eq!(refusal.to_string(), format!("stream `A` is at version {actual}, not the expected 1"));
    assert_eq!(ids(&ensue).await.len(), actual);

    // A caller who never heard the answer can ask again.
    assert!(ensue.publish(note("A1")).expected_version(0).await.unwrap().events[0].duplicate);
    let mixed = ensue.publish_all([note("A9"), note("B1")]).expected_version(0).await;
    assert!(matches!(mixed, Err(Error::InvalidEvent(_))), "{mixed:?}");
}

async fn a_wrong_version_leaves_the_callers_transaction_usable(world: World) {
    let ensue = world.bare().await;
    let mut transaction = ensue.begin().await.unwrap();
    for events in [vec![note("A7")], vec![note("A8"), note("A9")]] {
        let refused = ensue.publish_all(events).expected_version(4).within(&mut transaction).await;
        assert!(matches!(refused, Err(Error::WrongVersion { actual: 0, expected: 4, .. })), "{refused:?}");
    }
    ensue.publish(note("A1")).expected_version(0).within(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(places(&ensue).await, [("A1".to_owned(), 1, Some(1))]);
}

async fn sequences_are_apart(world: World) {
    let ensue = world.with(recorder().sequence("audit")).await;
    publish(&ensue, &["A1", "A2"]).await;
    ensue.publish(note("A2")).sequence("audit").await.unwrap();
    ensue.drain().await.unwrap();

    let audit = ensue.read(..).sequence("audit").await.unwrap();
    assert_eq!((audit.len(), audit[0].meta.position(), audit[0].meta.version()), (1, Some(1), Some(1)));
    assert_eq!(world.effects().await, ["A2"]);
}

async fn ranges_and_streams_are_read_across_pages(world: World) {
    let ensue = world.bare().await;
    ensue
        .publish_all((1..=2500).map(|n| note(&format!("{}{n}", if n % 2 == 0 { "E" } else { "O" }))))
        .await
        .unwrap();
    let positions = |events: Vec<RecordedEvent>| {
        events.iter().map(|event| event.meta.position().unwrap()).collect::<Vec<_>>()
    };

    assert_eq!(positions(ensue.read(999..=2001).await.unwrap()), (999..=2001).collect::<Vec<_>>());
    assert_eq!(positions(ensue.read(2499..).await.unwrap()), [2499, 2500]);
    assert_eq!(positions(ensue.read(i64::MIN..3).await.unwrap()), [1, 2]);
    assert_eq!(
        positions(ensue.read_stream("E", ..).await.unwrap()),
        (2..=2500).step_by(2).collect::<Vec<_>>()
    );
    assert_eq!(positions(ensue.read_stream("O", 2..4).await.unwrap()), [3, 5]);
    assert!(ensue.read_stream("none", ..).await.unwrap().is_empty());

    // Large events make for short pages.
    ensue
        .publish_all((0..20).map(|_| NewEvent::new("big").stream("big").data(&"x".repeat(1_000_000))))
        .await
        .unwrap();
    assert_eq!(ensue.read(2501..).await.unwrap().len(), 20);
    assert_eq!(ensue.read_stream("big", ..).await.unwrap().len(), 20);
}

async fn invalid_events_are_refused_with_their_cause(world: World) {
    let ensue = world.bare().await;
    let event = || NewEvent::new("a");
    for (bad, cause) in [
        (NewEvent::new(""), "the type is empty"),
        (event().stream("a\0b"), "the stream has a control character"),
        (event().id("x".repeat(1001)), "the id is 1001 bytes long, and may be at most 1000"),
        (event().json("{oops}"), "data is not JSON"),
        (event().data(&"x".repeat(1 << 20)), "may be at most 1 MiB"),
        (event().attribute("Trace", 1), "`Trace` is not an attribute"),
        (event().attribute("rate", 1.5), "must be a string, a boolean or a 32-bit integer"),
    ] {
        let refusal = ensue.publish_all([event(), bad]).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let refusal = ensue.publish(event()).sequence("Main").await.unwrap_err().to_string();
    assert!(refusal.contains("the sequence `Main` is not a valid name"), "{refusal}");
    assert_eq!(ids(&ensue).await, [""; 0]);

    let longest = || std::iter::repeat_with(fastrand::alphanumeric).take(1000).collect::<String>();
    ensue.publish(event().id(longest()).source(longest()).stream(longest())).await.unwrap();
}

async fn the_sql_statement_publishes_like_the_library(world: World) {
    let ensue = world.bare().await;
    world
        .sql(if ON_POSTGRES {
            r#"SELECT ensue.publish('order.placed', 'order-42', '{"total": 12.0}')"#
        } else {
            r#"INSERT INTO ensue_publish (type, stream, data) VALUES ('order.placed', 'order-42', '{"total": 12.0}')"#
        })
        .await;
    let full = [
        ("type", "'order.paid'"),
        ("stream", "'order-42'"),
        ("id", "'p1'"),
        ("source", "'rails'"),
        ("correlation_id", "'c'"),
        ("causation_id", "'d'"),
        ("expected_version", "1"),
    ];
    for arguments in [&full[..], &full, &[("type", "'tick'"), ("sequence", "'clock'")]] {
        sqlx::raw_sql(publish_by_sql(arguments)).execute(&world.pool).await.unwrap();
    }
    assert!(
        ensue.publish(NewEvent::new("order.paid").source("rails").id("p1")).await.unwrap().events[0]
            .duplicate
    );

    let [placed, paid] = &ensue.read(..).await.unwrap()[..] else { panic!("expected two events") };
    assert_eq!(
        (placed.json(), placed.meta.version(), placed.meta.source()),
        (Some(r#"{"total": 12.0}"#), Some(1), "ensue")
    );
    assert_eq!(uuid::Uuid::parse_str(placed.meta.id()).unwrap().get_version_num(), 7);
    assert!((chrono::Utc::now() - placed.meta.time()).abs().to_std().unwrap() < PATIENCE);
    assert_eq!(
        (paid.meta.correlation_id(), paid.meta.causation_id(), paid.meta.version()),
        ("c", Some("d"), Some(2))
    );
    assert_eq!(ensue.read(..).sequence("clock").await.unwrap().len(), 1);
}

async fn the_sql_statement_refuses_what_the_library_does(world: World) {
    let ensue = world.bare().await;
    let (long, large) = (format!("'{}'", "é".repeat(501)), format!("'\"{}\"'", "x".repeat(1 << 20)));
    for (bad, cause) in [
        (&[("stream", "''")][..], "stream must be 1 to 1000 bytes long"),
        (&[("id", &long)], "id must be 1 to 1000 bytes long"),
        (&[("source", "'a\nb'")], "no control characters"),
        (&[("sequence", "'Main'")], "sequence must start with a-z"),
        (&[("data", "'{oops}'")], "json"),
        (&[("data", &large)], "at most 1 mib"),
        (&[("expected_version", "0")], "expected_version needs a stream"),
        (&[("stream", "'s'"), ("expected_version", "3")], "the expected"),
    ] {
        let statement = publish_by_sql(&[&[("type", "'a'")], bad].concat());
        let refusal = sqlx::raw_sql(statement).execute(&world.pool).await.unwrap_err().to_string();
        assert!(refusal.to_lowercase().contains(cause), "{refusal}");
    }
    let refusal = sqlx::raw_sql(publish_by_sql(&[("type", "NULL")])).execute(&world.pool).await.unwrap_err();
    assert!(refusal.to_string().contains("type is required"), "{refusal}");
    assert_eq!(ids(&ensue).await, [""; 0]);
}

async fn processes_that_start_together_migrate_once(world: World) {
    let start = async |_| Ensue::builder(Db::open(&world.url).await?).handler(recorder()).build().await;
    try_join_all((0..5).map(start)).await.unwrap();
    let files =
        std::fs::read_dir(if ON_POSTGRES { "migrations/postgres" } else { "migrations/sqlite" }).unwrap();
    assert_eq!(world.number("SELECT count(*) FROM ensue._migrations").await, files.count() as i64);
    assert_eq!(world.number("SELECT count(*) FROM ensue._lanes").await, 1);
}

async fn a_team_can_run_the_migrations_itself(world: World) {
    let program = || world.builder().reducer(counter()).migrate(false);
    let refusal = program().build().await.err().unwrap();
    assert!(refusal.to_string().contains("ensue migrate --print"), "{refusal}");

    let sql = program().migration_sql().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&world.pool).await.unwrap();
    assert_eq!(program().migration_sql().await.unwrap(), "");

    let ensue = program().build().await.unwrap();
    publish(&ensue, &["A1", "A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(ensue.model("counts", "A").await.unwrap(), Some(2));
}

async fn a_newer_database_is_refused(world: World) {
    world.bare().await;
    world.sql("INSERT INTO ensue._migrations VALUES (1000)").await;
    let refusal = world.builder().handler(recorder()).build().await.err().unwrap();
    assert!(refusal.to_string().contains("newer release"), "{refusal}");
    assert_eq!(world.number("SELECT count(*) FROM ensue._observers").await, 0);
}

async fn duplicates_in_the_middle_of_a_large_publish_are_found(world: World) {
    let ensue = world.bare().await;
    publish(&ensue, &["A250"]).await;
    let names = (0..500).chain([7, 500]).map(|number| note(&format!("A{number}")));
    let published = ensue.publish_all(names).await.unwrap();

    let duplicates = published.events.iter().filter(|event| event.duplicate).map(|event| &event.id);
    assert_eq!(Vec::from_iter(duplicates), ["A250", "A7"]);
    let log = ensue.read(..).await.unwrap();
    let places = log.iter().map(|event| (event.meta.position(), event.meta.version()));
    assert!(places.eq((1..=501).map(|place| (Some(place), Some(place)))));
}
