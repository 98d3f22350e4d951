//! Delivers alerts from a process that has no worker, since the alert that no worker is alive would otherwise wait for one.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::watcher::receivers;
use crate::{
    Error,
    runtime::{
        Engine,
        operator::find_in,
        worker::{self, Scope, workers},
    },
};

/// How often a process that has no worker looks whether the receivers of alerts have one.
const WORKER_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Runs each receiver for as long as no worker does, until `stop`. It runs as a foreground backfill does, and so does not
/// count as a worker.
pub(crate) async fn deliver_without_worker(engine: &Arc<Engine>, stop: &CancellationToken) {
    let serve = async |name: &str| {
        while let Some(track) = stop.run_until_cancelled(until_served_is(false, engine, name)).await {
            let end = stop.run_until_cancelled(until_served_is(true, engine, name));
            worker::run(engine.clone(), Scope::Track(track), async { _ = end.await }).await;
        }
    };
    join_all(Vec::from_iter(receivers(engine).into_iter().map(|(receiver, _)| serve(&receiver.name)))).await;
}

/// Waits until a live worker has a receiver, or until none has. Returns the receiver's track.
async fn until_served_is(wanted: bool, engine: &Engine, name: &str) -> i64 {
    loop {
        sleep(WORKER_CHECK_INTERVAL).await;
        let look = async {
            let track = find_in(&engine.registered().await?, name, None)?.live_track;
            let alive = workers::alive(&mut engine.store.connect().await?).await?;
            Ok::<_, Error>((alive.iter().any(|worker| worker.has(name)) == wanted).then_some(track))
        };
        match look.await {
            Ok(Some(track)) => return track,
            Ok(None) => {}
            Err(error) => engine.errors.report(name, &error),
        }
    }
}
