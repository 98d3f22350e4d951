//! Typed columns where PostgreSQL differs: grants, dependent objects, locks and dumps.

use ensue::{
    ColumnType::{self, Integer, Numeric, Text, Timestamp},
    sqlx::{Connection, PgConnection},
};
use serde_json::json;

use super::suite::{
    releases::{restore, save},
    support::*,
};

tests![
    a_reader_needs_only_select_and_keeps_it,
    a_type_does_not_change_under_a_dependent_view,
    readers_go_on_while_a_new_column_waits_for_a_transaction,
    a_dump_restores_columns_and_their_indexes,
];

fn program(world: &World, total: ColumnType) -> Builder<Db> {
    world.builder().reducer(latest().column("total", total).column("at", Timestamp).index("at"))
}

async fn store_one(program: Builder<Db>) {
    let ensue = program.build().await.unwrap();
    let model = json!({ "total": 5, "at": "2011-12-09T12:50:00Z", "long": "a".repeat(3000) });
    ensue.publish(set("A", model)).await.unwrap();
    ensue.drain().await.unwrap();
}

async fn a_reader_needs_only_select_and_keeps_it(world: World) {
    world.sql("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC").await;
    store_one(program(&world, Integer)).await;
    let [reader, owner, other] =
        ["reader", "owner", "other"].map(|name| format!("{name}_{}", fastrand::u64(..)));
    let setup = format!(
        "CREATE ROLE {reader} LOGIN; CREATE ROLE {owner}; CREATE ROLE {other};
        GRANT USAGE ON SCHEMA ensue TO {reader}; GRANT SELECT ON ensue._models_latest, ensue._tracks TO {owner};
        ALTER VIEW ensue.latest OWNER TO {owner}; ALTER VIEW ensue.latest SET (security_barrier = true);
        GRANT SELECT ON ensue.latest TO {reader} WITH GRANT OPTION; GRANT SELECT (total) ON ensue.latest TO {other};
        COMMENT ON COLUMN ensue.latest.total IS 'It''s net'; COMMENT ON VIEW ensue.latest IS 'Ours';
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {other}"
    );
    world.sql(&setup).await;
    let settings =
        "SELECT concat_ws(' ', relowner, relacl, reloptions, obj_description(c.oid, 'pg_class'), attacl,
            col_description(c.oid, attnum))
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'total'
        WHERE c.oid = 'ensue.latest'::regclass";
    let before = world.texts(settings).await;

    let mut session = PgConnection::connect(&format!("{}?user={reader}", world.url)).await.unwrap();
    for next in [world.builder().reducer(latest().column("long", Text)), program(&world, Numeric)] {
        next.build().await.unwrap();
        assert_eq!(world.texts(settings).await, before);
        let read = "SELECT total::text FROM ensue.latest WHERE at < now() AND length(long) = 3000";
        assert_eq!(sqlx::query_scalar::<_, String>(read).fetch_one(&mut session).await.unwrap(), "5");
    }
    assert_eq!(world.texts("SELECT pg_typeof(total)::text FROM ensue.latest").await, ["numeric"]);
}

async fn a_type_does_not_change_under_a_dependent_view(world: World) {
    store_one(program(&world, Integer)).await;
    world.sql("CREATE VIEW report AS SELECT key FROM ensue.latest").await;
    let checked = program(&world, Numeric).migration_sql().await.unwrap_err();
    let built = program(&world, Numeric).build().await.err().unwrap();
    for refusal in [checked, built].map(|error| error.to_string()) {
        assert!(refusal.contains("`total` cannot change from integer to numeric"), "{refusal}");
        assert!(refusal.contains("used by view ") && refusal.contains("report"), "{refusal}");
    }
    assert_eq!(world.texts("SELECT key FROM report").await, ["A"]);
    assert_eq!(world.number("SELECT count(*) FROM ensue._declarations").await, 1);

    world.sql("DROP VIEW report").await;
    program(&world, Numeric).build().await.unwrap();
}

async fn readers_go_on_while_a_new_column_waits_for_a_transaction(world: World) {
    store_one(world.builder().reducer(latest())).await;
    let mut report = world.pool.begin().await.unwrap();
    sqlx::raw_sql("SELECT key FROM ensue.latest").execute(&mut *report).await.unwrap();
    let building = tokio::spawn(world.builder().reducer(latest().column("total", Integer)).build());
    let waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'ensue.latest'::regclass AND NOT granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    until(1, async || world.number(waiting).await).await;

    // Without a lock time-out, this reader would wait for as long as the report is open.
    assert_eq!(world.texts("SELECT key FROM ensue.latest").await, ["A"]);
    assert!(!building.is_finished());
    report.commit().await.unwrap();
    building.await.unwrap().unwrap();
    assert_eq!(world.number("SELECT total FROM ensue.latest").await, 5);
}

async fn a_dump_restores_columns_and_their_indexes(mut world: World) {
    store_one(program(&world, Integer)).await;
    let file = world.folder.path().join("dump.sql");
    save(&world, &file).await;
    restore(&mut world, &file).await;
    assert_eq!(
        world.number("SELECT total FROM ensue.latest WHERE at = '2011-12-09T13:50:00+01:00'").await,
        5
    );
    assert_eq!(program(&world, Integer).migration_sql().await.unwrap(), "");
}
