//! Stores the definition that each generation is built under, and the selectors that other tracks have read by.

use ensue_model::Definition;

use super::{lanes::Lane, registry::observers::Version};
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    json,
};

/// Returns a hash that is the same for equal definitions, in any process. It is 0 for an empty one.
pub(crate) fn fingerprint(definition: &Definition) -> i64 {
    if definition.is_empty() { 0 } else { hash(&to_json(definition)) }
}

/// Reads a stored definition, and returns it with its fingerprint. The flag says whether this release knows all of its
/// parts, which is the case if it would store the same text.
pub(super) fn parse(json: Option<String>) -> (Definition, i64, bool) {
    let Some(json) = json else { return (Definition::default(), 0, true) };
    let definition = serde_json::from_str(&json).unwrap_or_default();
    let is_known = to_json(&definition) == json;
    (definition, hash(&json), is_known)
}

/// Records the definition of a generation that has just been created.
pub(crate) async fn set(conn: &mut Conn<'_>, track: i64, definition: &Definition) -> Result<()> {
    if !definition.is_empty() {
        let sql =
            Sql::new("INSERT INTO ensue._definitions (track, definition) VALUES ({track}, {definition})");
        sql.bind("track", track).bind("definition", &to_json(definition)).execute(conn).await?;
    }
    Ok(())
}

/// Records that a lane reads on by this version's selector, unless the track's latest record says the same.
pub(super) async fn note_selector(conn: &mut Conn<'_>, lane: &Lane, version: &Version) -> Result<()> {
    let latest = selector_at(conn, lane.track, i64::MAX).await?;
    let selects = |version: &&Version| !version.definition.is_empty();
    if latest.as_ref().filter(selects) == Some(version).filter(selects) {
        return Ok(());
    }
    // The new record must be the track's latest, even if another lane has recorded one further on.
    Sql::new(
        "INSERT INTO ensue._selectors (track, starts_after, version)
        SELECT {track}, coalesce(max(starts_after), {cursor}), {version} FROM ensue._selectors
        WHERE track = {track} AND starts_after > {cursor}
        ON CONFLICT (track, starts_after) DO UPDATE SET version = excluded.version",
    )
    .bind("track", lane.track)
    .bind("cursor", lane.cursor)
    .bind("version", &serde_json::json!(version).to_string())
    .execute(conn)
    .await
    .map(drop)
}

/// Returns the version by whose selector a track has read the event at a position, if any is recorded.
pub(crate) async fn selector_at(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<Option<Version>> {
    let sql = Sql::new(
        "SELECT version FROM ensue._selectors WHERE track = {track} AND starts_after < {position}
        ORDER BY starts_after DESC LIMIT 1",
    );
    sql.bind("track", track).bind("position", position).first(conn, Row::json).await
}

/// Records that events which had rows in the queue were left out. The selector at their positions had taken them.
pub(super) async fn note_left_out(conn: &mut Conn<'_>, track: i64, positions: &[i64]) -> Result<()> {
    let sql = Sql::new(
        "INSERT INTO ensue._left_out (track, position) SELECT {track}, position FROM {given} g WHERE TRUE
        ON CONFLICT DO NOTHING",
    );
    let given = Rows::default().ints("position", positions.iter().copied());
    sql.bind("track", track).rows("given", given).execute(conn).await.map(drop)
}

pub(crate) async fn is_noted_as_left_out(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<bool> {
    let sql = Sql::new(
        "SELECT EXISTS (SELECT 1 FROM ensue._left_out WHERE track = {track} AND position = {position})",
    );
    sql.bind("track", track).bind("position", position).value(conn).await
}

fn hash(json: &str) -> i64 {
    json::hash_parts([json].into_iter())
}

fn to_json(definition: &Definition) -> String {
    serde_json::to_string(definition).unwrap_or_default()
}
