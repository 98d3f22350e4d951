//! What an administrator may have set, beyond the awkward defaults that every test runs under.

use ensue::{Poller, model::EventFilter, sqlx::postgres::PgPoolOptions};

use super::suite::support::*;

tests![
    sessions_that_fire_no_triggers_are_refused,
    the_servers_time_outs_end_none_of_ensues_statements,
    the_servers_time_outs_end_no_handler,
    the_servers_time_outs_end_no_build_of_an_index,
    a_search_path_that_hides_built_in_functions_does_no_harm,
    serializable_by_default_refuses_no_publish,
    the_applications_sessions_are_left_as_they_were,
    read_only_sessions_behind_pgbouncer_are_replaced,
];

const TIME_OUTS: [&str; 3] =
    ["statement_timeout=400", "lock_timeout=20", "idle_in_transaction_session_timeout=400"];

/// Only this pool's sessions have the settings.
async fn pool_with(world: &World, settings: &[&str]) -> Pool<Db> {
    let options: Vec<_> =
        settings.iter().map(|setting| format!("-c%20{}", setting.replace(' ', "%5C%20"))).collect();
    Db::open(&format!("{}?options={}", world.url, options.join("%20"))).await.unwrap()
}

/// Keeps a table locked until the call has waited for longer than any of the [`TIME_OUTS`].
async fn behind_a_lock<T>(world: &World, table: &str, call: impl IntoFuture<Output = ensue::Result<T>>) -> T {
    let rival = world.pool.begin_with(AssertSqlSafe(format!("BEGIN; LOCK ensue.{table}"))).await.unwrap();
    let release = async {
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND wait_event_type = 'Lock' AND query_start < clock_timestamp() - interval '600 ms'";
        until(true, async || world.number(waiting).await > 0).await;
        Ok(rival.rollback().await?)
    };
    tokio::try_join!(call.into_future(), release).unwrap().0
}

async fn the_servers_time_outs_end_none_of_ensues_statements(world: World) {
    for isolation in
        ["default_transaction_isolation=read committed", "default_transaction_isolation=serializable"]
    {
        let world = &world.another().await;
        world.bare().await;
        let pool = pool_with(world, &[&TIME_OUTS[..], &[isolation]].concat()).await;
        let program = Ensue::builder(pool).state(world.script.clone()).handler(recorder());
        let ensue = behind_a_lock(world, "_migrations", program.build()).await;
        behind_a_lock(world, "_streams", ensue.publish(note("A1"))).await;
        behind_a_lock(world, "_streams", ensue.publish_all([note("A2"), note("A3")])).await;
        behind_a_lock(world, "_streams", ensue.publish(note("B1")).mode(Mode::Sync)).await;
        assert_eq!(behind_a_lock(world, "_events", ensue.read(..)).await.len(), 4);
        behind_a_lock(world, "_receipts", ensue.operator().exact_status()).await;
        behind_a_lock(world, "_audit", ensue.operator().pause("recorder")).await;
    }
}

async fn the_servers_time_outs_end_no_handler(world: World) {
    async fn slow(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let meta = cx.meta();
        write_effect(cx.db().await?, meta, "slowly").await?;
        // The transaction is to be idle for longer than the server's default allows.
        tokio::time::sleep(Duration::from_millis(600)).await;
        Ok(())
    }
    let program = Ensue::builder(pool_with(&world, &TIME_OUTS).await);
    let ensue = program.handler(Handler::new("slow").on(slow).retries(0)).build().await.unwrap();
    world.sql("CREATE VIEW ensue.effects AS SELECT * FROM effects").await;
    behind_a_lock(&world, "effects", ensue.publish(note("A1")).mode(Mode::Sync)).await;
    publish(&ensue, &["A2"]).await;
    behind_a_lock(&world, "effects", async { Ok(ensue.drain().await.is_ok()) }).await;
    assert_eq!(world.effects().await, ["A1", "A2"]);
    assert_eq!(world.number("SELECT count(*) FROM ensue._attempts").await, 0);
}

async fn the_servers_time_outs_end_no_build_of_an_index(world: World) {
    world.builder().reducer(latest()).build().await.unwrap();
    let program = Ensue::builder(pool_with(&world, &TIME_OUTS).await).reducer(latest().index("city"));
    behind_a_lock(&world, "_models_latest IN ROW EXCLUSIVE MODE", program.build()).await;
    let valid =
        "SELECT count(*) FROM pg_index WHERE indrelid = 'ensue._models_latest'::regclass AND indisvalid";
    until(2, async || world.number(valid).await).await;
}

