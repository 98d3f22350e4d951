//! The ways in which releases have declared each name, in the order that they were first seen.

use std::time::Duration;

use super::{
    Conn, Sql,
    observers::{Declaration, Version},
};
use crate::Result;

#[derive(Debug, Clone)]
pub(crate) struct Seen {
    pub(crate) name: String,
    pub(crate) fingerprint: i64,
    /// A newer declaration of the name has a higher one.
    pub(crate) rank: i64,
    /// Whether it is the one in force.
    pub(crate) is_current: bool,
    pub(crate) versions: Vec<Version>,
    /// For a reducer, how long ago a live process last had it.
    pub(crate) age: Duration,
}

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<Seen>> {
    Sql::new(
        "SELECT name, fingerprint, rank, is_current, versions, {now} - declared_at FROM ensue._declarations",
    )
    .all(conn, |row| {
        Ok(Seen {
            name: row.get()?,
            fingerprint: row.get()?,
            rank: row.get()?,
            is_current: row.get()?,
            versions: row.json()?,
            age: Duration::from_micros(row.get::<i64>()?.max(0).unsigned_abs()),
        })
    })
    .await
}

/// Puts a declaration in force. One that was seen before keeps its rank.
pub(crate) async fn make_current(
    conn: &mut Conn<'_>,
    declared: &Declaration,
    fingerprint: i64,
) -> Result<()> {
    const ADD: &str =
        "INSERT INTO ensue._declarations (name, fingerprint, rank, is_current, versions, declared_at)
        SELECT {name}, {fingerprint}, coalesce(max(rank), 0) + 1, TRUE, {versions}, {now}
        FROM ensue._declarations WHERE name = {name} ON CONFLICT DO NOTHING";
    const MARK: &str =
        "UPDATE ensue._declarations SET is_current = (fingerprint = {fingerprint}) WHERE name = {name}";
    let versions = serde_json::json!(declared.versions).to_string();
    for sql in [Sql::new(ADD).bind("versions", &versions), Sql::new(MARK)] {
        sql.bind("name", &declared.name).bind("fingerprint", fingerprint).execute(conn).await?;
    }
    Ok(())
}

/// Records that a live process still has it.
pub(crate) async fn renew(conn: &mut Conn<'_>, seen: &Seen) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._declarations SET declared_at = {now} WHERE name = {name} AND fingerprint = {fingerprint}",
    );
    sql.bind("name", &seen.name).bind("fingerprint", seen.fingerprint).execute(conn).await.map(drop)
}
