//! The keys whose models an unfinished erasure folds again, and has sinks take again.

use std::collections::BTreeMap;

use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    key::Key,
    runtime::tracks::Track,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct KeyState {
    /// The latest round that has erased one of the key's events.
    pub(crate) round: i64,
    /// Whether the erasure takes events away from the key, which may therefore be an erased value itself.
    pub(crate) has_lost_events: bool,
}

/// Adds keys that are yet to be folded. One that has been folded for its round stays so, or no crash would leave progress.
pub(crate) async fn add(
    conn: &mut Conn<'_>,
    erasure: i64,
    track: &Track,
    keys: &BTreeMap<Key, KeyState>,
) -> Result<()> {
    let rows = Rows::default()
        .texts("name", keys.keys().map(|key| &**key))
        .ints("round", keys.values().map(|state| state.round))
        .ints("lost", keys.values().map(|state| i64::from(state.has_lost_events)));
    Sql::new(
        "INSERT INTO ensue._erasure_keys AS k (erasure, track, reducer, key, round, is_folded, has_lost_events)
        SELECT {erasure}, {track}, {reducer}, name, round, FALSE, lost = 1 FROM {keys} g WHERE TRUE
        ON CONFLICT (erasure, track, key) DO UPDATE SET is_folded = k.is_folded AND k.round >= excluded.round,
            round = {pg: greatest}{sqlite: max}(k.round, excluded.round),
            has_lost_events = k.has_lost_events OR excluded.has_lost_events",
    )
    .bind("erasure", erasure)
    .bind("track", track.id)
    .bind("reducer", &track.observer)
    .rows("keys", rows)
    .execute(conn)
    .await
    .map(drop)
}

pub(crate) async fn unfolded(conn: &mut Conn<'_>, erasure: i64, track: i64) -> Result<Vec<Key>> {
    let sql = Sql::new(
        "SELECT key FROM ensue._erasure_keys WHERE erasure = {erasure} AND track = {track} AND NOT is_folded ORDER BY key",
    );
    sql.bind("erasure", erasure).bind("track", track).all(conn, Row::get).await
}

pub(crate) async fn count(conn: &mut Conn<'_>, erasure: i64, track: i64) -> Result<u64> {
    let sql =
        Sql::new("SELECT count(*) FROM ensue._erasure_keys WHERE erasure = {erasure} AND track = {track}");
    sql.bind("erasure", erasure).bind("track", track).value(conn).await
}

/// Marks as folded the keys from the first of these to the last.
pub(crate) async fn mark_folded(conn: &mut Conn<'_>, erasure: i64, track: i64, keys: &[Key]) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._erasure_keys SET is_folded = TRUE
        WHERE erasure = {erasure} AND track = {track} AND key >= {first} AND key <= {last}",
    );
    let sql = sql.bind("first", keys.first().map(|key| &**key)).bind("last", keys.last().map(|key| &**key));
    sql.bind("erasure", erasure).bind("track", track).execute(conn).await.map(drop)
}

/// Returns the keys of all of a reducer's generations that a round after this one has reached, each with its track.
pub(crate) async fn since(
    conn: &mut Conn<'_>,
    erasure: i64,
    reducer: &str,
    round: i64,
) -> Result<Vec<(i64, Key, KeyState)>> {
    let sql = Sql::new(
        "SELECT track, key, round, has_lost_events FROM ensue._erasure_keys
        WHERE erasure = {erasure} AND reducer = {reducer} AND round > {round}",
    );
    let sql = sql.bind("erasure", erasure).bind("reducer", reducer).bind("round", round);
    sql.all(conn, |row| {
        Ok((row.get()?, row.get()?, KeyState { round: row.get()?, has_lost_events: row.get()? }))
    })
    .await
}

/// Returns those of a generation's keys that any unfinished erasure has reached.
pub(crate) async fn among(conn: &mut Conn<'_>, track: i64, keys: Vec<&str>) -> Result<Vec<String>> {
    let sql = Sql::new(
        "SELECT DISTINCT key FROM ensue._erasure_keys WHERE track = {track} AND key IN (SELECT name FROM {keys} g)",
    );
    sql.bind("track", track).rows("keys", Rows::default().texts("name", keys)).all(conn, Row::get).await
}
