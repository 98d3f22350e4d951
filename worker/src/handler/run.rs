//! What lies behind a handler's context.

use std::time::{Duration, Instant};

use ensue_model::Mode;
use parking_lot::Mutex;

use super::transaction::{OpenRun, RunScope};
use crate::{
    NewEvent, PublishedEvent, Result,
    db::{Conn, Dialect, StatementLimit},
    log::{Draft, Numbering, append},
    runtime::Engine,
};

pub(super) struct Run<'a> {
    pub(super) engine: &'a Engine,
    pub(super) access: Access<'a>,
    pub(super) stopwatch: &'a Stopwatch,
    pub(super) limit: &'a mut StatementLimit,
    /// What the run has appended. Sync handlers get these when it has returned, so that they stay in order.
    pub(super) published: &'a mut Vec<Draft>,
    pub(super) attempt: u32,
    pub(super) is_backfill: bool,
}

pub(super) enum Access<'a> {
    /// A savepoint of the publisher's transaction.
    Inline(Conn<'a>),
    /// A transaction that is opened on first use, so that a run that needs none costs none.
    OnDemand { transaction: &'a mut Option<OpenRun>, scope: RunScope<'a> },
}

impl Run<'_> {
    pub(super) fn mode(&self) -> Mode {
        match self.access {
            Access::Inline(_) => Mode::Sync,
            Access::OnDemand { .. } => Mode::Async,
        }
    }

    pub(super) async fn conn(&mut self) -> Result<Conn<'_>> {
        let (transaction, scope) = match &mut self.access {
            Access::Inline(conn) => {
                self.limit.apply(conn, self.stopwatch.left()).await?;
                return Ok(conn.lend());
            }
            Access::OnDemand { transaction: Some(open), .. } => return Ok(open.conn.lend()),
            Access::OnDemand { transaction, scope } => (transaction, *scope),
        };
        // Waiting for a connection, a lock or the database itself is no fault of the event.
        let _stopped = self.stopwatch.stop();
        loop {
            match Box::pin(self.engine.store.begin_run(scope)).await {
                Ok(open) => {
                    let conn = &mut transaction.insert(open).conn;
                    // On PostgreSQL the transaction began with its time-outs.
                    if conn.dialect() == Dialect::Sqlite {
                        self.limit.apply(conn, self.stopwatch.left()).await?;
                    }
                    return Ok(conn.lend());
                }
                Err(error) if error.is_transient() => {
                    self.engine.errors.report("opening a handler's transaction", &error)
                }
                Err(error) => return Err(error),
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub(super) async fn publish(
        &mut self,
        event: NewEvent,
        sequence: &str,
        expected: Option<i64>,
    ) -> Result<PublishedEvent> {
        let mut drafts = [self.engine.settings.draft(event, sequence)?];
        self.engine.vet(&drafts[0])?;
        append(&mut self.conn().await?, &mut drafts, expected, Numbering::AfterCommit).await?;
        let published = PublishedEvent::from_draft(&drafts[0]);
        self.published.extend(drafts);
        Ok(published)
    }

    pub(super) fn lend(&mut self) -> Run<'_> {
        let access = match &mut self.access {
            Access::Inline(conn) => Access::Inline(conn.lend()),
            Access::OnDemand { transaction, scope } => Access::OnDemand { transaction, scope: *scope },
        };
        let Self { engine, stopwatch, attempt, is_backfill, .. } = *self;
        Run { engine, access, stopwatch, limit: self.limit, published: self.published, attempt, is_backfill }
    }
}

/// Measures a run against its timeout, less the time that it was stopped.
pub(super) struct Stopwatch {
    timeout: Duration,
    laps: Mutex<Laps>,
}

struct Laps {
    earlier: Duration,
    running_since: Option<Instant>,
}

pub(super) struct Stopped<'a>(&'a Stopwatch);

impl Stopwatch {
    pub(super) fn start(timeout: Duration) -> Self {
        Self {
            timeout,
            laps: Mutex::new(Laps { earlier: Duration::ZERO, running_since: Some(Instant::now()) }),
        }
    }

    pub(super) fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.elapsed())
    }

    pub(super) async fn runs_out(&self) {
        while !self.left().is_zero() {
            tokio::time::sleep(self.left().max(Duration::from_millis(5))).await;
        }
    }

    fn stop(&self) -> Stopped<'_> {
        let earlier = self.elapsed();
        *self.laps.lock() = Laps { earlier, running_since: None };
        Stopped(self)
    }

    fn elapsed(&self) -> Duration {
        let laps = self.laps.lock();
        laps.earlier + laps.running_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.0.laps.lock().running_since = Some(Instant::now());
    }
}
