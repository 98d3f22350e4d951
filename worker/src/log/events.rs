//! The queries that read events from the log, in pages of bounded size.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::packed;
use crate::{
    Metadata, RecordedEvent, Result,
    db::{Conn, Dialect, PAGE_BYTES, Row, Rows, Sql, UNREADABLE},
    event::Names,
    filter::Filter,
};

/// The columns of an event. Data of over `{small}` bytes is left out, and its size is given instead. Neither database
/// reads a value to tell its size.
const COLUMNS: &str = "e.serial,
    CASE WHEN octet_length(e.data) > {small} THEN CAST(octet_length(e.data) AS bigint) END AS size,
    e.position, e.version, e.time, e.recorded_at, {text: e.attributes} AS attributes,
    CASE WHEN octet_length(e.data) <= {small} THEN {text: e.data} END AS data,
    {text: e.source} AS source, {text: e.id} AS id, {text: e.type} AS type, {text: e.stream} AS stream,
    {text: e.correlation_id} AS correlation_id, {text: e.causation_id} AS causation_id";

/// The columns that give the large data that `COLUMNS` leaves out.
const LARGE_DATA: &str = "e.serial, CASE WHEN octet_length(e.data) > {small} THEN {text: e.data} END AS data";

pub(crate) struct Page {
    pub(crate) events: Vec<RecordedEvent>,
    /// Whether the read stopped at its limit or at [`PAGE_BYTES`], so that more may follow.
    pub(crate) cut: bool,
}

/// Reads a page of the matching events with `after < position <= until`.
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
    page(conn, sequence, limit, || select("SELECT {columns} {range}")).await
}

pub(crate) async fn next_position(conn: &mut Conn<'_>, sequence: &str, after: i64) -> Result<Option<i64>> {
    let sql = Sql::new(
        "SELECT min(position) FROM ensue._events WHERE sequence = {sequence} AND position > {after}",
    );
    sql.bind("sequence", sequence).bind("after", after).one(conn, |row| row.maybe()).await
}

/// Reads a page of a stream's events with `after < version <= until`, staged ones included.
pub(crate) async fn stream(
    conn: &mut Conn<'_>,
    sequence: &str,
    stream: &str,
    (after, until): (i64, i64),
    limit: u32,
) -> Result<Page> {
    const SELECT: &str = "SELECT {columns} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.stream = {stream} AND e.version > {after} AND e.version <= {until}
        ORDER BY e.version LIMIT {limit}";
    let select = || Sql::new(SELECT).bind("stream", stream).bind("after", after).bind("until", until);
    page(conn, sequence, limit, select).await
}

/// Returns how many events a stream has had, staged and pruned ones included.
pub(crate) async fn stream_version(conn: &mut Conn<'_>, sequence: &str, stream: &str) -> Result<i64> {
    let sql =
        Sql::new("SELECT version FROM ensue._streams WHERE sequence = {sequence} AND stream = {stream}");
    Ok(sql.bind("sequence", sequence).bind("stream", stream).first(conn, Row::get).await?.unwrap_or(0))
}

pub(crate) async fn at(conn: &mut Conn<'_>, sequence: &str, positions: Vec<i64>) -> Result<Page> {
    const SELECT: &str = "SELECT {columns} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position IN (SELECT position FROM {wanted} w)
        ORDER BY e.position LIMIT {limit}";
    let select =
        || Sql::new(SELECT).rows("wanted", Rows::default().ints("position", positions.iter().copied()));
    page(conn, sequence, positions.len() as u32, select).await
}

/// Reads the first page of the events at these positions, which must be in order, and leaves the later positions.
pub(crate) async fn next_of(
    conn: &mut Conn<'_>,
    sequence: &str,
    positions: &mut &[i64],
) -> Result<Vec<RecordedEvent>> {
    const EVENTS_PER_PAGE: usize = 1000;
    let wanted = &positions[..positions.len().min(EVENTS_PER_PAGE)];
    let page = at(conn, sequence, wanted.to_vec()).await?;
    let last = page.events.last().filter(|_| page.cut).map(RecordedEvent::position);
    *positions =
        &positions[last.map_or(wanted.len(), |last| wanted.partition_point(|position| *position <= last))..];
    Ok(page.events)
}

/// Returns the serial of the newest staged event, which is one that PostgreSQL has yet to give a position.
pub(crate) async fn newest_staged(conn: &mut Conn<'_>, sequence: &str) -> Result<Option<i64>> {
    let sql =
        Sql::new("SELECT max(serial) FROM ensue._events WHERE sequence = {sequence} AND position IS NULL");
    sql.bind("sequence", sequence).one(conn, |row| row.maybe()).await
}

/// Returns the sequences that have staged events. Such a sequence may have no head yet.
pub(crate) async fn staged_sequences(conn: &mut Conn<'_>) -> Result<Vec<String>> {
    Sql::new("SELECT DISTINCT sequence FROM ensue._events WHERE position IS NULL").all(conn, Row::get).await
}

pub(crate) async fn count_staged(conn: &mut Conn<'_>, sequence: &str) -> Result<i64> {
    let sql = Sql::new("SELECT count(*) FROM ensue._events WHERE sequence = {sequence} AND position IS NULL");
    sql.bind("sequence", sequence).value(conn).await
}

