//! Reads a table's columns and indexes from the source's catalog.

use serde::Deserialize;

use super::{Source, fault::Fault};
use crate::Result;

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// The column's name, qualified by its table's and quoted.
    pub(super) sql: String,
    /// The column's type as the database itself spells it, which is therefore safe to put in SQL.
    pub(super) sql_type: String,
    /// The column's position in the primary key, from 1.
    key_position: Option<u32>,
    pub(super) details: ColumnDetails,
}

/// The facts about a column that only some databases give. The fields' names are those in the JSON from the catalog
/// query.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct ColumnDetails {
    pub(super) is_not_null: bool,
    /// The schema of the column's table, on a database where a search path finds the table.
    schema: Option<String>,
    /// Whether this user lacks the right to read the column.
    is_denied: bool,
    /// The operators `=`, `>=` and `>` of the column's type, where those plain names would find other operators.
    pub(super) operators: Option<[String; 3]>,
    /// Whether the column can be compared only after a cast to its domain's base type.
    pub(super) needs_cast: bool,
    /// The schema of the column's type, if this user may not use that schema.
    closed_schema: Option<String>,
    /// The encoding of the column's text. On PostgreSQL it is given only if it is not UTF8.
    pub(super) charset: Option<String>,
    #[cfg(feature = "mysql")]
    pub(super) collation: Option<String>,
    /// Whether the column's default is the current time in the session's zone.
    #[cfg(feature = "mysql")]
    pub(super) defaults_to_now: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct TableIndex {
    pub(super) parts: Vec<IndexPart>,
    pub(super) is_unique: bool,
    is_partial: bool,
    /// The primary key's columns, if the database adds them to the end of the index by itself.
    tail: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) struct IndexPart {
    /// The column's name, or `None` if this part is an expression.
    pub(super) column: Option<String>,
    pub(super) collation: Option<String>,
}

pub(crate) struct Description {
    /// The table's columns in order. This is empty if there is no such table.
    pub(crate) columns: Vec<Column>,
    /// The table's indexes. This is `None` for a view, since the catalog does not say which indexes serve one.
    pub(crate) indexes: Option<Vec<TableIndex>>,
}

impl Column {
    pub(crate) fn holds_json(&self) -> bool {
        self.sql_type.to_ascii_lowercase().starts_with("json")
    }

    pub(crate) fn is_boolean(&self) -> bool {
        let name = self.sql_type.to_ascii_lowercase();
        name.starts_with("bool") || name.starts_with("tinyint(1)")
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.sql_type.to_ascii_lowercase().contains("int")
    }

    pub(crate) fn may_be_read(&self) -> bool {
        !self.details.is_denied
    }

    /// Fails if this user may not name the column's type, which a comparison with a key must do.
    pub(crate) fn check_as_key(&self) -> Result<(), String> {
        let Some(schema) = &self.details.closed_schema else { return Ok(()) };
        Err(format!(
            "it may not use the schema that has the type of `{}`. Allow it with:\nGRANT USAGE ON SCHEMA \"{}\" TO its_role;",
            self.name,
            schema.replace('"', "\"\"")
        ))
    }

    pub(super) fn equal(&self) -> &str {
        self.details.operators.as_ref().map_or("=", |[equal, ..]| equal)
    }

    pub(super) fn at_least(&self) -> &str {
        self.details.operators.as_ref().map_or(">=", |[_, at_least, _]| at_least)
    }

    pub(super) fn greater(&self) -> &str {
        self.details.operators.as_ref().map_or(">", |[.., greater]| greater)
    }

    /// Returns the column's name and type.
    pub(crate) fn signature(&self) -> String {
        format!("{} {}", self.name, self.sql_type)
    }
}

impl TableIndex {
    pub(super) fn is_ordered_by(&self, columns: &[&Column]) -> bool {
        let mut own = self.names().chain(
            self.tail.iter().map(|name| Some(&**name)).filter(|name| self.names().all(|part| part != *name)),
        );
        !self.is_partial && columns.iter().all(|column| own.next() == Some(Some(&column.name)))
    }

    pub(super) fn keeps_unique(&self, key: &[Column]) -> bool {
        let is_in_key = |name| key.iter().any(|column| Some(&*column.name) == name);
        self.is_unique && !self.is_partial && self.names().all(is_in_key)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Option<&str>> {
        self.parts.iter().map(|part| part.column.as_deref())
    }
}

impl Description {
    pub(crate) fn schema(&self) -> Option<&str> {
        self.columns.first()?.details.schema.as_deref()
    }

    pub(crate) fn primary_key(&self) -> Vec<Column> {
        let mut key: Vec<_> =
            self.columns.iter().filter(|column| column.key_position.is_some()).cloned().collect();
        key.sort_by_key(|column| column.key_position);
        key
    }
}

impl Source<'_> {
    pub(crate) async fn describe(&mut self, table: &str) -> Result<Description> {
        let flavor = self.flavor;
        let rows = self.texts_about(table, flavor.columns(table)).await?;
        let json = match flavor.json_columns(table) {
            Some(query) => match self.attempt(query).await {
                Ok(names) => names.concat(),
                Err(Fault::Refused(_)) => Vec::new(),
                Err(fault) => return Err(self.explain(table, fault).await),
            },
            None => Vec::new(),
        };
        let is_table = rows.first().and_then(|row| row.last()).is_some_and(Option::is_some);
        let column = |row: Vec<Option<String>>| {
            let [name, sql_type, key_position, details, _] = row.try_into().ok()?;
            let sql_type = if json.contains(&name) { "json".to_owned() } else { sql_type? };
            let sql = format!("{}.{}", flavor.quote_table(table), flavor.quote(name.as_ref()?));
            Some(Column {
                name: name?,
                sql,
                sql_type,
                key_position: key_position.and_then(|place| place.parse().ok()),
                details: details.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
            })
        };
        let mut description =
            Description { columns: rows.into_iter().filter_map(column).collect(), indexes: None };
        if is_table {
            let primary: Vec<_> = description.primary_key().into_iter().map(|column| column.name).collect();
            description.indexes = Some(self.indexes(table, &primary).await?);
        }
        Ok(description)
    }

    async fn indexes(&mut self, table: &str, primary: &[String]) -> Result<Vec<TableIndex>> {
        let rows = self.texts(self.flavor.indexes(table)).await?;
        let index = |rows: &[Vec<Option<String>>]| {
            let mut index = TableIndex::default();
            for row in rows {
                let [_, column, collation, unique, partial, has_tail] = row.clone().try_into().ok()?;
                (index.is_unique, index.is_partial) = (unique.is_some(), partial.is_some());
                index.tail = has_tail.map(|_| primary.to_vec()).unwrap_or_default();
                index.parts.push(IndexPart { column, collation });
            }
            Some(index)
        };
        let mut indexes: Vec<_> = rows.chunk_by(|a, b| a.first() == b.first()).filter_map(index).collect();
        let is_primary = |index: &TableIndex| {
            index.is_unique && index.names().eq(primary.iter().map(|name| Some(&**name)))
        };
        if !primary.is_empty() && !self.flavor.lists_primary_index() && !indexes.iter().any(is_primary) {
            let parts = primary.iter().map(|name| IndexPart { column: Some(name.clone()), collation: None });
            indexes.push(TableIndex { parts: parts.collect(), is_unique: true, ..TableIndex::default() });
        }
        Ok(indexes)
    }
}
