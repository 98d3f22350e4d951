//! Reducers' collections: one table each, holding every generation, and a view of the hot one.

use std::collections::HashMap;

use ensue_model::StoredModel;

use super::{Conn, Dialect, Rows, Sql, migrations};
use crate::{Result, key::Key};

/// One generation of one reducer.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collection {
    /// Safe in SQL unquoted, since it is made from a checked name.
    table: String,
    generation: u32,
}

impl Collection {
    pub(crate) fn new(reducer: &str, generation: u32) -> Self {
        Self { table: table_name(reducer), generation }
    }

    fn sql(&self, text: &'static str) -> Sql<'_> {
        Sql::new(text).verbatim("table", &self.table).bind("generation", self.generation)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct ModelWrites {
    pub(crate) collection: Collection,
    /// Each key with its model's JSON and position.
    pub(crate) put: Vec<(Key, String, i64)>,
    pub(crate) deleted: Vec<Key>,
    /// By how many models the collection grows.
    pub(crate) growth: i64,
}

/// The name of a reducer's view, less Ensue's schema or prefix.
pub(crate) fn view_name(reducer: &str) -> String {
    reducer.replace('-', "_")
}

fn table_name(reducer: &str) -> String {
    format!("models_{}", view_name(reducer))
}

pub(crate) fn definition(dialect: Dialect, reducer: &str) -> String {
    let (view, table) = (view_name(reducer), table_name(reducer));
    // The view never changes: a swap only changes which track is live, so it blocks no reader.
    match dialect {
        // Not jsonb, which reorders fields. Room on each page lets updates leave the index alone.
        Dialect::Postgres => format!(
            "CREATE TABLE ensue._{table} (
    generation bigint NOT NULL, position bigint NOT NULL, key text COLLATE \"C\" NOT NULL, model json NOT NULL,
    CONSTRAINT _keys_{view} PRIMARY KEY (generation, key)
) WITH (fillfactor = 70);
CREATE VIEW ensue.\"{view}\" AS SELECT key, model, position FROM ensue._{table}
WHERE generation = (SELECT generation FROM ensue._tracks WHERE observer = '{reducer}' AND role = 'live');\n"
        ),
        Dialect::Sqlite => format!(
            "CREATE TABLE ensue__{table} (
    generation INTEGER NOT NULL, key TEXT NOT NULL, position INTEGER NOT NULL, model TEXT NOT NULL,
    PRIMARY KEY (generation, key)
) WITHOUT ROWID;
CREATE VIEW ensue_{view} AS SELECT key, model, position FROM ensue__{table}
WHERE generation = (SELECT generation FROM ensue__tracks WHERE observer = '{reducer}' AND role = 'live');\n"
        ),
    }
}

pub(crate) async fn exists(conn: &mut Conn<'_>, reducer: &str) -> Result<bool> {
    migrations::exists(conn, &format!("_{}", table_name(reducer))).await
}

pub(crate) async fn create(conn: &mut Conn<'_>, reducer: &str) -> Result<()> {
    Sql::script(conn, definition(conn.dialect(), reducer)).await
}

pub(crate) async fn drop_all(conn: &mut Conn<'_>, reducer: &str) -> Result<()> {
    let (view, table) = (view_name(reducer), table_name(reducer));
    let script = match conn.dialect() {
        Dialect::Postgres => format!("DROP VIEW ensue.\"{view}\"; DROP TABLE ensue._{table}"),
        Dialect::Sqlite => format!("DROP VIEW ensue_{view}; DROP TABLE ensue__{table}"),
    };
    Sql::script(conn, script).await
}

pub(crate) async fn clear(conn: &mut Conn<'_>, collection: &Collection) -> Result<()> {
    collection.sql("DELETE FROM ensue._{table} WHERE generation = {generation}").execute(conn).await.map(drop)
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

pub(super) async fn write(conn: &mut Conn<'_>, writes: &ModelWrites) -> Result<()> {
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
        let delete = writes
            .collection
            .sql("DELETE FROM ensue._{table} WHERE generation = {generation} AND key IN (SELECT name FROM {keys} k)");
        let keys = Rows::default().texts("name", writes.deleted.iter().map(|key| &**key));
        delete.rows("keys", keys).execute(conn).await?;
    }
    Ok(())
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
    .all(conn, |row| Ok(StoredModel { key: row.get()?, json: row.get()?, position: row.get()? }))
    .await
}
