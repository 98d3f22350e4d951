//! What a track has made of one event.

use ensue_model::{Edit, Handling, LoggedEvent, record};

use crate::{
    Result,
    db::{Conn, Sql},
};

/// How the event stands, and the id of its row in the queue if it has one.
///
/// One statement, and so one snapshot, because a checkpoint swaps rows and receipts for a cursor.
pub(crate) async fn of(
    conn: &mut Conn<'_>,
    track: i64,
    event: &LoggedEvent,
) -> Result<(Handling, Option<i64>)> {
    Sql::new(
        "SELECT CASE
            WHEN d.track IS NOT NULL THEN 'discarded'
            WHEN r.track IS NOT NULL THEN 'done'
            WHEN q.state IS NOT NULL THEN q.state
            WHEN e.position <= (SELECT min(cursor) FROM ensue._lanes WHERE track = {track}) THEN 'done'
            ELSE 'waiting'
        END, q.id
        FROM ensue._events e
        LEFT JOIN ensue._queue q ON q.track = {track} AND q.position = e.position
        LEFT JOIN ensue._receipts r ON r.track = {track} AND r.serial = e.serial
        LEFT JOIN ensue._discards d ON d.track = {track} AND d.position = e.position
        WHERE e.sequence = {sequence} AND e.position = {position}",
    )
    .bind("track", track)
    .bind("sequence", &event.sequence)
    .bind("position", event.position)
    .one(conn, |row| Ok((row.get()?, row.maybe()?)))
    .await
}

pub(crate) async fn last_edit(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<Option<Edit>> {
    Sql::new(
        "SELECT number, data, who, at FROM ensue._edits WHERE track = {track} AND position = {position}
        ORDER BY number DESC LIMIT 1",
    )
    .bind("track", track)
    .bind("position", position)
    .first(conn, |row| {
        Ok(record!(Edit {
            number: row.named("number")?,
            data: row.named("data")?,
            by: row.named("who")?,
            at: row.named("at")?,
        }))
    })
    .await
}
