//! The event patterns that releases want of a reducer's version. They outlast its generations, so that a new one can
//! start with them.

use std::time::Duration;

use crate::{
    Result,
    db::{Conn, Sql},
};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct VersionWant {
    pub(crate) reducer: String,
    pub(crate) version: u32,
    pub(crate) pattern: String,
}

/// Returns every version's wants, each with how long ago a process last declared it.
pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<(VersionWant, Duration)>> {
    Sql::new("SELECT reducer, version, pattern, {now} - declared_at AS age FROM ensue._version_wants")
        .all(conn, |row| {
            let want = VersionWant {
                reducer: row.named("reducer")?,
                version: row.named("version")?,
                pattern: row.named("pattern")?,
            };
            Ok((want, row.named("age")?))
        })
        .await
}

/// Adds a want if it is new, and records that it is declared now.
pub(crate) async fn open(conn: &mut Conn<'_>, want: &VersionWant) -> Result<()> {
    const OPEN: &str = "INSERT INTO ensue._version_wants (reducer, version, pattern, declared_at)
        VALUES ({reducer}, {version}, {pattern}, {now})
        ON CONFLICT (reducer, version, pattern) DO UPDATE SET declared_at = excluded.declared_at";
    write(conn, OPEN, want).await
}

pub(crate) async fn end(conn: &mut Conn<'_>, want: &VersionWant) -> Result<()> {
    const END: &str = "DELETE FROM ensue._version_wants WHERE reducer = {reducer} AND version = {version} AND pattern = {pattern}";
    write(conn, END, want).await
}

async fn write(conn: &mut Conn<'_>, sql: &'static str, want: &VersionWant) -> Result<()> {
    let sql = Sql::new(sql).bind("reducer", &want.reducer).bind("version", want.version);
    sql.bind("pattern", &want.pattern).execute(conn).await.map(drop)
}
