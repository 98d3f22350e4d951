//! A page of a table, and how it is kept within [`PAGE_BYTES`].
//!
//! A row's size is known only once the source has written it as JSON. So the first query asks for a few rows, and each
//! later one for as many as would fit at the size of the last page's rows. If rows turn out larger, those past the
//! limit are dropped, and the next page reads them again.

use std::collections::HashMap;

use super::Texts;
use crate::db::{PAGE_BYTES, UNREADABLE};

const FIRST_LIMIT: u32 = 10;
/// A limit grows by at most this factor from one page to the next, since a few small rows say little of the rest.
const MAX_LIMIT_GROWTH: u32 = 10;

#[derive(Default)]
pub(crate) struct RowPage {
    pub(crate) rows: Vec<SourceRow>,
    pub(crate) faults: Vec<RowFault>,
    /// Whether more rows may follow.
    pub(crate) is_full: bool,
    /// The place that the page has been read up to.
    pub(crate) last: Option<Vec<String>>,
    pub(super) bytes: usize,
}

pub(crate) struct SourceRow {
    /// Whether the row meets the filter.
    pub(crate) matches: bool,
    /// The row's place in the order that was asked for: its timestamp if the query goes by time, and then its key.
    pub(crate) place: Vec<String>,
    /// The JSON of each of the table's `values` that was asked for.
    pub(crate) values: Vec<String>,
}

/// A key whose row the source fails to give, as when the filter divides by that row's zero.
pub(crate) struct RowFault {
    pub(crate) place: Vec<String>,
    /// The source's own error message.
    pub(crate) message: String,
    /// Whether the fault is in the key itself, which no row can then have.
    pub(crate) is_key_refused: bool,
}

impl RowPage {
    /// Returns the place that the next page begins after, or `None` if this is the last page.
    pub(crate) fn next(&self) -> Option<Vec<String>> {
        self.last.clone().filter(|_| self.is_full)
    }

    /// Returns whether the source failed on the row at this place, so that the row may exist although the page lacks
    /// it.
    pub(crate) fn may_hide(&self, place: &[String]) -> bool {
        self.faults.iter().any(|fault| fault.place == place && !fault.is_key_refused)
    }

    /// Keeps this many rows, and leaves the rest to the next page.
    pub(crate) fn truncate(&mut self, rows: usize) {
        if rows < self.rows.len() {
            self.rows.truncate(rows);
            (self.is_full, self.last) = (true, self.rows.last().map(|row| row.place.clone()));
        }
    }
}

impl SourceRow {
    /// Fails if a value has the mark [`UNREADABLE`]. Within a value, the mark replaces bytes that stand for no
    /// character. A value that is only the mark is one that was too large for MySQL to send.
    pub(crate) fn check_readable(&self) -> Result<(), &'static str> {
        match self.values.iter().find(|value| value.contains(UNREADABLE)) {
            Some(value) if value.len() == 1 => {
                Err("it has a value that is over the source's `max_allowed_packet`")
            }
            Some(_) => Err("it has bytes that cannot be read as UTF-8"),
            None => Ok(()),
        }
    }
}

/// How many rows to ask each table for.
#[derive(Default)]
pub(super) struct PageLimits(HashMap<String, u32>);

impl PageLimits {
    pub(super) fn get(&self, table: &str, wanted: u32) -> u32 {
        wanted.min(self.0.get(table).copied().unwrap_or(FIRST_LIMIT))
    }

    /// Sets the table's next limit from a result with this many rows and bytes.
    pub(super) fn note(&mut self, table: &str, rows: usize, bytes: usize) {
        if let Some(row_bytes) = bytes.checked_div(rows) {
            let fitting = (PAGE_BYTES / (row_bytes + 1)).max(1) as u32;
            let limit = fitting.min(self.get(table, u32::MAX).saturating_mul(MAX_LIMIT_GROWTH));
            self.0.insert(table.to_owned(), limit);
        }
    }
}

pub(super) fn row_bytes(cells: &[Option<String>]) -> usize {
    cells.iter().flatten().map(String::len).sum()
}

/// Returns the size of a result. If that has reached its query's `max_bytes`, the result may have been cut short.
pub(super) fn bytes(texts: &Texts) -> usize {
    texts.iter().map(|cells| row_bytes(cells)).sum()
}
