//! Finds a table's rows by their keys, and deletes them.

use std::collections::HashSet;

use super::{
    Column, RowFault, RowPage, RowSelection, Source, SourceQuery, Table, fault::Fault, page, table::list,
};
use crate::{Result, db::PAGE_BYTES, poller::wiring::wiring_error};

/// The most keys in one query, which keeps it within SQLite's limit on the depth of an expression.
const KEYS_PER_QUERY: usize = 250;

impl Table {
    /// Returns the rows whose keys the source takes as equal to these places, however the keys are spelled.
    pub(crate) async fn look_up(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
        selection: RowSelection<'_>,
    ) -> Result<RowPage> {
        self.find(source, places, selection, false).await
    }

    /// Looks up whole rows for as many of the first places as fit in a page. Returns the page, and how many places it
    /// covers.
    pub(crate) async fn look_up_page(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
    ) -> Result<(RowPage, usize)> {
        let mut count = source.page_limits.get(&self.name, places.len() as u32) as usize;
        loop {
            let page = self.find(source, &places[..count], self.whole_rows(), count > 1).await?;
            if count <= 1 || page.bytes < PAGE_BYTES {
                source.page_limits.note(&self.name, count, page.bytes);
                return Ok((page, count));
            }
            // A page that was cut short does not tell which keys have no row, so the look-up is repeated with fewer
            // keys.
            count = (count.min(page.rows.len()) / 2).max(1);
        }
    }

    /// Returns whether the source can still turn this place into a key. It may not if the key's type has changed, or
    /// has lost that value.
    pub(crate) async fn accepts(&self, source: &mut Source<'_>, place: &[String]) -> Result<bool> {
        let mut query = SourceQuery::from("SELECT '' FROM (SELECT 1) one WHERE TRUE");
        for (column, place) in self.key.iter().zip(place) {
            let is_value = |value| format!("CASE WHEN ({value}) IS NULL THEN FALSE ELSE TRUE END");
            query.and(self.flavor, |add| is_value(self.flavor.value_of_place(column, place, add)));
        }
        match source.attempt(query).await {
            Ok(rows) => Ok(!rows.is_empty()),
            Err(Fault::Invalid(_)) => Ok(false),
            Err(fault) => Err(source.explain(&self.name, fault).await),
        }
    }

    /// Returns the places of some keys that several rows share. It reads the whole table.
    pub(crate) async fn repeated_keys(&self, source: &mut Source<'_>) -> Result<Vec<Vec<String>>> {
        let places = list(&self.key, |column| format!("min({})", self.flavor.place(column)));
        let (key, table) = (list(&self.key, |column| self.flavor.operand(column)), self.sql());
        let query =
            format!("SELECT {places} FROM {table} GROUP BY {key} HAVING count(*) > 1 LIMIT {KEYS_PER_QUERY}");
        let rows = source.texts_about(&self.name, query).await?;
        Ok(rows.into_iter().filter_map(|row| row.into_iter().collect()).collect())
    }

    pub(crate) async fn delete(&self, source: &mut Source<'_>, places: &[&[String]]) -> Result<()> {
        for some in places.chunks(KEYS_PER_QUERY) {
            let query = self.with_any_of(format!("DELETE FROM {} WHERE TRUE", self.sql()).into(), some);
            source.texts_about(&self.name, query).await?;
        }
        Ok(())
    }

    /// Checks that the poller may delete from the table, without deleting anything.
    pub(crate) async fn try_delete(&self, source: &mut Source<'_>) -> Result<()> {
        let query = format!("DELETE FROM {} WHERE FALSE", self.sql());
        source.texts_about(&self.name, query).await?;
        if let Some(query) = self.flavor.forbids_deletes(&self.name)
            && !source.texts(query).await?.is_empty()
        {
            let cause = format!(
                "no row-level security policy lets it delete from `{}`; add one `FOR DELETE`, or give its role BYPASSRLS",
                self.name
            );
            return Err(wiring_error("table", cause));
        }
        Ok(())
    }

    /// Adds to a full page the rows that sort as equal to its last row, as `A` does to `a` in some collations. The next
    /// page begins after all of those rows, and would otherwise skip them.
    pub(super) async fn add_ties(
        &self,
        source: &mut Source<'_>,
        page: &mut RowPage,
        time: Option<&Column>,
    ) -> Result<()> {
        let Some(last) = page.next() else { return Ok(()) };
        let (mut query, stamp) =
            (self.with_any_of(SourceQuery::default(), &[self.key_place(&last)]), &last[0]);
        if let Some(time) = time {
            query.and(self.flavor, |add| {
                format!("{} = {}", time.sql, self.flavor.value_of_place(time, stamp, add))
            });
        }
        let mut others: HashSet<_> = self.read_places(source, None, query).await?.into_iter().collect();
        let read = page.rows.iter().map(|row| &row.place).chain(page.faults.iter().map(|fault| &fault.place));
        read.for_each(|place| _ = others.remove(self.key_place(place)));
        let Some(any) = others.iter().next() else { return Ok(()) };

        let mut found = Box::pin(self.look_up(source, &[any], self.whole_rows())).await?;
        found.rows.retain(|row| others.contains(&row.place));
        if time.is_some() {
            found.rows.iter_mut().for_each(|row| row.place.insert(0, stamp.clone()));
        }
        page.rows.extend(found.rows);
        page.faults.extend(found.faults);
        Ok(())
    }

    /// Looks up the rows at these places. With `is_page`, it stops when their bytes reach [`PAGE_BYTES`], so some rows
    /// may be missing. If a query fails on some value, its keys are split in half again and again, until the key at
    /// fault stands alone.
    async fn find(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
        selection: RowSelection<'_>,
        is_page: bool,
    ) -> Result<RowPage> {
        let (mut page, mut found) = (RowPage::default(), HashSet::new());
        let mut parts: Vec<_> = places.chunks(KEYS_PER_QUERY).rev().collect();
        while let Some(part) = parts.pop().filter(|_| !is_page || page.bytes < PAGE_BYTES) {
            let query =
                SourceQuery { max_bytes: is_page.then(|| PAGE_BYTES - page.bytes), ..SourceQuery::default() };
            match (self.try_read(source, selection, self.with_any_of(query, part)).await?, part) {
                (Ok(texts), _) => {
                    page.bytes += page::bytes(&texts);
                    let mut more = self.rows(texts, None);
                    // Two queries find one row if a key is given twice, or in spellings that count as one.
                    more.retain(|row| !found.contains(&row.place));
                    found.extend(more.iter().map(|row| row.place.clone()));
                    page.rows.extend(more);
                }
                (Err(message), [place]) => {
                    let is_key_refused = !self.accepts(source, place).await?;
                    page.faults.push(RowFault { place: place.to_vec(), message, is_key_refused });
                }
                (Err(_), _) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
            }
        }
        Ok(page)
    }

    fn with_any_of(&self, mut query: SourceQuery, places: &[&[String]]) -> SourceQuery {
        query.and(self.flavor, |add| self.flavor.any_of(&self.key, places, add));
        query
    }
}
