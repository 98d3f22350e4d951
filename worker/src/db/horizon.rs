//! What a process remembers of the log between queries. Every connection of a store carries it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Conn, Dialect, history::NewestEvent};

/// After this long, numbering looks at every staged event again. So it finds even those whose positions were lost in
/// a second crash, before any worker had noticed the first.
const TRUSTED_FOR: Duration = Duration::from_secs(30);

/// What this process knows to have been numbered, in PostgreSQL's own words. The migration explains it.
#[derive(Default)]
pub(crate) struct Horizon {
    known: Mutex<Option<(String, Instant)>>,
    pub(super) newest_event: NewestEvent,
    /// Set in a process that must write nothing. It leaves staged events as they are.
    is_read_only: AtomicBool,
}

impl Conn<'_> {
    /// From now on no reader in this process gives out positions.
    pub(crate) fn stop_numbering(&self) {
        self.horizon.is_read_only.store(true, Ordering::Relaxed);
    }

    /// Whether committed events may still lack a position after a reader has tried to number them.
    pub(crate) fn leaves_staged(&self) -> bool {
        self.dialect() == Dialect::Postgres && self.horizon.is_read_only.load(Ordering::Relaxed)
    }
}

impl Horizon {
    pub(crate) fn get(&self) -> Option<String> {
        let mut known = self.known.lock();
        known.take_if(|(_, since)| since.elapsed() > TRUSTED_FOR);
        known.as_ref().map(|(horizon, _)| horizon.clone())
    }

    /// Two workers of one process may report theirs out of order, so the newer of the two is kept.
    pub(crate) fn note_newest_event(&self, seen: Option<(i64, i64)>) {
        let mut remembered = self.newest_event.0.lock();
        *remembered = seen.max(*remembered);
    }

    pub(crate) fn set(&self, horizon: String) {
        self.known.lock().get_or_insert_with(|| (String::new(), Instant::now())).0 = horizon;
    }
}
