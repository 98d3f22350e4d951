//! The SQL for receipts. A receipt proves that an event beyond the cursor is finished.

use std::collections::HashMap;

use ensue_model::Mode;

use crate::{
    RecordedEvent, Result,
    db::{Conn, Rows, Sql},
    filter::Filter,
    key,
    runtime::wants,
};

/// Adds receipts, and returns whether all of them are new.
pub(crate) async fn add(conn: &mut Conn<'_>, track: i64, serials: &[i64], mode: Mode) -> Result<bool> {
    let added = Sql::new(
        "INSERT INTO ensue._receipts (track, serial, inline) SELECT {track}, serial, {inline} FROM {serials} g
        WHERE TRUE ON CONFLICT DO NOTHING",
    )
    .bind("track", track)
    .bind("inline", mode == Mode::Sync)
    .rows("serials", Rows::default().ints("serial", serials.iter().copied()))
    .execute(conn)
    .await?;
    Ok(added == serials.len() as u64)
}

/// Deletes receipts. Their serials mostly come in long unbroken stretches, and each stretch takes one look-up.
pub(crate) async fn remove(conn: &mut Conn<'_>, track: i64, serials: &[i64]) -> Result<()> {
    let stretches = || serials.chunk_by(|serial, next| serial + 1 == *next);
    let stretches = Rows::default()
        .ints("first", stretches().map(|stretch| stretch.first().copied()))
        .ints("last", stretches().map(|stretch| stretch.last().copied()));
    // The query is written so that neither database can plan it as a join that reads all of the track's receipts.
    Sql::new(
        "DELETE FROM ensue._receipts WHERE {pg: ctid = ANY(ARRAY(SELECT unnest(ARRAY(
            SELECT ctid FROM ensue._receipts WHERE track = {track} AND serial BETWEEN g.first AND g.last
        )) FROM {stretches} g))} {sqlite: track = {track} AND serial IN (
            SELECT serial FROM {stretches} g CROSS JOIN ensue._receipts
            WHERE track = {track} AND serial BETWEEN g.first AND g.last
        )}",
    )
    .bind("track", track)
    .rows("stretches", stretches)
    .execute(conn)
    .await
    .map(drop)
}

/// Returns the receipts of these events, and perhaps of others between them, as a map from each serial to the mode that
/// the event ran in.
pub(crate) async fn among<'a>(
    conn: &mut Conn<'_>,
    track: i64,
    events: impl Iterator<Item = &'a RecordedEvent>,
) -> Result<HashMap<i64, Mode>> {
    let serials: Vec<_> = events.map(|event| event.serial).collect();
    let found = Sql::new(
        "SELECT serial, inline FROM ensue._receipts WHERE track = {track} AND serial BETWEEN {first} AND {last}",
    )
    .bind("track", track)
    .bind("first", serials.iter().min().copied())
    .bind("last", serials.iter().max().copied())
    .all(conn, |row| Ok((row.get()?, if row.get()? { Mode::Sync } else { Mode::Async })));
    Ok(found.await?.into_iter().collect())
}

/// Whether a track that orders by stream has an unfinished event of this one's stream before it.
///
/// The caller holds the stream's lock, so no earlier event can still appear. The check is one statement, and so sees
/// one snapshot, because a checkpoint deletes receipts as it moves the cursor. Only the latest earlier event needs
/// checking, since it cannot have finished before the others. The query reads what other releases want from the table,
/// since a cached copy may lack a type. The clients' migrations have the same test.
pub(crate) async fn has_backlog(
    conn: &mut Conn<'_>,
    track: i64,
    filter: &Filter,
    event: &RecordedEvent,
) -> Result<bool> {
    let (Some(stream), Some(2..)) = (event.meta.stream(), event.meta.version) else { return Ok(false) };
    Sql::new(
        "WITH lane AS (SELECT cursor FROM ensue._lanes WHERE track = {track} AND number = {hash} % out_of)
        SELECT EXISTS (SELECT 1 FROM ensue._queue WHERE track = {track} AND key = {stream}) OR coalesce((
            SELECT coalesce(e.position > (SELECT cursor FROM lane), TRUE)
                AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial) IS NULL
            FROM ensue._events e
            WHERE e.sequence = {sequence} AND e.stream = {stream} AND e.version < {version}
                AND ({filter} OR e.position <= (SELECT cursor FROM lane)
                    OR EXISTS (SELECT 1 FROM ensue._wants w WHERE w.track = {track} AND {reaches}))
            ORDER BY e.version DESC LIMIT 1
        ), FALSE)",
    )
    .bind("track", track)
    .bind("hash", key::hash(stream))
    .bind("sequence", event.meta.sequence())
    .bind("stream", stream)
    .bind("version", event.meta.version)
    .nested("reaches", wants::REACHES)
    .filter(filter)
    .value(conn)
    .await
}

/// Returns the last position whose event has a receipt of a track, or `after` if none beyond that has.
pub(crate) async fn last_position(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: i64,
    after: i64,
) -> Result<i64> {
    let sql = Sql::new(
        "SELECT coalesce(max(e.position), {after}) FROM ensue._events e
         WHERE e.sequence = {sequence} AND e.position > {after}
            AND EXISTS (SELECT 1 FROM ensue._receipts WHERE track = {track})
            AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial) IS NOT NULL",
    );
    sql.bind("sequence", sequence).bind("track", track).bind("after", after).value(conn).await
}

/// How many events a track has finished beyond its cursors, as far as their receipts tell.
pub(crate) async fn count(conn: &mut Conn<'_>, track: i64) -> Result<u64> {
    Sql::new("SELECT count(*) FROM ensue._receipts WHERE track = {track}")
        .bind("track", track)
        .value(conn)
        .await
}

/// Gives a track the receipts that another has left. Returns how many of them it did not have yet.
pub(crate) async fn inherit(conn: &mut Conn<'_>, track: i64, from: i64) -> Result<u64> {
    let sql = Sql::new(
        "INSERT INTO ensue._receipts (track, serial, inline)
        SELECT {track}, serial, inline FROM ensue._receipts WHERE track = {from} ON CONFLICT DO NOTHING",
    );
    sql.bind("track", track).bind("from", from).execute(conn).await
}
