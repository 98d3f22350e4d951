//! Reads a table in the order of a timestamp column, and then of its key. The rows that share one stamp are a **tie**.

use serde::{Deserialize, Serialize};

use super::{Column, RowPage, Source, SourceQuery, Table, flavor::AddParameter, table::list};
use crate::Result;

/// A tie of more pages than this is too large to sort again for each of its pages.
const SORTABLE_PAGES: u32 = 10;

/// How a column holds times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StampKind {
    Instant,
    /// A date and a time, with no zone.
    Local,
    Date,
    Number,
    Text,
    /// A SQLite column that may hold a number in one row and text in another.
    Either,
}

/// The rows whose timestamp is within two bounds, both included.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Range {
    pub(crate) kind: StampKind,
    pub(crate) from: String,
    pub(crate) to: Option<String>,
    /// The earliest time, in Unix seconds. This is for text stamps, which may have any offset and so do not sort by
    /// time.
    pub(crate) not_before: Option<i64>,
    /// The latest time of a text stamp, in Unix seconds.
    pub(crate) not_after: Option<i64>,
}

/// How far a range has been read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ScanProgress {
    /// The place of the last row that was read.
    pub(crate) after: Option<Vec<String>>,
    /// The stamp of a tie that is too large to sort, and whose rows are being read along the key's index.
    large_tie: Option<String>,
}

/// A table in the order of one of its timestamp columns.
#[derive(Clone, Copy)]
pub(crate) struct Timeline<'a> {
    pub(crate) table: &'a Table,
    pub(crate) time: &'a Column,
    /// If this is set, the timeline has only the rows with NULL in this column. A fallback's timeline sets it to the
    /// main timestamp column.
    pub(crate) only_if_null: Option<&'a Column>,
}

