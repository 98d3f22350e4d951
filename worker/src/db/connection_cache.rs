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

type Idle = Mutex<Vec<CachedConnection>>;

/// It is in an empty transaction, since sqlx would otherwise give it back to the pool.
pub(crate) struct CachedConnection {
    pub(crate) conn: Conn<'static>,
    /// No later than that transaction's start.
    pub(crate) since: Instant,
}

#[derive(Default)]
pub(crate) struct ConnectionCache(Mutex<Weak<Idle>>);

impl ConnectionCache {
    pub(crate) fn take(&self) -> Option<CachedConnection> {
        self.0.lock().upgrade()?.lock().pop()
    }

    pub(crate) fn put(&self, cached: CachedConnection) {
        let mut current = self.0.lock();
        if let Some(idle) = current.upgrade() {
            return idle.lock().push(cached);
        }
        // This one goes back to the pool, so a run that no other follows keeps nothing.
        let idle = Arc::new(Idle::default());
        *current = Arc::downgrade(&idle);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            drop(idle);
        });
    }
}
