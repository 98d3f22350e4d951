//! The index from a reducer's keys to their events.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::ControlFlow,
};

use super::generations::ROWS_PER_DELETE;
use crate::{
    Result,
    db::{Conn, Rows, Sql},
    key::Key,
    log::numbering,
    runtime::tracks::Track,
};

/// The number of positions in a block. It is part of the stored format.
///
/// The index is ordered first by block, and only then by key. So a batch writes to the same few pages however large the
/// index is, and a key takes one look-up for each block.
pub(super) const BLOCK: i64 = 100_000;

/// Adds the positions of each key's events to the index. It does no harm to add an event twice, or before it is folded.
pub(crate) async fn add(conn: &mut Conn<'_>, track: i64, keys: &[(Key, Vec<i64>)]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let lists: Vec<_> = keys.iter().map(|(_, positions)| serde_json::json!(positions).to_string()).collect();
    let rows = Rows::default()
        .texts("name", keys.iter().map(|(key, _)| &**key))
        .ints("first", keys.iter().map(|(_, positions)| positions.iter().min().copied()))
        .ints("last", keys.iter().map(|(_, positions)| positions.iter().max().copied()))
        .texts("positions", lists.iter().map(String::as_str));
    Sql::new(
        "INSERT INTO ensue._key_events (track, block, key, first, last, positions)
        SELECT {track}, g.last / {block}, g.name, g.first, g.last, g.positions FROM {keys} g
        WHERE TRUE ON CONFLICT DO NOTHING",
    )
    .bind("track", track)
    .bind("block", BLOCK)
    .rows("keys", rows)
    .execute(conn)
    .await
    .map(drop)
}

/// Deletes one batch of the rows that have no event after `until`, from the oldest block. Returns whether there were
/// any.
pub(crate) async fn delete_some(conn: &mut Conn<'_>, track: i64, until: i64) -> Result<bool> {
    const OLDEST: &str = "ensue._key_events WHERE track = {track} AND last <= {until}
        AND block = (SELECT block FROM ensue._key_events WHERE track = {track} ORDER BY block LIMIT 1)";
    let sql = Sql::new(
        "DELETE FROM {oldest} AND key <= (SELECT max(key) FROM (SELECT key FROM {oldest} ORDER BY key LIMIT {rows}) few)",
    );
    let sql = sql.nested("oldest", OLDEST).bind("track", track).bind("until", until);
    Ok(sql.bind("rows", ROWS_PER_DELETE).execute(conn).await? > 0)
}

/// One row of the index.
pub(crate) struct IndexRow {
    pub(crate) key: Key,
    first: i64,
    last: i64,
    pub(crate) positions: Vec<i64>,
}

/// Returns the rows that have any of these positions. The index is not ordered by position, so this passes over all of it
/// from the first position's block on.
pub(crate) async fn rows_with(
    conn: &mut Conn<'_>,
    track: i64,
    wanted: &BTreeSet<i64>,
) -> Result<Vec<IndexRow>> {
    let (mut rows, blocks) =
        (Vec::new(), BTreeSet::from_iter(wanted.iter().map(|position| position / BLOCK)));
    let sql = Sql::new(
        "SELECT first, last, positions, key FROM ensue._key_events
        WHERE track = {track} AND block >= {lowest} / {block} AND last >= {lowest} AND first <= {highest}
            AND (first < block * {block} OR block + 0 IN (SELECT number FROM {blocks} b))",
    );
    let sql = sql.bind("lowest", wanted.first().copied()).bind("highest", wanted.last().copied());
    let sql =
        sql.bind("track", track).bind("block", BLOCK).rows("blocks", Rows::default().ints("number", blocks));
    let visit = sql.visit(conn, |row| {
        let (first, last) = (row.get()?, row.get()?);
        if wanted.range(first..=last).next().is_some()
            && let positions = row.json::<Vec<i64>>()?
            && positions.iter().any(|position| wanted.contains(position))
        {
            rows.push(IndexRow { key: row.get()?, first, last, positions });
        }
        Ok(ControlFlow::Continue(()))
    });
    visit.await.map(|()| rows)
}

/// Replaces some of a key's rows, which may be none, with one that has these positions.
pub(crate) async fn replace(
    conn: &mut Conn<'_>,
    track: i64,
    key: &str,
    rows: &[&IndexRow],
    positions: &BTreeSet<i64>,
) -> Result<()> {
    let of_key = |text, first, last| {
        Sql::new(text)
            .bind("track", track)
            .bind("key", key)
            .bind("block", BLOCK)
            .bind("first", first)
            .bind("last", last)
    };
    for row in rows {
        const DELETE: &str = "DELETE FROM ensue._key_events
            WHERE track = {track} AND block = {last} / {block} AND key = {key} AND last = {last} AND first = {first}";
        of_key(DELETE, row.first, row.last).execute(conn).await?;
    }
    let Some((&first, &last)) = positions.first().zip(positions.last()) else { return Ok(()) };
    // Another row may have the same ends, and other positions between them.
    const INSERT: &str = "INSERT INTO ensue._key_events AS k (track, block, key, first, last, positions)
        VALUES ({track}, {last} / {block}, {key}, {first}, {last}, {positions})
        ON CONFLICT (track, block, key, last, first)
        DO UPDATE SET positions = rtrim(k.positions, ']') || ',' || ltrim(excluded.positions, '[')";
    of_key(INSERT, first, last)
        .bind("positions", &serde_json::json!(positions).to_string())
        .execute(conn)
        .await
        .map(drop)
}

