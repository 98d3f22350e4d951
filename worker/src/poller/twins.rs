//! Rows that share a key. They would share a hash too, and each would undo the other's at every reading.

use std::collections::{HashMap, HashSet};

use super::shape::Shape;
use crate::{
    Result,
    store::source::{Source, SourceRow},
};

pub(super) const SHARED_KEY: &str = "several rows have that key; name columns in `key` that tell rows apart";

/// The one row that stands for each key, and the keys that have no such row.
#[derive(Default)]
pub(super) struct Sorted {
    pub(super) rows: Vec<SourceRow>,
    pub(super) shared_keys: Vec<String>,
}

impl Shape {
    /// Unless an index rules twins out, it asks the table, since they may be on any other page.
    pub(super) async fn sort_out_twins(
        &self,
        source: &mut Source<'_>,
        mut rows: Vec<SourceRow>,
    ) -> Result<Sorted> {
        let table = &self.table;
        if table.has_unique_key() {
            return Ok(Sorted { rows, shared_keys: Vec::new() });
        }
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(self.key(row)));
        let places: Vec<_> = rows.iter().map(|row| self.key_place(row)).collect();
        let mut counts = HashMap::<_, u32>::new();
        for row in table.having(source, &places, &table.key).await? {
            *counts.entry(self.key(&row)).or_default() += 1;
        }

        let has_twin = |row: &SourceRow| counts.get(&self.key(row)).is_some_and(|count| *count > 1);
        let (doubled, mut rows): (Vec<_>, Vec<_>) = rows.into_iter().partition(has_twin);
        let places: Vec<_> = doubled.iter().map(|row| self.key_place(row)).collect();
        let mut twins = table.having(source, &places, &table.values).await?;
        twins.retain(has_twin);
        let sorted = self.choose_among(twins);
        rows.extend(sorted.rows);
        Ok(Sorted { rows, ..sorted })
    }

    /// Of all the rows of some keys. One that is filtered out or marked as deleted is nobody's twin.
    pub(super) fn choose_among(&self, mut twins: Vec<SourceRow>) -> Sorted {
        twins.sort_by_cached_key(|row| (self.key(row), !self.is_present(row)));
        let (mut sorted, mut twins) = (Sorted::default(), twins.into_iter().peekable());
        while let Some(first) = twins.next() {
            let key = self.key(&first);
            let others = std::iter::from_fn(|| twins.next_if(|row| self.key(row) == key));
            match others.filter(|row| self.is_present(row)).count() {
                0 => sorted.rows.push(first),
                _ => sorted.shared_keys.push(key),
            }
        }
        sorted
    }
}
