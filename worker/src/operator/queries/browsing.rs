//! Searches of the log and of queues, for operators. They read only the start of each event's data.

use ensue_model::{EventFilter, LoggedEvent, MessageState, QueuedMessage, record};

use crate::{
    Result,
    db::{Conn, Row, Sql},
    filter::Filter,
    runtime::tracks::Track,
};

/// Characters of data in a list.
const PREVIEW: usize = 300;

pub(super) const COLUMNS: &str = "e.sequence, e.position, {text: e.id}, {text: e.source}, {text: e.type}, {text: e.stream}, \
    e.version, e.time, e.recorded_at, {text: coalesce(e.correlation_id, e.id)}, {text: e.causation_id}, \
    coalesce(e.data IS NULL AND e.attributes LIKE '%\"data_base64\"%', FALSE)";
/// One more than `PREVIEW`, to tell whether there is more.
pub(super) const START_OF_DATA: &str = "{text: substr(e.data, 1, 301)}";

/// Whether an index leads to the filter's events, so that the log need not be read to find them.
pub(crate) fn is_indexed(filter: &EventFilter) -> bool {
    filter.id.is_some() || filter.correlation_id.is_some() || filter.stream.is_some()
}

/// The matching events with `after < position < before`, newest first.
pub(crate) async fn search(
    conn: &mut Conn<'_>,
    sequence: &str,
    filter: &EventFilter,
    (after, before): (i64, i64),
    limit: u32,
) -> Result<Vec<LoggedEvent>> {
    // Adding 0, or an empty text, keeps the planner from the index by position where another is narrower.
    let (lead, position, order) = match filter {
        EventFilter { id: Some(_), .. } => {
            ("e.id = {id} AND e.sequence || ''", "e.position + 0", "e.position + 0")
        }
        EventFilter { correlation_id: Some(_), .. } => (
            "(e.correlation_id = {correlation} OR e.id = {correlation}) AND e.sequence || ''",
            "e.position + 0",
            "e.position + 0",
        ),
        EventFilter { stream: Some(_), .. } => {
            ("e.stream = {stream} AND e.sequence", "e.position + 0", "e.version")
        }
        _ => ("e.sequence", "e.position", "e.position"),
    };
    let types = Filter::of(filter.event_type.as_deref());
    Sql::new(format!(
        "SELECT {COLUMNS}, {START_OF_DATA} FROM ensue._events e
        WHERE {lead} = {{sequence}} AND {position} > {{after}} AND {position} < {{before}} AND {{narrowed}}
        ORDER BY {order} DESC LIMIT {{limit}}"
    ))
    .narrowed(filter, &types)
    .bind("sequence", sequence)
    .bind("after", after)
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, read_preview)
    .await
}

/// The matching events of a chain in every sequence, newest first, each with its serial. All are below `before`.
pub(crate) async fn chain(
    conn: &mut Conn<'_>,
    filter: &EventFilter,
    before: i64,
    limit: u32,
) -> Result<Vec<(i64, LoggedEvent)>> {
    let types = Filter::of(filter.event_type.as_deref());
    Sql::new(format!(
        "SELECT e.serial, {COLUMNS}, {START_OF_DATA} FROM ensue._events e
        WHERE (e.correlation_id = {{correlation}} OR e.id = {{correlation}}) AND e.position + 0 > 0
            AND e.serial + 0 < {{before}} AND ({{id}} IS NULL OR e.id || '' = {{id}}) AND {{narrowed}}
        ORDER BY e.serial + 0 DESC LIMIT {{limit}}"
    ))
    .narrowed(filter, &types)
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, |row| Ok((row.get()?, read_preview(row)?)))
    .await
}

impl<'a> Sql<'a> {
    /// `{narrowed}` stands for the filter's conditions on `e`, less its sequence and id, spelled so as to use no index.
    fn narrowed(self, filter: &'a EventFilter, types: &'a Filter) -> Self {
        const CONDITIONS: &str = "{filter} AND e.time >= {since} AND e.time < {until}
            AND ({stream} IS NULL OR e.stream || '' = {stream})
            AND ({correlation} IS NULL OR coalesce(e.correlation_id, e.id) = {correlation})";
        self.nested("narrowed", CONDITIONS)
            .bind("id", filter.id.as_deref())
            .bind("stream", filter.stream.as_deref())
            .bind("correlation", filter.correlation_id.as_deref())
            .bind("since", filter.since.map_or(i64::MIN, |time| time.timestamp_micros()))
            .bind("until", filter.until.map_or(i64::MAX, |time| time.timestamp_micros()))
            .filter(types)
    }
}

