//! The SQL for a timer rule's work.

use super::setting::{INSERT, NewTimer, rows};
use crate::{
    Metadata, Result,
    db::{Conn, Row, Rows, Sql},
    event::{FIRED_BY, FIRED_ELSEWHERE},
    log::numbering,
};

/// Selects the timers of a stream that one event ends.
#[derive(Debug, Clone, Copy)]
pub(in crate::timer) struct EndedTimers {
    /// A timer that was due before this time has run out, and so is left to fire.
    pub(in crate::timer) due_from: i64,
    /// A timer that was started after this time is not ended either.
    pub(in crate::timer) started_until: i64,
}

/// Sets a rule's timers, each of which is due after this delay.
pub(in crate::timer) async fn set(
    conn: &mut Conn<'_>,
    rule: i64,
    delay: i64,
    timers: &[NewTimer<'_>],
) -> Result<()> {
    let sql = Sql::new(INSERT).nested("due", "due").bind("latest", None::<i64>).bind("rule", rule);
    sql.nested("started_at", "due - {delay}")
        .bind("delay", delay)
        .rows("timers", rows(timers))
        .execute(conn)
        .await?;
    numbering::hint(conn).await
}

/// Deletes the timers that are selected for each of these streams.
pub(in crate::timer) async fn end(
    conn: &mut Conn<'_>,
    rule: i64,
    ended: &[(&str, EndedTimers)],
) -> Result<()> {
    let ended = Rows::default()
        .texts("stream", ended.iter().map(|(stream, _)| *stream))
        .ints("due_from", ended.iter().map(|(_, timers)| timers.due_from))
        .ints("started_until", ended.iter().map(|(_, timers)| timers.started_until));
    // The query is written so that neither database can plan it as a join that reads all of the rule's timers.
    Sql::new(
        "DELETE FROM ensue._timers WHERE serial
            {pg: = ANY(ARRAY(SELECT unnest(ARRAY(SELECT serial FROM ensue._timers t WHERE {is_ended})) FROM {ended} g))}
            {sqlite: IN (SELECT serial FROM {ended} g CROSS JOIN ensue._timers t WHERE {is_ended})}",
    )
    .nested(
        "is_ended",
        "t.stream = g.stream AND t.rule + 0 = {rule} AND t.due_at + 0 >= g.due_from AND t.started_at <= g.started_until",
    )
    .bind("rule", rule)
    .rows("ended", ended)
    .execute(conn)
    .await
    .map(drop)
}

/// Returns, for each event, the last earlier version of its stream that was recorded by the event's own time, or 0.
pub(in crate::timer) async fn versions_in_time(
    conn: &mut Conn<'_>,
    events: &[&Metadata],
) -> Result<Vec<i64>> {
    let events = Rows::default()
        .texts("sequence", events.iter().map(|event| event.sequence()))
        .texts("stream", events.iter().map(|event| event.stream()))
        .ints("version", events.iter().map(|event| event.version()))
        .ints("time", events.iter().map(|event| event.time().timestamp_micros()));
    let sql = Sql::new(
        "SELECT coalesce((
            SELECT e.version FROM ensue._events e
            WHERE e.sequence = g.sequence AND e.stream = g.stream AND e.version < g.version AND e.recorded_at <= g.time
            ORDER BY e.version DESC LIMIT 1
         ), 0) FROM {events} g ORDER BY g.n",
    );
    sql.rows("events", events).all_by_index(conn, Row::get).await
}

/// Returns the positions of the first events before a fired one, and after a version of its stream, that may have
/// happened within a delay after it.
pub(in crate::timer) async fn maybe_within(
    conn: &mut Conn<'_>,
    fired: &Metadata,
    after: i64,
    delay: i64,
) -> Result<Vec<i64>> {
    Sql::new(
        "SELECT position FROM ensue._events
         WHERE sequence = {sequence} AND stream = {stream} AND version > {after} AND version < {version}
            AND {pg:least}{sqlite:min}(time, recorded_at) <= {time} + {delay}
            AND (time > {time} OR coalesce(attributes, '') NOT LIKE '%\"' || {fired_by} || '\"%'
                OR attributes LIKE '%\"' || {fired_elsewhere} || '\"%')
         ORDER BY version LIMIT 200",
    )
    .bind("sequence", fired.sequence())
    .bind("stream", fired.stream())
    .bind("fired_by", FIRED_BY)
    .bind("fired_elsewhere", FIRED_ELSEWHERE)
    .bind("after", after)
    .bind("version", fired.version())
    .bind("time", fired.time().timestamp_micros())
    .bind("delay", delay)
    .all_by_index(conn, Row::get)
    .await
}
