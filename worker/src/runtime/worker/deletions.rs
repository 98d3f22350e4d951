//! The SQL that deletes old events and old attempts. Each call deletes one small batch.

use std::time::Duration;

use ensue_model::Kind;

use crate::{
    Result,
    db::{Conn, Rows, Sql},
    log::{pruning::BATCH, spans},
};

/// The right side of an SQL test of whether a track's id is among those that follow `{sequence}`.
const FOLLOWING: &str = "{pg: = ANY(ARRAY({tracks}))} {sqlite: IN ({tracks})}";
const TRACKS: &str = "SELECT t.id FROM ensue._tracks t JOIN ensue._observers o ON o.name = t.observer
    WHERE o.sequence = {sequence}";

/// Returns the observer that is furthest behind, with its cursor. Names of the `exempt` kinds do not count, but those
/// of a kind that only a later release knows do, since they may follow the log. A retired generation does not count,
/// since it would stop pruning for as long as it was kept.
pub(crate) async fn slowest(
    conn: &mut Conn<'_>,
    sequence: &str,
    exempt: &[Kind],
) -> Result<Option<(String, i64)>> {
    Sql::new(
        "SELECT o.name, l.cursor FROM ensue._observers o
        JOIN ensue._tracks t ON t.observer = o.name JOIN ensue._lanes l ON l.track = t.id
        WHERE o.sequence = {sequence} AND o.kind NOT IN (SELECT name FROM {exempt} k)
            AND t.role IN ('live', 'cold', 'returning', 'backfilling')
        ORDER BY l.cursor LIMIT 1",
    )
    .bind("sequence", sequence)
    .rows("exempt", Rows::default().texts("name", exempt.iter().map(|kind| kind.as_str())))
    .first(conn, |row| Ok((row.get()?, row.get()?)))
    .await
}

/// Deletes the events with `after < position <= until` that are in no queue, and all that is recorded about them.
/// Every cursor must be known to have passed them, so that no queue can gain one.
pub(crate) async fn events(conn: &mut Conn<'_>, sequence: &str, (after, until): (i64, i64)) -> Result<()> {
    const EVENTS: &str = "DELETE FROM ensue._events AS e
        WHERE sequence = {sequence} AND position > {after} AND position <= {until}
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track {following} AND q.position = e.position LIMIT 1) IS NULL";
    const RECORDS: &str = "DELETE FROM ensue._{table} AS r
        WHERE track {following} AND position > {after} AND position <= {until}
            AND (SELECT TRUE FROM ensue._events e WHERE e.sequence = {sequence} AND e.position = r.position) IS NULL";
    const SPANS: &str = "DELETE FROM ensue._spans AS s
        WHERE sequence = {sequence} AND block BETWEEN {after} / {block} AND {until} / {block} AND (
            SELECT TRUE FROM ensue._events e
            WHERE e.sequence = {sequence} AND e.position BETWEEN s.first AND s.last LIMIT 1
        ) IS NULL";
    // This statement runs last, since on PostgreSQL it takes the lock that numbering needs.
    const MARK: &str =
        "UPDATE ensue._sequences SET pruned_to = {until} WHERE name = {sequence} AND pruned_to < {until}";

    let records = ["attempts", "edits", "discards", "decisions"].map(|table| (RECORDS, table));
    for (text, table) in [(EVENTS, "")].into_iter().chain(records).chain([(SPANS, ""), (MARK, "")]) {
        let sql =
            Sql::new(text).verbatim("table", table).nested("following", FOLLOWING).nested("tracks", TRACKS);
        let sql = sql.bind("sequence", sequence).bind("after", after).bind("until", until);
        sql.bind("block", spans::BLOCK).execute(conn).await?;
    }
    Ok(())
}

/// Looks at one batch of attempts after the id `after`, and deletes those that are older than `keep` and whose messages
/// are finished. Returns the last id of the old attempts in the batch, from which the next call can go on.
pub(crate) async fn attempts(conn: &mut Conn<'_>, after: i64, keep: Duration) -> Result<Option<i64>> {
    let last = Sql::new(
        "SELECT max(id) FROM (SELECT id, at FROM ensue._attempts WHERE id > {after} ORDER BY id LIMIT {batch}) a
        WHERE {now} - at > {keep}",
    );
    let last = last.bind("after", after).bind("keep", keep).bind("batch", BATCH);
    let last: Option<i64> = last.one(conn, |row| row.maybe()).await?;
    Sql::new(
        "DELETE FROM ensue._attempts AS a WHERE id > {after} AND id <= {until} AND {now} - at > {keep}
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track = a.track AND q.position = a.position) IS NULL",
    )
    .bind("after", after)
    .bind("until", last)
    .bind("keep", keep)
    .execute(conn)
    .await?;
    Ok(last)
}
