//! What each reducer has in the schema: one table for all its generations, a view of the hot one, and indexes.

use super::{Conn, Dialect, Row, Sql, migrations};
use crate::{
    Result,
    reducer::{Index, IndexKind},
};

/// The name of a reducer's view, less Ensue's schema or prefix.
pub(crate) fn view_name(reducer: &str) -> String {
    reducer.replace('-', "_")
}

pub(super) fn table_name(reducer: &str) -> String {
    format!("models_{}", view_name(reducer))
}

pub(super) async fn exists(conn: &mut Conn<'_>, reducer: &str) -> Result<bool> {
    migrations::exists(conn, &format!("_{}", table_name(reducer))).await
}

/// The SQL that gives a reducer its table and exactly these indexes. It is empty if it has them.
pub(crate) async fn pending(conn: &mut Conn<'_>, reducer: &str, indexes: &[Index]) -> Result<String> {
    let (mut sql, missing) = compare(conn, reducer, indexes).await?;
    sql.extend(missing.into_iter().map(|index| index_definition(conn.dialect(), reducer, index)));
    Ok(sql)
}

/// Creates the table if it is missing, and drops all indexes but these.
pub(crate) async fn make_table(conn: &mut Conn<'_>, reducer: &str, indexes: &[Index]) -> Result<()> {
    let (sql, _) = compare(conn, reducer, indexes).await?;
    if sql.is_empty() { Ok(()) } else { Sql::script(conn, sql).await }
}

pub(crate) async fn add_index(conn: &mut Conn<'_>, reducer: &str, index: &Index) -> Result<()> {
    for missing in compare(conn, reducer, std::slice::from_ref(index)).await?.1 {
        Sql::script(conn, index_definition(conn.dialect(), reducer, missing)).await?;
    }
    Ok(())
}

/// The SQL that makes the table and drops other indexes, and which of these it lacks.
async fn compare<'a>(
    conn: &mut Conn<'_>,
    reducer: &str,
    indexes: &'a [Index],
) -> Result<(String, Vec<&'a Index>)> {
    let (dialect, table) = (conn.dialect(), table_name(reducer));
    let mut sql = if exists(conn, reducer).await? { String::new() } else { definition(dialect, reducer) };

    let present: Vec<String> = Sql::new(
        "{pg: SELECT indexname::text FROM pg_indexes
            WHERE schemaname = 'ensue' AND tablename = '_' || {table} AND starts_with(indexname, '_field_')}
        {sqlite: SELECT substr(name, 7) FROM sqlite_master
            WHERE tbl_name = 'ensue__' || {table} AND name GLOB 'ensue__field_*'}",
    )
    .bind("table", &table)
    .all(conn, Row::get)
    .await?;

    let wanted: Vec<_> = indexes.iter().map(|index| (index_name(reducer, index), index)).collect();
    let prefix = if dialect == Dialect::Postgres { "ensue." } else { "ensue_" };
    for name in present.iter().filter(|name| wanted.iter().all(|(wanted, _)| wanted != *name)) {
        sql += &format!("DROP INDEX {prefix}{name};\n");
    }
    Ok((
        sql,
        wanted.into_iter().filter(|(name, _)| !present.contains(name)).map(|(_, index)| index).collect(),
    ))
}

fn index_definition(dialect: Dialect, reducer: &str, index: &Index) -> String {
    let (name, table, field) = (index_name(reducer, index), table_name(reducer), expression(dialect, index));
    match dialect {
        Dialect::Postgres => format!("CREATE INDEX {name} ON ensue._{table} (generation, ({field}));\n"),
        Dialect::Sqlite => format!("CREATE INDEX ensue_{name} ON ensue__{table} (generation, ({field}));\n"),
    }
}

pub(crate) async fn drop_all(conn: &mut Conn<'_>, reducer: &str) -> Result<()> {
    let (view, table) = (view_name(reducer), table_name(reducer));
    let script = match conn.dialect() {
        Dialect::Postgres => format!("DROP VIEW ensue.\"{view}\"; DROP TABLE ensue._{table}"),
        Dialect::Sqlite => format!("DROP VIEW ensue_{view}; DROP TABLE ensue__{table}"),
    };
    Sql::script(conn, script).await
}

fn definition(dialect: Dialect, reducer: &str) -> String {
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

/// Hashed, since a reducer's name and a field's together can outgrow an identifier.
fn index_name(reducer: &str, index: &Index) -> String {
    let hash = |text: &str| crc32fast::hash(text.as_bytes());
    let kind = if index.kind == IndexKind::Number { "number" } else { "text" };
    format!("_field_{:08x}_{:08x}_{kind}", hash(reducer), hash(&index.field))
}

/// A query uses the index only if it spells the field this way, so the manual gives these forms.
/// A field's name has been checked, and needs no escaping.
fn expression(dialect: Dialect, Index { field, kind }: &Index) -> String {
    let value = match (dialect, field.rsplit_once('.')) {
        (Dialect::Postgres, None) => format!("model ->> '{field}'"),
        (Dialect::Postgres, Some((parents, name))) => {
            format!("model -> '{}' ->> '{name}'", parents.replace('.', "' -> '"))
        }
        // Not `->>`: an application whose SQLite is older than 3.38 could no longer open the file.
        (Dialect::Sqlite, _) => format!("json_extract(model, '$.{field}')"),
    };
    match kind {
        IndexKind::Text => value,
        IndexKind::Number => format!("CAST({value} AS numeric)"),
    }
}
