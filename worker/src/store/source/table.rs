//! Reads a table by its key. Never by OFFSET.

use std::collections::HashSet;

use super::{Column, Flavor, Index, Page, Query, Source, Texts, fault::Fault, page};
use crate::{
    Error, Result,
    store::{Encoding, PAGE_BYTES, UNREADABLE},
};

/// Within SQLite's limit on the depth of an expression.
const KEYS_PER_QUERY: usize = 250;

pub(crate) struct SourceRow {
    /// Whether it meets the filter.
    pub(crate) matches: bool,
    /// Where it is in the order that was asked for: its timestamp, if that counts, and then its key.
    pub(crate) place: Vec<String>,
    /// The JSON of each of the table's `values`.
    pub(crate) values: Vec<String>,
}

impl SourceRow {
    /// Fails if the source had bytes in it that stand for no character.
    pub(crate) fn check_readable(&self) -> Result<(), String> {
        match self.values.iter().any(|value| value.contains(UNREADABLE)) {
            true => Err("it has bytes that cannot be read as UTF-8".to_owned()),
            false => Ok(()),
        }
    }
}

pub(crate) struct Table {
    pub(crate) flavor: &'static dyn Flavor,
    pub(crate) encoding: Encoding,
    pub(crate) name: String,
    pub(crate) key: Vec<Column>,
    /// The columns to read, with the key first.
    pub(crate) values: Vec<Column>,
    /// The user's own SQL.
    pub(crate) filter: Option<String>,
    /// None for a view.
    pub(crate) indexes: Option<Vec<Index>>,
}

