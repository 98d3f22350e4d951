//! Ensue's own migrations, tracked apart from the host application's.

use super::{Conn, Dialect, Sql, Store, encoding};
use crate::{Error, Result};

/// PostgreSQL's migrations, in order. For either database, a released migration is never edited, and a change is a new
/// file.
const POSTGRES: &[&str] = &[
    include_str!("../../migrations/postgres/0001_ensue.sql"),
    include_str!("../../migrations/postgres/0002_owner_rights.sql"),
    include_str!("../../migrations/postgres/0003_deploys.sql"),
    include_str!("../../migrations/postgres/0004_stream_offsets.sql"),
    include_str!("../../migrations/postgres/0005_claims.sql"),
    include_str!("../../migrations/postgres/0006_refusals.sql"),
    include_str!("../../migrations/postgres/0007_confirmed_edits.sql"),
    include_str!("../../migrations/postgres/0008_backfills.sql"),
    include_str!("../../migrations/postgres/0009_record_streams.sql"),
    include_str!("../../migrations/postgres/0010_audit_actions.sql"),
    include_str!("../../migrations/postgres/0011_definitions.sql"),
    include_str!("../../migrations/postgres/0012_columns.sql"),
    include_str!("../../migrations/postgres/0013_replaced_versions.sql"),
    include_str!("../../migrations/postgres/0014_timers.sql"),
    include_str!("../../migrations/postgres/0015_guards.sql"),
    include_str!("../../migrations/postgres/0016_attributes.sql"),
    include_str!("../../migrations/postgres/0017_clients.sql"),
    include_str!("../../migrations/postgres/0018_alerts.sql"),
    include_str!("../../migrations/postgres/0019_erasures.sql"),
    include_str!("../../migrations/postgres/0020_dashboard.sql"),
];
const SQLITE: &[&str] = &[
    include_str!("../../migrations/sqlite/0001_ensue.sql"),
    include_str!("../../migrations/sqlite/0002_deploys.sql"),
    include_str!("../../migrations/sqlite/0003_stream_offsets.sql"),
    include_str!("../../migrations/sqlite/0004_claims.sql"),
    include_str!("../../migrations/sqlite/0005_refusals.sql"),
    include_str!("../../migrations/sqlite/0006_confirmed_edits.sql"),
    include_str!("../../migrations/sqlite/0007_backfills.sql"),
    include_str!("../../migrations/sqlite/0008_record_streams.sql"),
    include_str!("../../migrations/sqlite/0009_audit_actions.sql"),
    include_str!("../../migrations/sqlite/0010_definitions.sql"),
    include_str!("../../migrations/sqlite/0011_replaced_versions.sql"),
    include_str!("../../migrations/sqlite/0012_timers.sql"),
    include_str!("../../migrations/sqlite/0013_guards.sql"),
    include_str!("../../migrations/sqlite/0014_attributes.sql"),
    include_str!("../../migrations/sqlite/0015_clients.sql"),
    include_str!("../../migrations/sqlite/0016_alerts.sql"),
    include_str!("../../migrations/sqlite/0017_erasures.sql"),
    include_str!("../../migrations/sqlite/0018_dashboard.sql"),
];

/// The number of a migration that older releases cannot work with. A migration with a lower number only adds, so a
/// release that does not know it can go on.
const FIRST_INCOMPATIBLE: u32 = 1000;
/// How many times to try a migration that loses a deadlock to the workers that are running.
const TRIES: u32 = 5;

const GRANTS: &str = "
-- For a role that runs Ensue and does not own its tables:
-- GRANT USAGE ON SCHEMA ensue TO ensue_role;
-- GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ensue TO ensue_role;

-- For an application that publishes by SQL, sets timers and reads models:
-- GRANT USAGE ON SCHEMA ensue TO app_role;
-- GRANT EXECUTE ON FUNCTION ensue.publish TO app_role;
-- And if it uses the client for Python or Ruby:
-- GRANT EXECUTE ON ROUTINE ensue.client_call, ensue.open_run TO app_role;
";

