//! Searches of the log and of queues, for operators. They read only the start of each event's data.

use ensue_model::{EventFilter, LoggedEvent, MessageState, QueuedMessage, record};

use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    filter::Filter,
    log::events::cut_for_list,
    runtime::tracks::Track,
};

const COLUMNS: &str =
    "e.sequence, e.position, {text: e.id} AS id, {text: e.source} AS source, {text: e.type} AS type,
    {text: e.stream} AS stream, e.version, e.time, e.recorded_at,
    {text: coalesce(e.correlation_id, e.id)} AS correlation_id, {text: e.causation_id} AS causation_id,
    coalesce(e.data IS NULL AND e.attributes LIKE '%\"data_base64\"%', FALSE) AS is_binary,
    CASE WHEN e.attributes LIKE '%\"ensueerased\":\"fields\"%' THEN 'fields'
        WHEN e.data IS NULL AND e.attributes LIKE '%\"ensueerased\":\"all\"%' THEN 'all' END AS erased";
/// The column with as much of the data as [`cut_for_list`] needs.
const START_OF_DATA: &str = "{text: substr(e.data, 1, 301)} AS data";

/// Returns whether an index leads to the filter's events, so that the log need not be read to find them.
pub(crate) fn is_indexed(filter: &EventFilter) -> bool {
    filter.id.is_some() || filter.correlation_id.is_some() || filter.stream.is_some()
}

/// Returns the matching events with `after < position < before`, newest first.
pub(crate) async fn search(
    conn: &mut Conn<'_>,
    sequence: &str,
    filter: &EventFilter,
    (after, before): (i64, i64),
    limit: u32,
) -> Result<Vec<LoggedEvent>> {
    // Adding 0 or an empty text to a column stops the planner from using the index by position, where another index is
    // narrower.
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
    Sql::new(
        "SELECT {columns}, {start_of_data} FROM ensue._events e
        WHERE {lead} = {sequence} AND {position} > {after} AND {position} < {before} AND {narrowed}
        ORDER BY {order} DESC LIMIT {limit}",
    )
    .event_columns()
    .nested("lead", lead)
    .verbatim("position", position)
    .verbatim("order", order)
    .narrowed(filter, &types)
    .bind("sequence", sequence)
    .bind("after", after)
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, read_preview)
    .await
}

/// Returns the matching events of one correlation id in every sequence, newest first, each with its serial. All of the
/// serials are below `before`.
pub(crate) async fn chain(
    conn: &mut Conn<'_>,
    filter: &EventFilter,
    before: i64,
    limit: u32,
) -> Result<Vec<(i64, LoggedEvent)>> {
    let types = Filter::of(filter.event_type.as_deref());
    Sql::new(
        "SELECT e.serial, {columns}, {start_of_data} FROM ensue._events e
        WHERE (e.correlation_id = {correlation} OR e.id = {correlation}) AND e.position + 0 > 0
            AND e.serial + 0 < {before} AND ({id} IS NULL OR e.id || '' = {id}) AND {narrowed}
        ORDER BY e.serial + 0 DESC LIMIT {limit}",
    )
    .event_columns()
    .narrowed(filter, &types)
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, |row| Ok((row.named("serial")?, read_preview(row)?)))
    .await
}

impl<'a> Sql<'a> {
    /// Fills two slots. `{columns}` stands for what a [`LoggedEvent`] needs of the event `e`, except its data.
    /// `{start_of_data}` stands for as much of the data as [`read_preview`] needs.
    pub(super) fn event_columns(self) -> Self {
        self.nested("columns", COLUMNS).nested("start_of_data", START_OF_DATA)
    }

