//! Ends the statement that a handler has under way when its time is up. Dropping the handler's future is not enough,
//! because the database goes on with the statement, and the rollback waits behind it.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use sqlx::{Connection, sqlite::SqliteTransactionManager};
use sqlx_core::transaction::TransactionManager;

use super::{Conn, Dialect, Sql, Store, conn::Driver};
use crate::Result;

/// How long a statement may go on past the handler's timeout. The margin means that the handler is dropped before the
/// database gives it an error, and that an ordinary write on SQLite gets to finish.
const GRACE: Duration = Duration::from_millis(100);
/// How many steps of a statement SQLite runs before it asks the progress handler whether to go on.
const STEPS_PER_CHECK: i32 = 1000;

/// What has been set up on a connection to end the statements of one run of a handler.
#[derive(Default)]
pub(crate) enum StatementLimit {
    #[default]
    Unset,
    /// `statement_timeout` is set for the savepoint. `left` is the time that the run had left when it was last set, and
    /// `before` is the publisher's own setting.
    Postgres { before: String, left: Duration, backend: Backend },
    /// The connection has a progress handler, which interrupts its statements while this flag is raised.
    Sqlite(Interrupt),
}

/// A PostgreSQL server process, and the start of its transaction in microseconds. The start tells it from a process
/// with the same pid on another server.
pub(crate) struct Backend {
    pid: i64,
    began: i64,
}

/// The flag that makes SQLite interrupt a statement. Dropping it lowers the flag, since the connection's progress
/// handler outlasts the run.
#[derive(Default)]
pub(crate) struct Interrupt(Arc<AtomicBool>);

impl StatementLimit {
    /// Sets or renews the limit. Call it whenever the handler asks for the connection, with the time that the handler
    /// has left.
    pub(crate) async fn apply(&mut self, conn: &mut Conn<'_>, left: Duration) -> Result<()> {
        match (&mut *self, &mut conn.driver) {
            (Self::Unset, Driver::Sqlite(link)) => {
                let interrupt = Interrupt::default();
                let is_raised = interrupt.0.clone();
                let mut handle = link.connection().lock_handle().await?;
                handle.set_progress_handler(STEPS_PER_CHECK, move || !is_raised.load(Ordering::Relaxed));
                *self = Self::Sqlite(interrupt);
            }
            (Self::Unset, Driver::Postgres(_)) => {
                let (before, backend) = shorten_timeout(conn, left).await?;
                *self = Self::Postgres { before, left, backend };
            }
            // `statement_timeout` counts from each statement's start, so it must shrink as the run goes on.
            (Self::Postgres { left: earlier, .. }, _) if earlier.saturating_sub(left) > GRACE => {
                *earlier = left;
                // An error is ignored, since this statement fails in a transaction that the handler has aborted, and
                // the handler may be about to fix that.
                let _ = shorten_timeout(conn, left).await;
            }
            _ => {}
        }
        Ok(())
    }

    /// Restores the publisher's time-out after a run that succeeded. Rolling a savepoint back undoes a setting, but
    /// releasing it does not.
    pub(crate) async fn lift(self, conn: &mut Conn<'_>) -> Result<()> {
        if let Self::Postgres { before, .. } = self {
            let restore = Sql::new("SELECT pg_catalog.set_config('statement_timeout', {before}, TRUE)");
            restore.bind("before", &before).execute(conn).await?;
        }
        Ok(())
    }

    /// Ends the statement of a run that has timed out, and returns when that statement has ended.
    pub(crate) async fn enforce(self, conn: &mut Conn<'_>, store: &Store) {
        match (self, &mut conn.driver) {
            (Self::Postgres { backend, .. }, Driver::Postgres(link)) => {
                // The ping waits for the statement and takes its error, which the rollback would otherwise get.
                let mut idle = pin!(link.connection().ping());
                // A statement that began long after the time-out was set outlasts the run. Another session can cancel
                // it, if one is free. The cancellation is awaited to its end, so that it cannot hit the publisher's
                // next statement.
                tokio::select! {
                    _ = &mut idle => {}
                    other = tokio::time::sleep(2 * GRACE).then(|()| store.connect()) => {
                        if let Ok(mut other) = other {
                            let _ = backend.cancel(&mut other).await;
                        }
                        let _ = idle.await;
                    }
                }
            }
            (Self::Sqlite(interrupt), Driver::Sqlite(link)) => {
                let mut idle = pin!(link.connection().ping());
                if tokio::time::timeout(GRACE, &mut idle).await.is_err() {
                    interrupt.0.store(true, Ordering::Relaxed);
                    let _ = idle.await;
                }
            }
            _ => {}
        }
    }
}

