//! A worker: it keeps a heartbeat, takes its share of the lanes, and runs them.

mod balance;
mod promotions;
mod pruner;
mod pulse;
mod recovery;
mod signals;
mod supervisor;
mod upkeep;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::OptionFuture;
pub(crate) use signals::{Leave, Orders, Signals};
use tokio::sync::watch;

use crate::{
    engine::{Engine, presence::Working},
    store::workers::Ability,
};

/// Time for the last checkpoints, once the runs have had theirs.
pub(crate) const LAST_WRITES: Duration = Duration::from_secs(5);

/// What a worker is for.
pub(crate) enum Scope {
    /// All that the program has the code for.
    Everything,
    /// The same, in a test that waits for it: cursors are kept exact, and pollers' passes are reported.
    Test(watch::Sender<Vec<i64>>),
    /// One track, in the foreground.
    Track(i64),
}

/// Works until `stop`, then lets running work finish and hands its lanes over.
pub(crate) async fn run(engine: Arc<Engine>, scope: Scope, stop: impl Future<Output = ()>) {
    let program = &engine.program;
    let observers =
        program.observers.iter().map(|observer| Ability::Code(observer.name.clone(), observer.version));
    let pollers = program.pollers.iter().map(|poller| &poller.settings.name);
    let others = pollers.chain(program.mirrors.iter().map(|mirror| &mirror.name));
    let everything = observers.chain(others.map(|name| Ability::Code(name.clone(), 1))).collect();
    let prunes = matches!(scope, Scope::Everything);
    let working = matches!(scope, Scope::Everything).then(|| Working::begin(&engine));
    let (abilities, polled) = match scope {
        Scope::Everything => (everything, None),
        Scope::Test(polled) => (everything, Some(polled)),
        Scope::Track(track) => (vec![Ability::Track(track)], None),
    };

    let polls = pulse::Polls::default();
    let stopping = watch::Sender::new(None);
    let supervisor = supervisor::Supervisor::new(engine.clone(), abilities, polls.clone(), polled);
    let work = async {
        OptionFuture::from(working.as_ref().map(Working::announce)).await;
        supervisor.run(stopping.subscribe()).await;
        if let Some(Err(error)) = OptionFuture::from(working.map(Working::finish)).await {
            tracing::warn!("could not sign off: {error}");
        }
    };
    let deadline = async {
        stop.await;
        stopping.send_replace(Some(Instant::now() + engine.settings.drain_timeout));
        tokio::time::sleep(engine.settings.drain_timeout + LAST_WRITES).await;
        tracing::warn!("could not hand every lane over in time; they will move when their leases run out");
    };
    tokio::select! {
        () = Box::pin(work) => {}
        () = Box::pin(pulse::keep(&engine, &polls)) => {}
        () = upkeep::keep(&engine, polls.pulse.subscribe()) => {}
        () = pruner::keep(&engine), if prunes => {}
        () = deadline => {}
    }
}

/// Runs a worker for as long as `task` takes.
pub(crate) async fn beside<T>(engine: &Arc<Engine>, scope: Scope, task: impl Future<Output = T>) -> T {
    let done = tokio_util::sync::CancellationToken::new();
    let task = async {
        let _done = done.drop_guard_ref();
        task.await
    };
    tokio::join!(task, run(engine.clone(), scope, done.cancelled())).0
}
