//! Ends the statement that a handler has under way when its time is up. To drop the handler's future ends nothing:
//! the database goes on, and the rollback waits behind it.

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

/// How long a statement may go on past the timeout. So the handler is dropped before the database gives it an error,
/// and an ordinary write on SQLite gets to finish.
const GRACE: Duration = Duration::from_millis(100);
/// SQLite asks whether to go on after so many steps of a statement.
const STEPS: i32 = 1000;

#[derive(Default)]
pub(crate) enum StatementLimit {
    #[default]
    Unset,
    /// `statement_timeout` is set for the savepoint, by the time that was then `left`. `before` is the publisher's.
    Postgres { before: String, left: Duration, backend: Backend },
    /// While this is raised, the connection's statements are interrupted.
    Sqlite(Interrupt),
}

/// A server process, and the start of its transaction in microseconds, which tells it from another server's.
pub(crate) struct Backend {
    pid: i64,
    began: i64,
}

/// Dropping it lowers it, since the connection's progress handler outlasts the run.
#[derive(Default)]
pub(crate) struct Interrupt(Arc<AtomicBool>);

impl StatementLimit {
    /// To be called whenever the handler asks for the connection, with the time that it has left.
    pub(crate) async fn apply(&mut self, conn: &mut Conn<'_>, left: Duration) -> Result<()> {
        match (&mut *self, &mut conn.driver) {
            (Self::Unset, Driver::Sqlite(link)) => {
                let interrupt = Interrupt::default();
                let is_raised = interrupt.0.clone();
                let mut handle = link.connection().lock_handle().await?;
                handle.set_progress_handler(STEPS, move || !is_raised.load(Ordering::Relaxed));
                *self = Self::Sqlite(interrupt);
            }
            (Self::Unset, Driver::Postgres(_)) => {
                let (before, backend) = shorten_timeout(conn, left).await?;
                *self = Self::Postgres { before, left, backend };
            }
            // That time-out counts from each statement's start, so it must shrink as the run goes on.
            (Self::Postgres { left: earlier, .. }, _) if earlier.saturating_sub(left) > GRACE => {
                *earlier = left;
                // It fails in a transaction that the handler has spoiled, and may be about to fix.
                let _ = shorten_timeout(conn, left).await;
            }
            _ => {}
        }
        Ok(())
    }

    /// After a run that succeeded. A savepoint's rollback undoes a setting, but its release does not.
    pub(crate) async fn lift(self, conn: &mut Conn<'_>) -> Result<()> {
        if let Self::Postgres { before, .. } = self {
            let restore = Sql::new("SELECT pg_catalog.set_config('statement_timeout', {before}, TRUE)");
            restore.bind("before", &before).execute(conn).await?;
        }
        Ok(())
    }

    /// After a run that timed out. Returns when its statement has ended.
    pub(crate) async fn enforce(self, conn: &mut Conn<'_>, store: &Store) {
        match (self, &mut conn.driver) {
            (Self::Postgres { backend, .. }, Driver::Postgres(link)) => {
                // This takes the statement's error, which would otherwise be the rollback's.
                let mut idle = pin!(link.connection().ping());
                // A statement that began long after the time-out was set outlasts the run. Another session can cancel
                // it, if one is free. That is awaited to its end, so that it cannot hit the publisher's next statement.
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

/// Returns the setting as it was. One that is already shorter stays.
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

/// How many transactions and savepoints sqlx has open on SQLite.
pub(crate) fn transaction_depth(conn: &mut Conn<'_>) -> usize {
    match &mut conn.driver {
        Driver::Sqlite(link) => SqliteTransactionManager::get_transaction_depth(link.connection()),
        Driver::Postgres(_) => 0,
    }
}

/// SQLite ends a write that it interrupts by rolling back the whole transaction. The caller's further statements would
/// then each commit alone, and sqlx would report its own commit as done. So this opens a transaction in the place of
/// the lost one, which cannot commit, with savepoints to the `depth` that the caller had. Returns whether it had to.
pub(crate) async fn replace_lost_transaction(conn: &mut Conn<'_>, depth: usize) -> Result<bool> {
    let Driver::Sqlite(link) = &mut conn.driver else { return Ok(false) };
    let connection = link.connection();
    if connection.is_in_transaction() {
        return Ok(false);
    }
    // The caller's own `Transaction` ends it.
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

/// On SQLite, makes a deferred transaction a writing one before it reads, which would make it unable to wait.
pub(crate) async fn take_write_lock(conn: &mut Conn<'_>) -> Result<()> {
    if conn.dialect() == Dialect::Sqlite {
        Sql::new("DELETE FROM ensue._sequences WHERE FALSE").execute(conn).await?;
    }
    Ok(())
}
