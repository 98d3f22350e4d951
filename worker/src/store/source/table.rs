//! Pages through a table, by its key or by a timestamp and its key. Never by OFFSET.

use serde::{Deserialize, Serialize};

use super::{Flavor, Query, Source};
use crate::Result;

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// Its name with its table's, quoted.
    pub(super) sql: String,
    /// As the database itself spells it, and so safe in SQL.
    pub(super) sql_type: String,
    /// Its place in the primary key, from 1.
    pub(crate) key_place: Option<u32>,
    pub(crate) needs_index: bool,
}

impl Column {
    pub(crate) fn holds_json(&self) -> bool {
        self.sql_type.to_ascii_lowercase().starts_with("json")
    }

    /// Its name and its type.
    pub(crate) fn signature(&self) -> String {
        format!("{} {}", self.name, self.sql_type)
    }
}

/// How a column holds times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StampKind {
    Instant,
    /// With no zone.
    Local,
    Date,
    Number,
    Text,
    /// SQLite: numbers or text, row by row.
    Either,
}

/// The rows whose timestamp is within two bounds, both included.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Range {
    pub(crate) kind: StampKind,
    pub(crate) from: String,
    pub(crate) to: Option<String>,
    /// For text, which may have any offset: the earliest time, in Unix seconds.
    pub(crate) not_before: Option<i64>,
}

pub(crate) struct SourceRow {
    /// Whether it meets the filter.
    pub(crate) matches: bool,
    /// Where it is in the order that was asked for: its timestamp, if that counts, and then its key.
    pub(crate) place: Vec<String>,
    /// The JSON of each of the table's `values`.
    pub(crate) values: Vec<String>,
}

pub(crate) struct Table {
    pub(crate) flavor: &'static dyn Flavor,
    pub(crate) name: String,
    pub(crate) key: Vec<Column>,
    /// The columns to read, with the key first.
    pub(crate) values: Vec<Column>,
    /// The user's own SQL.
    pub(crate) filter: Option<String>,
}

impl Source<'_> {
    /// In order, or none if there is no such table.
    pub(crate) async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        let flavor = self.flavor;
        let json = match flavor.json_columns(table) {
            Some(query) => self.texts(query).await.unwrap_or_default().concat(),
            None => Vec::new(),
        };
        let column = |row: Vec<Option<String>>| {
            let [name, sql_type, key_place, index] = row.try_into().ok()?;
            let sql_type = if json.contains(&name) { "json".to_owned() } else { sql_type? };
            let sql = format!("{}.{}", flavor.quote_table(table), flavor.quote(name.as_ref()?));
            let (key_place, needs_index) =
                (key_place.and_then(|place| place.parse().ok()), index.as_deref() == Some("0"));
            Some(Column { name: name?, sql, sql_type, key_place, needs_index })
        };
        Ok(self.texts(flavor.columns(table)).await?.into_iter().filter_map(column).collect())
    }
}

