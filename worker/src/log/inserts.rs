//! The steps of writing to the log. `log::append` puts them in order.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};

use super::{Draft, Numbering};
use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

const ROWS_PER_INSERT: usize = 2000;

pub(crate) enum Staged {
    Stored { serial: i64, version: Option<i64>, at: DateTime<Utc> },
    Duplicate { version: Option<i64> },
    WrongVersion(i64),
    MissedGuard(String),
}

/// On PostgreSQL, stages one event in one statement.
pub(crate) async fn stage(conn: &mut Conn<'_>, draft: &Draft, expected: Option<i64>) -> Result<Staged> {
    let meta = &draft.event.meta;
    Sql::new(
        "SELECT new_serial, stream_version, is_duplicate, missed_guard, {now} AS recorded_at FROM ensue._stage_guarded(
            {sequence}, {source}, {id}, {type}, {stream}, {time}, {now},
            {correlation}, {causation}, {attributes}, {data}, {expected}, pg_catalog.string_to_array({guards}, ',')
        )",
    )
    .bind("sequence", meta.sequence())
    .bind("source", meta.source())
    .bind("id", meta.id())
    .bind("type", meta.event_type())
    .bind("stream", meta.stream())
    .bind("time", time(draft))
    .bind("correlation", meta.names().correlation_id)
    .bind("causation", meta.causation_id())
    .bind("attributes", meta.attributes.as_deref())
    .bind("data", draft.event.json())
    .bind("expected", expected)
    .bind("guards", &draft.guards.join(","))
    .one(conn, |row| {
        let version = row.maybe_named("stream_version")?;
        Ok(match (row.maybe_named("new_serial")?, row.maybe_named("missed_guard")?) {
            (Some(serial), _) => Staged::Stored { serial, version, at: row.named("recorded_at")? },
            (None, Some(guard)) => Staged::MissedGuard(guard),
            (None, None) if row.named("is_duplicate")? => Staged::Duplicate { version },
            (None, None) => Staged::WrongVersion(version.unwrap_or_default()),
        })
    })
    .await
}

/// Returns the indexes of the drafts whose source and id are already in the sequence, each with its stored version.
/// Each draft is given with its index.
pub(crate) async fn find_duplicates(
    conn: &mut Conn<'_>,
    sequence: &str,
    drafts: &[(usize, &Draft)],
) -> Result<Vec<(usize, Option<i64>)>> {
    let named = || drafts.iter().copied();
    if drafts.is_empty() {
        return Ok(Vec::new());
    }
    let rows = Rows::default()
        .ints("place", named().map(|(index, _)| index as i64))
        .texts("source", named().map(|(_, draft)| draft.event.meta.source()))
        .texts("id", named().map(|(_, draft)| draft.event.meta.id()));
    // The look-up is a scalar subquery so that it cannot be planned as a join, which might read the whole log.
    Sql::new(
        "WITH found AS MATERIALIZED (
            SELECT d.place, (
                SELECT coalesce(e.version, 0) FROM ensue._events e
                WHERE e.id = d.id AND e.source = d.source AND e.sequence = {sequence}
            ) AS version FROM {drafts} d
        )
        SELECT place, nullif(version, 0) FROM found WHERE version IS NOT NULL",
    )
    .rows("drafts", rows)
    .bind("sequence", sequence)
    .all(conn, |row| Ok((row.get::<u32>()? as usize, row.maybe()?)))
    .await
}

/// Locks the streams in sorted order and lengthens each by its count. Returns the versions that they had.
pub(crate) async fn advance_stream_versions(
    conn: &mut Conn<'_>,
    sequence: &str,
    counts: &BTreeMap<&str, i64>,
) -> Result<HashMap<String, i64>> {
    if counts.is_empty() {
        return Ok(HashMap::new());
    }
    let versions = Sql::new(
        "INSERT INTO ensue._streams AS s (sequence, stream, version)
        SELECT {sequence}, stream, added FROM {streams} g WHERE TRUE ORDER BY n
        ON CONFLICT (sequence, stream) DO UPDATE SET version = s.version + excluded.version
        RETURNING stream, version",
    )
    .bind("sequence", sequence)
    .rows(
        "streams",
        Rows::default().texts("stream", counts.keys().copied()).ints("added", counts.values().copied()),
    )
    .all(conn, |row| {
        let stream: String = row.get()?;
        let before = row.get::<i64>()? - counts.get(stream.as_str()).unwrap_or(&0);
        Ok((stream, before))
    });
    Ok(versions.await?.into_iter().collect())
}

/// Inserts events whose versions, and positions if any, are set. Returns each one's serial and recording time, or
/// nothing with [`Numbering::Now`].
pub(crate) async fn insert(
    conn: &mut Conn<'_>,
    sequence: &str,
    drafts: &[&Draft],
    numbering: Numbering,
) -> Result<Vec<(i64, DateTime<Utc>)>> {
    let returning = if numbering == Numbering::Now { "" } else { "RETURNING serial, recorded_at" };
    let mut inserted = Vec::new();
    for drafts in drafts.chunks(ROWS_PER_INSERT) {
        let metas = || drafts.iter().map(|draft| &draft.event.meta);
        let rows = rows(drafts.iter().copied())
            .ints("position", metas().map(|meta| meta.position))
            .ints("version", metas().map(|meta| meta.version));
        let sql = Sql::new(
            "INSERT INTO ensue._events (
                position, version, time, recorded_at, sequence, source, id, type, stream,
                correlation_id, causation_id, attributes, data {pg:, writer}
            )
            SELECT position, version, coalesce(time, {now}), {now}, {sequence}, source, id, type, stream,
                correlation_id, causation_id, attributes, data
                {pg:, CASE WHEN position IS NULL THEN pg_current_xact_id() END}
            FROM {events} g ORDER BY n
            {returning}",
        );
        let sql = sql.bind("sequence", sequence).rows("events", rows).verbatim("returning", returning);
        inserted.extend(sql.all(conn, |row| Ok((row.get()?, row.get()?))).await?);
    }
    // Serials follow the order of insertion, which RETURNING need not.
    inserted.sort_unstable();
    Ok(inserted)
}

/// Returns the columns of the drafts that their publisher gives, except the sequence.
pub(crate) fn rows<'a>(drafts: impl Iterator<Item = &'a Draft> + Clone) -> Rows<'a> {
    let metas = || drafts.clone().map(|draft| &draft.event.meta);
    Rows::default()
        .ints("time", drafts.clone().map(time))
        .texts("source", metas().map(|meta| meta.source()))
        .texts("id", metas().map(|meta| meta.id()))
        .texts("type", metas().map(|meta| meta.event_type()))
        .texts("stream", metas().map(|meta| meta.stream()))
        .texts("correlation_id", metas().map(|meta| meta.names().correlation_id))
        .texts("causation_id", metas().map(|meta| meta.causation_id()))
        .texts("attributes", metas().map(|meta| meta.attributes.as_deref()))
        .texts("data", drafts.clone().map(|draft| draft.event.json()))
}

fn time(draft: &Draft) -> Option<i64> {
    draft.has_own_time.then(|| draft.event.meta.time.timestamp_micros())
}
