//! PostgreSQL connections that pass from one handler's run to the next. A pool tests a connection when it gives it
//! out and when it takes it back, and those two round trips would be a third of a run's cost.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Conn;

/// How long they are kept from the pool at most, busy or not, so that it can still retire them.
const KEPT_FOR: Duration = Duration::from_millis(100);

type Shelf = Mutex<Vec<Spare>>;

/// It is in an empty transaction, since sqlx would otherwise give it back to the pool.
pub(super) struct Spare {
    pub(super) conn: Conn<'static>,
    /// No later than that transaction's start.
    pub(super) since: Instant,
}

#[derive(Default)]
pub(super) struct Spares(Mutex<Weak<Shelf>>);

impl Spares {
    pub(super) fn take(&self) -> Option<Spare> {
        self.0.lock().upgrade()?.lock().pop()
    }

    pub(super) fn put(&self, spare: Spare) {
        let mut current = self.0.lock();
        if let Some(shelf) = current.upgrade() {
            return shelf.lock().push(spare);
        }
        // This one goes back to the pool, so a run that no other follows keeps nothing.
        let shelf = Arc::new(Shelf::default());
        *current = Arc::downgrade(&shelf);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            drop(shelf);
        });
    }
}