impl Table {
    /// The rows after a key, in key order. With `unstamped`, only those that have NULL in all of these columns.
    pub(crate) async fn by_key(
        &self,
        source: &mut Source<'_>,
        unstamped: &[&Column],
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<SourceRow>> {
        let mut query = self.select(None, &self.values);
        unstamped.iter().for_each(|column| query.text += &format!(" AND {} IS NULL", column.sql));
        after.into_iter().for_each(|place| self.add_after(&mut query, place));
        query.text += &format!(" ORDER BY {} LIMIT {limit}", list(&self.key, |column| column.sql.clone()));
        self.read(source, query, 0).await
    }

    /// The rows of a range after a place, by timestamp and key. With `unless`, only those that have NULL there.
    pub(crate) async fn by_time(
        &self,
        source: &mut Source<'_>,
        (time, unless): (&Column, Option<&Column>),
        range: &Range,
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<SourceRow>> {
        let start = || {
            let mut query = self.select(Some(time), &self.values);
            query.text.extend(unless.map(|column| format!(" AND {} IS NULL", column.sql)));
            query
        };
        let (flavor, order) = (self.flavor, list(&self.key, |column| column.sql.clone()));
        // The rest of a tie and what follows it are asked for apart, so that each is one seek on any database.
        let (mut rows, mut later) = (Vec::new(), start());
        let lower = match after.and_then(<[String]>::split_first) {
            Some((stamp, key)) => {
                let mut tied = start();
                let value = flavor.unplace(time, &self.add(&mut tied, stamp));
                tied.text += &format!(" AND {} = {value}", time.sql);
                self.add_after(&mut tied, key);
                tied.text += &format!(" ORDER BY {order} LIMIT {limit}");
                rows = self.read(source, tied, 1).await?;
                format!("> {}", flavor.unplace(time, &self.add(&mut later, stamp)))
            }
            None => format!(">= {}", flavor.bound(range.kind, &self.add(&mut later, &range.from))),
        };
        later.text += &format!(" AND {} {lower}", time.sql);
        if let Some(to) = &range.to {
            let upper = flavor.bound(range.kind, &self.add(&mut later, to));
            later.text += &format!(" AND {} <= {upper}", time.sql);
        }
        if let Some(seconds) = range.not_before {
            let earliest = flavor.bound(StampKind::Number, &self.add(&mut later, &seconds.to_string()));
            later.text += &format!(" AND coalesce(unixepoch({}) >= {earliest}, TRUE)", time.sql);
        }
        if rows.len() < limit as usize {
            later.text += &format!(" ORDER BY {}, {order} LIMIT {}", time.sql, limit as usize - rows.len());
            rows.extend(self.read(source, later, 1).await?);
        }
        Ok(rows)
    }

    /// Those of these keys that the table has, with only the keys' values.
    pub(crate) async fn having(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
    ) -> Result<Vec<SourceRow>> {
        let mut rows = Vec::new();
        for some in places.chunks(KEYS_PER_QUERY) {
            let mut query = self.select(None, &self.key);
            self.add_any_of(&mut query, some);
            rows.extend(self.read(source, query, 0).await?);
        }
        Ok(rows)
    }

    pub(crate) async fn delete(&self, source: &mut Source<'_>, places: &[&[String]]) -> Result<()> {
        for some in places.chunks(KEYS_PER_QUERY) {
            let mut query =
                Query::from(&*format!("DELETE FROM {} WHERE TRUE", self.flavor.quote_table(&self.name)));
            self.add_any_of(&mut query, some);
            source.texts(query).await?;
        }
        Ok(())
    }

    /// The JSON of a column's least value and of its greatest, or none if it has no value.
    pub(crate) async fn extremes(&self, source: &mut Source<'_>, column: &Column) -> Result<Vec<String>> {
        let (json, table, name) =
            (self.flavor.json(column), self.flavor.quote_table(&self.name), &column.sql);
        let end = |order| {
            format!("(SELECT {json} FROM {table} WHERE {name} IS NOT NULL ORDER BY {name} {order} LIMIT 1)")
        };
        let row = source.texts(&*format!("SELECT {}, {}", end("ASC"), end("DESC"))).await?;
        Ok(row.into_iter().flatten().flatten().collect())
    }

    pub(crate) fn index_statement(&self, time: &Column) -> String {
        let (flavor, (_, table)) = (self.flavor, self.flavor.split(&self.name));
        let columns: Vec<_> =
            [time].into_iter().chain(&self.key).map(|column| flavor.quote(&column.name)).collect();
        let name = flavor.quote(&format!("{table}_by_{}", time.name));
        format!("CREATE INDEX {name} ON {} ({});", flavor.quote_table(&self.name), columns.join(", "))
    }

    fn select(&self, time: Option<&Column>, values: &[Column]) -> Query {
        // On lines of its own, since it may end in a comment.
        let filter = self.filter.as_ref().map_or("TRUE".to_owned(), |filter| format!("(\n{filter}\n)"));
        let places = time.into_iter().chain(&self.key).map(|column| self.flavor.place(column));
        let cells: Vec<_> = places.chain(values.iter().map(|column| self.flavor.json(column))).collect();
        let keyed: Vec<_> = self.key.iter().map(|column| format!("{} IS NOT NULL", column.sql)).collect();
        let table = self.flavor.quote_table(&self.name);
        let text = format!(
            "SELECT CASE WHEN {filter} THEN '1' END, {} FROM {table} WHERE {}",
            cells.join(", "),
            keyed.join(" AND ")
        );
        Query { text, parameters: Vec::new() }
    }

    /// Returns the parameter's placeholder.
    fn add(&self, query: &mut Query, parameter: &str) -> String {
        query.parameters.push(parameter.to_owned());
        self.flavor.placeholder(query.parameters.len())
    }

    fn add_after(&self, query: &mut Query, place: &[String]) {
        let mut value = |index: usize| {
            self.flavor
                .unplace(&self.key[index], &self.add(query, place.get(index).map_or("", String::as_str)))
        };
        let condition = self.flavor.after(&self.key, &mut value);
        query.text += &format!(" AND ({condition})");
    }

    fn add_any_of(&self, query: &mut Query, places: &[&[String]]) {
        let mut values = |place: &[String]| -> Vec<_> {
            self.key
                .iter()
                .zip(place)
                .map(|(column, text)| self.flavor.unplace(column, &self.add(query, text)))
                .collect()
        };
        let condition = if let [only] = &self.key[..] {
            format!(
                "{} IN ({})",
                only.sql,
                places.iter().flat_map(|place| values(place)).collect::<Vec<_>>().join(", ")
            )
        } else {
            let equal = |(column, value): (&Column, String)| format!("{} = {value}", column.sql);
            let each = places
                .iter()
                .map(|place| self.key.iter().zip(values(place)).map(equal).collect::<Vec<_>>().join(" AND "));
            each.collect::<Vec<_>>().join(" OR ")
        };
        query.text += &format!(" AND ({condition})");
    }

    async fn read(&self, source: &mut Source<'_>, query: Query, stamps: usize) -> Result<Vec<SourceRow>> {
        let row = |cells: Vec<Option<String>>| {
            let mut cells = cells.into_iter();
            let matches = cells.next().flatten().is_some();
            let place = cells.by_ref().take(stamps + self.key.len()).map(Option::unwrap_or_default).collect();
            SourceRow {
                matches,
                place,
                values: cells.map(|json| json.unwrap_or_else(|| "null".to_owned())).collect(),
            }
        };
        Ok(source.texts(query).await?.into_iter().map(row).collect())
    }
}

/// Within SQLite's limit on the depth of an expression.
const KEYS_PER_QUERY: usize = 250;

pub(super) fn list(columns: &[Column], part: impl Fn(&Column) -> String) -> String {
    columns.iter().map(part).collect::<Vec<_>>().join(", ")
}
