//! Databases on the throwaway PostgreSQL.

use ensue::sqlx::{self, AssertSqlSafe, Connection, PgConnection};

/// Ensue must not depend on the server's defaults, so each test's database has these in their place.
const AWKWARD_DEFAULTS: [&str; 11] = [
    "default_transaction_isolation = serializable",
    "search_path = nowhere, public",
    "TimeZone = 'Asia/Kathmandu'",
    "DateStyle = 'German, DMY'",
    "IntervalStyle = iso_8601",
    "extra_float_digits = -3",
    "bytea_output = escape",
    "standard_conforming_strings = off",
    "array_nulls = off",
    "transform_null_equals = on",
    "quote_all_identifiers = on",
];

/// `options` are those of `CREATE DATABASE`.
pub(crate) async fn new_postgres_database(options: &str) -> String {
    let name = format!("ensue_test_{}", uuid::Uuid::now_v7().simple());
    let mut admin = PgConnection::connect(&server("ENSUE_TEST_POSTGRES")).await.unwrap();
    let defaults = AWKWARD_DEFAULTS.map(|setting| format!("ALTER DATABASE {name} SET {setting};")).concat();
    for sql in [format!("CREATE DATABASE {name} {options}"), defaults] {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
    }
    database_on("ENSUE_TEST_POSTGRES", &name)
}

/// Changes a setting for the sessions that are opened from now on.
pub(crate) async fn set_default(url: &str, setting: &str) {
    let mut admin = PgConnection::connect(&server("ENSUE_TEST_POSTGRES")).await.unwrap();
    let sql = format!("ALTER DATABASE {} SET {setting}", name_in(url));
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
}

pub(crate) fn through_pgbouncer(url: &str) -> String {
    database_on("ENSUE_TEST_PGBOUNCER", name_in(url))
}

fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} names a throwaway server"))
}

fn database_on(variable: &str, name: &str) -> String {
    format!("{}/{name}", server(variable).rsplit_once('/').unwrap().0)
}

fn name_in(url: &str) -> &str {
    url.rsplit_once('/').unwrap().1
}
