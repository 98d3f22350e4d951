//! Upgrades, new indexes and crashes, where PostgreSQL differs.

use super::suite::support::*;

tests![
    replacing_an_index_holds_up_no_reader_operator_or_fold,
    an_interrupted_index_is_built_again,
    a_crash_that_loses_commits_loses_no_later_event,
    a_lane_that_waits_for_a_lock_says_so,
];

const INDEXES: &str =
    "SELECT replace(pg_get_expr(indexprs, indrelid), '\"', '') || ' ' || indisvalid FROM pg_index
    WHERE indrelid = 'ensue._models_latest'::regclass AND indexprs IS NOT NULL";

async fn replacing_an_index_holds_up_no_reader_operator_or_fold(world: World) {
    let old = world.builder().reducer(latest().index("city")).build().await.unwrap();
    let _worker = Worker::start(&old);
    // A build waits for this snapshot, and so lasts for as long as the test likes.
    let mut report = world.pool.begin().await.unwrap();
    let hold =
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0;
        SELECT * FROM ensue.latest";
    sqlx::raw_sql(hold).execute(&mut *report).await.unwrap();
    let building = tokio::spawn(world.builder().reducer(latest().index("country")).build());
    let builds = "SELECT count(*) FROM pg_stat_progress_create_index WHERE datname = current_database()";
    until(1, async || world.number(builds).await).await;

    let published = old.publish(set("a", serde_json::json!({"country": "PT"}))).await.unwrap();
    old.wait_for("latest", &published, PATIENCE).await.unwrap();
    assert_eq!(view(&world, "latest").await, [r#"a={"country":"PT"}@1"#]);
    old.operator().pause("latest").await.unwrap();
    // Nor does the new release wait for the report.
    let _new = building.await.unwrap().unwrap();
    assert_eq!(world.number(builds).await, 1);

    report.commit().await.unwrap();
    until(["(model ->> 'country'::text) true"], async || world.texts(INDEXES).await).await;
}

async fn an_interrupted_index_is_built_again(world: World) {
    let program = || world.builder().reducer(latest().index("city")).build();
    program().await.unwrap();
    let spoil = "UPDATE pg_index SET indisvalid = FALSE
        WHERE indrelid = 'ensue._models_latest'::regclass AND indexprs IS NOT NULL";
    world.sql(spoil).await;
    let (first, second) = tokio::join!(program(), program());
    let _both = (first.unwrap(), second.unwrap());
    until(["(model ->> 'city'::text) true"], async || world.texts(INDEXES).await).await;
}

/// The server itself does not start anew, and its transaction ids are given out again.
async fn a_crash_that_loses_commits_loses_no_later_event(mut world: World) {
    let settings = "synchronous_commit = off\nwal_writer_delay = 10s\nwal_writer_flush_after = 1GB\n\
        wal_buffers = 16MB\nbgwriter_lru_maxpages = 0\nautovacuum = off";
    let server = Server::start(settings);
    world.move_to(&server.url).await;
    let ensue = world.builder().handler(recorder()).reducer(counter()).build().await.unwrap();
    let _worker = Worker::start(&ensue);
    let finish = async |name| {
        let published = ensue.publish(note(name)).await.unwrap();
        for observer in ["recorder", "counts"] {
            ensue.wait_for(observer, &published, PATIENCE).await.unwrap();
        }
    };
    finish("A1").await;
    world.sql("CHECKPOINT").await;
    // Nothing else writes the log of a commit that does not wait for it.
    let writer =
        world.number("SELECT pid::bigint FROM pg_stat_activity WHERE backend_type = 'walwriter'").await;
    let signal = |name: &str| {
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill {name} {writer}")])
                .status()
                .unwrap()
                .success()
        );
    };
    signal("-STOP");
    for name in ["B1", "B2", "B3"] {
        finish(name).await;
    }

    signal("-KILL");
    let count = || sqlx::query_scalar::<_, i64>("SELECT count(*) FROM ensue._events").fetch_one(&world.pool);
    until(Some(1), async || count().await.ok()).await;
    for name in ["A2", "A3", "A4", "A5"] {
        finish(name).await;
    }
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    assert_eq!(view(&world, "counts").await, ["A=5@5"]);
}

async fn a_lane_that_waits_for_a_lock_says_so(world: World) {
    let ensue = world.builder().lease(Duration::from_secs(3)).reducer(counter()).build().await.unwrap();
    let _worker = Worker::start(&ensue);
    let mut blocker = world.pool.begin().await.unwrap();
    let lock = "SET LOCAL idle_in_transaction_session_timeout = 0; LOCK ensue._models_counts IN SHARE MODE";
    sqlx::raw_sql(lock).execute(&mut *blocker).await.unwrap();
    publish(&ensue, &["A1"]).await;
    let says_so =
        async || status(&ensue, "counts").await.trouble.is_some_and(|cause| cause.ends_with("for a lock"));
    until(true, says_so).await;
    blocker.commit().await.unwrap();
    until(None, async || status(&ensue, "counts").await.trouble).await;
    until(["A=1@1"], async || view(&world, "counts").await).await;
}