/// Reads a page of the staged events with `after < serial <= until`, in the order that they will be numbered in.
pub(crate) async fn staged(
    conn: &mut Conn<'_>,
    sequence: &str,
    (after, until): (i64, i64),
    limit: u32,
) -> Result<Page> {
    const SELECT: &str = "SELECT {columns} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position IS NULL AND e.serial > {after} AND e.serial <= {until}
        ORDER BY e.serial LIMIT {limit}";
    page(conn, sequence, limit, || Sql::new(SELECT).bind("after", after).bind("until", until)).await
}

/// Returns the first and last positions of the events whose own time is within `since <= time < before`.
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

/// Returns the last position that was recorded by a time, or else the last that was pruned.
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

/// Cuts an event's data to the 300 characters that a list shows, and returns whether it had more. So a list's query
/// must give one character more than that.
pub(crate) fn cut_for_list(data: &mut String) -> bool {
    let end = data.char_indices().nth(300);
    end.inspect(|(end, _)| data.truncate(*end)).is_some()
}

pub(crate) async fn now(conn: &mut Conn<'_>) -> Result<DateTime<Utc>> {
    Sql::new("SELECT {now}").value(conn).await
}

/// Returns the time by the clock that tests cannot move.
pub(crate) async fn real_now(conn: &mut Conn<'_>) -> Result<DateTime<Utc>> {
    Sql::new("SELECT {real_now}").value(conn).await
}

/// Reads a page of at most `limit` events, which ends once it reaches [`PAGE_BYTES`].
///
/// A database sends all that a query selects, whether or not it is wanted. So the first query gives only the data that
/// is too small to overfill a page, and the sizes of the rest. A second query then gets as much of the large data as
/// fits. A running sum in one query would do the same, but would slow every page of small events.
async fn page<'a>(
    conn: &mut Conn<'_>,
    sequence: &'a str,
    limit: u32,
    select: impl Fn() -> Sql<'a>,
) -> Result<Page> {
    let small = (PAGE_BYTES / limit.max(1) as usize) as i64;
    let select = |columns, limit: u32| {
        let sql = select().nested("columns", columns).bind("small", small);
        sql.bind("sequence", sequence).bind("limit", limit)
    };
    loop {
        let found = select(COLUMNS, limit).all(conn, |row| read(row, sequence)).await?;
        let (mut events, mut left_out, mut bytes) = (Vec::with_capacity(found.len()), Vec::new(), 0);
        for (event, size) in found {
            left_out.extend(size.map(|_| events.len()));
            bytes += event.weight() + size.unwrap_or(0) as usize;
            events.push(event);
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        let cut = bytes >= PAGE_BYTES || events.len() == limit as usize;
        if let Some(&last) = left_out.last() {
            let large = select(LARGE_DATA, last as u32 + 1);
            let large = large.all(conn, |row| {
                Ok((
                    row.next_named::<i64>("serial")?,
                    (row.maybe_next_named("data")?, row.had_unreadable_text()),
                ))
            });
            let mut large: HashMap<_, _> = large.await?.into_iter().collect();
            let is_whole = left_out.iter().all(|&place| {
                let event = &mut events[place];
                let Some((Some(data), is_unreadable)) = large.remove(&event.serial) else { return false };
                event.data = Some(data);
                event.meta.is_unreadable |= is_unreadable;
                true
            });
            // If an event was pruned between the two queries, the page is read again.
            if !is_whole {
                continue;
            }
        }
        if conn.encoding().is_limited() {
            events.iter_mut().for_each(replace_unreadable);
        }
        return Ok(Page { events, cut });
    }
}

/// Reads an event from a row of `COLUMNS`. It also returns the size of the event's data, if the data was left out.
fn read(row: &mut Row, sequence: &str) -> Result<(RecordedEvent, Option<u32>)> {
    let (serial, size) = (row.next_named("serial")?, row.maybe_next_named("size")?);
    let (position, version) = (row.maybe_next_named("position")?, row.maybe_next_named("version")?);
    let (time, recorded_at) = (row.next_named("time")?, row.next_named("recorded_at")?);
    let (attributes, data) = (row.maybe_next_named("attributes")?, row.maybe_next_named("data")?);
    let texts = row.next_texts(["source", "id", "type", "stream", "correlation_id", "causation_id"])?;
    let [source, id, event_type, stream, correlation_id, causation_id] =
        texts.each_ref().map(Option::as_deref);
    let [source, id, event_type] = [source, id, event_type].map(Option::unwrap_or_default);
    let mut meta =
        Metadata::new(Names { id, source, event_type, sequence, stream, correlation_id, causation_id });
    (meta.position, meta.version, meta.attributes) = (position, version, attributes);
    (meta.time, meta.recorded_at, meta.is_unreadable) = (time, recorded_at, row.had_unreadable_text());
    Ok((RecordedEvent { meta, data, serial }, size))
}

/// Puts U+FFFD wherever the database has marked a character as unreadable, as is done for bytes that are not UTF-8.
fn replace_unreadable(RecordedEvent { meta, data, .. }: &mut RecordedEvent) {
    meta.is_unreadable |= meta.replace_in_names(UNREADABLE, "\u{fffd}");
    for text in [&mut meta.attributes, data].into_iter().flatten().filter(|text| text.contains(UNREADABLE)) {
        (*text, meta.is_unreadable) = (text.replace(UNREADABLE, "\u{fffd}"), true);
    }
}
