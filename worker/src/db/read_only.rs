//! Gets a pool writing again after its database has been read-only.
//!
//! A session that was opened during that time stays read-only for as long as it lives, because it has kept the setting
//! or is on a standby. So the first refused write starts a series of passes over the pool. Each pass tries a write on
//! the idle sessions, and closes those that refuse it. The passes go on until a session accepts the write.
//!
//! Ensue never turns a session's read-only setting off, since the administrator may still want it on.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use super::{
    Conn, Dialect, Sql, Store,
    conn::{Driver, Link},
    pool::{AnyPool, StoreShared},
};
use crate::{Error, Result};

/// The least time between two passes over the pool, each of which opens a session.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// The time between two passes in the background, which no writer is waiting for.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The most sessions that one pass tries. A pooler can have more sessions than the pool has connections, and the next
/// pass takes the rest.
const MOST_SESSIONS: usize = 200;
/// How many times `check_writes` tries its write. A session that was in use during one pass is found only by the next.
const TRIES: u32 = 5;

/// The state of a pool's recovery from read-only sessions.
#[derive(Default)]
pub(super) struct ReadOnly {
    /// Whether a write has been refused, and no pass has found a writable session since.
    is_suspected: AtomicBool,
    /// Whether the task that makes passes in the background is running.
    is_watched: AtomicBool,
    /// When the last pass began.
    last_pass: Mutex<Option<Instant>>,
}

impl Store {
    /// Fails unless the database answers and takes writes. It writes nothing, and waits for no writer.
    pub(crate) async fn check_writes(&self) -> Result<()> {
        let mut tries = 1;
        loop {
            let outcome = check_writable(&mut self.connect().await?).await;
            match outcome {
                Err(error) if tries < TRIES && self.has_recovered_from(&error).await => tries += 1,
                Err(error) if error.is_read_only() => {
                    return Err(Error::Unavailable("the database is read-only".to_owned()));
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns why the database would refuse a write at this moment, if it is read-only or locked. This writes nothing,
    /// and waits for no writer.
    pub(crate) async fn why_unwritable(conn: &mut Conn<'_>) -> Option<&'static str> {
        match attempt_write(conn).await {
            Err(error) if error.is_read_only() => Some("the database is read-only"),
            Err(Error::Conflict(_)) => Some("the database is locked by another writer"),
            _ => None,
        }
    }

    /// Returns whether the error came from a session that was left read-only, and the database takes writes again. The
    /// same write may then work.
    pub(crate) async fn has_recovered_from(&self, error: &Error) -> bool {
        error.is_read_only() && self.shared.takes_writes().await
    }
}

impl StoreShared {
    /// Looks at the error of one of Ensue's statements. If a write was refused as read-only, this starts the passes
    /// over the pool.
    pub(super) fn note_error(self: &Arc<Self>, error: &Error) {
        if !error.is_read_only() {
            return;
        }
        self.read_only.is_suspected.store(true, Ordering::SeqCst);
        if self.read_only.is_watched.swap(true, Ordering::SeqCst) {
            return;
        }
        // A task makes passes in the background, because an application that publishes only within its own transactions
        // never asks for one.
        let shared = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LONGEST_PAUSE).await;
                let Some(shared) = shared.upgrade() else { return };
                if shared.takes_writes().await || shared.pool.is_closed() {
                    return shared.read_only.is_watched.store(false, Ordering::SeqCst);
                }
            }
        });
    }

    /// Returns whether the database takes writes, as far as is known. If a write has been refused, this waits for a
    /// pass that began after the call, and returns what that pass found.
    pub(super) async fn takes_writes(self: &Arc<Self>) -> bool {
        !self.read_only.is_suspected.load(Ordering::SeqCst) || self.await_pass().await
    }

    /// Makes a pass, unless another caller has begun one since this call, and returns whether the database takes
    /// writes. The future is boxed because it is recursive: a pass runs statements, whose errors are noted in turn.
    fn await_pass(self: &Arc<Self>) -> BoxFuture<'_, bool> {
        Box::pin(async {
            let (state, asked_at) = (&self.read_only, Instant::now());
            let mut last_pass = state.last_pass.lock().await;
            if state.is_suspected.load(Ordering::SeqCst) && last_pass.is_none_or(|began| began < asked_at) {
                if let Some(began) = *last_pass {
                    tokio::time::sleep_until((began + SHORTEST_PAUSE).into()).await;
                }
                *last_pass = Some(Instant::now());
                let takes_writes = self.close_read_only_sessions().await.unwrap_or(false);
                state.is_suspected.store(!takes_writes, Ordering::SeqCst);
            }
            !state.is_suspected.load(Ordering::SeqCst)
        })
    }

