//! Rows that share a key. They would share a hash too, and each would undo the other's at every reading.

use std::collections::{HashMap, HashSet};

use super::{
    changes::Changes,
    shape::Shape,
    source::{Source, SourceRow},
};
use crate::Result;

pub(super) const SHARED_KEY: &str = "several rows have that key; name columns in `key` that tell rows apart";

/// The rows at one place. One that is filtered out or marked as deleted is nobody's twin.
#[derive(Default)]
pub(super) struct KeyCount {
    pub(super) key: String,
    pub(super) present: u32,
}

impl Shape {
    /// Gives the one row that stands for each place, and notes the keys that have none. Unless an index rules twins
    /// out, it asks the table, since they may be on any other page.
    pub(super) async fn sort_out_twins(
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
            let (page, count) = self.table.having_first(source, rest).await?;
            let mut wanted: HashSet<_> = rest[..count].iter().copied().collect();
            chosen.extend(
                page.rows.into_iter().filter(|row| self.is_present(row) && wanted.remove(&*row.place)),
            );
            rest = &rest[count..];
        }
        Ok(chosen)
    }

    /// It reads only the columns that tell whether a row is present.
    pub(super) async fn count_rows(
        &self,
        source: &mut Source<'_>,
        places: &[&[String]],
        changes: &mut Changes,
    ) -> Result<HashMap<Vec<String>, KeyCount>> {
        let page = self.table.having(source, places, self.presence()).await?;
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
