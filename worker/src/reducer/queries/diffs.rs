//! The query that compares the models of two generations.

use std::ops::ControlFlow;

use super::{collections::table_name, key_events};
use crate::{
    Result,
    db::{Conn, Sql},
    runtime::tracks::Track,
};

/// A key's models in the hot and the cold generation, where they are not the same text.
pub(crate) struct ModelPair {
    pub(crate) key: String,
    pub(crate) hot: Option<String>,
    pub(crate) cold: Option<String>,
    /// Whether the key has an event that one generation has folded or failed on, and the other has not.
    pub(crate) unsettled: bool,
}

/// Calls `visit` for each key whose two models are not the same text, in no particular order. Returns how many keys
/// have identical models. The comparison is one statement, so it reads one snapshot.
pub(crate) async fn compare(
    conn: &mut Conn<'_>,
    sequence: &str,
    (hot, cold): (&Track, &Track),
    mut visit: impl FnMut(ModelPair),
) -> Result<u64> {
    // A key is unsettled if it has a row in either queue, or an event between the two cursors. A model's position
    // usually shows such an event. But a deleted model leaves no position behind, so where a model is missing the key's
    // events are looked up: in the key index, or in the log if the keys are streams.
    const LATER_EVENTS: &str =
        "SELECT 1 FROM ensue._events e WHERE e.sequence = {sequence} AND e.stream = p.key
        AND e.position + 0 > (SELECT cursor FROM slower)";
    const HOT_IS_AHEAD: &str = "OR EXISTS ({later_events}
        AND e.position + 0 <= (SELECT cursor FROM ensue._lanes WHERE track = {hot_literal}) AND {filter_hot})";
    const COLD_IS_AHEAD: &str = "OR EXISTS ({later_events}
        AND e.position + 0 <= (SELECT cursor FROM ensue._lanes WHERE track = {cold_literal}) AND {filter_cold})";
    // PostgreSQL has no nested loop for a full join, so a new generation's missing statistics cannot mislead the
    // planner. The conditions that name no key are evaluated once, and usually save the look-ups for every key.
    //
    // The row with no key carries the number of hot models. Those that differ are subtracted from it.
    let text = "WITH RECURSIVE slower AS (
            SELECT min(cursor) AS cursor, max(cursor) AS goal FROM ensue._lanes WHERE track IN ({hot}, {cold})
        ),
        blocks (number) AS (
            SELECT goal / {block} FROM slower
            UNION ALL SELECT number - 1 FROM blocks WHERE number > (SELECT cursor FROM slower) / {block}
        ),
        pairs AS (
            {pg: SELECT key, h.model::text AS hot, c.model::text AS cold, greatest(h.position, c.position) AS position
            FROM (SELECT * FROM ensue._{table} WHERE generation = {hot_number}) h
            FULL JOIN (SELECT * FROM ensue._{table} WHERE generation = {cold_number}) c USING (key)}
            {sqlite: SELECT h.key, h.model AS hot, c.model AS cold, max(h.position, coalesce(c.position, 0)) AS position
            FROM ensue._{table} h
            LEFT JOIN ensue._{table} c ON c.generation = {cold_number} AND c.key = h.key WHERE h.generation = {hot_number}
            UNION ALL
            SELECT c.key, NULL, c.model, c.position FROM ensue._{table} c WHERE c.generation = {cold_number}
                AND NOT EXISTS (SELECT 1 FROM ensue._{table} h WHERE h.generation = {hot_number} AND h.key = c.key)}
        )
        SELECT NULL AS key, NULL AS hot, NULL AS cold, FALSE AS unsettled,
            (SELECT count(*) FROM ensue._{table} WHERE generation = {hot_number}) AS hot_models
        UNION ALL
        SELECT p.key, p.hot, p.cold,
            EXISTS (SELECT 1 FROM ensue._queue WHERE track IN ({hot}, {cold}))
            AND (SELECT TRUE FROM ensue._queue q WHERE q.track IN ({hot}, {cold}) AND q.key = p.key LIMIT 1) IS NOT NULL
            OR (SELECT cursor < goal FROM slower) AND (
                p.position > (SELECT cursor FROM slower) OR (p.hot IS NULL OR p.cold IS NULL) AND (
                    (SELECT TRUE FROM blocks b WHERE (
                        SELECT TRUE FROM ensue._key_events k
                        WHERE k.track IN ({hot}, {cold}) AND k.block = b.number AND k.key = p.key
                            AND k.last > (SELECT cursor FROM slower) LIMIT 1
                    ) LIMIT 1) IS NOT NULL {or_hot_is_ahead} {or_cold_is_ahead}
                )
            ), NULL FROM pairs p WHERE coalesce(p.hot <> p.cold, TRUE)";
    let mut identical = 0i64;
    Sql::new(text)
        .verbatim("table", &table_name(&hot.observer))
        .nested("or_hot_is_ahead", if hot.by_stream { HOT_IS_AHEAD } else { "" })
        .nested("or_cold_is_ahead", if cold.by_stream { COLD_IS_AHEAD } else { "" })
        .nested("later_events", LATER_EVENTS)
        .verbatim("hot_literal", &hot.id.to_string())
        .verbatim("cold_literal", &cold.id.to_string())
        .bind("sequence", sequence)
        .bind("block", key_events::BLOCK)
        .bind("hot", hot.id)
        .bind("cold", cold.id)
        .bind("hot_number", hot.generation)
        .bind("cold_number", cold.generation)
        .filter_as("filter_hot", &hot.events)
        .filter_as("filter_cold", &cold.events)
        .visit(conn, |row| {
            match row.maybe_named("key")? {
                None => identical += row.named::<i64>("hot_models")?,
                Some(key) => {
                    let (hot, cold) = (row.maybe_named("hot")?, row.maybe_named("cold")?);
                    let pair = ModelPair { key, hot, cold, unsettled: row.named("unsettled")? };
                    identical -= i64::from(pair.hot.is_some());
                    visit(pair);
                }
            }
            Ok(ControlFlow::Continue(()))
        })
        .await?;
    Ok(identical.unsigned_abs())
}
