//! Reading and writing a generation's models.

use std::collections::HashMap;

use ensue_model::{StoredModel, record};

use super::{Conn, Rows, Sql, collections::table_name, key_events, tracks::Track, unsent};
use crate::{Result, key::Key};

/// One generation of one reducer.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collection {
    /// Safe in SQL unquoted, since it is made from a checked name.
    table: String,
    generation: u32,
    track: i64,
}

impl Collection {
    pub(crate) fn of(track: &Track) -> Self {
        Self { table: table_name(&track.observer), generation: track.generation, track: track.id }
    }

    pub(super) fn sql(&self, text: &'static str) -> Sql<'_> {
        Sql::new(text)
            .verbatim("table", &self.table)
            .bind("generation", self.generation)
            .bind("track", self.track)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct ModelWrites {
    collection: Collection,
    /// Each key with its model's JSON and position.
    put: Vec<(Key, String, i64)>,
    deleted: Vec<Key>,
    /// For the index from keys to events.
    pub(crate) positions: Vec<(Key, Vec<i64>)>,
    /// By how many models the collection grows.
    pub(crate) growth: i64,
}

impl ModelWrites {
    pub(crate) fn new(collection: Collection) -> Self {
        Self { collection, put: Vec::new(), deleted: Vec::new(), positions: Vec::new(), growth: 0 }
    }

    pub(crate) fn set(&mut self, key: Key, existed: bool, model: Option<String>, position: i64) {
        self.growth += i64::from(model.is_some()) - i64::from(existed);
        match model {
            Some(json) => self.put.push((key, json, position)),
            None => self.deleted.extend(existed.then_some(key)),
        }
    }
}

pub(crate) async fn load(
    conn: &mut Conn<'_>,
    collection: &Collection,
    keys: Vec<&str>,
) -> Result<HashMap<Key, String>> {
    // A subquery that gives a value cannot be planned as a join, which might read the whole generation.
    let found = collection
        .sql(
            "SELECT k.name, (SELECT CAST(model AS text) FROM ensue._{table} m
                WHERE m.generation = {generation} AND m.key = k.name)
            FROM {keys} k",
        )
        .rows("keys", Rows::default().texts("name", keys))
        .all(conn, |row| Ok(row.maybe()?.zip(row.maybe()?)));
    Ok(found.await?.into_iter().flatten().collect())
}

/// The caller has locked the generation's lane.
pub(crate) async fn write(conn: &mut Conn<'_>, writes: &ModelWrites) -> Result<()> {
    if !writes.put.is_empty() {
        let rows = Rows::default()
            .texts("name", writes.put.iter().map(|(key, ..)| &**key))
            .texts("model", writes.put.iter().map(|(_, json, _)| json.as_str()))
            .ints("position", writes.put.iter().map(|(.., position)| *position));
        let put = writes.collection.sql(
            "INSERT INTO ensue._{table} (generation, key, model, position)
            SELECT {generation}, name, {pg: model::json} {sqlite: model}, position FROM {models} g WHERE TRUE
            ON CONFLICT (generation, key) DO UPDATE SET model = excluded.model, position = excluded.position",
        );
        put.rows("models", rows).execute(conn).await?;
    }
    if !writes.deleted.is_empty() {
        let Collection { table, generation, .. } = &writes.collection;
        let delete =
            Sql::delete_each(table, "generation = {generation}", "key").bind("generation", *generation);
        let keys = Rows::default().texts("wanted", writes.deleted.iter().map(|key| &**key));
        delete.rows("given", keys).execute(conn).await?;
    }
    let changed = writes.put.iter().map(|(key, ..)| key).chain(&writes.deleted);
    unsent::touch(conn, writes.collection.track, changed.map(|key| &**key).collect()).await?;
    key_events::add(conn, writes.collection.track, &writes.positions).await
}

/// Models in key order from a key on, in a given generation or else the hot one.
pub(crate) async fn page(
    conn: &mut Conn<'_>,
    reducer: &str,
    generation: Option<u32>,
    from: &str,
    limit: u32,
) -> Result<Vec<StoredModel>> {
    Sql::new(
        "SELECT key, CAST(model AS text), position FROM ensue._{table}
        WHERE key >= {from} AND generation = coalesce(
            {generation}, (SELECT generation FROM ensue._tracks WHERE observer = {reducer} AND role = 'live')
        )
        ORDER BY key LIMIT {limit}",
    )
    .verbatim("table", &table_name(reducer))
    .bind("reducer", reducer)
    .bind("generation", generation.map(i64::from))
    .bind("from", from)
    .bind("limit", limit)
    .all(conn, |row| Ok(record!(StoredModel { key: row.get()?, json: row.get()?, position: row.get()? })))
    .await
}
