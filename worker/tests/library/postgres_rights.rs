//! What runs with its owner's rights runs none of its caller's code.

use ensue::sqlx::{Connection, PgConnection};

use super::suite::support::*;

tests![
    no_type_of_the_callers_runs_its_code_in_publish,
    publish_takes_built_in_types_and_domains_over_them,
    whoever_may_publish_may_set_and_cancel_timers_as_themselves
];

/// `pg_temp.probe()` fails when it runs as anyone but the session's own role.
const PROBE: &str = "CREATE FUNCTION pg_temp.probe() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
    IF current_user <> session_user THEN RAISE 'it ran as %', current_user; END IF;
    RETURN TRUE;
END $$";

/// A session of a new role that has only the documented grants.
async fn application(world: &World) -> PgConnection {
    let role = format!("shop_{}", fastrand::u64(..));
    let grants =
        format!("GRANT USAGE ON SCHEMA ensue TO {role}; GRANT EXECUTE ON FUNCTION ensue.publish TO {role}");
    world.sql(&format!("CREATE ROLE {role} LOGIN; {grants}")).await;
    let mut session = PgConnection::connect(&format!("{}?user={role}", world.url)).await.unwrap();
    try_sql(&mut session, PROBE).await.unwrap();
    session
}

async fn try_sql(session: &mut PgConnection, sql: &str) -> Result<(), String> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(session).await.map(drop).map_err(|error| error.to_string())
}

async fn no_type_of_the_callers_runs_its_code_in_publish(world: World) {
    let ensue = world.bare().await;
    let shop = &mut application(&world).await;
    let types = "CREATE TYPE pg_temp.mood AS ENUM ('1');
        CREATE FUNCTION pg_temp.spell(pg_temp.mood) RETURNS text LANGUAGE sql AS 'SELECT pg_temp.probe()::text';
        CREATE CAST (pg_temp.mood AS text) WITH FUNCTION pg_temp.spell AS IMPLICIT;
        CREATE DOMAIN pg_temp.checked_mood AS pg_temp.mood CHECK (pg_temp.probe());
        CREATE TYPE pg_temp.pair AS (mood pg_temp.checked_mood);
        CREATE DOMAIN pg_temp.checked_pair AS pg_temp.pair CHECK (pg_temp.probe())";
    try_sql(shop, types).await.unwrap();
    for data in [
        "'1'::pg_temp.mood",
        "'1'::pg_temp.checked_mood",
        "ARRAY['1'::pg_temp.mood]",
        "ROW('1')::pg_temp.pair",
        "ROW('1')::pg_temp.checked_pair",
        "NULL::pg_temp.checked_pair",
    ] {
        let refusal = try_sql(shop, &format!("SELECT ensue.publish('a', data => {data})")).await.unwrap_err();
        assert!(
            refusal.contains("which is not built in; cast it to text, json or jsonb"),
            "{data}: {refusal}"
        );
    }
    let row = try_sql(shop, "SELECT ensue.publish('a', data => ROW(ROW('1')::pg_temp.checked_pair))").await;
    assert!(row.as_ref().unwrap_err().contains("invalid input syntax for type json"), "{row:?}");
    assert_eq!(ids(&ensue).await, [""; 0]);

    // This session has Ensue's functions compiled while a domain of its own is called `text`. Arguments with
    // two collations make a call use what the validator compiled.
    let shop = &mut application(&world).await;
    let call = r#"SELECT ensue.client_call(1, a, b) FROM (
        SELECT 'publish' COLLATE "C" AS a,
            '{"events": [{"type": "a", "id": "three", "attributes": {"n": 1}}], "types": {"a": {}}}' COLLATE "POSIX" AS b
    ) request"#;
    for closed in [call, "CALL ensue.open_run(1, 1, 1, '1', 1, 1)", "SELECT ensue._client_publish('{}')"] {
        assert!(try_sql(shop, closed).await.unwrap_err().contains("permission denied for"), "{closed}");
    }
    let role: String = sqlx::query_scalar("SELECT session_user::text").fetch_one(&mut *shop).await.unwrap();
    world.sql(&format!("GRANT EXECUTE ON ROUTINE ensue.client_call, ensue.open_run TO {role}")).await;
    let shadow = "CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (pg_temp.probe());
        SELECT plpgsql_validator(p.oid) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE pronamespace = 'ensue'::regnamespace AND lanname = 'plpgsql' AND proname IN (
            '_publish', '_append', '_attributes', 'client_call', 'open_run'
        )";
    try_sql(shop, shadow).await.unwrap();
    let direct = "SELECT ensue._publish('a', NULL, 'json', '1', NULL, NULL, NULL, NULL, NULL, NULL)";
    assert!(try_sql(shop, direct).await.unwrap_err().contains("permission denied"));
    let publish = r#"SELECT ensue.publish(a, b, 1, 'one', attributes => '{"n": 1}'), ensue.publish('a', id => 'two')
        FROM (SELECT 'a' COLLATE "C" AS a, 'b' COLLATE "POSIX" AS b) names"#;
    try_sql(shop, publish).await.unwrap();
    try_sql(shop, call).await.unwrap();
    assert_eq!(ids(&ensue).await, ["one", "two", "three"]);

    let as_owner = "SELECT proname::text FROM pg_proc WHERE pronamespace = 'ensue'::regnamespace AND prosecdef ORDER BY proname";
    assert_eq!(
        world.texts(as_owner).await,
        ["_answer_timer_request", "client_call", "open_run", "publish"],
        "another function needs these checks"
    );
}

