//! Keeps a page of a table within [`PAGE_BYTES`].
//!
//! A row's size is known only once the source has spelled it as JSON. So the first query asks for a few rows, and each
//! later one for as many as would fit at the size of the last. Where rows turn out larger, those past the bound are
//! dropped, and the next page reads them again.

use std::collections::HashMap;

use super::{SourceRow, Texts};
use crate::store::PAGE_BYTES;

const FIRST_LIMIT: u32 = 10;
/// A limit grows by at most this factor from one page to the next, since a few small rows say little of the rest.
const GROWTH: u32 = 10;

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) rows: Vec<SourceRow>,
    /// Whether more rows may follow. A full page is never empty.
    pub(crate) is_full: bool,
    pub(super) bytes: usize,
}

impl Page {
    /// The place to go on after, unless this is the last page.
    pub(crate) fn next(&self) -> Option<Vec<String>> {
        self.rows.last().filter(|_| self.is_full).map(|row| row.place.clone())
    }
}

/// How many rows to ask each table for.
#[derive(Default)]
pub(super) struct PageLimits(HashMap<String, u32>);

impl PageLimits {
    pub(super) fn get(&self, table: &str, wanted: u32) -> u32 {
        wanted.min(self.0.get(table).copied().unwrap_or(FIRST_LIMIT))
    }

    /// Learns from an answer of so many rows and bytes.
    pub(super) fn note(&mut self, table: &str, rows: usize, bytes: usize) {
        if let Some(row_bytes) = bytes.checked_div(rows) {
            let fitting = (PAGE_BYTES / (row_bytes + 1)).max(1) as u32;
            let limit = fitting.min(self.get(table, u32::MAX).saturating_mul(GROWTH));
            self.0.insert(table.to_owned(), limit);
        }
    }
}

pub(super) fn row_bytes(cells: &[Option<String>]) -> usize {
    cells.iter().flatten().map(String::len).sum()
}

/// An answer may have been cut short if this has reached its query's `most_bytes`.
pub(super) fn bytes(texts: &Texts) -> usize {
    texts.iter().map(|cells| row_bytes(cells)).sum()
}
