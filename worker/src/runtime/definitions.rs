//! Stores the definition that each generation is built under, and the selectors that other tracks have read by.

use std::collections::HashMap;

use ensue_model::Definition;
use serde::{Deserialize, Serialize};

use super::{lanes::Lane, registry::observers::Version};
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    filter::Filter,
    json,
};

/// A version that a deploy has replaced.
#[derive(Serialize, Deserialize)]
pub(super) struct ReplacedVersion {
    pub(super) version: Version,
    /// The types that any release wanted at that time. No lane passed over an event for being of one of these.
    pub(super) wanted: Filter,
}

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

/// Records that a deploy has replaced a track's version when the log ended at `ends_at`. It also deletes the records
/// that every lane has passed.
pub(super) async fn note_replaced(
    conn: &mut Conn<'_>,
    track: i64,
    replaced: &ReplacedVersion,
    ends_at: i64,
) -> Result<()> {
    let version = serde_json::json!(replaced).to_string();
    for sql in [
        "INSERT INTO ensue._replaced_versions (track, ends_at, version) VALUES ({track}, {ends_at}, {version})",
        "DELETE FROM ensue._replaced_versions
         WHERE track = {track} AND ends_at <= (SELECT min(cursor) FROM ensue._lanes WHERE track = {track})",
    ] {
        Sql::new(sql)
            .bind("track", track)
            .bind("ends_at", ends_at)
            .bind("version", &version)
            .execute(conn)
            .await?;
    }
    Ok(())
}

/// Returns the versions that were replaced when the log ended beyond a position, each with that end.
pub(super) async fn replaced_versions(
    conn: &mut Conn<'_>,
    track: i64,
    after: i64,
) -> Result<Vec<(i64, ReplacedVersion)>> {
    let sql = Sql::new(
        "SELECT ends_at, version FROM ensue._replaced_versions WHERE track = {track} AND ends_at > {after}",
    );
    sql.bind("track", track).bind("after", after).all(conn, |row| Ok((row.get()?, row.json()?))).await
}

/// Records whether each of these events was left out, for those of which the selector at their positions may not say.
pub(super) async fn note_decisions(conn: &mut Conn<'_>, track: i64, decisions: &[(i64, bool)]) -> Result<()> {
    let sql = Sql::new(
        "INSERT INTO ensue._decisions (track, position, is_left_out)
        SELECT {track}, position, is_left_out = 1 FROM {given} g WHERE TRUE
        ON CONFLICT DO NOTHING",
    );
    let given = Rows::default()
        .ints("position", decisions.iter().map(|(position, _)| *position))
        .ints("is_left_out", decisions.iter().map(|(_, is_left_out)| i64::from(*is_left_out)));
    sql.bind("track", track).rows("given", given).execute(conn).await.map(drop)
}

/// Returns whether each event with `after < position <= until` was left out, for those that have a record.
pub(crate) async fn decisions(
    conn: &mut Conn<'_>,
    track: i64,
    (after, until): (i64, i64),
) -> Result<HashMap<i64, bool>> {
    let sql = Sql::new(
        "SELECT position, is_left_out FROM ensue._decisions
        WHERE track = {track} AND position > {after} AND position <= {until}",
    );
    let sql = sql.bind("track", track).bind("after", after).bind("until", until);
    Ok(sql.all(conn, |row| Ok((row.get()?, row.get()?))).await?.into_iter().collect())
}

fn hash(json: &str) -> i64 {
    json::hash_parts([json].into_iter())
}

fn to_json(definition: &Definition) -> String {
    serde_json::to_string(definition).unwrap_or_default()
}
