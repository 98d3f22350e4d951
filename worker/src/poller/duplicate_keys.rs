//! Detects rows that share a key. Such rows would also share one stored hash, and each would overwrite the other's at
//! every reading.

use std::collections::{HashMap, HashSet};

use super::{
    changes::Changes,
    shape::Shape,
    source::{Source, SourceRow},
};
use crate::Result;

pub(super) const SHARED_KEY: &str = "several rows have that key; name columns in `key` that tell rows apart";

/// How many rows are present at one place. A row that is filtered out or marked as deleted does not count.
#[derive(Default)]
pub(super) struct KeyCount {
    pub(super) key: String,
    pub(super) present: u32,
}

impl Shape {
    /// Returns one row for each place, which is the present row if there is one. A key that several present rows share
    /// gets no row, and is noted as unfit.
    ///
    /// Unless a unique index rules out shared keys, this looks each key up in the table, since the other rows with that
    /// key may be on any page.
    pub(super) async fn one_row_per_place(
        &self,
        source: &mut Source<'_>,
        mut rows: Vec<SourceRow>,
        changes: &mut Changes,
    ) -> Result<Vec<SourceRow>> {
        if self.table.has_unique_key() {
            return Ok(rows);
        }
        let mut seen = HashSet::new();
        rows.sort_by_key(|row| !self.is_present(row));
        rows.retain(|row| seen.insert(self.key_place(row).to_vec()));
        let places: Vec<_> = rows.iter().map(|row| self.key_place(row)).collect();
        let counts = self.count_rows(source, &places, changes).await?;

        let (mut chosen, mut sought) = (Vec::new(), Vec::new());
        for row in rows {
            match counts.get(self.key_place(&row)) {
                Some(KeyCount { key, present: 2.., .. }) => changes.note_unfit(key, SHARED_KEY),
                Some(KeyCount { present: 1, .. }) if !self.is_present(&row) => {
                    sought.push(self.key_place(&row).to_vec())
                }
                _ => chosen.push(row),
            }
        }
        let mut rest = &Vec::from_iter(sought.iter().map(Vec::as_slice))[..];
        while !rest.is_empty() {
            let (page, count) = self.table.look_up_page(source, rest).await?;
            let mut wanted: HashSet<_> = rest[..count].iter().copied().collect();
            chosen.extend(
                page.rows.into_iter().filter(|row| self.is_present(row) && wanted.remove(&*row.place)),
            );
            rest = &rest[count..];
        }
        Ok(chosen)
    }

    /// Counts the present rows at each of these places. It reads only the columns that tell whether a row is present.
    pub(super) async fn count_rows(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
        changes: &mut Changes,
    ) -> Result<HashMap<Vec<String>, KeyCount>> {
        let page = self.table.look_up(source, places, self.presence()).await?;
        changes.note_faults(&page.faults);
        let mut counts = HashMap::<_, KeyCount>::new();
        for row in page.rows {
            let (key, is_present) = (self.key(&row), self.is_present(&row));
            let count = counts.entry(row.place).or_default();
            (count.key, count.present) = (key, count.present + u32::from(is_present));
        }
        Ok(counts)
    }
}
