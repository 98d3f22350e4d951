//! Reading the log.

use std::ops::ControlFlow;

use chrono::{DateTime, Utc};

use super::{Conn, Dialect, Row, Rows, Sql, packed};
use crate::{Metadata, RecordedEvent, Result, event::Names, filter::Filter};

/// A read stops early past this weight, so that a run of large events cannot fill memory.
const PAGE_WEIGHT: usize = 8 * 1024 * 1024;

const COLUMNS: &str = "e.serial, e.position, e.version, e.time, e.recorded_at, e.attributes, e.data, \
    e.source, e.id, e.type, e.stream, e.correlation_id, e.causation_id";

pub(crate) struct Page {
    pub(crate) events: Vec<RecordedEvent>,
    /// Whether the read stopped at its limit or its weight, so that more may follow.
    pub(crate) cut: bool,
}

/// The matching events with `after < position <= until`.
pub(crate) async fn range(
    conn: &mut Conn<'_>,
    sequence: &str,
    (after, until): (i64, i64),
    filter: &Filter,
    limit: u32,
) -> Result<Page> {
    const RANGE: &str = "FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position > {after} AND e.position <= {until} AND {filter}
        ORDER BY e.position LIMIT {limit}";
    let select =
        |text| Sql::new(text).nested("range", RANGE).bind("after", after).bind("until", until).filter(filter);
    if conn.dialect() == Dialect::Sqlite
        && let Some(events) = packed::read(conn, sequence, select(packed::QUERY).bind("limit", limit)).await?
    {
        return Ok(Page { cut: events.len() == limit as usize, events });
    }
    page(conn, sequence, limit, select("SELECT {columns} {range}")).await
}

pub(crate) async fn next_position(conn: &mut Conn<'_>, sequence: &str, after: i64) -> Result<Option<i64>> {
    let sql = Sql::new(
        "SELECT min(position) FROM ensue._events WHERE sequence = {sequence} AND position > {after}",
    );
    sql.bind("sequence", sequence).bind("after", after).one(conn, |row| row.maybe()).await
}

/// A stream's events with `after < version <= until`, staged ones included.
pub(crate) async fn stream(
    conn: &mut Conn<'_>,
    sequence: &str,
    stream: &str,
    (after, until): (i64, i64),
    limit: u32,
) -> Result<Page> {
    let sql = Sql::new(
        "SELECT {columns} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.stream = {stream} AND e.version > {after} AND e.version <= {until}
        ORDER BY e.version LIMIT {limit}",
    );
    page(conn, sequence, limit, sql.bind("stream", stream).bind("after", after).bind("until", until)).await
}

pub(crate) async fn at(conn: &mut Conn<'_>, sequence: &str, positions: Vec<i64>) -> Result<Page> {
    let limit = positions.len() as u32;
    let sql = Sql::new(
        "SELECT {columns} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position IN (SELECT position FROM {wanted} w)
        ORDER BY e.position",
    );
    page(conn, sequence, limit, sql.rows("wanted", Rows::default().ints("position", positions))).await
}

/// The serial of the newest event that PostgreSQL has yet to give a position.
pub(crate) async fn newest_staged(conn: &mut Conn<'_>, sequence: &str) -> Result<Option<i64>> {
    let sql =
        Sql::new("SELECT max(serial) FROM ensue._events WHERE sequence = {sequence} AND position IS NULL");
    sql.bind("sequence", sequence).one(conn, |row| row.maybe()).await
}

/// Such events with `after < serial <= until`, in the order that they will be numbered in.
pub(crate) async fn staged(
    conn: &mut Conn<'_>,
    sequence: &str,
    (after, until): (i64, i64),
    limit: u32,
) -> Result<Page> {
    const SELECT: &str = "SELECT {columns} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position IS NULL AND e.serial > {after} AND e.serial <= {until}
        ORDER BY e.serial LIMIT {limit}";
    page(conn, sequence, limit, Sql::new(SELECT).bind("after", after).bind("until", until)).await
}

/// The first and last positions of the events whose own time is within `since <= time < before`.
pub(crate) async fn positions_between(
    conn: &mut Conn<'_>,
    sequence: &str,
    since: Option<DateTime<Utc>>,
    before: Option<DateTime<Utc>>,
) -> Result<Option<(i64, i64)>> {
    Sql::new(
        "SELECT min(position + 0), max(position + 0) FROM ensue._events
        WHERE sequence = {sequence} AND time >= {since} AND time < {before}",
    )
    .bind("sequence", sequence)
    .bind("since", since.map_or(i64::MIN, |time| time.timestamp_micros()))
    .bind("before", before.map_or(i64::MAX, |time| time.timestamp_micros()))
    .one(conn, |row| Ok(row.maybe()?.zip(row.maybe()?)))
    .await
}

/// The last position that was recorded by a time, or else the last that was pruned.
pub(crate) async fn last_recorded_by(
    conn: &mut Conn<'_>,
    sequence: &str,
    time: DateTime<Utc>,
) -> Result<i64> {
    let sql = Sql::new(
        "SELECT position FROM ensue._events WHERE sequence = {sequence} AND position > 0 AND recorded_at <= {time}
        ORDER BY position DESC LIMIT 1",
    );
    match sql.bind("sequence", sequence).bind("time", time.timestamp_micros()).first(conn, Row::get).await? {
        Some(position) => Ok(position),
        None => super::pruning::pruned_to(conn, sequence).await,
    }
}

pub(crate) async fn now(conn: &mut Conn<'_>) -> Result<DateTime<Utc>> {
    Sql::new("SELECT {now}").value(conn).await
}

/// The clock that tests cannot move.
pub(crate) async fn real_now(conn: &mut Conn<'_>) -> Result<DateTime<Utc>> {
    Sql::new("SELECT {real_now}").value(conn).await
}

async fn page<'a>(conn: &mut Conn<'_>, sequence: &'a str, limit: u32, sql: Sql<'a>) -> Result<Page> {
    let (mut events, mut weight) = (Vec::new(), 0);
    let sql = sql.verbatim("columns", COLUMNS).bind("sequence", sequence).bind("limit", limit);
    sql.visit(conn, |row| {
        let event = read(row, sequence)?;
        weight += event.weight();
        events.push(event);
        Ok(if weight < PAGE_WEIGHT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })
    .await?;
    Ok(Page { cut: weight >= PAGE_WEIGHT || events.len() == limit as usize, events })
}

fn read(row: &mut Row, sequence: &str) -> Result<RecordedEvent> {
    let (serial, position, version) = (row.get()?, row.maybe()?, row.maybe()?);
    let (time, recorded_at, attributes, data) = (row.get()?, row.get()?, row.maybe()?, row.maybe()?);
    let texts = row.texts()?;
    let [source, id, event_type, stream, correlation_id, causation_id] =
        texts.each_ref().map(Option::as_deref);
    let [source, id, event_type] = [source, id, event_type].map(Option::unwrap_or_default);
    let mut meta =
        Metadata::new(Names { id, source, event_type, sequence, stream, correlation_id, causation_id });
    (meta.position, meta.version, meta.attributes) = (position, version, attributes);
    (meta.time, meta.recorded_at) = (time, recorded_at);
    Ok(RecordedEvent { meta, data, serial })
}
