//! Opens and commits the transactions of async handlers, in as few round trips as possible.

use std::time::{Duration, Instant};

use ensue_model::Mode;

use crate::{
    Result,
    db::{Conn, Dialect, Lease, Sql, Store, connection_cache::CachedConnection, pool::turn},
    runtime::queue::receipts,
};

/// What is needed to open a handler's transaction: its lease, its time-out, and the receipts to write.
#[derive(Clone, Copy)]
pub(super) struct RunScope<'a> {
    pub(super) lease: Lease,
    pub(super) timeout: Duration,
    pub(super) track: i64,
    /// The serials of the run's events.
    pub(super) serials: &'a [i64],
}

/// A handler's transaction, which starts with its receipts.
pub(super) struct RunTransaction {
    pub(super) conn: Conn<'static>,
    /// Whether the receipts are new. They are not if an earlier attempt's commit went through but the answer was lost.
    pub(super) is_new: bool,
}

impl Store {
    /// Begins a handler's transaction and writes its receipts. The transaction can commit only while the lease holds.
    pub(super) async fn begin_run(&self, run: RunScope<'_>) -> Result<RunTransaction> {
        if self.dialect() == Dialect::Sqlite {
            let mut conn = self.begin_under_lease(run.lease).await?;
            return Ok(RunTransaction {
                is_new: receipts::add(&mut conn, run.track, run.serials, Mode::Async).await?,
                conn,
            });
        }
        let asked_at = Instant::now();
        let permit = turn(&self.runs).await?;
        // A cached connection is already in a transaction. If that began before the handler asked for one, it would
        // give the handler an old `now()`, so `open` must replace it.
        let (mut conn, is_fresh) = match self.connection_cache.take() {
            Some(CachedConnection { conn, since }) => (conn, since >= asked_at),
            None => (self.begin_for_handlers().await?, true),
        };
        let is_new = match run.open(&mut conn, is_fresh).await {
            // A receipt exists already, and the error has aborted the transaction. So another is begun, with no
            // receipts.
            Err(error) if error.is_unique_violation() => {
                RunScope { serials: &[], ..run }.open(&mut conn, false).await.map(|()| false)
            }
            outcome => outcome.map(|()| true),
        }?;
        Ok(RunTransaction { is_new, conn: conn.holding(permit) })
    }

    /// Commits a handler's transaction. On PostgreSQL it keeps the connection for the next run, if the pool has room.
    pub(super) async fn commit_run(&self, mut conn: Conn<'static>) -> Result<()> {
        if self.dialect() == Dialect::Sqlite {
            return conn.commit().await;
        }
        let since = Instant::now();
        // If the handler has ignored an error, its transaction is aborted, and a COMMIT would still seem to work. Any
        // other statement fails there, and SET CONSTRAINTS is the cheapest, so it goes first.
        //
        // COMMIT AND CHAIN begins the next run's transaction. That would inherit a READ ONLY that the handler had set,
        // so it is made READ WRITE. It then waits for the next run, and the server's idle time-out must not end it
        // meanwhile.
        let commit = "SET CONSTRAINTS ALL IMMEDIATE; COMMIT AND CHAIN; SET TRANSACTION READ WRITE; \
            SET LOCAL idle_in_transaction_session_timeout = '10s'";
        Sql::script(&mut conn, commit.to_owned()).await?;
        let _permits = std::mem::take(&mut conn.permits);
        if self.has_room() {
            self.connection_cache.put(CachedConnection { conn, since });
        }
        Ok(())
    }
}

/// Returns PostgreSQL's time-out for a run, in milliseconds. It is a second longer than the worker's. So the worker gives
/// up first, and the server then cleans up what the worker left running.
pub(super) fn server_timeout(timeout: Duration) -> String {
    timeout.saturating_add(Duration::from_secs(1)).as_millis().min(i32::MAX as u128).to_string()
}

impl RunScope<'_> {
    /// Sets the time-outs, checks the lease and writes the receipts, in one round trip. Unless the connection's
    /// transaction `is_fresh`, it is first replaced by a new one.
    async fn open(self, conn: &mut Conn<'_>, is_fresh: bool) -> Result<()> {
        let Self { lease: Lease { lane, number }, timeout, track, serials } = self;
        let millis = server_timeout(timeout);
        let serials = format!("{{{}}}", serials.iter().map(i64::to_string).collect::<Vec<_>>().join(","));
        if !is_fresh {
            let call = format!("CALL ensue._open_run({lane}, {number}, '{millis}', {track}, '{serials}')");
            return Sql::script(conn, format!("COMMIT AND CHAIN; {call}")).await;
        }
        let call = Sql::new("CALL ensue._open_run({lane}, {lease}, {millis}, {track}, {serials}::bigint[])");
        let call = call.bind("lane", lane).bind("lease", number).bind("millis", &millis).bind("track", track);
        call.bind("serials", &serials).execute(conn).await.map(drop)
    }
}