/// Whether a generation has given a key to the event at this position.
pub(crate) async fn has(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<bool> {
    Sql::new(
        "SELECT (SELECT skipped = 0 FROM ensue._lanes WHERE track = {track}) OR EXISTS (
            SELECT 1 FROM ensue._key_events
            WHERE track = {track} AND block >= {position} / {block} AND first <= {position} AND last >= {position}
                AND replace(replace(positions, '[', ','), ']', ',') LIKE {pattern}
        )",
    )
    .bind("track", track)
    .bind("position", position)
    .bind("block", BLOCK)
    .bind("pattern", &format!("%,{position},%"))
    .value(conn)
    .await
}

/// The positions of the events of one key that a generation has finished.
#[derive(Default)]
pub(crate) struct FinishedEvents {
    /// The positions of all the finished events, in order.
    pub(crate) all: Vec<i64>,
    /// The positions among `all` that an operator has discarded, and whose events are therefore not in the model.
    pub(crate) discarded: HashSet<i64>,
}

impl FinishedEvents {
    /// Returns the positions of the events that were not discarded, in order.
    pub(crate) fn folded(&self) -> Vec<i64> {
        self.all.iter().copied().filter(|position| !self.discarded.contains(position)).collect()
    }
}

/// Returns the events of one key that a generation has finished. An event is finished if the cursor has passed it or it
/// has a receipt, and it has no row in the queue.
pub(crate) async fn finished(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: &Track,
    key: &str,
) -> Result<FinishedEvents> {
    Ok(finished_of_each(conn, sequence, track, &[key]).await?.pop().unwrap_or_default())
}

/// Returns what [`finished`] does for each of these keys, in their order.
pub(crate) async fn finished_of_each(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: &Track,
    keys: &[&str],
) -> Result<Vec<FinishedEvents>> {
    const BY_STREAM: &str = "e.stream {pg: = ANY(ARRAY(SELECT name FROM {keys} k))} {sqlite: IN (SELECT name FROM {keys} k)} AND {filter}";
    let (which, stream, mut by_key) = match track.by_stream {
        true => (BY_STREAM, "e.stream", HashMap::new()),
        false => (
            "e.position IN (SELECT position FROM {indexed} i)",
            "CAST(NULL AS text)",
            look_up(conn, sequence, track.id, keys).await?,
        ),
    };
    // The rows are sorted in Rust, since an `ORDER BY` could make the planner prefer the index by position to the one
    // by stream.
    let found: Vec<(i64, Option<bool>, Option<String>)> = Sql::new(
        "SELECT e.position, (SELECT TRUE FROM ensue._discards d WHERE d.track = {track} AND d.position = e.position), {stream}
        FROM ensue._events e WHERE e.sequence = {sequence} AND {which}
            AND (e.position + 0 <= (SELECT cursor FROM ensue._lanes WHERE track = {track})
                OR (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial))
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track = {track} AND q.position = e.position) IS NULL",
    )
    .nested("which", which)
    .verbatim("stream", stream)
    .bind("sequence", sequence)
    .bind("track", track.id)
    .filter(&track.events)
    .rows("keys", Rows::default().texts("name", keys.iter().copied()))
    .rows("indexed", Rows::default().ints("position", by_key.values().flatten().copied()))
    .all_by_index(conn, |row| Ok((row.get()?, row.maybe()?, row.maybe()?)))
    .await?;
    let mut is_discarded = HashMap::with_capacity(found.len());
    for (position, discarded, stream) in found {
        is_discarded.insert(position, discarded.is_some());
        if let Some(stream) = stream {
            by_key.entry(stream).or_default().insert(position);
        }
    }
    let of_key = |key: &&str| {
        let own = by_key.remove(*key).unwrap_or_default().into_iter();
        let all = Vec::from_iter(own.filter(|position| is_discarded.contains_key(position)));
        FinishedEvents {
            discarded: all.iter().copied().filter(|position| is_discarded[position]).collect(),
            all,
        }
    };
    Ok(keys.iter().map(of_key).collect())
}

/// Returns the positions that the index has for each of these keys.
async fn look_up(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: i64,
    keys: &[&str],
) -> Result<HashMap<String, BTreeSet<i64>>> {
    let head = numbering::heads(conn).await?.remove(sequence).unwrap_or(0);
    // The look-up is a scalar subquery, so that it cannot be planned as a join, which might read the whole index.
    let lists = Sql::new(
        "SELECT g.name, '[' || coalesce(string_agg((
            SELECT string_agg(positions, ',') FROM ensue._key_events k
            WHERE k.track = {track} AND k.block = b.number AND k.key = g.name
        ), ','), '') || ']' FROM {keys} g CROSS JOIN {blocks} b GROUP BY g.name",
    )
    .bind("track", track)
    .rows("keys", Rows::default().texts("name", keys.iter().copied()))
    .rows("blocks", Rows::default().ints("number", 0..=head / BLOCK))
    .all_by_index(conn, |row| Ok((row.get()?, row.json::<Vec<Vec<i64>>>()?.into_iter().flatten().collect())));
    Ok(lists.await?.into_iter().collect())
}