/// An event with all of its data, and its further attributes.
pub(crate) async fn whole(
    conn: &mut Conn<'_>,
    sequence: &str,
    position: i64,
) -> Result<Option<(LoggedEvent, Option<String>)>> {
    let sql = Sql::new(format!(
        "SELECT {COLUMNS}, {{text: e.data}}, {{text: e.attributes}} FROM ensue._events e
        WHERE e.sequence = {{sequence}} AND e.position = {{position}}"
    ));
    let sql = sql.bind("sequence", sequence).bind("position", position);
    sql.first(conn, |row| Ok((read(row)?, row.maybe()?))).await
}

/// The first messages after a position that have a row in a track's queue.
pub(crate) async fn queued(
    conn: &mut Conn<'_>,
    (sequence, track): (&str, &Track),
    (state, key): (MessageState, Option<&str>),
    (after, limit): (i64, u32),
) -> Result<Vec<QueuedMessage>> {
    // The state is spelled out, so that the plan suits it: held messages, which can be millions, have an index.
    let narrowed = match key {
        Some(_) => format!("key = {{key}} AND state || '' = '{state}'"),
        None => format!("state = '{state}'"),
    };
    Sql::new(format!(
        "SELECT {COLUMNS}, {START_OF_DATA}, m.id, m.key, m.attempts, CASE m.state WHEN 'retrying' THEN m.due_at END, (
            SELECT message FROM ensue._attempts a WHERE a.track = m.track AND a.position = m.position
            ORDER BY a.id DESC LIMIT 1
        )
        FROM (
            SELECT * FROM ensue._queue
            WHERE {narrowed} AND track = {{track}} AND position > {{after}}
            ORDER BY position LIMIT {{limit}}
        ) m CROSS JOIN ensue._events e WHERE e.sequence = {{sequence}} AND e.position = m.position
        ORDER BY m.position"
    ))
    .bind("sequence", sequence)
    .bind("track", track.id)
    .bind("key", key)
    .bind("after", after)
    .bind("limit", limit)
    .all(conn, |row| {
        let (event, id, key, attempts) = (read_preview(row)?, row.maybe()?, row.maybe()?, row.get()?);
        Ok(record!(QueuedMessage { id, is_backfill: track.ends_at.is_some(), key, attempts, due_at: row.maybe()?, error: row.maybe()?, event }))
    })
    .await
}

/// The first of a track's events with `after < position <= until` that have neither receipt nor queue row.
pub(crate) async fn backlog(
    conn: &mut Conn<'_>,
    (sequence, track): (&str, &Track),
    (after, until): (i64, i64),
    limit: u32,
) -> Result<Vec<QueuedMessage>> {
    Sql::new(format!(
        "SELECT {COLUMNS}, {START_OF_DATA} FROM ensue._events e
        WHERE e.sequence = {{sequence}} AND e.position > {{after}} AND e.position <= {{until}} AND {{filter}}
            AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = {{track}} AND r.serial = e.serial) IS NULL
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track = {{track}} AND q.position = e.position) IS NULL
        ORDER BY e.position LIMIT {{limit}}"
    ))
    .bind("sequence", sequence)
    .bind("track", track.id)
    .bind("after", after)
    .bind("until", until)
    .bind("limit", limit)
    .filter(&track.events)
    .all_by_index(conn, |row| {
        Ok(record!(QueuedMessage { id: None, is_backfill: false, key: None, attempts: 0, due_at: None, error: None, event: read_preview(row)? }))
    })
    .await
}

pub(super) fn read_preview(row: &mut Row) -> Result<LoggedEvent> {
    let mut event = read(row)?;
    if let Some(data) = &mut event.data
        && let Some((end, _)) = data.char_indices().nth(PREVIEW)
    {
        data.truncate(end);
        event.data_cut = true;
    }
    Ok(event)
}

fn read(row: &mut Row) -> Result<LoggedEvent> {
    Ok(record!(LoggedEvent {
        sequence: row.get()?,
        position: row.get()?,
        id: row.get()?,
        source: row.get()?,
        event_type: row.get()?,
        stream: row.maybe()?,
        version: row.maybe()?,
        time: row.get()?,
        recorded_at: row.get()?,
        correlation_id: row.get()?,
        causation_id: row.maybe()?,
        is_binary: row.get()?,
        data: row.maybe()?,
        data_cut: false,
    }))
}