impl Timeline<'_> {
    /// Reads the next page of a range.
    pub(crate) async fn page(
        &self,
        source: &mut Source<'_>,
        range: &Range,
        progress: &mut ScanProgress,
        limit: u32,
    ) -> Result<RowPage> {
        let Self { table, time, .. } = *self;
        // The rest of a tie and the rows after it get separate queries, so that each is one seek on any database.
        let (mut page, mut later) = (RowPage::default(), self.conditions());
        match progress.after.as_deref().and_then(<[String]>::split_first) {
            Some((stamp, key)) => {
                let is_large = progress.large_tie.as_ref() == Some(stamp)
                    || self.is_too_large_to_sort(source, stamp, limit).await?;
                progress.large_tie = is_large.then(|| stamp.clone());
                let mut tied = self.conditions();
                tied.and(table.flavor, |add| match self.compare("=", stamp, add) {
                    // No index can serve a CASE, so the planner takes the key's index, whatever its statistics say.
                    is_tied if is_large => format!("CASE WHEN {is_tied} THEN TRUE ELSE FALSE END"),
                    is_tied => is_tied,
                });
                table.add_after(&mut tied, key);
                tied.text += &format!(" ORDER BY {}", table.key_order("ASC"));
                page = table.fill(source, page, Some(time), tied, limit).await?;
                later.and(table.flavor, |add| self.compare(">", stamp, add));
            }
            None => self.add_bound(&mut later, range.kind, ">=", &range.from),
        }
        if !page.is_full {
            self.add_other_bounds(&mut later, range);
            later.text += &format!(" ORDER BY {}", self.order("ASC"));
            page = table.fill(source, page, Some(time), later, limit).await?;
        }
        table.add_ties(source, &mut page, Some(time)).await?;
        Ok(page)
    }

    /// Reads the last rows of a range, and returns them with the oldest first.
    pub(crate) async fn newest(&self, source: &mut Source<'_>, range: &Range, limit: u32) -> Result<RowPage> {
        let mut query = self.conditions();
        self.add_bound(&mut query, range.kind, ">=", &range.from);
        self.add_other_bounds(&mut query, range);
        query.text += &format!(" ORDER BY {}", self.order("DESC"));
        let mut page = self.table.fill(source, RowPage::default(), Some(self.time), query, limit).await?;
        page.rows.reverse();
        Ok(page)
    }

    /// Returns the JSON of the least stamp and of the greatest, or nothing if no row has a stamp.
    pub(crate) async fn extremes(&self, source: &mut Source<'_>) -> Result<Vec<String>> {
        let (json, table, name) = (self.table.flavor.json(self.time), self.table.sql(), &self.time.sql);
        let end = |order| {
            format!("(SELECT {json} FROM {table} WHERE {name} IS NOT NULL ORDER BY {name} {order} LIMIT 1)")
        };
        let query = format!("SELECT {}, {}", end("ASC"), end("DESC"));
        Ok(source.texts_about(&self.table.name, query).await?.into_iter().flatten().flatten().collect())
    }

    /// Returns the offsets from UTC, in seconds, that SQLite's text stamps between two Unix times are written with.
    pub(crate) async fn offsets(&self, source: &mut Source<'_>, from: i64, to: i64) -> Result<Vec<i32>> {
        let (table, time) = (self.table.sql(), &self.time.sql);
        let is_within = format!("unixepoch({time}) BETWEEN {from} AND {to}");
        let query = if self.table.is_ordered_by(&[self.time]) {
            // With an index, the query makes one seek for each possible offset, in steps of a quarter of an hour, and
            // for each of the two separators, a space and a T.
            let local =
                |end: i64| format!("strftime(ensue_form.column1, {end} + ensue_offset.seconds, 'unixepoch')");
            format!(
                "WITH RECURSIVE ensue_offset (seconds) AS (
                    SELECT -12 * 3600 UNION ALL SELECT seconds + 900 FROM ensue_offset WHERE seconds < 14 * 3600
                )
                SELECT DISTINCT CAST(seconds AS text)
                FROM ensue_offset, (VALUES ('%Y-%m-%d %H:%M:%S'), ('%Y-%m-%dT%H:%M:%S')) ensue_form
                WHERE (SELECT 1 FROM {table} WHERE {time} >= {} AND {time} < {} AND coalesce({is_within}, TRUE))",
                local(from),
                local(to + 1)
            )
        } else {
            format!(
                "SELECT DISTINCT CAST(unixepoch(substr({time}, 1, 19)) - unixepoch({time}) AS text) FROM {table}
                WHERE {time} >= date({from}, 'unixepoch', '-1 day') AND {is_within}"
            )
        };
        let rows = source.texts_about(&self.table.name, query).await?;
        Ok(rows.into_iter().flatten().filter_map(|seconds| seconds?.parse().ok()).collect())
    }

    /// Returns the columns of the index that would make each page one seek.
    pub(super) fn index_columns(&self) -> Vec<&Column> {
        let key = self.table.key.iter().filter(|column| column.name != self.time.name);
        [self.time].into_iter().chain(key).collect()
    }

    /// Returns whether the tie at this stamp should be read along the key's index. Without an index on `index_columns`,
    /// each page of a tie sorts the whole tie, so for a large tie one pass along the key is cheaper.
    async fn is_too_large_to_sort(&self, source: &mut Source<'_>, stamp: &str, limit: u32) -> Result<bool> {
        let table = self.table;
        if table.is_ordered_by(&self.index_columns()) || !table.is_ordered_by(&Vec::from_iter(&table.key)) {
            return Ok(false);
        }
        let (mut query, most) = (SourceQuery::default(), limit * SORTABLE_PAGES);
        query.and(table.flavor, |add| self.compare("=", stamp, add));
        query.text = format!(
            "SELECT CASE WHEN count(*) = {most} THEN '' END FROM (SELECT 1 FROM {} WHERE TRUE{} LIMIT {most}) tie",
            table.sql(),
            query.text
        );
        Ok(source.texts_about(&table.name, query).await?.iter().flatten().any(Option::is_some))
    }

    fn conditions(&self) -> SourceQuery {
        SourceQuery::from(String::from_iter(
            self.only_if_null.map(|column| format!(" AND {} IS NULL", column.sql)),
        ))
    }

    fn compare(&self, operator: &str, stamp: &str, add: AddParameter) -> String {
        format!("{} {operator} {}", self.time.sql, self.table.flavor.value_of_place(self.time, stamp, add))
    }

    fn add_bound(&self, query: &mut SourceQuery, kind: StampKind, operator: &str, end: &str) {
        let flavor = self.table.flavor;
        query.and(flavor, |add| format!("{} {operator} {}", self.time.sql, flavor.bound(kind, &add(end))));
    }

    fn add_other_bounds(&self, query: &mut SourceQuery, range: &Range) {
        range.to.iter().for_each(|to| self.add_bound(query, range.kind, "<=", to));
        if let Some(seconds) = range.not_before {
            // Text that has only a date, or ends at the minute, stands for that whole day or minute.
            let time = &self.time.sql;
            let resolution = format!("CASE length({time}) WHEN 10 THEN 86399 WHEN 16 THEN 59 ELSE 0 END");
            query.text += &format!(" AND coalesce(unixepoch({time}) + {resolution} >= {seconds}, TRUE)");
        }
        if let Some(seconds) = range.not_after {
            query.text += &format!(" AND unixepoch({}) <= {seconds}", self.time.sql);
        }
    }

    fn order(&self, direction: &str) -> String {
        list(self.index_columns(), |column| format!("{} {direction}", self.table.flavor.operand(column)))
    }
}
