//! The SQL that finds the timers which are due, and takes them out of the table.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use crate::{
    Metadata, RecordedEvent, Result,
    db::{Conn, Dialect, PAGE_BYTES, Row, Rows, Sql},
    event::Names,
    log::Draft,
    timer::{
        NO_RULE,
        running_rules::{RunningRules, StreamTimer},
    },
};

const SIZE: &str =
    "CAST(coalesce(octet_length(t.data), 0) + coalesce(octet_length(t.attributes), 0) AS bigint)";
/// The columns of a timer's event. Its data and attributes are left out if they have over `{small}` bytes.
const EVENT: &str = "coalesce(t.time, {pg:least}{sqlite:min}(t.due_at, {now})) AS time,
    CASE WHEN {size} <= {small} THEN {text: t.attributes} END AS attributes,
    CASE WHEN {size} <= {small} THEN {text: t.data} END AS data,
    t.sequence, {text: t.source} AS source, {text: t.id} AS id, {text: t.type} AS type, {text: t.stream} AS stream,
    {text: t.correlation_id} AS correlation_id, {text: t.causation_id} AS causation_id";

/// A timer's place in the order of firing: its due time in microseconds, and then its serial.
pub(in crate::timer) type TimerPlace = (i64, i64);
pub(in crate::timer) const BEFORE_ALL: TimerPlace = (i64::MIN, 0);

/// When the timers of one rule, or of none, are due.
pub(in crate::timer) struct DueTimes {
    pub(in crate::timer) rule: i64,
    pub(in crate::timer) first: Option<i64>,
    /// The first due time that is still to come.
    pub(in crate::timer) next: Option<i64>,
}

pub(in crate::timer) struct DueTimer {
    pub(in crate::timer) place: TimerPlace,
    /// The serial of the timer that must fire before this one, if that has yet to.
    pub(in crate::timer) previous: Option<i64>,
    /// Whether the timer's rule has an unfinished message of its stream.
    pub(in crate::timer) is_queued: bool,
    pub(in crate::timer) size: usize,
    pub(in crate::timer) draft: Draft,
}

impl DueTimer {
    pub(in crate::timer) fn in_stream(&self) -> Option<StreamTimer<'_>> {
        let meta = &self.draft.event.meta;
        Some(StreamTimer { sequence: meta.sequence(), stream: meta.stream()?, due_at: self.place.0 })
    }
}

impl Sql<'_> {
    fn timer_event(self, small: usize) -> Self {
        self.nested("event", EVENT).nested("size", SIZE).bind("small", small as i64)
    }
}

/// Returns the database's time, both as tests have moved it and as it really is, with the due times of each rule's
/// timers and of those that have no rule. It is one query, which reads two entries of an index for each.
pub(in crate::timer) async fn times(conn: &mut Conn<'_>) -> Result<(i64, DateTime<Utc>, Vec<DueTimes>)> {
    let found = Sql::new(
        "SELECT {now} AS now, {real_now} AS real_now, r.id,
            (SELECT due_at FROM ensue._timers WHERE rule = r.id ORDER BY due_at LIMIT 1) AS first,
            (SELECT due_at FROM ensue._timers WHERE rule = r.id AND due_at > {now} ORDER BY due_at LIMIT 1) AS next
         FROM (
            SELECT {no_rule} AS id UNION ALL
            SELECT t.id FROM ensue._observers o JOIN ensue._tracks t ON t.observer = o.name WHERE o.kind = 'timer'
         ) r",
    )
    .bind("no_rule", NO_RULE)
    .all(conn, |row| {
        let times = DueTimes { rule: row.named("id")?, first: row.maybe_named("first")?, next: row.maybe_named("next")? };
        Ok(((row.named("now")?, row.named("real_now")?), times))
    });
    let (clocks, times): (Vec<_>, _) = found.await?.into_iter().unzip();
    let (now, real_now) = clocks.first().copied().ok_or(sqlx::Error::RowNotFound)?;
    Ok((now, real_now, times))
}

/// Locks and returns the first of a rule's timers that come after a place, and are due by `until`. It passes over those
/// that another transaction has locked. A timer of over `small` bytes comes without its data.
pub(in crate::timer) async fn lock(
    conn: &mut Conn<'_>,
    (rule, running): (i64, &RunningRules),
    (after, until): (TimerPlace, i64),
    (limit, small): (usize, usize),
) -> Result<Vec<DueTimer>> {
    Sql::new(
        "{with_rules} SELECT t.due_at, t.serial, {previous} AS previous,
            {is_queued} AS is_queued, {size} AS size, {event}
         FROM ensue._timers t
         WHERE t.rule = {rule} AND (t.due_at, t.serial) > ({after_due}, {after_serial}) AND t.due_at <= {until}
         ORDER BY t.due_at, t.serial LIMIT {limit} {pg: FOR UPDATE SKIP LOCKED}",
    )
    .timer_waits(running).timer_event(small)
    .bind("rule", rule)
    .bind("after_due", after.0)
    .bind("after_serial", after.1)
    .bind("until", until)
    .bind("limit", limit as i64)
    .all(conn, |row| {
        Ok(DueTimer {
            place: (row.next_named("due_at")?, row.next_named("serial")?),
            previous: row.maybe_next_named("previous")?,
            is_queued: row.next_named("is_queued")?,
            size: row.next_named::<u32>("size")? as usize,
            draft: read_event(row)?,
        })
    })
    .await
}

