//! Runs backfills in tasks of their own, and stops those tasks when the process stops.

use tokio::sync::oneshot;

use super::Backfill;
use crate::{Error, Operator, Result};

impl Backfill<'_> {
    /// Runs the backfill in a task of its own, until it ends, the process's worker stops or
    /// [`Operator::stop_backfills`] is called. Returns how many events the backfill covers, once it is under way. The
    /// status shows its progress, so `on_progress` and `until` are unused.
    pub async fn spawn(self) -> Result<u64> {
        let Self { handler, range, consent, .. } = self;
        let (operator, (report_total, begun)) = (self.operator.clone(), oneshot::channel());
        let mut stop_signal = operator.engine.background.stop_signal();
        let running = tokio::spawn(async move {
            let mut report_total = Some(report_total);
            let outcome = Backfill { range, consent, ..operator.backfill(&handler) }
                .on_progress(|progress| _ = report_total.take().map(|sender| sender.send(progress.total)))
                .until(async { _ = stop_signal.changed().await })
                .await;
            if let (Err(error), None) = (&outcome, &report_total) {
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
        self.engine.background.stop().await;
    }
}
