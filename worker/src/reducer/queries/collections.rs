//! What each reducer has in the schema: one table for all its generations, a view of the hot one, and indexes.

use ensue_model::Kind;

use super::{column_values, views};
use crate::{
    Result,
    db::{Conn, Dialect, Sql, migrations},
    reducer::{ColumnType, Index, IndexKind, column::Conversion, declaring::ReducerDetails},
    runtime::{Entry, registry::observers::Declaration},
    timer,
};

/// Returns the name of a reducer's view, without Ensue's schema or prefix.
pub(crate) fn view_name(reducer: &str) -> String {
    reducer.replace('-', "_")
}

pub(crate) fn table_name(reducer: &str) -> String {
    format!("models_{}", view_name(reducer))
}

pub(crate) async fn exists(conn: &mut Conn<'_>, reducer: &str) -> Result<bool> {
    migrations::exists(conn, &format!("_{}", table_name(reducer))).await
}

/// How the indexes of a reducer's table differ from those that are wanted.
pub(crate) struct IndexChanges<'a> {
    pub(crate) missing: Vec<&'a Index>,
    /// The names of the indexes that are not wanted.
    pub(crate) surplus: Vec<String>,
    /// The names of the indexes that PostgreSQL is building, or that an interrupted build has left.
    pub(crate) unfinished: Vec<String>,
}

/// Returns the SQL that gives a reducer its table, its view's columns, and exactly its indexes. The SQL is empty if it
/// already has them.
pub(crate) async fn pending(conn: &mut Conn<'_>, declared: &Declaration) -> Result<String> {
    let (dialect, reducer, details) = (conn.dialect(), &*declared.name, ReducerDetails::of(declared)?);
    let wanted = details.all_indexes();
    let changes = compare_indexes(conn, reducer, &wanted, &details.spared_indexes()).await?;
    let (mut sql, view_change) = if exists(conn, reducer).await? {
        (String::new(), views::pending(conn, reducer, &details.columns, views::Scope::All).await?)
    } else {
        let view = views::definition(dialect, reducer, &details.columns);
        (
            timer::views::give_up_name(conn, reducer).await? + &table_definition(dialect, reducer) + &view,
            String::new(),
        )
    };
    let prefix = prefix(dialect);
    sql.extend(changes.unfinished.iter().map(|name| format!("DROP INDEX {prefix}{name};\n")));
    sql.extend(changes.missing.iter().map(|index| index_definition(dialect, reducer, index, "")));
    // A change of the view, or a drop, locks readers out until the transaction ends, so these come after the builds.
    sql += &view_change;
    sql.extend(changes.surplus.iter().map(|name| format!("DROP INDEX {prefix}{name};\n")));
    Ok(sql)
}

/// Makes a reducer's table, its view and its indexes.
pub(crate) async fn create(conn: &mut Conn<'_>, declared: &Declaration) -> Result<()> {
    let sql = pending(conn, declared).await?;
    Sql::script(conn, sql).await
}

/// Builds an index. On PostgreSQL the build is concurrent: it blocks no reader or writer, but cannot run inside a
/// transaction.
pub(crate) async fn add_index(conn: &mut Conn<'_>, reducer: &str, index: &Index) -> Result<()> {
    let dialect = conn.dialect();
    Sql::script(conn, index_definition(dialect, reducer, index, concurrently(dialect))).await
}

/// Drops an index. Like [`add_index`], it cannot run inside a transaction on PostgreSQL.
pub(crate) async fn drop_index(conn: &mut Conn<'_>, name: &str) -> Result<()> {
    let (how, prefix) = (concurrently(conn.dialect()), prefix(conn.dialect()));
    Sql::script(conn, format!("DROP INDEX {how}IF EXISTS {prefix}{name}")).await
}

/// Whether another session may be building one of a reducer's indexes. PostgreSQL does not show which table another
/// role's build is on, so any such build counts.
pub(crate) async fn is_being_indexed(conn: &mut Conn<'_>, reducer: &str) -> Result<bool> {
    let sql = Sql::new(
        "SELECT {sqlite: FALSE} {pg: EXISTS (
            SELECT FROM pg_stat_progress_create_index
            WHERE datname = current_database() AND coalesce(relid = to_regclass('ensue._' || {table}), TRUE)
        )}",
    );
    sql.bind("table", &table_name(reducer)).value(conn).await
}

/// Compares the table's indexes with the `wanted` ones. An index that is `spared` is neither missing nor surplus.
pub(crate) async fn compare_indexes<'a>(
    conn: &mut Conn<'_>,
    reducer: &str,
    wanted: &'a [Index],
    spared: &[Index],
) -> Result<IndexChanges<'a>> {
    let present: Vec<(String, bool)> = Sql::new(
        "{pg: SELECT i.relname::text, x.indisvalid FROM pg_index x
            JOIN pg_class i ON i.oid = x.indexrelid JOIN pg_class t ON t.oid = x.indrelid
            JOIN pg_namespace n ON n.oid = t.relnamespace
            WHERE n.nspname = 'ensue' AND t.relname = '_' || {table} AND i.relname ~ '^_(field|column)_'}
        {sqlite: SELECT substr(name, 7), TRUE FROM sqlite_master
            WHERE tbl_name = 'ensue__' || {table} AND (name GLOB 'ensue__field_*' OR name GLOB 'ensue__column_*')}",
    )
    .bind("table", &table_name(reducer))
    .all(conn, |row| Ok((row.get()?, row.get()?)))
    .await?;

    let names = |valid| present.iter().filter(move |one| one.1 == valid).map(|one| one.0.clone());
    Ok(IndexChanges {
        missing: wanted
            .iter()
            .filter(|index| names(true).all(|name| name != index_name(reducer, index)))
            .collect(),
        surplus: names(true)
            .filter(|name| wanted.iter().chain(spared).all(|index| *name != index_name(reducer, index)))
            .collect(),
        unfinished: names(false).collect(),
    })
}

