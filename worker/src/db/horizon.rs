//! What a process remembers of the log between queries. Every connection of a store carries it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Conn, Dialect, history::NewestEvent};

/// How long a process relies on horizons before numbering looks at every staged event again. That full look finds even
/// the events whose positions were lost in a second crash, before any worker had noticed the first.
const FULL_CHECK_INTERVAL: Duration = Duration::from_secs(30);

/// What this process knows to have been numbered.
///
/// A horizon is a PostgreSQL snapshot in which every event has its position, so numbering needs to look only at what
/// later transactions wrote. Only the SQL functions look into its text. The first migration explains them.
#[derive(Default)]
pub(crate) struct Horizon {
    /// The latest horizon, and when the first horizon since the last full look was set.
    known: Mutex<Option<(String, Instant)>>,
    pub(super) newest_event: NewestEvent,
    /// Whether this process must write nothing, and so leaves staged events without positions.
    is_read_only: AtomicBool,
}

impl Conn<'_> {
    /// Stops every reader in this process from giving out positions.
    pub(crate) fn stop_numbering(&self) {
        self.horizon.is_read_only.store(true, Ordering::Relaxed);
    }

    /// Returns whether committed events may still lack a position after a reader has tried to number them.
    pub(crate) fn leaves_staged(&self) -> bool {
        self.dialect() == Dialect::Postgres && self.horizon.is_read_only.load(Ordering::Relaxed)
    }
}

impl Horizon {
    pub(crate) fn get(&self) -> Option<String> {
        let mut known = self.known.lock();
        known.take_if(|(_, since)| since.elapsed() > FULL_CHECK_INTERVAL);
        known.as_ref().map(|(horizon, _)| horizon.clone())
    }

    /// Remembers the newest event that a poll has seen. Two workers of one process may report out of order, so an older
    /// event never replaces a newer one.
    pub(crate) fn note_newest_event(&self, seen: Option<(i64, i64)>) {
        let mut remembered = self.newest_event.0.lock();
        *remembered = seen.max(*remembered);
    }

    pub(crate) fn set(&self, horizon: String) {
        self.known.lock().get_or_insert_with(|| (String::new(), Instant::now())).0 = horizon;
    }
}