    /// Makes one pass over the pool, and returns whether any session takes writes.
    async fn close_read_only_sessions(self: &Arc<Self>) -> Result<bool> {
        // The writable connections are held until the pass ends, so that the pool gives a different one each time.
        let (began, mut writable) = (Instant::now(), Vec::new());
        for _ in 0..MOST_SESSIONS {
            let (driver, was_idle) = match self.pool.try_acquire() {
                Some(driver) => (driver, true),
                None if writable.is_empty() => (self.pool.acquire().await?, false),
                None => break,
            };
            let mut conn = Conn::new(driver, self.clone());
            let mut transaction = conn.savepoint().await?;
            let age = session_age(&mut transaction).await?;
            if !check_writable(&mut transaction).await.is_err_and(|error| error.is_read_only()) {
                transaction.roll_back().await;
                writable.push(conn);
                continue;
            }
            // PgBouncer closes its own session only if the client leaves in the middle of a transaction.
            std::mem::forget(transaction.into_driver());
            match conn.into_driver() {
                Driver::Postgres(Link::Pooled(connection)) => connection.close().await?,
                Driver::Sqlite(Link::Pooled(connection)) => connection.close().await?,
                _ => {}
            }
            // A session that was opened during this pass has refused, so the database itself is still read-only.
            if !was_idle && age <= began.elapsed() {
                return Ok(false);
            }
        }
        Ok(!writable.is_empty())
    }
}

impl AnyPool {
    fn try_acquire(&self) -> Option<Driver<'static>> {
        Some(match self {
            Self::Postgres(pool) => Driver::Postgres(Link::Pooled(pool.try_acquire()?)),
            Self::Sqlite(pool) => Driver::Sqlite(Link::Pooled(pool.try_acquire()?)),
        })
    }

    fn is_closed(&self) -> bool {
        match self {
            Self::Postgres(pool) => pool.is_closed(),
            Self::Sqlite(pool) => pool.is_closed(),
        }
    }
}

/// Returns the age of the connection's session. Behind a pooler, a new connection may have an old session. The age
/// counts as zero on SQLite, and where the role may not see it.
async fn session_age(conn: &mut Conn<'_>) -> Result<Duration> {
    let sql = Sql::new(
        "SELECT {sqlite: NULL} {pg: (
            SELECT (extract(epoch FROM clock_timestamp() - backend_start) * 1000000)::bigint
            FROM pg_stat_get_activity(pg_backend_pid())
        )}",
    );
    Ok(sql.one(conn, |row| row.maybe()).await?.unwrap_or_default())
}

/// Fails unless the session takes writes. A SQLite database that is only busy with another writer counts as taking
/// them.
async fn check_writable(conn: &mut Conn<'_>) -> Result<()> {
    match attempt_write(conn).await {
        Err(Error::Conflict(_)) if conn.dialect() == Dialect::Sqlite => Ok(()),
        outcome => outcome,
    }
}

/// Runs a write that changes no row.
async fn attempt_write(conn: &mut Conn<'_>) -> Result<()> {
    let write = Sql::new("DELETE FROM ensue._settings WHERE FALSE");
    if conn.dialect() == Dialect::Postgres {
        return write.execute(conn).await.map(drop);
    }
    // Once a transaction has read, SQLite answers "busy" at once, and it does so only where it would take the write.
    let mut transaction = conn.savepoint().await?;
    Sql::new("SELECT count(*) FROM ensue._settings").value::<i64>(&mut transaction).await?;
    let outcome = write.execute(&mut transaction).await;
    transaction.roll_back().await;
    outcome.map(drop)
}