fn index_definition(dialect: Dialect, reducer: &str, index: &Index, how: &str) -> String {
    let (name, table, field) = (index_name(reducer, index), table_name(reducer), expression(dialect, index));
    match dialect {
        // A B-tree could not hold a large document, and would not serve `@>` or `?`.
        Dialect::Postgres if index.kind == IndexKind::Column(ColumnType::Jsonb) => {
            format!("CREATE INDEX {how}{name} ON ensue._{table} USING gin (({field}));\n")
        }
        Dialect::Postgres => format!("CREATE INDEX {how}{name} ON ensue._{table} (generation, ({field}));\n"),
        Dialect::Sqlite => {
            format!("CREATE INDEX IF NOT EXISTS ensue_{name} ON ensue__{table} (generation, ({field}));\n")
        }
    }
}

fn concurrently(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Postgres { "CONCURRENTLY " } else { "" }
}

fn prefix(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Postgres { "ensue." } else { "ensue_" }
}

pub(crate) async fn drop_all(conn: &mut Conn<'_>, reducer: &str) -> Result<()> {
    let (view, table) = (view_name(reducer), table_name(reducer));
    let script = match conn.dialect() {
        Dialect::Postgres => format!("DROP VIEW IF EXISTS ensue.\"{view}\"; DROP TABLE ensue._{table}"),
        Dialect::Sqlite => format!("DROP VIEW IF EXISTS ensue_{view}; DROP TABLE ensue__{table}"),
    };
    Sql::script(conn, script).await
}

fn table_definition(dialect: Dialect, reducer: &str) -> String {
    let (view, table) = (view_name(reducer), table_name(reducer));
    match dialect {
        // The model is `json`, because `jsonb` reorders fields. The fill factor leaves room on each page, which lets an
        // update leave the index alone.
        Dialect::Postgres => format!(
            "CREATE TABLE ensue._{table} (
    generation bigint NOT NULL, position bigint NOT NULL, key text COLLATE \"C\" NOT NULL, model json NOT NULL,
    CONSTRAINT _keys_{view} PRIMARY KEY (generation, key)
) WITH (fillfactor = 70);\n"
        ),
        Dialect::Sqlite => format!(
            "CREATE TABLE ensue__{table} (
    generation INTEGER NOT NULL, key TEXT NOT NULL, position INTEGER NOT NULL, model TEXT NOT NULL,
    PRIMARY KEY (generation, key)
) WITHOUT ROWID;\n"
        ),
    }
}

/// Returns an index's name. It is made of hashes, since a reducer's name and a field's together can be too long for an
/// identifier.
fn index_name(reducer: &str, index: &Index) -> String {
    let hash = |text: &str| crc32fast::hash(text.as_bytes());
    // An earlier release of Ensue drops each `_field_` index that it does not know, and leaves the others alone.
    let (of, kind) = match index.kind {
        IndexKind::Text => ("field", "text"),
        IndexKind::Number => ("field", "number"),
        IndexKind::Column(kind) => ("column", kind.as_str()),
    };
    format!("_{of}_{:08x}_{:08x}_{kind}", hash(reducer), hash(&index.field))
}

/// Returns the SQL expression that an index is built on. A query uses the index only if it spells the field this way,
/// so the manual gives these forms. The field's name has been checked, and needs no escaping.
fn expression(dialect: Dialect, Index { field, kind }: &Index) -> String {
    let value = match (dialect, field.rsplit_once('.')) {
        (Dialect::Postgres, None) => format!("model ->> '{field}'"),
        (Dialect::Postgres, Some((parents, name))) => {
            format!("model -> '{}' ->> '{name}'", parents.replace('.', "' -> '"))
        }
        // With `->>` in an index, an application whose SQLite is older than 3.38 could no longer open the file.
        (Dialect::Sqlite, _) => format!("json_extract(model, '$.{field}')"),
    };
    match kind {
        IndexKind::Text => value,
        IndexKind::Number => format!("CAST({value} AS numeric)"),
        IndexKind::Column(kind) => column_values::expression(dialect, field, Conversion::of(*kind, true)),
    }
}

/// Returns the SQL that these reducers still need, and the grants on their new views, written as SQL comments.
pub(crate) async fn pending_for_all(conn: &mut Conn<'_>, entries: &[Entry]) -> Result<(String, String)> {
    let (mut sql, mut grants) = (String::new(), String::new());
    for Entry { declared: reducer, .. } in entries.iter().filter(|entry| entry.declared.kind == Kind::Reducer)
    {
        if !views::exists(conn, &reducer.name).await? {
            grants += &format!("-- GRANT SELECT ON ensue.\"{}\" TO app_role;\n", view_name(&reducer.name));
        }
        sql += &pending(conn, reducer).await?;
    }
    Ok((sql, grants))
}
