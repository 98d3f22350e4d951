//! A worker: it keeps a heartbeat, takes its share of the lanes, and runs them.

pub(crate) mod balance;
mod deletions;
mod poll;
pub(crate) mod pruner;
mod recovery;
mod side_tasks;
mod supervisor;
mod upkeep;
pub(crate) mod workers;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{OptionFuture, join, join_all};
use tokio::sync::watch;

use self::workers::Ability;
use super::{
    Engine, history,
    registry::presence::RunningWorker,
    signals::{Clock, IdleReports, WorkerSignals},
};

/// How long a stopping worker waits for its lanes' last checkpoints, after the drain timeout for their runs.
pub(crate) const LAST_CHECKPOINTS_TIMEOUT: Duration = Duration::from_secs(5);

/// Which tracks a worker runs.
pub(crate) enum Scope {
    /// The worker runs all that the program has the code for.
    Everything,
    /// The worker runs all that the program has the code for, in a test that waits until nothing is left to do. The
    /// lanes report to the test, and run on a fast clock.
    Test(watch::Sender<IdleReports>),
    /// The worker runs one track, for a caller who waits for it.
    Track(i64),
}

/// Works until `stop`, then lets running work finish and hands its lanes over.
pub(crate) async fn run(engine: Arc<Engine>, scope: Scope, stop: impl Future<Output = ()>) {
    let names = engine.entries.iter().map(|entry| &entry.declared);
    let everything = names
        .flat_map(|one| one.versions.iter().map(|version| Ability::Code(one.name.clone(), version.number)));
    let everything = everything.collect();
    let (prunes, is_for_one_track) = (matches!(scope, Scope::Everything), matches!(scope, Scope::Track(_)));
    let running_worker = matches!(scope, Scope::Everything).then(|| RunningWorker::begin(&engine));
    let (abilities, reports) = match scope {
        Scope::Everything => (everything, None),
        Scope::Test(reports) => (everything, Some(reports)),
        Scope::Track(track) => (vec![Ability::Track(track)], None),
    };

    let polls = poll::PollResults::default();
    let stopping = watch::Sender::new(None);
    let clock = if reports.is_some() { Clock::FAST } else { Clock::REAL };
    let unleased = async {
        let signals = || WorkerSignals { commits: polls.commits.subscribe(), clock };
        join_all(Vec::from_iter(
            engine.program.features().map(|feature| feature.run_without_lease(&engine, signals())),
        ))
        .await;
        std::future::pending().await
    };
    let supervisor = supervisor::Supervisor::new(engine.clone(), abilities, polls.clone(), reports);
    let work = async {
        OptionFuture::from(running_worker.as_ref().map(RunningWorker::announce)).await;
        supervisor.run(stopping.subscribe()).await;
        if let Err(error) = engine.runs.write(&engine.store, engine.store.clock.now()).await {
            tracing::debug!("could not record the times of the last runs: {error}");
        }
        if let Some(Err(error)) = OptionFuture::from(running_worker.map(RunningWorker::finish)).await {
            tracing::warn!("could not sign off: {error}");
        }
    };
    let deadline = async {
        stop.await;
        stopping.send_replace(Some(Instant::now() + engine.settings.drain_timeout));
        tokio::time::sleep(engine.settings.drain_timeout + LAST_CHECKPOINTS_TIMEOUT).await;
        tracing::warn!("could not hand every lane over in time; they will move when their leases run out");
    };
    tokio::select! {
        () = Box::pin(work) => {}
        () = Box::pin(poll::run(&engine, &polls)) => {}
        () = upkeep::run(&engine, polls.heads.subscribe()) => {}
        _ = join(history::deploys::note_start(&engine), pruner::run(&engine)), if prunes => {}
        () = unleased, if !is_for_one_track => {}
        () = deadline => {}
    }
}

/// Runs a worker for as long as `task` takes.
pub(crate) async fn run_during<T>(engine: &Arc<Engine>, scope: Scope, task: impl Future<Output = T>) -> T {
    let done = tokio_util::sync::CancellationToken::new();
    let task = async {
        let _done = done.drop_guard_ref();
        task.await
    };
    tokio::join!(task, run(engine.clone(), scope, done.cancelled())).0
}
