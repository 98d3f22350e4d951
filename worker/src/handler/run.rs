//! The state of one run of a handler, which its context wraps: the connection, the time left and what it has published.

use std::time::{Duration, Instant};

use ensue_model::Mode;
use parking_lot::Mutex;
use tracing::Instrument;

use super::{
    guard,
    transaction::{RunScope, RunTransaction},
};
use crate::{
    Error, Failure, Result,
    db::{Conn, Dialect, StatementLimit},
    error::failure::{LostRace, Reaction},
    log::{Draft, Numbering, append, trace_publish},
    runtime::Engine,
    trace,
};

pub(crate) struct Run<'a> {
    pub(crate) engine: &'a Engine,
    pub(super) handler: &'a str,
    pub(super) connection: RunConnection<'a>,
    pub(super) stopwatch: &'a Stopwatch,
    pub(super) limit: &'a mut StatementLimit,
    pub(super) effects: &'a mut RunEffects,
    pub(super) attempt: u32,
    pub(super) is_backfill: bool,
}

/// What a run has done through its context.
#[derive(Default)]
pub(super) struct RunEffects {
    /// The events that the run has appended. Their sync handlers run only after this run has returned, so that the
    /// events stay in order.
    pub(super) published: Vec<Draft>,
    /// The latest race that a publish of the run has lost, with the text of the error that the handler was given.
    lost_race: Option<(LostRace, String)>,
    /// How many appends of guarded events have begun and not ended. The handler may have dropped one midway.
    unfinished_appends: u32,
}

impl RunEffects {
    /// Returns the outcome of the run, given what the handler's function returned.
    pub(super) fn judge(&self, returned: Result<(), Failure>) -> Result<(), Failure> {
        match returned {
            Ok(()) if self.unfinished_appends > 0 => {
                Err("the handler gave up midway on publishing a guarded event, so the guard could not run"
                    .into())
            }
            Ok(()) => Ok(()),
            Err(mut failure) => {
                // A transparent error type hides the cause's type, but not its text. A handler that has caught the error
                // and failed for another reason has lost no race.
                let lost = self.lost_race.as_ref().filter(|(_, text)| failure.to_string().contains(text));
                failure.lost_race =
                    lost.map(|(race, _)| *race).filter(|_| matches!(failure.reaction, Reaction::Retry(_)));
                Err(failure)
            }
        }
    }
}

/// Where a run gets its database connection from.
pub(super) enum RunConnection<'a> {
    /// A savepoint of the publisher's transaction.
    Inline(Conn<'a>),
    /// A transaction that is opened on first use, so that a run that needs none costs none.
    OnDemand { transaction: &'a mut Option<RunTransaction>, scope: RunScope<'a> },
}

impl<'a> Run<'a> {
    pub(super) fn mode(&self) -> Mode {
        match self.connection {
            RunConnection::Inline(_) => Mode::Sync,
            RunConnection::OnDemand { .. } => Mode::Async,
        }
    }

    /// Returns the run's connection, and first opens its transaction if it has none yet.
    pub(crate) async fn conn(&mut self) -> Result<Conn<'_>> {
        let (transaction, scope) = match &mut self.connection {
            RunConnection::Inline(conn) => {
                self.limit.apply(conn, self.stopwatch.left()).await?;
                return Ok(conn.lend());
            }
            RunConnection::OnDemand { transaction: Some(open), .. } => return Ok(open.conn.lend()),
            RunConnection::OnDemand { transaction, scope } => (transaction, *scope),
        };
        // A wait for a connection, a lock or the database itself is no fault of the event, so it does not count against
        // the time-out.
        let _stopped = self.stopwatch.stop();
        loop {
            match Box::pin(self.engine.store.begin_run(scope)).await {
                Ok(open) => {
                    let conn = &mut transaction.insert(open).conn;
                    // On PostgreSQL, `begin_run` has already set the transaction's time-outs.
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

    /// Returns the run's connection if its transaction is open.
    pub(crate) fn into_open_conn(self) -> Option<Conn<'a>> {
        match self.connection {
            RunConnection::Inline(conn) => Some(conn),
            RunConnection::OnDemand { transaction, .. } => transaction.as_mut().map(|open| open.conn.lend()),
        }
    }

    /// Appends drafts in the run's transaction, and returns them as they are stored.
    pub(crate) async fn append(&mut self, mut drafts: Vec<Draft>, expected: Option<i64>) -> Result<&[Draft]> {
        guard::assign(&self.engine.program, &mut drafts);
        drafts.iter_mut().for_each(|draft| draft.publisher = Some(self.handler.into()));
        let guarded = u32::from(drafts.iter().any(|draft| !draft.guards.is_empty()));
        self.effects.unfinished_appends += guarded;
        let span = trace_publish(&mut drafts);
        let outcome =
            async { append(&mut self.conn().await?, &mut drafts, expected, Numbering::AfterCommit).await };
        let outcome = outcome.instrument(span.clone()).await;
        trace::end(span, outcome.as_ref().err());
        self.effects.unfinished_appends -= guarded;
        outcome?;
        let earlier = self.effects.published.len();
        self.effects.published.extend(drafts);
        Ok(&self.effects.published[earlier..])
    }

    /// Notes the error that the handler is given for a publish or a decision.
    pub(crate) fn note_error(&mut self, error: &Error) {
        let race = match error {
            Error::Conflict(_) => LostRace::Lock,
            Error::WrongVersion { .. } => LostRace::Version,
            _ => return,
        };
        self.effects.lost_race = Some((race, error.to_string()));
    }

    pub(crate) fn lend(&mut self) -> Run<'_> {
        let connection = match &mut self.connection {
            RunConnection::Inline(conn) => RunConnection::Inline(conn.lend()),
            RunConnection::OnDemand { transaction, scope } => {
                RunConnection::OnDemand { transaction, scope: *scope }
            }
        };
        let Self { engine, handler, stopwatch, attempt, is_backfill, .. } = *self;
        Run {
            engine,
            handler,
            connection,
            stopwatch,
            limit: self.limit,
            effects: self.effects,
            attempt,
            is_backfill,
        }
    }
}

/// Measures a run against its time-out. The time for which the stopwatch is stopped does not count.
pub(super) struct Stopwatch {
    timeout: Duration,
    state: Mutex<StopwatchState>,
}

struct StopwatchState {
    earlier: Duration,
    running_since: Option<Instant>,
}

/// A guard that starts the stopwatch again when it is dropped.
pub(super) struct StopwatchPause<'a>(&'a Stopwatch);

impl Stopwatch {
    pub(super) fn start(timeout: Duration) -> Self {
        Self {
            timeout,
            state: Mutex::new(StopwatchState {
                earlier: Duration::ZERO,
                running_since: Some(Instant::now()),
            }),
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

    pub(super) fn stop(&self) -> StopwatchPause<'_> {
        let earlier = self.elapsed();
        *self.state.lock() = StopwatchState { earlier, running_since: None };
        StopwatchPause(self)
    }

    fn elapsed(&self) -> Duration {
        let state = self.state.lock();
        state.earlier + state.running_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Drop for StopwatchPause<'_> {
    fn drop(&mut self) {
        self.0.state.lock().running_since = Some(Instant::now());
    }
}
