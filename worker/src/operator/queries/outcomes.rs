//! The queries for what a track has done with one event.

use ensue_model::{Edit, Handling, LoggedEvent, record};

use crate::{
    Result,
    db::{Conn, Sql},
};

/// Returns the event's state on a track, and the id of its row in the queue if it has one.
///
/// The query is one statement, so that it sees one snapshot. A checkpoint deletes rows and receipts as it moves the
/// cursor, and separate reads could fall on both sides of it.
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
