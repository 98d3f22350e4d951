//! The SQL that sets, replaces and cancels timers. The SQL entry points in the migrations replace by the same rules.

use chrono::{DateTime, Utc};

use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    log::{Draft, events, inserts, numbering},
    timer::{NO_RULE, TimerSettings, When},
};

const ROWS_PER_INSERT: usize = 2000;

pub(super) const INSERT: &str = "INSERT INTO ensue._timers AS t (
        rule, due_at, latest, started_at, set_at, time, name, sequence, source, id, type, stream, correlation_id,
        causation_id, attributes, data
    )
    SELECT {rule}, CASE WHEN {latest} < {due} THEN {latest} ELSE {due} END, {latest}, {started_at}, {now}, time, name,
        sequence, source, id, type, stream, correlation_id, causation_id, attributes, data
    FROM {timers} g WHERE TRUE ORDER BY n";

pub(in crate::timer) struct NewTimer<'a> {
    pub(in crate::timer) draft: &'a Draft,
    pub(in crate::timer) name: Option<&'a str>,
    /// The due time in microseconds, or the delay if the timer's settings have one.
    pub(in crate::timer) due: i64,
}

/// Sets an application's timers. Returns when the last of them is due, and whether it has replaced another.
pub(in crate::timer) async fn set(
    conn: &mut Conn<'_>,
    timers: &[NewTimer<'_>],
    settings: &TimerSettings,
) -> Result<(DateTime<Utc>, bool)> {
    let (latest, is_latest_a_delay) = settings.latest.map(When::micros).unzip();
    let mut last = None;
    for timers in timers.chunks(ROWS_PER_INSERT) {
        let sql = Sql::new(
            "{insert} ON CONFLICT (name) WHERE name IS NOT NULL DO UPDATE SET
                due_at = CASE
                    WHEN {keeps_earlier} AND t.due_at < excluded.due_at THEN t.due_at
                    WHEN excluded.latest IS NOT NULL AND t.latest < excluded.due_at THEN t.latest
                    ELSE excluded.due_at
                END,
                latest = CASE WHEN t.latest < excluded.latest THEN t.latest ELSE excluded.latest END,
                replacements = t.replacements + 1, time = excluded.time, sequence = excluded.sequence,
                source = excluded.source, id = excluded.id, type = excluded.type, stream = excluded.stream,
                correlation_id = excluded.correlation_id, causation_id = excluded.causation_id,
                attributes = excluded.attributes, data = excluded.data
             RETURNING due_at, replacements > 0",
        )
        .nested("insert", INSERT)
        .nested("due", if settings.due.micros().1 { "(due + {now})" } else { "due" })
        .nested(
            "latest",
            if is_latest_a_delay == Some(true) { "({given_latest} + {now})" } else { "{given_latest}" },
        )
        .bind("given_latest", latest)
        .bind("started_at", None::<i64>)
        .bind("keeps_earlier", settings.keeps_earlier)
        .bind("rule", NO_RULE)
        .rows("timers", rows(timers));
        last = sql.first(conn, |row| Ok((row.get()?, row.get()?))).await?;
    }
    numbering::hint(conn).await?;
    match (last, settings.due) {
        (Some(last), _) => Ok(last),
        (None, When::At(time)) => Ok((time, false)),
        (None, When::After(delay)) => Ok((events::now(conn).await? + delay, false)),
    }
}

/// Cancels an application's timer, and returns whether it had yet to fire.
pub(in crate::timer) async fn cancel(conn: &mut Conn<'_>, name: &str) -> Result<bool> {
    let sql = Sql::new("DELETE FROM ensue._timers WHERE name = {name} RETURNING serial");
    Ok(sql.bind("name", name).first(conn, Row::get::<i64>).await?.is_some())
}

pub(super) fn rows<'a>(timers: &[NewTimer<'a>]) -> Rows<'a> {
    inserts::rows(timers.iter().map(|timer| timer.draft))
        .ints("due", timers.iter().map(|timer| timer.due))
        .texts("name", timers.iter().map(|timer| timer.name))
        .texts("sequence", timers.iter().map(|timer| timer.draft.event.meta.sequence()))
}
