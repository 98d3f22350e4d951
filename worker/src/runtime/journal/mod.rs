//! The SQL with which operators list, count, retry, discard and edit failed messages.
//!
//! A cluster is all of a track's failed messages that have one type, class and cause. Triggers keep a count of each
//! cluster, so a query that can go by clusters need not read every message.

pub(crate) mod attempts;
pub(crate) mod operations;

use chrono::{DateTime, Utc};
use ensue_model::{
    Cause, Edit, FailedMessage, FailureClass, JournalFilter, Kind, MessageState, Remedy, record,
};

use super::{
    Program,
    queue::{claims::Claim, undeployed::MAY_BE_RETRIED},
    registry::observers::KINDS,
};
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    filter::Filter,
};

/// How many characters of each message's data a list shows.
pub(crate) const PREVIEW: i64 = 2000;
/// The length to give [`list`] to get all of a message's data.
pub(crate) const WHOLE: i64 = i32::MAX as i64 - 1;

/// The messages that are in one state and match a filter.
#[derive(Clone, Copy)]
pub(crate) enum Selection<'a> {
    Failed(&'a JournalFilter),
    Retrying(&'a JournalFilter),
    Held(&'a JournalFilter),
}

/// The `FROM` and `WHERE` clauses for the selected messages. A retired generation's messages are left out, since they
/// are of no use to anyone.
const FROM_MATCHING: &str = "FROM ensue._queue q CROSS JOIN ensue._tracks t CROSS JOIN ensue._observers o
    WHERE q.state {unindexed} {state} AND t.id = q.track AND t.role NOT IN ('retired', 'dropped')
        AND o.name = t.observer AND o.kind IN {kinds} AND ({observer} IS NULL OR o.name = {observer})
        AND {by_ids} AND {by_key} AND ({class} IS NULL OR q.class = {class})
        AND ({cause} IS NULL OR q.cause = {cause}) AND coalesce(q.failed_at, 0) <= {failed_until}
        AND (SELECT {filter} FROM (SELECT coalesce({type}, '') AS type) e)";

/// A subquery for the matching clusters of failed messages, named `c`. It is right only for a filter that
/// [`is_by_cluster`].
const CLUSTERS: &str = "(
    SELECT t.observer, e.track, e.cluster, e.class, e.cause, sum(e.count) AS count
    FROM ensue._counts e JOIN ensue._tracks t ON t.id = e.track
    JOIN ensue._observers o ON o.name = t.observer AND o.kind IN {kinds}
    WHERE e.cluster <> 0 AND t.role NOT IN ('retired', 'dropped') AND {filter}
        AND ({observer} IS NULL OR t.observer = {observer})
        AND ({class} IS NULL OR e.class = {class}) AND ({cause} IS NULL OR e.cause = {cause})
    GROUP BY 1, 2, 3, 4, 5 HAVING sum(e.count) > 0
) c";

/// Returns a page of the selected messages, newest first, each with up to `length` characters of its data.
pub(crate) async fn list(
    conn: &mut Conn<'_>,
    program: &Program,
    selection: Selection<'_>,
    (before, limit): (Option<i64>, u32),
    length: i64,
) -> Result<Vec<FailedMessage>> {
    let before = before.unwrap_or(i64::MAX);
    let narrowed;
    let selection = match selection {
        Selection::Failed(filter) if is_by_cluster(filter) => {
            narrowed = filter.clone().ids(newest(conn, filter, before, limit).await?);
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

/// Whether the filter selects whole clusters, and no single messages from within them.
fn is_by_cluster(filter: &JournalFilter) -> bool {
    matches!(filter, JournalFilter { id: None, ids: None, key: None, failed_until: None, .. })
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

/// Retries or discards the selected messages, and returns how many there were.
///
/// Either way they become due, with a fresh allowance of attempts. Discarded messages go to their lanes too, since only
/// a lane can free what is held behind them. A discard leaves alone the messages that a lane has claimed.
pub(crate) async fn hand_to_lanes(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
    remedy: Remedy,
    operation: i64,
) -> Result<u64> {
    let types = selection.types();
    let supersede = Sql::new(
        "UPDATE ensue._operations AS p SET superseded = superseded + taken.messages FROM (
            SELECT q.operation, count(*) AS messages
            {from_matching} AND {is_covered} AND q.operation IS NOT NULL GROUP BY q.operation
        ) taken WHERE p.id = taken.operation",
    );
    let is_covered = match (remedy, claims) {
        (Remedy::Retry, _) => MAY_BE_RETRIED,
        (Remedy::Discard, []) => "TRUE",
        (Remedy::Discard, _) => "q.id NOT IN {claimed}",
    };
    supersede
        .nested("is_covered", is_covered)
        .claimed(claims)
        .matching(selection, &types)
        .execute(conn)
        .await?;
    let count = Sql::new(
        "UPDATE ensue._queue SET state = {next}, attempts = 0, due_at = {now}, operation = {operation}
        WHERE id {pg: = ANY(ARRAY({covered}))} {sqlite: IN ({covered})}",
    )
    .nested("covered", "SELECT q.id {from_matching} AND {is_covered}")
    .nested("is_covered", is_covered)
    .claimed(claims)
    .matching(selection, &types)
    .bind("next", if remedy == Remedy::Retry { "waiting" } else { "discarded" })
    .bind("operation", operation)
    .execute(conn)
    .await?;
    if remedy == Remedy::Discard {
        let note = Sql::new(
            "INSERT INTO ensue._discards (track, position)
            SELECT track, position FROM ensue._queue WHERE operation = {operation} ON CONFLICT DO NOTHING",
        );
        note.bind("operation", operation).execute(conn).await?;
    }
    Ok(count)
}

/// Whether a lane has claimed any of the matching messages. A retrying message also counts while its retry is running.
pub(crate) async fn has_claimed(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
) -> Result<bool> {
    let states = match selection {
        Selection::Retrying(_) => "IN ('retrying', 'running') AND q.attempts > 0",
        Selection::Failed(_) | Selection::Held(_) => selection.state(),
    };
    Sql::new("SELECT EXISTS (SELECT 1 {from_matching} AND q.id IN {claimed})")
        .claimed(claims)
        .matching_in(states, selection, &selection.types())
        .value(conn)
        .await
}

pub(crate) async fn has_unclaimed(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
) -> Result<bool> {
    let sql = Sql::new("SELECT EXISTS (SELECT 1 {from_matching} AND q.id NOT IN {claimed})");
    sql.claimed(claims).matching(selection, &selection.types()).value(conn).await
}

/// Ends the wait of the matching messages that are retrying.
pub(crate) async fn make_due(conn: &mut Conn<'_>, filter: &JournalFilter) -> Result<u64> {
    let selection = Selection::Retrying(filter);
    Sql::new(
        "UPDATE ensue._queue SET due_at = {pg: least}{sqlite: min}(due_at, {now})
        WHERE state || '' = 'retrying' AND id {pg: = ANY(ARRAY({retrying}))} {sqlite: IN ({retrying})}",
    )
    .nested("retrying", "SELECT q.id {from_matching}")
    .matching(selection, &selection.types())
    .execute(conn)
    .await
}

pub(crate) async fn add_edit(conn: &mut Conn<'_>, message: i64, data: &str, who: &str) -> Result<()> {
    let count = Sql::new("UPDATE ensue._queue SET edits = edits + 1 WHERE id = {message}");
    count.bind("message", message).execute(conn).await?;
    let add = Sql::new(
        "INSERT INTO ensue._edits (track, position, number, at, who, data)
        SELECT track, position, edits, {now}, {who}, {data} FROM ensue._queue WHERE id = {message}",
    );
    add.bind("message", message).bind("who", who).bind("data", data).execute(conn).await.map(drop)
}

impl<'a> Selection<'a> {
    /// Selects the messages in the filter's own state, if that is a state that an operator can act on.
    pub(crate) fn of(filter: &'a JournalFilter) -> Option<Self> {
        match filter.state {
            None | Some(MessageState::Failed) => Some(Self::Failed(filter)),
            Some(MessageState::Retrying) => Some(Self::Retrying(filter)),
            Some(MessageState::Held) => Some(Self::Held(filter)),
            Some(MessageState::Waiting | MessageState::Running) => None,
        }
    }

    pub(crate) fn filter(self) -> &'a JournalFilter {
        let (Self::Failed(filter) | Self::Retrying(filter) | Self::Held(filter)) = self;
        filter
    }

    fn state(self) -> &'static str {
        match self {
            Self::Failed(_) => "= 'failed'",
            Self::Retrying(_) => "= 'retrying'",
            Self::Held(_) => "= 'held'",
        }
    }

    fn types(self) -> Filter {
        Filter::of(self.filter().event_type.as_deref())
    }
}

impl<'a> Sql<'a> {
    /// Fills the slot `{claimed}` with a subquery for the ids of the claimed messages.
    fn claimed(self, claims: &[Claim]) -> Self {
        const IDS: &str = "(
            SELECT k.id FROM {claims} c CROSS JOIN ensue._queue k WHERE k.track = c.track AND k.position = c.position
        )";
        let rows = Rows::default()
            .ints("track", claims.iter().map(|claim| claim.track))
            .ints("position", claims.iter().map(|claim| claim.position));
        self.nested("claimed", IDS).rows("claims", rows)
    }

    /// Fills the slot `{from_matching}` with the `FROM` and `WHERE` clauses for the selected messages, named `q`.
    fn matching(self, selection: Selection<'a>, types: &'a Filter) -> Self {
        self.matching_in(selection.state(), selection, types)
    }

    /// Fills `{from_matching}` with the given test of the messages' state. `state` is the SQL that follows the column,
    /// such as `= 'failed'`.
    fn matching_in(self, state: &'static str, selection: Selection<'a>, types: &'a Filter) -> Self {
        let filter = selection.filter();
        // A queue row has its event's type only once it has failed, so a held message's type is read from the event.
        let event_type = match (selection, &filter.event_type) {
            (Selection::Held(_), Some(_)) => {
                "(SELECT v.type FROM ensue._events v WHERE v.sequence = o.sequence AND v.position = q.position)"
            }
            _ => "q.type",
        };
        let ids = match (filter.id, &filter.ids) {
            (Some(id), Some(ids)) => Some(Vec::from_iter(ids.contains(&id).then_some(id))),
            (id, ids) => ids.clone().or(id.map(|id| vec![id])),
        };
        // The tests by id and by key are written so that an index can lead to the rows. With either of them,
        // `{unindexed}` keeps the planner from using the index by state instead.
        let by_ids = if ids.is_some() {
            "q.id {pg: = ANY(ARRAY({given_ids}))} {sqlite: IN ({given_ids})}"
        } else {
            "TRUE"
        };
        let by_key = if filter.key.is_some() {
            "q.track {pg: = ANY(ARRAY({all_tracks}))} {sqlite: IN ({all_tracks})} AND q.key = {key}"
        } else {
            "TRUE"
        };
        self.nested("from_matching", FROM_MATCHING)
            .verbatim("state", state)
            .verbatim("kinds", &KINDS)
            .verbatim("unindexed", if ids.is_some() || filter.key.is_some() { "|| ''" } else { "" })
            .nested("type", event_type)
            .nested("by_ids", by_ids)
            .nested("given_ids", "SELECT id FROM {ids} g")
            .nested("by_key", by_key)
            .nested("all_tracks", "SELECT id FROM ensue._tracks")
            .filter(types)
            .bind("observer", filter.observer.as_deref())
            .rows("ids", Rows::default().ints("id", ids.into_iter().flatten()))
            .bind("key", filter.key.as_deref())
            .bind("class", filter.class.map(FailureClass::as_str))
            .bind("cause", filter.cause.as_deref())
            .bind("failed_until", filter.failed_until.map_or(i64::MAX, |time| time.timestamp_micros()))
    }
}