    /// Fills the slot `{narrowed}` with the filter's conditions on the event `e`, except those on its sequence and id.
    /// They are written so that they use no index.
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

/// Returns an event with all of its data, and its further attributes.
pub(crate) async fn whole(
    conn: &mut Conn<'_>,
    sequence: &str,
    position: i64,
) -> Result<Option<(LoggedEvent, Option<String>)>> {
    let sql = Sql::new(
        "SELECT {columns}, {text: e.data} AS data, {text: e.attributes} AS attributes FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position = {position}",
    )
    .event_columns();
    let sql = sql.bind("sequence", sequence).bind("position", position);
    sql.first(conn, |row| Ok((read(row)?, row.maybe_named("attributes")?))).await
}

/// Returns the events at these positions, newest first.
pub(crate) async fn at(conn: &mut Conn<'_>, sequence: &str, positions: &[i64]) -> Result<Vec<LoggedEvent>> {
    Sql::new(
        "SELECT {columns}, {start_of_data} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position IN (SELECT position FROM {wanted} w) ORDER BY e.position DESC",
    )
    .event_columns()
    .bind("sequence", sequence)
    .rows("wanted", Rows::default().ints("position", positions.iter().copied()))
    .all(conn, read_preview)
    .await
}

/// Returns the data of the latest 50 events of a type, among the 20,000 positions up to `last`. Events of over 32 KiB are
/// passed over, unless the one at `last` is such an event.
pub(crate) async fn latest_data(
    conn: &mut Conn<'_>,
    sequence: &str,
    event_type: &str,
    last: i64,
) -> Result<Vec<Option<String>>> {
    Sql::new(
        "SELECT {text: e.data} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position <= {last} AND e.position > {last} - 20000 AND e.type = {type}
            AND (coalesce(octet_length(e.data), 0) <= 32768 OR e.position = {last})
        ORDER BY e.position DESC LIMIT 50",
    )
    .bind("sequence", sequence)
    .bind("type", event_type)
    .bind("last", last)
    .all(conn, Row::maybe)
    .await
}

/// Returns the first messages after a position that have a row in a track's queue.
pub(crate) async fn queued(
    conn: &mut Conn<'_>,
    (sequence, track): (&str, &Track),
    (state, key): (MessageState, Option<&str>),
    (after, limit): (i64, u32),
) -> Result<Vec<QueuedMessage>> {
    // The state is a literal and not a parameter, so that the plan suits it. Held messages, of which there can be
    // millions, have an index.
    let narrowed = match key {
        Some(_) => "key = {key} AND state || '' = '{state}'",
        None => "state = '{state}'",
    };
    Sql::new(
        "SELECT {columns}, {start_of_data}, m.id AS message_id, m.key, m.attempts,
            CASE m.state WHEN 'retrying' THEN m.due_at END AS due_at, (
            SELECT message FROM ensue._attempts a WHERE a.track = m.track AND a.position = m.position
            ORDER BY a.id DESC LIMIT 1
        ) AS error
        FROM (
            SELECT * FROM ensue._queue
            WHERE {narrowed} AND track = {track} AND position > {after}
            ORDER BY position LIMIT {limit}
        ) m CROSS JOIN ensue._events e WHERE e.sequence = {sequence} AND e.position = m.position
        ORDER BY m.position",
    )
    .nested("narrowed", narrowed)
    .verbatim("state", state.as_str())
    .event_columns()
    .bind("sequence", sequence)
    .bind("track", track.id)
    .bind("key", key)
    .bind("after", after)
    .bind("limit", limit)
    .all(conn, |row| {
        Ok(record!(QueuedMessage {
            id: row.maybe_named("message_id")?,
            is_backfill: track.ends_at.is_some(),
            key: row.maybe_named("key")?,
            attempts: row.named("attempts")?,
            due_at: row.maybe_named("due_at")?,
            error: row.maybe_named("error")?,
            event: read_preview(row)?,
        }))
    })
    .await
}

/// Returns the first of a track's events with `after < position <= until` that have neither a receipt nor a queue row.
pub(crate) async fn backlog(
    conn: &mut Conn<'_>,
    (sequence, track): (&str, &Track),
    (after, until): (i64, i64),
    limit: u32,
) -> Result<Vec<QueuedMessage>> {
    Sql::new(
        "SELECT {columns}, {start_of_data} FROM ensue._events e
        WHERE e.sequence = {sequence} AND e.position > {after} AND e.position <= {until} AND {filter}
            AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial) IS NULL
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track = {track} AND q.position = e.position) IS NULL
        ORDER BY e.position LIMIT {limit}",
    )
    .event_columns()
    .bind("sequence", sequence)
    .bind("track", track.id)
    .bind("after", after)
    .bind("until", until)
    .bind("limit", limit)
    .filter(&track.events)
    .all_by_index(conn, |row| {
        Ok(record!(QueuedMessage {
            id: None,
            is_backfill: false,
            key: None,
            attempts: 0,
            due_at: None,
            error: None,
            event: read_preview(row)?
        }))
    })
    .await
}

pub(super) fn read_preview(row: &mut Row) -> Result<LoggedEvent> {
    let mut event = read(row)?;
    event.data_cut = event.data.as_mut().is_some_and(cut_for_list);
    Ok(event)
}

fn read(row: &mut Row) -> Result<LoggedEvent> {
    Ok(record!(LoggedEvent {
        sequence: row.named("sequence")?,
        position: row.named("position")?,
        id: row.named("id")?,
        source: row.named("source")?,
        event_type: row.named("type")?,
        stream: row.maybe_named("stream")?,
        version: row.maybe_named("version")?,
        time: row.named("time")?,
        recorded_at: row.named("recorded_at")?,
        correlation_id: row.named("correlation_id")?,
        causation_id: row.maybe_named("causation_id")?,
        is_binary: row.named("is_binary")?,
        erased: row.maybe_named::<String>("erased")?.and_then(|word| word.parse().ok()),
        data: row.maybe_named("data")?,
        data_cut: false,
    }))
}
