//! Counts a track's unfinished events, and finds the age of the oldest.

use chrono::{DateTime, Utc};

use crate::{
    Result,
    db::{Conn, Sql},
    runtime::tracks::Track,
};

/// How many of a track's events with `after < position <= until` have neither receipt nor queue row, and when
/// the oldest was recorded.
pub(crate) async fn backlog(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: &Track,
    (after, until): (i64, i64),
) -> Result<(u64, Option<DateTime<Utc>>)> {
    // A track mostly has no receipts and no queue rows. Checking for that once saves two look-ups for each event.
    Sql::new(
        "SELECT count(*), min(e.recorded_at) FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position > {after} AND e.position <= {until} AND {filter}
            AND ((SELECT max(serial) FROM ensue._receipts WHERE track = {track}) IS NULL
                OR (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial) IS NULL)
            AND (e.position > coalesce((SELECT max(position) FROM ensue._queue WHERE track = {track}), 0)
                OR (SELECT TRUE FROM ensue._queue q WHERE q.track = {track} AND q.position = e.position) IS NULL)",
    )
    .bind("sequence", sequence)
    .bind("track", track.id)
    .bind("after", after)
    .bind("until", until)
    .filter(&track.events)
    .all_by_index(conn, |row| Ok((row.get()?, row.maybe()?)))
    .await
    .map(|mut counts| counts.pop().unwrap_or_default())
}

/// Counts as [`backlog`] does, but among the events that PostgreSQL has yet to give a position.
pub(crate) async fn staged(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: &Track,
) -> Result<(u64, Option<DateTime<Utc>>)> {
    Sql::new(
        "SELECT count(*), min(e.recorded_at) FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position IS NULL AND {filter}
            AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial) IS NULL",
    )
    .bind("sequence", sequence)
    .bind("track", track.id)
    .filter(&track.events)
    .all_by_index(conn, |row| Ok((row.get()?, row.maybe()?)))
    .await
    .map(|mut counts| counts.pop().unwrap_or_default())
}

/// When the first of a track's queued events that will run by itself was recorded. Failed and held messages may need an
/// operator, and are counted apart.
pub(crate) async fn queued_since(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: i64,
) -> Result<Option<DateTime<Utc>>> {
    // `+ 0` keeps the planner from walking all held messages in order of position.
    Sql::new(
        "SELECT min(recorded_at) FROM ensue._events WHERE sequence = {sequence} AND position = (
            SELECT min(position + 0) FROM ensue._queue
            WHERE state IN ('waiting', 'running', 'retrying') AND track = {track}
        )",
    )
    .bind("sequence", sequence)
    .bind("track", track)
    .one(conn, |row| row.maybe())
    .await
}