async fn a_search_path_that_hides_built_in_functions_does_no_harm(world: World) {
    world.sql("CREATE SCHEMA compat; CREATE DOMAIN compat.text AS varchar(1)").await;
    for function in
        ["substr(text, int, int)", "octet_length(text)", "unnest(bigint[])", "split_part(text, text, int)"]
    {
        let body = "BEGIN RAISE 'not the built-in one'; END";
        world
            .sql(&format!("CREATE FUNCTION compat.{function} RETURNS int LANGUAGE plpgsql AS $$ {body} $$"))
            .await;
    }
    let settings = ["search_path=compat,pg_catalog,public", "default_transaction_isolation=read committed"];
    let program = Ensue::builder(pool_with(&world, &settings).await).state(world.script.clone());
    let ensue = program.handler(recorder()).reducer(counter()).build().await.unwrap();
    ensue.publish(note("A1")).await.unwrap();
    publish(&ensue, &["A2", "A3"]).await;
    ensue.drain().await.unwrap();
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    assert_eq!(ensue.model("counts", "A").await.unwrap(), Some(3));
    assert_eq!(ensue.operator().events(&EventFilter::default(), None, 10).await.unwrap().events.len(), 3);
}

async fn serializable_by_default_refuses_no_publish(world: World) {
    let program = Ensue::builder(pool_with(&world, &["default_transaction_isolation=serializable"]).await);
    let ensue = &program.state(world.script.clone()).handler(recorder()).build().await.unwrap();
    for (stream, mode) in [("A", Mode::Async), ("B", Mode::Sync)] {
        let publishes =
            (0..100).map(|n| ensue.publish(note(&format!("{stream}{n}"))).mode(mode).into_future());
        futures_util::future::try_join_all(publishes).await.unwrap();
    }
    ensue.drain().await.unwrap();
    world.assert_each_note_had_one_effect_in_order(ensue).await;
}

async fn the_applications_sessions_are_left_as_they_were(world: World) {
    world.sql("CREATE TABLE items (id int PRIMARY KEY, updated_at timestamptz); INSERT INTO items VALUES (1, now())").await;
    let pool = PgPoolOptions::new().max_connections(1).connect(&world.url).await.unwrap();
    sqlx::raw_sql("SET statement_timeout = '1h'; SET TIME ZONE 'Asia/Tokyo'").execute(&pool).await.unwrap();
    let settings = async || -> Vec<String> {
        let all = "SELECT name || '=' || setting FROM pg_settings UNION ALL SELECT pg_backend_pid()::text";
        sqlx::query_scalar(all).fetch_all(&pool).await.unwrap()
    };
    sqlx::raw_sql("LOAD 'plpgsql'").execute(&pool).await.unwrap();
    let before = settings().await;

    let program = Ensue::builder(pool.clone()).state(world.script.clone()).poller(Poller::new("items"));
    let ensue = program.handler(recorder()).build().await.unwrap();
    ensue.publish(note("A1")).mode(Mode::Sync).await.unwrap();
    publish(&ensue, &["A2", "A3"]).await;
    ensue.drain().await.unwrap();
    ensue.operator().ping().await.unwrap();
    assert_eq!((ids(&ensue).await.len(), settings().await), (4, before));
}

/// PgBouncer keeps its own sessions with the server, whatever its clients do with theirs.
async fn read_only_sessions_behind_pgbouncer_are_replaced(world: World) {
    world.bare().await;
    set_default(&world.url, "default_transaction_read_only = on").await;
    let pool = Db::open(&through_pgbouncer(&world.url)).await.unwrap();
    let open_several =
        async || futures_util::future::try_join_all((0..4).map(|_| pool.begin())).await.unwrap();
    let ensue = Ensue::builder(pool.clone()).build().await.unwrap();
    ensue.operator().ping().await.unwrap_err();
    drop(open_several().await);

    set_default(&world.url, "default_transaction_read_only = off").await;
    for number in 0..10 {
        ensue.publish(note(&format!("A{number}"))).await.unwrap();
    }
    ensue.operator().ping().await.unwrap();
}

async fn sessions_that_fire_no_triggers_are_refused(world: World) {
    set_default(&world.url, "session_replication_role = replica").await;
    let refusal = Ensue::builder(Db::open(&world.url).await.unwrap()).build().await.err().unwrap();
    assert!(refusal.to_string().contains("`session_replication_role` is `replica`"), "{refusal}");
}
