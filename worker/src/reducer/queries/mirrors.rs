//! The SQL that a reducer runs for the sinks that mirror it. It notes each changed key for them, and before a swap it
//! counts how many of a generation's models they have refused.

use std::collections::HashMap;

use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

/// Adds these keys to the backlog of each sink's copy of a generation. `source` is the generation's track.
pub(crate) async fn note_changed(conn: &mut Conn<'_>, source: i64, keys: Vec<&str>) -> Result<()> {
    let any = Sql::new("SELECT EXISTS (SELECT 1 FROM ensue._copies WHERE source = {source})");
    if keys.is_empty() || !any.bind("source", source).value(conn).await? {
        return Ok(());
    }
    // The rows are inserted in the same order as when a sink seeds a copy, so that the two cannot deadlock.
    Sql::new(
        "INSERT INTO ensue._unsent AS u (sink, copy, key, since)
        SELECT c.sink, c.id, k.name, {real_now} FROM ensue._copies c, {keys} k WHERE c.source = {source}
        ORDER BY c.sink, c.id, k.name {pg: COLLATE \"C\"}
        ON CONFLICT (sink, copy, key) DO UPDATE SET touches = u.touches + 1, refusal = NULL",
    )
    .bind("source", source)
    .rows("keys", Rows::default().texts("name", keys))
    .execute(conn)
    .await
    .map(drop)
}

/// The number of models that the sinks have refused, for each generation's track.
pub(crate) struct RefusedModels(HashMap<i64, u64>);

impl RefusedModels {
    pub(crate) fn excess_over(&self, track: i64, other: i64) -> u64 {
        let count = |track| self.0.get(&track).copied().unwrap_or(0);
        count(track).saturating_sub(count(other))
    }
}

pub(crate) async fn refused(conn: &mut Conn<'_>) -> Result<RefusedModels> {
    let sql = Sql::new(
        "SELECT c.source, count(*) FROM ensue._copies c
        JOIN ensue._unsent u ON u.sink = c.sink AND u.copy = c.id AND u.refusal IS NOT NULL GROUP BY c.source",
    );
    Ok(RefusedModels(sql.all(conn, |row| Ok((row.get()?, row.get()?))).await?.into_iter().collect()))
}
