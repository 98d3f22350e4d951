//! Keeps a page of a table within [`PAGE_BYTES`].
//!
//! A row's size is known only once the source has spelled it as JSON. So a page stops taking rows at the bound, and
//! the next one asks for only as many as fitted. That number doubles again while the pages are small.

use std::collections::HashMap;

use super::{SourceRow, Texts};
use crate::store::PAGE_BYTES;

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) rows: Vec<SourceRow>,
    /// Whether more rows may follow. A full page is never empty.
    pub(crate) is_full: bool,
}

impl Page {
    /// The place to go on after, unless this is the last page.
    pub(crate) fn next(&self) -> Option<Vec<String>> {
        self.rows.last().filter(|_| self.is_full).map(|row| row.place.clone())
    }
}

/// How many rows to ask for, of each table that has had a page cut short.
#[derive(Default)]
pub(super) struct PageLimits(HashMap<String, u32>);

impl PageLimits {
    pub(super) fn get(&self, table: &str, wanted: u32) -> u32 {
        self.0.get(table).map_or(wanted, |limit| wanted.min(*limit))
    }

    /// Learns from a page that held `rows` rows and `bytes` bytes.
    pub(super) fn note(&mut self, table: &str, rows: usize, bytes: usize) {
        if bytes >= PAGE_BYTES {
            self.0.insert(table.to_owned(), rows.max(1) as u32);
        } else if let Some(limit) = self.0.get_mut(table)
            && rows >= *limit as usize
            && bytes < PAGE_BYTES / 2
        {
            *limit = limit.saturating_mul(2);
        }
    }
}

pub(super) fn row_bytes(cells: &[Option<String>]) -> usize {
    cells.iter().flatten().map(String::len).sum()
}

/// A page was cut short if this has reached [`PAGE_BYTES`].
pub(super) fn bytes(texts: &Texts) -> usize {
    texts.iter().map(|cells| row_bytes(cells)).sum()
}
