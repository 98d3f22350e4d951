//! Timers that an application sets by SQL, and the names that this takes.

use ensue::chrono::{DateTime, Utc};

use super::support::*;

tests![
    sql_sets_replaces_and_cancels_as_rust_does,
    a_time_is_read_as_applications_write_it,
    bad_sql_is_refused_with_its_cause,
    a_reducer_keeps_the_name_of_a_timers_view,
    the_printed_sql_has_all_that_timers_need,
];

async fn try_schedule(world: &World, arguments: &[(&str, &str)]) -> Result<(), String> {
    let done = sqlx::query(schedule_by_sql(arguments)).execute(&world.pool).await;
    done.map(drop).map_err(|error| error.to_string())
}

fn an_hour() -> &'static str {
    if ON_POSTGRES { "interval '1 hour'" } else { "3600" }
}

async fn sql_sets_replaces_and_cancels_as_rust_does(world: World) {
    let ensue = world.bare().await;
    let day = |day: u32| format!("'2100-01-{day:02} 00:00:00Z'");
    for (at, more, due) in [
        (2, Some(("keep_earlier", "TRUE".to_owned())), 2),
        (5, None, 5),
        (6, Some(("keep_earlier", "TRUE".to_owned())), 5),
        (3, Some(("keep_earlier", "TRUE".to_owned())), 3),
        (4, Some(("latest", day(6))), 4),
        (5, Some(("latest", day(7))), 5),
        (7, Some(("latest", day(9))), 6),
        (8, None, 8),
        (9, Some(("latest", day(1))), 1),
    ] {
        let (time, data) = (day(at), format!("'{at}'"));
        let mut arguments = vec![("type", "'a'"), ("timer", "'it''s/7'"), ("at", &*time), ("data", &*data)];
        arguments.extend(more.as_ref().map(|(name, value)| (*name, &**value)));
        try_schedule(&world, &arguments).await.unwrap();
        let [timer] = &timers(&ensue).await[..] else { panic!("one name has several timers") };
        assert_eq!(
            (timer.due_at.format("'%F %TZ'").to_string(), timer.data.clone()),
            (day(due), Some(at.to_string()))
        );
    }
    if ON_POSTGRES {
        let set = |name| format!("SELECT ensue.schedule('a', timer => '{name}', after => '1 day')");
        assert_eq!(
            [world.texts(&set("it''s/7")).await, world.texts(&set("new")).await],
            [["replaced"], ["scheduled"]]
        );
        assert!(ensue.cancel("new").await.unwrap());
    }
    let mut transaction = ensue.begin().await.unwrap();
    assert!(
        cancel_by_sql(&mut transaction, "it's/7").await && !cancel_by_sql(&mut transaction, "it's/7").await
    );
    transaction.commit().await.unwrap();

    let event =
        [("type", "'a'"), ("stream", "'A'"), ("data", r#"'{"b": 0.10, "a": 1}'"#), ("source", "'shop'")];
    let more =
        [("sequence", "'other'"), ("correlation_id", "'c'"), ("causation_id", "'d'"), ("after", an_hour())];
    try_schedule(&world, &[event, more].concat()).await.unwrap();
    pass(&ensue, MINUTE * 58).await;
    let id = timers(&ensue).await.remove(0).event_id;
    pass(&ensue, MINUTE * 3).await;
    let [event] = &ensue.read(..).sequence("other").await.unwrap()[..] else {
        panic!("it did not fire once")
    };
    let meta = &event.meta;
    assert_eq!(
        (meta.id(), meta.source(), meta.stream(), event.json()),
        (&*id, "shop", Some("A"), Some(r#"{"b": 0.10, "a": 1}"#))
    );
    assert_eq!((meta.correlation_id(), meta.causation_id()), ("c", Some("d")));
    assert_eq!(uuid::Uuid::parse_str(&id).unwrap().get_version_num(), 7);
}

async fn a_time_is_read_as_applications_write_it(world: World) {
    let ensue = world.bare().await;
    let mut spellings = vec![
        ("'2100-01-31T09:30:00Z'", "2100-01-31T09:30:00Z"),
        ("'2100-01-31 10:30+01:00'", "2100-01-31T09:30:00Z"),
        ("'2100-01-31T04:00:00.999999-05:30'", "2100-01-31T09:30:00.999999Z"),
        ("'2100-01-31 09:30:00.5Z'", "2100-01-31T09:30:00.5Z"),
        ("'1969-12-31 23:59:59.25Z'", "1969-12-31T23:59:59.25Z"),
    ];
    if !ON_POSTGRES {
        spellings.extend([
            ("'2100-01-31 09:30:00.000123'", "2100-01-31T09:30:00.000123Z"),
            ("'2100-01-31 09:30:00 UTC'", "2100-01-31T09:30:00Z"),
            ("'2100-01-31 10:30:00.25 +0100'", "2100-01-31T09:30:00.25Z"),
            ("'2100-01-31'", "2100-01-31T00:00:00Z"),
            ("datetime('2100-01-31', '+2 hours')", "2100-01-31T02:00:00Z"),
        ]);
    }
    for (given, meant) in spellings {
        try_schedule(&world, &[("type", "'a'"), ("timer", "'a'"), ("at", given)]).await.unwrap();
        assert_eq!(timers(&ensue).await[0].due_at, meant.parse::<DateTime<Utc>>().unwrap(), "{given}");
    }
    for (given, seconds) in [("90.5", 90), ("'120'", 120), ("-60", -60)].into_iter().filter(|_| !ON_POSTGRES)
    {
        ensue.cancel("a").await.unwrap();
        try_schedule(&world, &[("type", "'a'"), ("timer", "'a'"), ("after", given)]).await.unwrap();
        let timer = timers(&ensue).await.remove(0);
        assert_eq!((timer.due_at - timer.set_at).num_seconds(), seconds);
    }
}

async fn bad_sql_is_refused_with_its_cause(world: World) {
    let ensue = world.builder().max_event_size(1024).build().await.unwrap();
    let (long, large) = (format!("'{}'", "x".repeat(1001)), format!("'\"{}\"'", "x".repeat(2000)));
    let deep = format!("'{}{}'", "[".repeat(65), "]".repeat(65));
    let mut mistakes = vec![
        (("at", "'2100-01-01 00:00:00Z'"), "give either at or after"),
        (("timer", "''"), "timer must be 1 to 1000 bytes long"),
        (("timer", "'a\tb'"), "timer must have no control characters"),
        (("keep_earlier", "TRUE"), "give it a name with timer"),
        (("latest", "'2100-01-01 00:00:00Z'"), "give it a name with timer"),
        (("stream", "''"), "stream must be 1 to 1000 bytes long"),
        (("id", &long), "id must be 1 to 1000 bytes long"),
        (("source", "'a\nb'"), "must have no control characters"),
        (("correlation_id", "''"), "correlation_id must be"),
        (("causation_id", &long), "causation_id must be"),
        (("sequence", "'Main'"), "sequence must start with a-z"),
        (("data", &large), "max_event_size"),
        (("data", &deep), "nested at most 64 levels deep"),
    ];
    mistakes.push((
        ("data", "'{'"),
        if ON_POSTGRES { "invalid input syntax for type json" } else { "data must be JSON" },
    ));
    let mut statements = Vec::from_iter(
        mistakes.into_iter().map(|(bad, cause)| (vec![("type", "'a'"), ("after", an_hour()), bad], cause)),
    );
    statements.push((vec![("type", "NULL"), ("after", an_hour())], "type is required"));
    let times: &[_] = match ON_POSTGRES {
        true => &[("at", "'infinity'", "years 1 to 9999"), ("after", "'9000 years'", "years 1 to 9999")],
        false => &[
            ("at", "'tomorrow'", "a time must be a real date and time"),
            ("at", "''", "a time must be a real date and time"),
            ("at", "'2100-02-30 00:00:00'", "a time must be a real date and time"),
            ("at", "'2100-01-01 25:00:00'", "a time must be a real date and time"),
            ("at", "'2100-01-01 10:00:00.5 CET'", "a time must be a real date and time"),
            ("at", "4102444800", "a time must be a real date and time"),
            ("at", "julianday('now', '+1 day')", "a time must be a real date and time"),
            ("after", "'2h'", "after must be a number of seconds"),
            ("after", "''", "after must be a number of seconds"),
            ("after", "1e300", "years 1 to 9999"),
        ],
    };
    statements
        .extend(times.iter().map(|&(name, value, cause)| (vec![("type", "'a'"), (name, value)], cause)));
    statements.push((vec![("type", "'a'"), ("at", "NULL")], "give either at or after"));
    for (arguments, cause) in statements {
        let error = try_schedule(&world, &arguments).await.expect_err(cause);
        assert!(error.contains(cause), "{arguments:?}: {error}");
    }
    assert_eq!(timers(&ensue).await, []);

    let cancel =
        if ON_POSTGRES { "SELECT ensue.cancel(NULL)" } else { "INSERT INTO ensue_cancel VALUES (NULL)" };
    assert!(
        sqlx::query(cancel).execute(&world.pool).await.unwrap_err().to_string().contains("timer is required")
    );
}

async fn a_reducer_keeps_the_name_of_a_timers_view(world: World) {
    let named = |name| Reducer::new(name).on(|_: Note, _: &Metadata, count: i64| count + 1);
    world.bare().await;
    let ensue = world.builder().reducer(named("schedule")).reducer(named("timers")).build().await.unwrap();
    let AssertSqlSafe(sql) = schedule_by_sql(&[
        ("type", "'note.made'"),
        ("stream", "'A'"),
        ("data", r#"'{"stream": "A"}'"#),
        ("after", an_hour()),
    ]);
    sqlx::query(AssertSqlSafe(sql.replace("ensue_", "ensue__"))).execute(&world.pool).await.unwrap();
    pass(&ensue, HOUR * 2).await;
    world.bare().await;
    assert_eq!(view(&world, "schedule").await, ["A=1@1"]);

    // On SQLite, an application that has set a timer may rely on the other view.
    let with_cancel = world.builder().reducer(named("cancel")).build().await;
    match ON_POSTGRES {
        true => {
            assert!(with_cancel.is_ok() && world.texts("SELECT ensue.cancel('a')::text").await == ["false"])
        }
        false => assert!(
            with_cancel.err().unwrap().to_string().contains("`ensue_cancel`, which is in use for timers")
        ),
    }
    // SQLite checks every view and trigger when a table is renamed, as in an application's migration.
    world.sql("ALTER TABLE effects RENAME TO renamed").await;

    ensue.operator().forget("schedule").await.unwrap();
    world.bare().await;
    try_schedule(&world, &[("type", "'a'"), ("after", an_hour())]).await.unwrap();
}

async fn the_printed_sql_has_all_that_timers_need(world: World) {
    let sql = world.builder().migration_sql().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&world.pool).await.unwrap();
    assert_eq!(world.builder().migration_sql().await.unwrap(), "");
    try_schedule(&world, &[("type", "'a'"), ("timer", "'a'"), ("after", an_hour())]).await.unwrap();
    assert!(cancel_by_sql(&mut world.pool.acquire().await.unwrap(), "a").await);
}
