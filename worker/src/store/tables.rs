//! Reading an application's own table, for a poller.

use chrono::{DateTime, Utc};

use super::{Conn, Dialect, Sql};
use crate::Result;

pub(crate) struct Column {
    pub(crate) name: String,
    /// As the database itself spells it, and so safe in SQL.
    sql_type: String,
    /// Its place in the primary key, from 1.
    pub(crate) key_place: Option<u32>,
}

impl Column {
    pub(crate) fn can_hold_time(&self, dialect: Dialect) -> bool {
        dialect == Dialect::Sqlite || self.sql_type.starts_with("timestamp")
    }
}

/// A table's columns in order, or none if there is no such table. On PostgreSQL a dot parts schema and name.
pub(crate) async fn columns(conn: &mut Conn<'_>, table: &str) -> Result<Vec<Column>> {
    Sql::new(
        "{pg: SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), (
                SELECT k.place FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place)
                WHERE c.conrelid = a.attrelid AND c.contype = 'p' AND k.number = a.attnum
            )
            FROM pg_attribute a WHERE a.attrelid = to_regclass({quoted}) AND a.attnum > 0 AND NOT a.attisdropped
            ORDER BY a.attnum}
        {sqlite: SELECT name, type, nullif(pk, 0) FROM pragma_table_xinfo({table}) WHERE hidden <> 1 ORDER BY cid}",
    )
    .bind("table", table)
    .bind("quoted", &quote_table(conn.dialect(), table))
    .all(conn, |row| Ok(Column { name: row.get()?, sql_type: row.get()?, key_place: row.maybe()? }))
    .await
}

/// The SQL that pages through a table by timestamp and whole key, so that ties neither repeat nor hide a row.
pub(crate) struct Pager {
    row: String,
    from: String,
    time: String,
    order: String,
    place: String,
    /// Takes a place apart again. Its JSON is called `given.place`.
    after: String,
}

pub(crate) struct TableRow {
    pub(crate) json: String,
    /// The row's timestamp and key at the database's own precision, to go on from.
    pub(crate) place: String,
}

impl Pager {
    pub(crate) fn new(
        dialect: Dialect,
        table: &str,
        columns: &[Column],
        time: &Column,
        key: &[&Column],
    ) -> Self {
        let name = |column: &Column| format!("t.{}", quote(&column.name));
        let ordered = || [time].into_iter().chain(key.iter().copied()).enumerate();
        let list = |parts: Vec<String>| parts.join(", ");
        let order = list(ordered().map(|(_, column)| name(column)).collect());

        let (row, place, after) = match dialect {
            Dialect::Postgres => (
                "row_to_json(t.*)::text".to_owned(),
                format!(
                    "json_build_array({})::text",
                    list(ordered().map(|(_, c)| name(c) + "::text").collect())
                ),
                list(
                    ordered()
                        .map(|(index, c)| format!("(given.place::json ->> {index})::{}", c.sql_type))
                        .collect(),
                ),
            ),
            Dialect::Sqlite => {
                // JSON cannot hold a blob, so it becomes hexadecimal, as on PostgreSQL. In a place it is
                // wrapped in an array, to tell it from text.
                let unless_blob = |column: &Column, blob: &str| {
                    let name = name(column);
                    format!(
                        "CASE typeof({name}) WHEN 'blob' THEN {} ELSE {name} END",
                        blob.replace('@', &name)
                    )
                };
                let field = |column: &Column| {
                    format!(
                        "'{}', {}",
                        column.name.replace('\'', "''"),
                        unless_blob(column, r"'\x' || lower(hex(@))")
                    )
                };
                let part = |index: usize| {
                    format!("coalesce(unhex(given.place ->> '$[{index}][0]'), given.place ->> {index})")
                };
                (
                    format!("json_object({})", list(columns.iter().map(field).collect())),
                    format!(
                        "json_array({})",
                        list(ordered().map(|(_, c)| unless_blob(c, "json_array(hex(@))")).collect())
                    ),
                    list(ordered().map(|(index, _)| part(index)).collect()),
                )
            }
        };
        Self { row, from: quote_table(dialect, table), time: name(time), order, place, after }
    }

    /// The rows after a place, or else from the start, whose timestamp is not before `since`.
    pub(crate) async fn page(
        &self,
        conn: &mut Conn<'_>,
        since: Option<DateTime<Utc>>,
        place: Option<&str>,
        limit: u32,
    ) -> Result<Vec<TableRow>> {
        let mut text = "SELECT {row}, {place} FROM {from} t WHERE {time} IS NOT NULL".to_owned();
        if place.is_some() {
            text += " AND ({order}) > (SELECT {after} FROM (SELECT {given} AS place) given)";
        } else if since.is_some() {
            // Only to let an index skip what is old. Text sorts after every number, and may be a day off by its zone.
            text += " {pg: AND {time} >= {since}::timestamptz} {sqlite: AND {time} >= (
                SELECT CASE typeof(min({time})) WHEN 'text' THEN date({since}, '-1 day') ELSE unixepoch({since}) END
                FROM {from} t)}";
        }
        if since.is_some() {
            // A value that cannot be read as a time is looked at every time, which costs work but loses nothing.
            text += " {sqlite: AND coalesce(unixepoch({time}, 'auto') >= unixepoch({since}), TRUE)}";
        }
        Sql::new(text + " ORDER BY {order} LIMIT {limit}")
            .verbatim("row", &self.row)
            .verbatim("place", &self.place)
            .verbatim("from", &self.from)
            .verbatim("time", &self.time)
            .verbatim("order", &self.order)
            .verbatim("after", &self.after)
            .bind("given", place)
            .bind("since", since.map(|since| since.to_rfc3339()).as_deref())
            .bind("limit", limit)
            .all(conn, |row| Ok(TableRow { json: row.get()?, place: row.get()? }))
            .await
    }
}

fn quote_table(dialect: Dialect, table: &str) -> String {
    match table.split_once('.') {
        Some((schema, name)) if dialect == Dialect::Postgres => format!("{}.{}", quote(schema), quote(name)),
        _ => quote(table),
    }
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
