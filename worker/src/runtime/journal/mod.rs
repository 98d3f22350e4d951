//! The SQL with which operators list, count, retry, discard and edit failed messages.
//!
//! A cluster is all of a track's failed messages that have one type, class and cause. Triggers keep a count of each
//! cluster, so a query that can go by clusters need not read every message.

mod actions;
pub(crate) mod attempts;
pub(crate) mod operations;
mod selection;

use chrono::{DateTime, Utc};
use ensue_model::{Cause, Edit, FailedMessage, JournalFilter, Kind, record};

use self::selection::{CLUSTERS, is_by_cluster};
use super::ProgramCode;
use crate::{
    Result,
    db::{Conn, Row, Sql},
};
pub(crate) use actions::{add_edit, has_claimed, has_unclaimed, make_due, retry_or_discard};
pub(crate) use selection::Selection;

/// How many characters of each message's data a list shows.
pub(crate) const PREVIEW: i64 = 2000;
/// The length to give [`list`] to get all of a message's data.
pub(crate) const WHOLE: i64 = i32::MAX as i64 - 1;

/// Returns a page of the selected messages, newest first, each with up to `length` characters of its data.
pub(crate) async fn list(
    conn: &mut Conn<'_>,
    program: &ProgramCode,
    selection: Selection<'_>,
    (before, limit): (Option<i64>, u32),
    length: i64,
) -> Result<Vec<FailedMessage>> {
    let before = before.unwrap_or(i64::MAX);
    let narrowed;
    let selection = match selection {
        Selection::Failed(filter) => {
            narrowed = narrow(conn, filter, before, limit).await?;
            Selection::Failed(&narrowed)
        }
        _ => selection,
    };
    let found = Sql::new(
        "SELECT m.track, m.kind, m.generation, CASE WHEN m.ends_at IS NOT NULL THEN
                coalesce((SELECT number FROM ensue._backfills b WHERE b.track = m.track), m.generation)
            END AS backfill, m.id, m.name, m.sequence, m.position, m.key, m.due_at,
            {text: e.id} AS event_id, {text: e.type} AS event_type,
            {text: substr(e.data, 1, {characters})} AS data,
            coalesce(substr(e.data, {characters} + 1, 1) <> '' OR substr(d.data, {characters} + 1, 1) <> '', FALSE)
                AS data_cut,
            coalesce(e.data IS NULL AND e.attributes LIKE '%\"data_base64\"%', FALSE) AS is_binary,
            (SELECT count(*) FROM ensue._queue h WHERE h.track = m.track AND h.key = m.key AND h.position > m.position)
                AS held,
            d.number AS edit_number, substr(d.data, 1, {characters}) AS edit_data, d.who AS edit_by, d.at AS edit_at
        FROM (
            SELECT q.*, o.kind, o.name, o.sequence, t.generation, t.ends_at
            {from_matching} AND q.id < {before} ORDER BY q.id DESC LIMIT {limit}
        ) m
        JOIN ensue._events e ON e.sequence = m.sequence AND e.position = m.position
        LEFT JOIN ensue._edits d ON d.track = m.track AND d.position = m.position AND d.number = m.edits
        ORDER BY m.id DESC",
    )
    .matching(selection, &selection.types())
    .nested("characters", "CAST({length} AS integer)")
    .bind("length", length)
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, |row| {
        let (kind, generation) = (row.named::<Kind>("kind")?, row.named("generation")?);
        let message = record!(FailedMessage {
            generation: program.feature_of(kind).has_generations().then_some(generation),
            backfill: row.maybe_named("backfill")?,
            id: row.named("id")?,
            observer: row.named("name")?,
            sequence: row.named("sequence")?,
            position: row.named("position")?,
            key: row.maybe_named("key")?,
            due_at: row.maybe_named("due_at")?,
            event_id: row.named("event_id")?,
            event_type: row.named("event_type")?,
            data: row.maybe_named("data")?,
            data_cut: row.named("data_cut")?,
            is_binary: row.named("is_binary")?,
            held: row.named("held")?,
            edit: match row.maybe_named("edit_number")? {
                Some(number) => Some(record!(Edit {
                    number,
                    data: row.named("edit_data")?,
                    by: row.named("edit_by")?,
                    at: row.named("edit_at")?,
                })),
                None => None,
            },
            attempts: Vec::new(),
        });
        Ok((row.named::<i64>("track")?, message))
    })
    .await?;

    let mut messages = Vec::with_capacity(found.len());
    for (track, message) in found {
        messages.push(record!(FailedMessage {
            attempts: attempts::of(conn, track, message.position).await?,
            ..message.into()
        }));
    }
    Ok(messages)
}

/// A failed message, with just enough to find the data that its observer gets.
pub(crate) struct Candidate {
    pub(crate) id: i64,
    pub(crate) sequence: String,
    pub(crate) position: i64,
    pub(crate) edit: Option<String>,
}

