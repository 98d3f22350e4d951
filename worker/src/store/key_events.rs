//! The index from a reducer's keys to their events.

use super::{Conn, Row, Rows, Sql, tracks::Track};
use crate::{Result, key::Key};

/// It does no harm to add an event twice, or before it is folded.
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
        "INSERT INTO ensue._key_events (track, key, first, last, positions)
        SELECT {track}, g.name, g.first, g.last, g.positions FROM {keys} g WHERE TRUE ON CONFLICT DO NOTHING",
    )
    .bind("track", track)
    .rows("keys", rows)
    .execute(conn)
    .await
    .map(drop)
}

/// The positions of the events of a key that a generation has finished, in order.
pub(crate) async fn finished(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: &Track,
    key: &str,
) -> Result<Vec<i64>> {
    let mut indexed: Vec<i64> = Vec::new();
    let which = if track.by_stream {
        "e.stream = {key} AND {filter}"
    } else {
        let sql = Sql::new("SELECT positions FROM ensue._key_events WHERE track = {track} AND key = {key}");
        indexed =
            sql.bind("track", track.id).bind("key", key).all(conn, Row::json::<Vec<i64>>).await?.concat();
        "e.position IN (SELECT position FROM {indexed} i)"
    };
    // Sorted here, so that no plan prefers the index by position to the one by stream.
    let mut positions: Vec<i64> = Sql::new(
        "SELECT e.position FROM ensue._events e WHERE e.sequence = {sequence} AND ".to_owned()
            + which
            + " AND (e.position + 0 <= (SELECT cursor FROM ensue._lanes WHERE track = {track})
                OR (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial))
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track = {track} AND q.position = e.position) IS NULL",
    )
    .bind("sequence", sequence)
    .bind("track", track.id)
    .bind("key", key)
    .filter(&track.events)
    .rows("indexed", Rows::default().ints("position", indexed))
    .all(conn, Row::get)
    .await?;
    positions.sort_unstable();
    Ok(positions)
}
