//! Counts of what is unfinished.

use chrono::{DateTime, Utc};

use super::{Conn, Rows, Sql, tracks::Track};
use crate::{PublishedEvent, Result, filter::Filter};

/// How many of a track's events with `after < position <= until` have neither receipt nor queue row, and when
/// the oldest was recorded.
pub(crate) async fn backlog(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: &Track,
    (after, until): (i64, i64),
) -> Result<(u64, Option<DateTime<Utc>>)> {
    // Mostly there is neither kind, and one look saves two for each event.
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

/// Like [`backlog`], for the events that PostgreSQL has yet to give a position.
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

/// When the first of a track's queued events that will run by itself was recorded. Failed and held ones may
/// need an operator, and are counted apart.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Finished,
    Unfinished,
    InJournal,
    Uncommitted,
}

/// What a track has made of some published events, taken together.
pub(crate) async fn fate(
    conn: &mut Conn<'_>,
    track: i64,
    filter: &Filter,
    events: &[&PublishedEvent],
) -> Result<Fate> {
    let given = Rows::default()
        .texts("sequence", events.iter().map(|event| event.sequence.as_str()))
        .texts("source", events.iter().map(|event| event.source.as_str()))
        .texts("id", events.iter().map(|event| event.id.as_str()));
    // A generation that has just been swapped out may still fold an event that the hot one lacks.
    let worst = Sql::new(
        "SELECT max(CASE
            WHEN e.serial IS NULL THEN 3
            WHEN NOT EXISTS (SELECT 1 FROM ensue._tracks WHERE id = {track} AND role = 'live') THEN 1
            WHEN r.serial IS NOT NULL THEN 0
            WHEN q.state = 'failed' AND q.class <> 'undeployed' THEN 2
            WHEN q.state IS NOT NULL THEN 1
            WHEN NOT {filter} OR e.position <= (SELECT min(cursor) FROM ensue._lanes WHERE track = {track}) THEN 0
            ELSE 1
        END)
        FROM {given} g
        LEFT JOIN ensue._events e ON e.id = g.id AND e.source = g.source AND e.sequence = g.sequence
        LEFT JOIN ensue._receipts r ON r.track = {track} AND r.serial = e.serial
        LEFT JOIN ensue._queue q ON q.track = {track} AND q.position = e.position",
    );
    let worst = worst.bind("track", track).filter(filter).rows("given", given);
    Ok(match worst.one(conn, |row| row.maybe::<u32>()).await? {
        None | Some(0) => Fate::Finished,
        Some(1) => Fate::Unfinished,
        Some(2) => Fate::InJournal,
        Some(_) => Fate::Uncommitted,
    })
}

/// Whether these tracks have nothing left that they could do now, nor these sinks for these generations.
///
/// One statement, and so one snapshot: a handler's follow-up events are committed before its cursor moves.
/// A replay of an empty log moves no cursor, but must record that it has caught up before it can be swapped in.
pub(crate) async fn are_idle(
    conn: &mut Conn<'_>,
    tracks: Vec<i64>,
    sinks: Vec<(i64, i64, bool)>,
) -> Result<bool> {
    let sinks = Rows::default()
        .ints("sink", sinks.iter().map(|(sink, ..)| *sink))
        .ints("source", sinks.iter().map(|(_, source, _)| *source))
        .ints("hot", sinks.iter().map(|(.., is_hot)| i64::from(*is_hot)));
    Sql::new(
        "WITH wanted AS (
            SELECT track AS id FROM ensue._lanes WHERE track IN (SELECT id FROM {tracks} g) AND trouble IS NULL
        )
        SELECT {pg: NOT EXISTS (SELECT 1 FROM ensue._events WHERE position IS NULL) AND} NOT EXISTS (
            SELECT 1 FROM ensue._lanes l JOIN ensue._tracks t ON t.id = l.track
            JOIN ensue._observers o ON o.name = t.observer LEFT JOIN ensue._heads s ON s.name = o.sequence
            WHERE t.id IN (SELECT id FROM wanted)
                AND (l.cursor < coalesce(t.ends_at, s.head) OR t.role = 'cold' AND NOT l.caught_up)
        ) AND NOT EXISTS (
            SELECT 1 FROM ensue._queue
            WHERE track IN (SELECT id FROM wanted) AND (state = 'running' OR due_at <= {now})
        ) AND NOT EXISTS (
            SELECT 1 FROM {sinks} s JOIN ensue._lanes l ON l.track = s.sink AND l.trouble IS NULL
            LEFT JOIN ensue._copies c ON c.sink = s.sink AND c.source = s.source
            WHERE c.id IS NULL OR c.seeded_to IS NOT NULL OR s.hot = 1 AND NOT c.shown
                OR EXISTS (SELECT 1 FROM ensue._unsent u WHERE u.sink = c.sink AND u.copy = c.id AND u.refusal IS NULL)
        )",
    )
    .rows("sinks", sinks)
    .rows("tracks", Rows::default().ints("id", tracks))
    .value(conn)
    .await
}