impl Backend {
    async fn cancel(&self, other: &mut Conn<'_>) -> Result<u64> {
        let sql = Sql::new(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
            WHERE pid = {pid} AND extract(epoch FROM xact_start) * 1000000 = {began}",
        );
        sql.bind("pid", self.pid).bind("began", self.began).execute(other).await
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// Shortens `statement_timeout` to the time that is left plus [`GRACE`], unless it is already shorter. Returns the
/// setting as it was, and the session's server process.
async fn shorten_timeout(conn: &mut Conn<'_>, left: Duration) -> Result<(String, Backend)> {
    let millis = left.saturating_add(GRACE).as_millis().min(i32::MAX as u128) as i64;
    Sql::new(
        "SELECT before, pg_catalog.pg_backend_pid()::bigint AS pid,
            (extract(epoch FROM pg_catalog.now()) * 1000000)::bigint AS began,
            CASE WHEN before::interval NOT BETWEEN interval '1 ms' AND {millis} * interval '1 ms'
                THEN pg_catalog.set_config('statement_timeout', {millis}::pg_catalog.text, TRUE) END
        FROM pg_catalog.current_setting('statement_timeout') before",
    )
    .bind("millis", millis)
    .one(conn, |row| {
        Ok((row.named("before")?, Backend { pid: row.named("pid")?, began: row.named("began")? }))
    })
    .await
}

/// Returns how many transactions and savepoints sqlx has open on SQLite.
pub(crate) fn transaction_depth(conn: &mut Conn<'_>) -> usize {
    match &mut conn.driver {
        Driver::Sqlite(link) => SqliteTransactionManager::get_transaction_depth(link.connection()),
        Driver::Postgres(_) => 0,
    }
}

/// Replaces a caller's transaction that SQLite has rolled back, and returns whether that was needed.
///
/// SQLite ends a write that it interrupts by rolling back the whole transaction. The caller's further statements would
/// then each commit alone, and sqlx would report the caller's commit as done. So this opens a new transaction that
/// cannot commit, with savepoints to the `depth` that the caller had.
pub(crate) async fn replace_lost_transaction(conn: &mut Conn<'_>, depth: usize) -> Result<bool> {
    let Driver::Sqlite(link) = &mut conn.driver else { return Ok(false) };
    let connection = link.connection();
    if connection.is_in_transaction() {
        return Ok(false);
    }
    // The new transaction's guard is forgotten, because the caller's own `Transaction` will end it.
    std::mem::forget(connection.begin().await?);
    let is_open = Arc::new(AtomicBool::new(true));
    let (mut handle, is_still_open) = (connection.lock_handle().await?, is_open.clone());
    handle.set_commit_hook(move || !is_still_open.load(Ordering::Relaxed));
    handle.set_rollback_hook(move || is_open.store(false, Ordering::Relaxed));
    drop(handle);
    // SQLite calls the commit hook only in a transaction that has written.
    take_write_lock(conn).await?;
    for _ in 1..depth {
        std::mem::forget(conn.savepoint().await?.into_driver());
    }
    Ok(true)
}

/// On SQLite, makes a deferred transaction take the write lock. That must come before the transaction reads, since
/// after a read it can no longer wait for the lock.
pub(crate) async fn take_write_lock(conn: &mut Conn<'_>) -> Result<()> {
    if conn.dialect() == Dialect::Sqlite {
        Sql::new("DELETE FROM ensue._sequences WHERE FALSE").execute(conn).await?;
    }
    Ok(())
}

/// Makes the rest of a transaction fail with a conflict if it waits for a lock for longer than this. A transaction on
/// SQLite has its only lock already.
pub(crate) async fn limit_lock_waits(conn: &mut Conn<'_>, most: Duration) -> Result<()> {
    if conn.dialect() == Dialect::Postgres {
        Sql::script(conn, format!("SET LOCAL lock_timeout = {}", most.as_millis())).await?;
    }
    Ok(())
}
