//! Backfills that run in tasks of their own, and their end when the process stops.

use std::time::Duration;

use tokio::sync::{oneshot, watch};

use super::Backfill;
use crate::{Error, Operator, Result};

/// Each task holds a receiver until it has ended, and stops when that changes.
#[derive(Default)]
pub(crate) struct Spawned(watch::Sender<()>);

impl Spawned {
    pub(crate) async fn stop(&self) {
        // One may be spawned meanwhile, so the order is given again and again.
        while self.0.send(()).is_ok() {
            let _ = tokio::time::timeout(Duration::from_millis(100), self.0.closed()).await;
        }
    }
}

impl Backfill<'_> {
    /// Runs it in a task of its own, until it ends, the process's worker stops or [`Operator::stop_backfills`] is called.
    /// Returns how many events it covers, once it is under way. The status shows its progress, so `on_progress` and
    /// `until` are unused.
    pub async fn spawn(self) -> Result<u64> {
        let Self { handler, range, consent, .. } = self;
        let (operator, (tell, begun)) = (self.operator.clone(), oneshot::channel());
        let mut order = operator.engine.spawned_backfills.0.subscribe();
        let running = tokio::spawn(async move {
            let mut tell = Some(tell);
            let outcome = Backfill { range, consent, ..operator.backfill(&handler) }
                .on_progress(|progress| _ = tell.take().map(|tell| tell.send(progress.total)))
                .until(async { _ = order.changed().await })
                .await;
            if let (Err(error), None) = (&outcome, &tell) {
                tracing::warn!(observer = handler, "a backfill has stopped: {error}");
            }
            outcome
        });
        match begun.await {
            Ok(total) => Ok(total),
            Err(_) => Ok(running
                .await
                .map_err(|error| Error::Unavailable(format!("the backfill ended early: {error}")))??
                .total),
        }
    }
}

impl Operator {
    /// Interrupts the backfills that this process has [spawned](Backfill::spawn), and waits for their running events to
    /// end. A worker does so when it stops, so call this only where the dashboard is served without one.
    pub async fn stop_backfills(&self) {
        self.engine.spawned_backfills.stop().await;
    }
}