/// Brings the tables up to date, or with `apply` off only checks that they are.
pub(crate) async fn migrate(store: &Store, apply: bool) -> Result<()> {
    let known = known(store.dialect());
    let applied = applied(&mut store.connect().await?).await?;
    if applied >= known {
        return Ok(());
    }
    if !apply {
        return Err(Error::Schema(format!(
            "the database has {applied} of Ensue's {known} migrations, and migrating is off; \
             run the SQL that `ensue migrate --print` gives"
        )));
    }
    for _ in 1..TRIES {
        match apply_pending(store).await {
            Err(Error::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
    apply_pending(store).await
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SchemaState {
    /// The database has none of Ensue's tables.
    Empty,
    Behind,
    Current,
}

pub(crate) async fn schema_state(conn: &mut Conn<'_>) -> Result<SchemaState> {
    Ok(match applied(conn).await? {
        0 => SchemaState::Empty,
        applied if applied < known(conn.dialect()) => SchemaState::Behind,
        _ => SchemaState::Current,
    })
}

/// Returns how many migrations this release has.
pub(crate) fn known(dialect: Dialect) -> usize {
    steps(dialect).len()
}

async fn apply_pending(store: &Store) -> Result<()> {
    let mut transaction = store.begin().await?;
    lock_schema(&mut transaction).await?;
    let script = script(store.dialect(), self::applied(&mut transaction).await?);
    if !script.is_empty() {
        Sql::script(&mut transaction, script).await?;
    }
    transaction.commit().await
}

/// Makes processes that start together take turns, until the transaction ends.
pub(crate) async fn lock_schema(conn: &mut Conn<'_>) -> Result<()> {
    if conn.dialect() == Dialect::Postgres {
        // Lanes' advisory locks have the same first key. Their ids count from 1, so 0 is free for the schema.
        Sql::new("SELECT pg_advisory_xact_lock(1701737333, 0)").execute(conn).await?;
    }
    Ok(())
}

/// Returns the SQL that is still to be run, followed by `more`. On PostgreSQL it ends with the usual grants and
/// `more_grants`.
pub(crate) async fn pending(conn: &mut Conn<'_>, more: &str, more_grants: &str) -> Result<String> {
    let mut sql = script(conn.dialect(), applied(conn).await?) + more;
    if conn.dialect() == Dialect::Postgres && !sql.is_empty() {
        sql.extend([GRANTS, more_grants]);
    }
    Ok(sql)
}

/// Returns the SQL for every migration after the first `applied`.
fn script(dialect: Dialect, applied: usize) -> String {
    let table = if dialect == Dialect::Postgres { "ensue._migrations" } else { "ensue__migrations" };
    let mut script = String::new();
    if applied == 0 {
        if dialect == Dialect::Postgres {
            // IF NOT EXISTS needs the right to create schemas even when an administrator has made this one.
            script +=
                "DO $$ BEGIN IF to_regnamespace('ensue') IS NULL THEN CREATE SCHEMA ensue; END IF; END $$;\n";
        }
        script += &format!("CREATE TABLE {table} (version bigint PRIMARY KEY);\n\n");
    }
    for (index, step) in steps(dialect).iter().enumerate().skip(applied) {
        script += &format!("{step}\nINSERT INTO {table} VALUES ({});\n", index + 1);
    }
    script
}

/// Returns how many migrations the database has had. It fails for a database that this release cannot work with, and
/// for a new database that is not UTF8.
async fn applied(conn: &mut Conn<'_>) -> Result<usize> {
    if !exists(conn, "_migrations").await? {
        return encoding::require_utf8(conn).await.map(|()| 0);
    }
    match Sql::new("SELECT coalesce(max(version), 0) FROM ensue._migrations").value::<u32>(conn).await? {
        FIRST_INCOMPATIBLE.. => Err(Error::Schema(
            "the database belongs to a newer release of Ensue, which this one cannot work with; upgrade this program"
                .to_owned(),
        )),
        applied => Ok(applied as usize),
    }
}

/// Returns whether Ensue has a table or view with this name, which is given without its schema or prefix.
pub(crate) async fn exists(conn: &mut Conn<'_>, name: &str) -> Result<bool> {
    Sql::new(
        "SELECT EXISTS (
            {pg: SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                WHERE n.nspname = 'ensue' AND c.relname = {name}}
            {sqlite: SELECT 1 FROM sqlite_master WHERE name = 'ensue_' || {name}}
        )",
    )
    .bind("name", name)
    .value(conn)
    .await
}

fn steps(dialect: Dialect) -> &'static [&'static str] {
    match dialect {
        Dialect::Postgres => POSTGRES,
        Dialect::Sqlite => SQLITE,
    }
}