/// Waits for the locks of the timers' streams, in the order in which an append takes them.
pub(in crate::timer) async fn wait_for_streams(conn: &mut Conn<'_>, timers: &[DueTimer]) -> Result<()> {
    if conn.dialect() == Dialect::Sqlite {
        return Ok(());
    }
    let sorted = BTreeSet::from_iter(
        timers.iter().filter_map(DueTimer::in_stream).map(|one| (one.sequence, one.stream)),
    );
    let streams = Rows::default()
        .texts("sequence", sorted.iter().map(|(sequence, _)| *sequence))
        .texts("stream", sorted.iter().map(|(_, stream)| *stream));
    let sql = Sql::new(
        "SELECT count((SELECT TRUE FROM ensue._streams s WHERE s.sequence = g.sequence AND s.stream = g.stream FOR UPDATE))
         FROM {streams} g",
    );
    sql.rows("streams", streams).execute(conn).await.map(drop)
}

/// Locks those of the timers' streams that are free. Returns the indexes of the timers whose streams are not.
pub(in crate::timer) async fn lock_streams(conn: &mut Conn<'_>, timers: &[DueTimer]) -> Result<Vec<usize>> {
    if conn.dialect() == Dialect::Sqlite {
        return Ok(Vec::new());
    }
    let streams = Rows::default()
        .texts("sequence", timers.iter().map(|timer| timer.draft.event.meta.sequence()))
        .texts("stream", timers.iter().map(|timer| timer.draft.event.meta.stream()));
    let sql = Sql::new("SELECT g.n - 1 FROM {streams} g WHERE NOT ensue._try_stream(g.sequence, g.stream)");
    sql.rows("streams", streams).all(conn, |row| Ok(row.get::<u32>()? as usize)).await
}

/// Locks one timer, whatever its time, and returns its event.
pub(in crate::timer) async fn lock_one(conn: &mut Conn<'_>, serial: i64) -> Result<Option<Draft>> {
    let sql = Sql::new("SELECT {event} FROM ensue._timers t WHERE t.serial = {serial} {pg: FOR UPDATE}");
    sql.timer_event(u32::MAX as usize).bind("serial", serial).first(conn, read_event).await
}

/// Returns a page of all timers' events, after the one with a serial. Each has its timer's serial, and counts as recorded
/// when its timer was set.
pub(in crate::timer) async fn page(conn: &mut Conn<'_>, after: i64) -> Result<Vec<RecordedEvent>> {
    const TIMERS_PER_PAGE: u32 = 1000;
    let sql = Sql::new(
        "SELECT t.serial, t.set_at, {event} FROM ensue._timers t WHERE t.serial > {after} AND t.serial <= (
            SELECT max(serial) FROM (
                SELECT serial, size, sum(size) OVER (ORDER BY serial) AS bytes FROM (
                    SELECT serial, {size} AS size FROM ensue._timers t WHERE serial > {after} ORDER BY serial LIMIT {limit}
                ) next
            ) summed WHERE bytes - size < {page_bytes}
        ) ORDER BY t.serial",
    );
    let sql = sql.timer_event(u32::MAX as usize).bind("after", after).bind("limit", TIMERS_PER_PAGE);
    sql.bind("page_bytes", PAGE_BYTES as i64)
        .all(conn, |row| {
            let (serial, set_at) = (row.next_named("serial")?, row.next_named("set_at")?);
            let mut event = read_event(row)?.event;
            (event.serial, event.meta.recorded_at) = (serial, set_at);
            Ok(event)
        })
        .await
}

/// Returns the names of those of these timers that have one.
pub(in crate::timer) async fn names(
    conn: &mut Conn<'_>,
    serials: impl IntoIterator<Item = i64>,
) -> Result<Vec<String>> {
    let sql = Sql::new(
        "SELECT {text: name} FROM ensue._timers WHERE name IS NOT NULL
            AND serial {pg: = ANY(ARRAY(SELECT wanted FROM {given} g))} {sqlite: IN (SELECT wanted FROM {given} g)}",
    );
    sql.rows("given", Rows::default().ints("wanted", serials)).all(conn, Row::get).await
}

/// Gives a timer the data and the attributes of an event.
pub(in crate::timer) async fn replace_data(
    conn: &mut Conn<'_>,
    serial: i64,
    event: &RecordedEvent,
) -> Result<()> {
    let sql =
        Sql::new("UPDATE ensue._timers SET data = {data}, attributes = {attributes} WHERE serial = {serial}");
    let sql = sql.bind("data", event.json()).bind("attributes", event.meta.attributes.as_deref());
    sql.bind("serial", serial).execute(conn).await.map(drop)
}

/// Deletes timers that the transaction has locked.
pub(in crate::timer) async fn delete(
    conn: &mut Conn<'_>,
    serials: impl IntoIterator<Item = i64>,
) -> Result<()> {
    let sql = Sql::new(
        "DELETE FROM ensue._timers WHERE serial {pg: = ANY(ARRAY(SELECT wanted FROM {given} g))}
            {sqlite: IN (SELECT wanted FROM {given} g)}",
    );
    sql.rows("given", Rows::default().ints("wanted", serials)).execute(conn).await.map(drop)
}

fn read_event(row: &mut Row) -> Result<Draft> {
    let time = row.next_named("time")?;
    let (attributes, data) = (row.maybe_next_named("attributes")?, row.maybe_next_named("data")?);
    let texts =
        row.next_texts(["sequence", "source", "id", "type", "stream", "correlation_id", "causation_id"])?;
    let [sequence, source, id, event_type, stream, correlation_id, causation_id] =
        texts.each_ref().map(Option::as_deref);
    let [sequence, source, id, event_type] =
        [sequence, source, id, event_type].map(Option::unwrap_or_default);
    let mut meta =
        Metadata::new(Names { id, source, event_type, sequence, stream, correlation_id, causation_id });
    (meta.time, meta.attributes) = (time, attributes);
    Ok(Draft::of_stored(RecordedEvent { meta, data, serial: 0 }))
}