impl Table {
    /// The rows after a key, in key order. With `unstamped`, only those that have NULL in all of these columns.
    pub(crate) async fn by_key(
        &self,
        source: &mut Source<'_>,
        unstamped: &[&Column],
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<Page> {
        let mut query = Query::default();
        unstamped.iter().for_each(|column| query.text += &format!(" AND {} IS NULL", column.sql));
        after.into_iter().for_each(|place| self.add_after(&mut query, place));
        query.text += &format!(" ORDER BY {}", self.key_order());
        self.fill(source, Page::default(), None, query, limit).await
    }

    /// The places of the keys after one, in order.
    pub(crate) async fn places(
        &self,
        source: &mut Source<'_>,
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<Vec<String>>> {
        let mut query = Query::default();
        after.into_iter().for_each(|place| self.add_after(&mut query, place));
        query.text += &format!(" ORDER BY {} LIMIT {limit}", self.key_order());
        let texts = self.read(source, None, &[], query).await?;
        Ok(self.rows(texts, None).into_iter().map(|row| row.place).collect())
    }

    /// The place of the greatest key.
    pub(crate) async fn last_place(&self, source: &mut Source<'_>) -> Result<Option<Vec<String>>> {
        let last = format!(" ORDER BY {} LIMIT 1", list(&self.key, |column| format!("{} DESC", column.sql)));
        let texts = self.read(source, None, &[], last.into()).await?;
        Ok(self.rows(texts, None).pop().map(|row| row.place))
    }

    /// The rows that have these keys, with either the table's `key` or all of its `values`.
    pub(crate) async fn having(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
        values: &[Column],
    ) -> Result<Vec<SourceRow>> {
        Ok(self.find(source, places, values, false).await?.0)
    }

    /// The whole rows of as many of the first keys as fit in a page, and how many keys those are.
    pub(crate) async fn having_first(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
    ) -> Result<(Vec<SourceRow>, usize)> {
        let mut count = source.page_limits.get(&self.name, places.len() as u32) as usize;
        loop {
            let (rows, bytes) = self.find(source, &places[..count], &self.values, count > 1).await?;
            if count <= 1 || bytes < PAGE_BYTES {
                source.page_limits.note(&self.name, count, bytes);
                return Ok((rows, count));
            }
            // A page that was cut short does not tell which keys have no row, so it is of no use.
            count = (count.min(rows.len()) / 2).max(1);
        }
    }

    /// Returns the rows and their bytes. With `is_page`, some may be missing if those reach [`PAGE_BYTES`].
    async fn find(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
        values: &[Column],
        is_page: bool,
    ) -> Result<(Vec<SourceRow>, usize)> {
        let (mut rows, mut found, mut bytes) = (Vec::new(), HashSet::new(), 0);
        for some in places.chunks(KEYS_PER_QUERY) {
            if is_page && bytes >= PAGE_BYTES {
                break;
            }
            let mut query = Query { most_bytes: is_page.then(|| PAGE_BYTES - bytes), ..Query::default() };
            self.add_any_of(&mut query, some);
            let texts = self.read(source, None, values, query).await?;
            bytes += page::bytes(&texts);
            let mut more = self.rows(texts, None);
            // Two queries find one row if a key is given twice, or in spellings that its collation takes for one.
            more.retain(|row| !found.contains(&row.place));
            found.extend(more.iter().map(|row| row.place.clone()));
            rows.extend(more);
        }
        Ok((rows, bytes))
    }

    /// The rows of some keys that several rows have. It reads the whole table.
    pub(crate) async fn repeated(&self, source: &mut Source<'_>) -> Result<Vec<SourceRow>> {
        let (key, table) = (self.key_order(), self.sql());
        let places = list(&self.key, |column| self.flavor.place(column));
        let query =
            format!("SELECT {places} FROM {table} GROUP BY {key} HAVING count(*) > 1 LIMIT {KEYS_PER_QUERY}");
        let rows = source.texts_about(&self.name, query).await?;
        let places: Vec<Vec<_>> = rows.into_iter().filter_map(|row| row.into_iter().collect()).collect();
        self.having(source, &Vec::from_iter(places.iter().map(Vec::as_slice)), &self.values).await
    }

    pub(crate) async fn delete(&self, source: &mut Source<'_>, places: &[&[String]]) -> Result<()> {
        for some in places.chunks(KEYS_PER_QUERY) {
            let mut query = Query::from(format!("DELETE FROM {} WHERE TRUE", self.sql()));
            self.add_any_of(&mut query, some);
            source.texts_about(&self.name, query).await?;
        }
        Ok(())
    }

    /// Fails where a delete would, and deletes nothing.
    pub(crate) async fn try_delete(&self, source: &mut Source<'_>) -> Result<()> {
        let query = format!("DELETE FROM {} WHERE FALSE", self.sql());
        source.texts_about(&self.name, query).await.map(drop)
    }

    /// Whether the database itself keeps two rows from having one key.
    pub(crate) fn has_unique_key(&self) -> bool {
        self.indexes.iter().flatten().any(|index| index.keeps_unique(&self.key))
    }

    pub(super) fn is_ordered_by(&self, columns: &[&Column]) -> bool {
        self.indexes.iter().flatten().any(|index| index.is_ordered_by(columns))
    }

    pub(super) fn sql(&self) -> String {
        self.flavor.quote_table(&self.name)
    }

    pub(super) fn key_order(&self) -> String {
        list(&self.key, |column| column.sql.clone())
    }

    pub(super) fn select_all(&self) -> String {
        self.select(self.filter.as_deref(), None, &self.values)
    }

    /// Adds whole rows to a page that is not full, up to `limit` in all. `rest` is what follows the first condition,
    /// and ends with their order.
    pub(super) async fn fill(
        &self,
        source: &mut Source<'_>,
        page: Page,
        time: Option<&Column>,
        mut rest: Query,
        limit: u32,
    ) -> Result<Page> {
        let asked = source.page_limits.get(&self.name, limit - page.rows.len() as u32);
        rest.text += &format!(" LIMIT {asked}");
        rest.most_bytes = Some(PAGE_BYTES - page.bytes);
        let texts = self.read(source, time, &self.values, rest).await?;
        Ok(self.add_rows(source, page, texts, time, asked))
    }

    /// `asked` is the number of rows that the query asked for.
    pub(super) fn add_rows(
        &self,
        source: &mut Source<'_>,
        mut page: Page,
        texts: Texts,
        time: Option<&Column>,
        asked: u32,
    ) -> Page {
        let bytes = page::bytes(&texts);
        source.page_limits.note(&self.name, texts.len(), bytes);
        page.bytes += bytes;
        page.is_full = texts.len() == asked as usize || page.bytes >= PAGE_BYTES;
        page.rows.extend(self.rows(texts, time));
        page
    }

    /// `rest` is what follows the first condition. `values` must be the first of the table's.
    async fn read(
        &self,
        source: &mut Source<'_>,
        time: Option<&Column>,
        values: &[Column],
        rest: Query,
    ) -> Result<Texts> {
        let query = |filter| Query { text: self.select(filter, time, values) + &rest.text, ..rest.clone() };
        let fault = match source.attempt(query(self.filter.as_deref())).await {
            Ok(texts) => return Ok(texts),
            Err(fault) => fault,
        };
        if let Fault::Denied(words) | Fault::Refused(words) = &fault
            && self.filter.is_some()
            && source.attempt(query(None)).await.is_ok()
        {
            return Err(Error::Wiring(format!(
                "its filter fails ({words}); it must be a condition in the source's own SQL"
            )));
        }
        Err(source.explain(&self.name, fault).await)
    }

    fn rows(&self, texts: Texts, time: Option<&Column>) -> Vec<SourceRow> {
        let row = |cells: Vec<Option<String>>| {
            let mut cells = cells.into_iter();
            let matches = cells.next().flatten().is_some();
            let places = usize::from(time.is_some()) + self.key.len();
            let place = cells.by_ref().take(places).map(Option::unwrap_or_default).collect();
            let value = |(json, column): (Option<String>, &Column)| {
                json.map_or_else(|| "null".to_owned(), |json| self.flavor.tidy(column, json))
            };
            SourceRow { matches, place, values: cells.zip(&self.values).map(value).collect() }
        };
        texts.into_iter().map(row).collect()
    }

    fn select(&self, filter: Option<&str>, time: Option<&Column>, values: &[Column]) -> String {
        // On lines of its own, since it may end in a comment.
        let filter = filter.map_or("TRUE".to_owned(), |filter| format!("(\n{filter}\n)"));
        let places = time.into_iter().chain(&self.key).map(|column| self.flavor.place(column));
        let cells =
            places.chain(values.iter().map(|column| self.flavor.after_sorting(self.flavor.json(column))));
        let cells: Vec<_> = cells.map(|cell| self.encoding.readable(&cell).into_owned()).collect();
        let keyed: Vec<_> = self.key.iter().map(|column| format!("{} IS NOT NULL", column.sql)).collect();
        format!(
            "SELECT CASE WHEN {filter} THEN '1' END, {} FROM {} WHERE {}",
            cells.join(", "),
            self.sql(),
            keyed.join(" AND ")
        )
    }

    /// Returns the parameter's placeholder.
    pub(super) fn add(&self, query: &mut Query, parameter: &str) -> String {
        query.parameters.push(parameter.to_owned());
        self.flavor.placeholder(query.parameters.len())
    }

    pub(super) fn add_after(&self, query: &mut Query, place: &[String]) {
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
}

pub(super) fn list<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    part: impl Fn(&Column) -> String,
) -> String {
    columns.into_iter().map(part).collect::<Vec<_>>().join(", ")
}