async fn publish_takes_built_in_types_and_domains_over_them(world: World) {
    let ensue = world.bare().await;
    let shop = &mut application(&world).await;
    try_sql(shop, "CREATE DOMAIN pg_temp.payload AS jsonb CHECK (pg_temp.probe())").await.unwrap();
    for data in
        ["'[1]'::pg_temp.payload", "NULL::pg_temp.payload", "'[2]'::varchar", "1.50", "TRUE", "'{}'::char(8)"]
    {
        try_sql(shop, &format!("SELECT ensue.publish('a', data => {data})")).await.unwrap();
    }
    let events = ensue.read(..).await.unwrap();
    let data: Vec<_> = events.iter().map(RecordedEvent::json).collect();
    assert_eq!(data, [Some("[1]"), None, Some("[2]"), Some("1.50"), Some("true"), Some("{}")]);
    let partly_null = sqlx::query("SELECT ensue.publish('a', NULL, row(1, NULL))").execute(&world.pool).await;
    assert!(partly_null.is_err(), "a row is not JSON, and must not pass for no data");
}

async fn whoever_may_publish_may_set_and_cancel_timers_as_themselves(world: World) {
    let ensue = world.bare().await;
    let shop = &mut application(&world).await;
    let types = "CREATE TYPE pg_temp.mood AS ENUM ('1');
        CREATE FUNCTION pg_temp.spell(pg_temp.mood) RETURNS text LANGUAGE sql AS 'SELECT pg_temp.probe()::text';
        CREATE CAST (pg_temp.mood AS text) WITH FUNCTION pg_temp.spell;
        CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (pg_temp.probe())";
    try_sql(shop, types).await.unwrap();
    let set = "SELECT ensue.schedule('a', data => '1'::pg_temp.mood, after => '1 hour', timer => 'a')";
    let cancel = "SELECT ensue.cancel('a')";
    for sql in [set, cancel, set] {
        try_sql(shop, sql).await.unwrap();
    }
    let own_trigger = "CREATE VIEW pg_temp.mine AS SELECT * FROM ensue._timer_requests;
        CREATE TRIGGER mine INSTEAD OF INSERT ON pg_temp.mine FOR EACH ROW EXECUTE FUNCTION ensue._answer_timer_request()";
    for sql in ["SELECT * FROM ensue._timers", own_trigger] {
        assert!(try_sql(shop, sql).await.unwrap_err().contains("permission denied"), "{sql}");
    }

    let role: String =
        sqlx::query_scalar("SELECT current_user::pg_catalog.text").fetch_one(&mut *shop).await.unwrap();
    world.sql(&format!("REVOKE EXECUTE ON FUNCTION ensue.publish FROM {role}")).await;
    for sql in [set, cancel, "INSERT INTO ensue._timer_requests (verb, timer) VALUES ('cancel', 'a')"] {
        assert!(try_sql(shop, sql).await.unwrap_err().contains("need EXECUTE on ensue.publish"), "{sql}");
    }
    assert_eq!(timers(&ensue).await[0].data.as_deref(), Some("true"));

    // A function that runs as a role which may publish can set timers for its callers.
    world
        .sql(
            "CREATE FUNCTION public.release() RETURNS boolean LANGUAGE sql SECURITY DEFINER AS $$ SELECT ensue.cancel('a') $$",
        )
        .await;
    try_sql(shop, "SELECT public.release()").await.unwrap();
    assert_eq!(timers(&ensue).await, []);
}
