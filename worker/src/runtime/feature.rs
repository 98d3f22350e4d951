//! The trait through which the kernel calls each feature.

use std::{any::Any, sync::Arc};

use async_trait::async_trait;
use ensue_model::{Kind, Status};
use futures_util::future::BoxFuture;

use super::{
    Engine, Entry, LaneContext, Observer, ProgramCode, Registry, Signals, StatusSnapshot, WorkerSignals,
    lane,
    lanes::Lane,
    registry::observers::{Declaration, Registered},
    tracks::Track,
    worker::{balance::Assignment, pruner::Pruner},
};
use crate::{
    RecordedEvent, Result,
    db::{Conn, Store},
};

/// One kind of thing that a worker runs under a lease. The value holds all that the program has of that kind.
///
/// Four methods carry a name through its life: [`declare`](Self::declare), [`serve`](Self::serve),
/// [`status`](Self::status) and [`forget`](Self::forget). The others are for what only some kinds need. Every default
/// suits an observer that stores nothing of its own, so such a kind implements only [`kind`](Self::kind), and a
/// [`Work`](super::Work).
#[async_trait]
pub(crate) trait Feature: Any + Send + Sync {
    fn kind(&self) -> Kind;

    /// Returns one entry for each name of this kind in the program, or the first wiring error.
    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let own = program.observers.iter().filter(|observer| observer.kind == self.kind());
        Ok(own.map(|observer| Entry::of_observer(observer)).collect())
    }

    /// Works on a leased lane until the signals say to leave. The worker then releases the lease.
    async fn serve(&self, context: LaneContext, lane: Lane, signals: Signals) -> Result<()> {
        lane::serve(context, lane, signals).await
    }

    /// Adds this kind's figures, for every program's names. Each name that follows the log is already in the status,
    /// with the figures of its cursor and its queue.
    async fn status(&self, _: &Engine, _: &mut Conn<'_>, _: &StatusSnapshot, _: &mut Status) -> Result<()> {
        Ok(())
    }

    /// Deletes what the feature has stored for a name. The kernel has just deleted the name's tracks, which had these
    /// ids.
    async fn forget(&self, _: &mut Conn<'_>, _name: &str, _tracks: &[i64]) -> Result<()> {
        Ok(())
    }

    /// Returns the one type that a name publishes to its sequence, if its declaration says so.
    fn publishes(&self, _: &Declaration) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether this kind's names read the log with a cursor. Pruning waits for those that do.
    fn follows_log(&self) -> bool {
        true
    }

    /// Whether this kind's names build state from the whole log, in generations that can be built again. Such a name
    /// cannot gain an event type that it has already passed, and its sequence is not pruned without consent.
    fn has_generations(&self) -> bool {
        false
    }

    /// Makes the code for a generation whose definition is not the program's own, if the program has all that it needs.
    fn restore(&self, _: &ProgramCode, _: &Track) -> Option<Observer> {
        None
    }

    /// Refuses a declaration that does not fit what is registered.
    fn check(&self, _: &Registry, _: &Entry) -> Result<()> {
        Ok(())
    }

    /// Sets up a new name, in the transaction that registers it.
    async fn create(&self, _: &Engine, _: &mut Conn<'_>, _: &Entry, _track: i64) -> Result<()> {
        Ok(())
    }

    /// Returns the declaration to store when this release's settings for a name take effect.
    async fn update(
        &self,
        _: &Engine,
        _: &mut Conn<'_>,
        _: &Registered,
        entry: &Entry,
    ) -> Result<Declaration> {
        Ok(entry.declared.clone())
    }

    /// Does the part of registering that is too slow for its transaction.
    async fn after_registering(&self, _: &Arc<Engine>, _: &Registry, _: RegisterReason) -> Result<()> {
        Ok(())
    }

    /// Checks an event before this program publishes it, and may refuse it.
    fn check_event(&self, _: &ProgramCode, _: &RecordedEvent) -> Result<()> {
        Ok(())
    }

    /// Tests the connections that this kind's names need. An observer's connection is tested by
    /// [`Work::probe`](super::Work::probe) instead.
    async fn check_connections(&self, _: &Store) -> Vec<ConnectionCheck> {
        Vec::new()
    }

    /// Returns a task for the worker to run beside a lane that it holds. The worker asks in each of its rounds, unless
    /// the track's last task is still running.
    fn side_task(&self, _: &Arc<Engine>, _: &Assignment<'_>) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Does the work that belongs to no name, and so has no lease. Every worker runs it, until that worker stops.
    async fn run_without_lease(&self, _: &Engine, _: WorkerSignals) {}

    /// Makes up for commits that the database may have lost, in the transaction in which the worker recovers.
    /// `is_first` says that no other worker has recovered from this loss.
    async fn recover(&self, _: &mut Conn<'_>, _is_first: bool) -> Result<()> {
        Ok(())
    }

    /// Deletes what the feature no longer needs. A worker calls it once an hour, after it has pruned the log.
    async fn prune(&self, _: &Pruner<'_>) -> Result<()> {
        Ok(())
    }
}

/// Why a program has registered, which says how long the caller can wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RegisterReason {
    /// The program is starting, and can wait for a few seconds.
    Start,
    /// The `migrate` command waits for as long as it takes.
    Migrate,
    /// A heartbeat has found that the program's settings now take effect. It must not wait.
    Heartbeat,
}

/// The result of one try at reaching something outside Ensue, from
/// [`Builder::check_connections`](crate::Builder::check_connections).
#[derive(Debug)]
#[non_exhaustive]
pub struct ConnectionCheck {
    /// The kind of thing that needs the connection.
    pub kind: Kind,
    /// The name of the thing that needs the connection.
    pub name: String,
    /// Its version, if it is a reducer.
    pub version: Option<u32>,
    /// The reason why the connection does not work, or else any warnings about a connection that does.
    pub outcome: Result<Vec<String>>,
}