/// Returns a page of the matching failed messages, newest first.
pub(crate) async fn candidates(
    conn: &mut Conn<'_>,
    filter: &JournalFilter,
    before: Option<i64>,
    limit: u32,
) -> Result<Vec<Candidate>> {
    let before = before.unwrap_or(i64::MAX);
    let narrowed = narrow(conn, filter, before, limit).await?;
    let selection = Selection::Failed(&narrowed);
    Sql::new(
        "SELECT q.id, o.sequence, q.position,
            (SELECT data FROM ensue._edits d WHERE d.track = q.track AND d.position = q.position AND d.number = q.edits)
        {from_matching} AND q.id < {before} ORDER BY q.id DESC LIMIT {limit}",
    )
    .matching(selection, &selection.types())
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, |row| Ok(Candidate { id: row.get()?, sequence: row.get()?, position: row.get()?, edit: row.maybe()? }))
    .await
}

/// Returns a filter for the same page of failed messages that an index leads to.
async fn narrow(
    conn: &mut Conn<'_>,
    filter: &JournalFilter,
    before: i64,
    limit: u32,
) -> Result<JournalFilter> {
    Ok(match is_by_cluster(filter) {
        true => filter.clone().ids(newest(conn, filter, before, limit).await?),
        false => filter.clone(),
    })
}

/// Returns the ids of the newest failed messages that match. An index leads straight to the newest of each cluster, so
/// this is fast however few messages match.
async fn newest(conn: &mut Conn<'_>, filter: &JournalFilter, before: i64, limit: u32) -> Result<Vec<i64>> {
    const TRACKS: &str = "(
        SELECT id AS track FROM ensue._tracks
        WHERE role NOT IN ('retired', 'dropped') AND ({observer} IS NULL OR observer = {observer})
    ) c";
    const NEWEST_OF_GROUP: &str = "SELECT id FROM ensue._queue f
        WHERE f.state = 'failed' AND f.track = c.track AND {in_group} AND f.id < {before}
        ORDER BY f.id DESC LIMIT {limit}";
    // There may be many clusters, so they are gone through only if they narrow the list.
    let (groups, in_group) = match filter {
        JournalFilter { event_type: None, class: None, cause: None, .. } => (TRACKS, "TRUE"),
        _ => (CLUSTERS, "f.cluster = c.cluster"),
    };
    let selection = Selection::Failed(filter);
    Sql::new(
        "SELECT q.id FROM {groups} {pg: CROSS JOIN LATERAL ({newest_of_group}) q}
            {sqlite: CROSS JOIN ensue._queue q WHERE q.id IN ({newest_of_group})}
        ORDER BY q.id DESC LIMIT {limit}",
    )
    .nested("newest_of_group", NEWEST_OF_GROUP)
    .nested("groups", groups)
    .verbatim("in_group", in_group)
    .matching(selection, &selection.types())
    .bind("before", before)
    .bind("limit", limit)
    .all(conn, Row::get)
    .await
}

/// Groups the matching failed messages by observer, class and cause. Returns the largest groups first.
pub(crate) async fn causes(conn: &mut Conn<'_>, filter: &JournalFilter, limit: u32) -> Result<Vec<Cause>> {
    const BY_CLUSTER: &str = "SELECT observer, class, cause, CAST(sum(count) AS bigint) AS messages, min((
            SELECT min(failed_at) FROM ensue._queue q WHERE state = 'failed' AND q.track = c.track AND q.cluster = c.cluster
        )) AS first, max((
            SELECT max(failed_at) FROM ensue._queue q WHERE state = 'failed' AND q.track = c.track AND q.cluster = c.cluster
        )) AS last FROM {clusters} GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT {limit}";
    const BY_MESSAGE: &str = "SELECT o.name AS observer, q.class, q.cause, count(*) AS messages,
            min(q.failed_at) AS first, max(q.failed_at) AS last
        {from_matching} GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT {limit}";
    let selection = Selection::Failed(filter);
    Sql::new(if is_by_cluster(filter) { BY_CLUSTER } else { BY_MESSAGE })
        .nested("clusters", CLUSTERS)
        .matching(selection, &selection.types())
        .bind("limit", limit)
        .all(conn, |row| {
            Ok(record!(Cause {
                observer: row.named("observer")?,
                class: row.named("class")?,
                cause: row.named("cause")?,
                count: row.named("messages")?,
                first: row.named("first")?,
                last: row.named("last")?,
            }))
        })
        .await
}

/// Returns how many failed messages match, and when the last of them failed.
pub(crate) async fn count(
    conn: &mut Conn<'_>,
    filter: &JournalFilter,
) -> Result<(u64, Option<DateTime<Utc>>)> {
    let selection = Selection::Failed(filter);
    Sql::new("SELECT count(*), max(q.failed_at) {from_matching}")
        .matching(selection, &selection.types())
        .one(conn, |row| Ok((row.get()?, row.maybe()?)))
        .await
}

pub(crate) async fn count_by_observer(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
) -> Result<Vec<(String, u64)>> {
    Sql::new("SELECT o.name, count(*) {from_matching} GROUP BY 1 ORDER BY 1")
        .matching(selection, &selection.types())
        .all(conn, |row| Ok((row.get()?, row.get()?)))
        .await
}
