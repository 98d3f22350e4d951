//! PostgreSQL connections that pass from one handler's run to the next. A pool tests a connection when it gives it
//! out and when it takes it back, and those two round trips would be a third of a run's cost.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Conn;

/// The longest that the cache keeps connections from the pool, however busy it is, so that the pool can still retire
/// them.
const KEPT_FOR: Duration = Duration::from_millis(100);

type IdleConnections = Mutex<Vec<CachedConnection>>;

/// A connection that waits for the next run. It is in an empty transaction, since sqlx would otherwise give it back to
/// the pool.
pub(crate) struct CachedConnection {
    pub(crate) conn: Conn<'static>,
    /// A time no later than the start of the connection's empty transaction.
    pub(crate) since: Instant,
}

/// A weak reference to the list of cached connections. A timer task owns the list, and drops it after [`KEPT_FOR`],
/// which gives the connections in it back to the pool.
#[derive(Default)]
pub(crate) struct ConnectionCache(Mutex<Weak<IdleConnections>>);

impl ConnectionCache {
    pub(crate) fn take(&self) -> Option<CachedConnection> {
        self.0.lock().upgrade()?.lock().pop()
    }

    pub(crate) fn put(&self, cached: CachedConnection) {
        let mut current = self.0.lock();
        if let Some(idle) = current.upgrade() {
            return idle.lock().push(cached);
        }
        // There is no list, so a new one is started. This connection still goes back to the pool, so that a run which
        // no other follows keeps nothing from it.
        let idle = Arc::new(IdleConnections::default());
        *current = Arc::downgrade(&idle);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            drop(idle);
        });
    }
}
