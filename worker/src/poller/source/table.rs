//! Reads a table in the order of its key. Each page begins after the last key of the page before, and no query uses
//! `OFFSET`.

use std::collections::HashMap;

use super::{
    Column, RowPage, Source, SourceQuery, SourceRow, TableIndex, Texts, fault::Fault, flavor::Flavor, page,
};
use crate::{
    Error, Result,
    db::{Encoding, PAGE_BYTES},
    poller::wiring::wiring_error,
};

pub(crate) struct Table {
    pub(crate) flavor: &'static dyn Flavor,
    pub(crate) encoding: Encoding,
    pub(crate) name: String,
    pub(crate) key: Vec<Column>,
    /// The columns to read, with the key first.
    pub(crate) values: Vec<Column>,
    /// The poller's filter, in the user's own SQL.
    pub(crate) filter: Option<String>,
    /// The table's indexes, or `None` for a view.
    pub(crate) indexes: Option<Vec<TableIndex>>,
}

/// What a query gives of each row, besides the place of its key.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowSelection<'a> {
    /// The timestamp column, if its place is to come before the key's.
    pub(super) time: Option<&'a Column>,
    /// How many of the table's `values` to give, counted from the first.
    values: usize,
    /// The condition that decides whether a row `matches`. With none, every row does.
    filter: Option<&'a str>,
}

impl<'a> RowSelection<'a> {
    pub(crate) fn new(values: usize, filter: Option<&'a str>) -> Self {
        Self { time: None, values, filter }
    }

    /// Returns a selection of places only, with no values.
    pub(super) fn places(time: Option<&'a Column>) -> Self {
        Self { time, ..Self::default() }
    }
}

