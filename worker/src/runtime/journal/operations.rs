//! Records each retry or discard by an operator as an operation, and reads how far it has come.

use ensue_model::{JournalFilter, Operation, Remedy, record};

use crate::{
    Result,
    db::{Conn, Sql},
};

const OPERATIONS_KEPT: i64 = 1000;

pub(crate) async fn create(
    conn: &mut Conn<'_>,
    remedy: Remedy,
    filter: &JournalFilter,
    who: &str,
) -> Result<i64> {
    let id: i64 = Sql::new(
        "INSERT INTO ensue._operations (at, total, remedy, who, filter) VALUES ({now}, 0, {remedy}, {who}, {json})
        RETURNING id",
    )
    .bind("remedy", remedy.as_str())
    .bind("who", who)
    .bind("json", &serde_json::json!(filter).to_string())
    .value(conn)
    .await?;
    Sql::new("DELETE FROM ensue._operations WHERE id <= {old}")
        .bind("old", id - OPERATIONS_KEPT)
        .execute(conn)
        .await?;
    Ok(id)
}

pub(crate) async fn set_total(conn: &mut Conn<'_>, id: i64, total: u64) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._operations SET total = {total} WHERE id = {id}");
    sql.bind("id", id).bind("total", total as i64).execute(conn).await.map(drop)
}

/// Returns up to `limit` operations, newest first, from the id `from` back.
pub(crate) async fn latest(conn: &mut Conn<'_>, from: i64, limit: u32) -> Result<Vec<Operation>> {
    Sql::new(
        "SELECT id, remedy, filter, who, at, total,
            total - superseded - (SELECT count(*) FROM ensue._queue q WHERE q.operation = p.id) AS done,
            superseded + (SELECT count(*) FROM ensue._queue q WHERE q.operation = p.id AND q.state || '' = 'failed')
                AS failed_again
        FROM ensue._operations p WHERE id <= {from} ORDER BY id DESC LIMIT {limit}",
    )
    .bind("from", from)
    .bind("limit", limit)
    .all(conn, |row| {
        Ok(record!(Operation {
            id: row.named("id")?,
            remedy: row.named("remedy")?,
            filter: row.json_named("filter")?,
            by: row.named("who")?,
            at: row.named("at")?,
            total: row.named("total")?,
            done: row.named("done")?,
            failed_again: row.named("failed_again")?,
            stopped: 0,
        }))
    })
    .await
}

/// Returns, for each track, how many of the operation's messages have no outcome yet.
pub(crate) async fn unfinished(conn: &mut Conn<'_>, id: i64) -> Result<Vec<(i64, u64)>> {
    Sql::new("SELECT track, count(*) FROM ensue._queue WHERE operation = {id} AND state || '' <> 'failed' GROUP BY track")
        .bind("id", id)
        .all(conn, |row| Ok((row.get()?, row.get()?)))
        .await
}

/// How many messages of each observer an operation has just taken.
pub(crate) async fn count_by_observer(conn: &mut Conn<'_>, operation: i64) -> Result<Vec<(String, u64)>> {
    Sql::new(
        "SELECT t.observer, count(*) FROM ensue._queue q JOIN ensue._tracks t ON t.id = q.track
        WHERE q.operation = {operation} GROUP BY 1 ORDER BY 1",
    )
    .bind("operation", operation)
    .all(conn, |row| Ok((row.get()?, row.get()?)))
    .await
}