impl Table {
    pub(crate) fn whole_rows(&self) -> RowSelection<'_> {
        RowSelection::new(self.values.len(), self.filter.as_deref())
    }

    pub(crate) fn keys_alone(&self) -> RowSelection<'_> {
        RowSelection::new(self.key.len(), None)
    }

    /// Reads the page of rows after a place, in key order. Only rows with NULL in all of the `unstamped` columns are
    /// read.
    pub(crate) async fn page_by_key(
        &self,
        source: &mut Source<'_>,
        unstamped: &[&Column],
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<RowPage> {
        let mut query = SourceQuery::default();
        unstamped.iter().for_each(|column| query.text += &format!(" AND {} IS NULL", column.sql));
        after.into_iter().for_each(|place| self.add_after(&mut query, place));
        query.text += &format!(" ORDER BY {}", self.key_order("ASC"));
        let mut page = self.fill(source, RowPage::default(), None, query, limit).await?;
        if after.is_some() && page.next().as_deref() == after {
            return Err(Error::Unavailable(format!(
                "`{}` does not compare its key as it sorts it; name other columns in `key`",
                self.name
            )));
        }
        self.add_ties(source, &mut page, None).await?;
        Ok(page)
    }

    /// Returns the places of the keys that follow `after`, in order.
    pub(crate) async fn places(
        &self,
        source: &mut Source<'_>,
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<Vec<String>>> {
        let mut query = SourceQuery::default();
        after.into_iter().for_each(|place| self.add_after(&mut query, place));
        query.text += &format!(" ORDER BY {} LIMIT {limit}", self.key_order("ASC"));
        self.read_places(source, None, query).await
    }

    /// Returns the place of the greatest key.
    pub(crate) async fn last_place(&self, source: &mut Source<'_>) -> Result<Option<Vec<String>>> {
        let last = format!(" ORDER BY {} LIMIT 1", self.key_order("DESC"));
        Ok(self.read_places(source, None, last.into()).await?.pop())
    }

    /// Counts the rows that meet the filter and have a NULL in their key. Every other query leaves those rows out.
    pub(crate) async fn count_keyless(&self, source: &mut Source<'_>) -> Result<u64> {
        let nullable = self.key.iter().filter(|column| !column.details.is_not_null);
        let nulls: Vec<_> =
            nullable.map(|column| format!("NOT ({})", self.flavor.is_not_null(column))).collect();
        if nulls.is_empty() {
            return Ok(0);
        }
        let query = |filter| {
            let (count, filter) = ("CAST(count(*) AS char(20))", condition(filter));
            format!(
                "SELECT {count} FROM {} WHERE CASE WHEN {} THEN {filter} END",
                self.sql(),
                nulls.join(" OR ")
            )
        };
        let texts = match source.attempt(query(self.filter.as_deref()).into()).await {
            Ok(texts) => texts,
            Err(_) => source.texts_about(&self.name, query(None)).await?,
        };
        Ok(texts.concat().pop().flatten().and_then(|count| count.trim().parse().ok()).unwrap_or_default())
    }

    /// Returns whether the database itself keeps two rows from having the same key.
    pub(crate) fn has_unique_key(&self) -> bool {
        self.indexes.iter().flatten().any(|index| index.keeps_unique(&self.key))
    }

    /// Returns the key's part of a row's place, without any timestamp before it.
    pub(crate) fn key_place<'p>(&self, place: &'p [String]) -> &'p [String] {
        &place[place.len().saturating_sub(self.key.len())..]
    }

    pub(super) fn is_ordered_by(&self, columns: &[&Column]) -> bool {
        self.indexes.iter().flatten().any(|index| index.is_ordered_by(columns))
    }

    pub(super) fn sql(&self) -> String {
        self.flavor.quote_table(&self.name)
    }

    pub(super) fn key_order(&self, direction: &str) -> String {
        list(&self.key, |column| format!("{} {direction}", self.flavor.operand(column)))
    }

    pub(super) fn add_after(&self, query: &mut SourceQuery, place: &[String]) {
        query.and(self.flavor, |add| self.flavor.after(&self.key, place, add));
    }

    /// Adds whole rows to a page that is not full, up to `limit` rows in all. `rest` is the SQL that follows the first
    /// condition of the `SELECT`, and must end with an `ORDER BY`.
    pub(super) async fn fill(
        &self,
        source: &mut Source<'_>,
        page: RowPage,
        time: Option<&Column>,
        mut rest: SourceQuery,
        limit: u32,
    ) -> Result<RowPage> {
        let asked = source.page_limits.get(&self.name, limit - page.rows.len() as u32);
        rest.text += &format!(" LIMIT {asked}");
        let bounded = SourceQuery { max_bytes: Some(PAGE_BYTES - page.bytes), ..rest.clone() };
        match self.try_read(source, RowSelection { time, ..self.whole_rows() }, bounded).await? {
            Ok(texts) => Ok(self.add_rows(source, page, texts, time, asked)),
            Err(_) => Box::pin(self.fill_around_faults(source, page, time, rest, asked)).await,
        }
    }

    /// Fills a page whose query has failed on some row. It lists the page's places, and then looks up their rows, which
    /// singles out the rows at fault.
    async fn fill_around_faults(
        &self,
        source: &mut Source<'_>,
        mut page: RowPage,
        time: Option<&Column>,
        rest: SourceQuery,
        asked: u32,
    ) -> Result<RowPage> {
        let places = self.read_places(source, time, rest).await?;
        let keys: Vec<_> = places.iter().map(|place| self.key_place(place)).collect();
        let (found, count) = self.look_up_page(source, &keys).await?;
        let mut rows: HashMap<_, _> = found.rows.into_iter().map(|row| (row.place.clone(), row)).collect();
        page.bytes += found.bytes;
        page.faults.extend(found.faults);
        page.is_full = places.len() == asked as usize || count < places.len() || page.bytes >= PAGE_BYTES;
        for place in places.into_iter().take(count) {
            let row = rows.remove(self.key_place(&place));
            page.rows.extend(row.map(|row| SourceRow { place: place.clone(), ..row }));
            page.last = Some(place);
        }
        Ok(page)
    }

    /// Adds a query's result to a page, and works out whether the page is full. `asked` is the number of rows that the
    /// query asked for.
    pub(super) fn add_rows(
        &self,
        source: &mut Source<'_>,
        mut page: RowPage,
        texts: Texts,
        time: Option<&Column>,
        asked: u32,
    ) -> RowPage {
        let bytes = page::bytes(&texts);
        source.page_limits.note(&self.name, texts.len(), bytes);
        page.bytes += bytes;
        page.is_full = texts.len() == asked as usize || page.bytes >= PAGE_BYTES;
        let rows = self.rows(texts, time);
        page.last = rows.last().map(|row| row.place.clone()).or(page.last);
        page.rows.extend(rows);
        page
    }

    pub(super) async fn read_places(
        &self,
        source: &mut Source<'_>,
        time: Option<&Column>,
        rest: SourceQuery,
    ) -> Result<Vec<Vec<String>>> {
        match self.try_read(source, RowSelection::places(time), rest).await? {
            Ok(texts) => Ok(self.rows(texts, time).into_iter().map(|row| row.place).collect()),
            Err(message) => Err(source.explain(&self.name, Fault::Invalid(message)).await),
        }
    }

    /// Runs the `SELECT` for a selection. `rest` is the SQL that follows its first condition.
    ///
    /// If the source refuses the value of some row or key, and not the query itself, the inner error has the source's
    /// message. To tell the two apart, the query is run again for no rows. If that fails too, but works without the
    /// filter, the error blames the filter.
    pub(super) async fn try_read(
        &self,
        source: &mut Source<'_>,
        selection: RowSelection<'_>,
        rest: SourceQuery,
    ) -> Result<Result<Texts, String>> {
        let fault =
            match source.attempt(SourceQuery { text: self.select(selection) + &rest.text, ..rest }).await {
                Ok(texts) => return Ok(Ok(texts)),
                Err(fault) => fault,
            };
        if let Fault::Denied(message) | Fault::Refused(message) | Fault::Invalid(message) = &fault {
            let mut is_sound =
                async |selection| source.attempt((self.select(selection) + " LIMIT 0").into()).await.is_ok();
            if is_sound(selection).await {
                if let Fault::Invalid(message) = fault {
                    return Ok(Err(message));
                }
            } else if selection.filter.is_some() && is_sound(RowSelection { filter: None, ..selection }).await
            {
                let cause =
                    format!("its filter fails ({message}); it must be a condition in the source's own SQL");
                return Err(wiring_error("filter", cause));
            }
        }
        Err(source.explain(&self.name, fault).await)
    }

    pub(super) fn rows(&self, texts: Texts, time: Option<&Column>) -> Vec<SourceRow> {
        let row = |cells: Vec<Option<String>>| {
            let mut cells = cells.into_iter();
            let matches = cells.next().flatten().is_some();
            let places = usize::from(time.is_some()) + self.key.len();
            let place = cells.by_ref().take(places).map(Option::unwrap_or_default).collect();
            let value = |(json, column): (Option<String>, &Column)| {
                json.map_or_else(|| "null".to_owned(), |json| self.flavor.finish_json(column, json))
            };
            SourceRow { matches, place, values: cells.zip(&self.values).map(value).collect() }
        };
        texts.into_iter().map(row).collect()
    }

    /// Returns a `SELECT` of the rows that have no NULL in their key, to which more conditions can be added. Its cells
    /// are whether the row meets the filter, then the row's place, and then its values.
    pub(super) fn select(&self, RowSelection { time, values, filter }: RowSelection<'_>) -> String {
        let places = time.into_iter().chain(&self.key).map(|column| self.flavor.place(column));
        let value = |column| {
            self.encoding.readable(&self.flavor.after_sorting(self.flavor.json(column))).into_owned()
        };
        let cells: Vec<_> = places.chain(self.values[..values].iter().map(value)).collect();
        let keyed: Vec<_> = self.key.iter().map(|column| self.flavor.is_not_null(column)).collect();
        format!(
            "SELECT CASE WHEN {} THEN '1' END, {} FROM {} WHERE {}",
            condition(filter),
            cells.join(", "),
            self.sql(),
            keyed.join(" AND ")
        )
    }
}

/// Returns the filter as a condition. The filter gets lines of its own, since it may end in a comment.
fn condition(filter: Option<&str>) -> String {
    filter.map_or("TRUE".to_owned(), |filter| format!("(\n{filter}\n)"))
}

pub(super) fn list<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    part: impl Fn(&Column) -> String,
) -> String {
    columns.into_iter().map(part).collect::<Vec<_>>().join(", ")
}
