//! Tells the receivers that this process has lost its database. Such an alert cannot be stored, so it is sent directly,
//! and each process sends its own.

use std::{
    process,
    time::{Duration, Instant},
};

use chrono::Utc;
use ensue_model::{Concern, ConcernCause, Urgency};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::{
    events,
    queries::{self, AlertRow, StoredSettings},
};
use crate::{
    Error, RecordedEvent, Result,
    destination::Delivery,
    error::failure::Reaction,
    runtime::{Engine, Observer},
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Whether this process can write to its database, and what the receivers have been told of that.
pub(super) struct DatabaseWatch {
    /// A queue for each receiver, so that one which is down does not keep the others waiting.
    receivers: Vec<UnboundedSender<RecordedEvent>>,
    failing_since: Option<Instant>,
    working_since: Option<Instant>,
    raised: Option<AlertRow>,
}

impl DatabaseWatch {
    pub(super) fn new(receivers: Vec<UnboundedSender<RecordedEvent>>) -> Self {
        Self { receivers, failing_since: None, working_since: None, raised: None }
    }

    /// Notes that a write which began at this time has failed. `settings` are the last that could be read.
    pub(super) fn note_failure(
        &mut self,
        engine: &Engine,
        settings: &StoredSettings,
        began: Instant,
        error: &Error,
    ) -> Result<()> {
        self.working_since = None;
        let (lasted, thresholds) =
            (self.failing_since.get_or_insert(began).elapsed(), settings.thresholds.usual);
        if self.raised.is_some()
            || !thresholds.is_enabled()
            || lasted < thresholds.time_to_raise(ConcernCause::DatabaseLost)
        {
            return Ok(());
        }
        let host = gethostname::gethostname();
        let text =
            format!("Process {} on {} cannot write to its database: {error}", process::id(), host.display());
        let (concern, now) =
            (Concern::of_program(ConcernCause::DatabaseLost, Urgency::Stopped, &text), Utc::now());
        let row =
            AlertRow { raised_at: Some(now), ..AlertRow::new(concern.id.clone(), concern, now - lasted) };
        self.report(engine, settings, &row)?;
        self.raised = Some(row);
        Ok(())
    }

    /// Notes that a write has worked. Once the alert is resolved, it is added to the past ones, with no events.
    pub(super) async fn note_success(&mut self, engine: &Engine, settings: &StoredSettings) -> Result<()> {
        self.failing_since = None;
        let has_lasted = self.working_since.get_or_insert_with(Instant::now).elapsed()
            >= settings.thresholds.usual.time_to_resolve();
        let Some(raised) = self.raised.take_if(|_| has_lasted) else { return Ok(()) };
        let mut row = AlertRow { resolved_at: Some(Utc::now()), ..raised };
        self.report(engine, settings, &row)?;
        let mut conn = engine.store.connect_to_write().await?;
        queries::put(&mut conn, &mut row).await?;
        conn.commit().await
    }

    fn report(&self, engine: &Engine, settings: &StoredSettings, row: &AlertRow) -> Result<()> {
        events::log(row);
        let event = events::draft(engine, row, settings.dashboard_url.as_deref())?.event;
        // A queue is closed only when the watcher stops.
        self.receivers.iter().for_each(|receiver| drop(receiver.send(event.clone())));
        Ok(())
    }
}

/// Sends a queue's events to one receiver, in order. Each is tried until it is accepted, or is refused for good.
pub(super) async fn deliver(
    engine: &Engine,
    receiver: &Observer,
    delivery: &Delivery,
    mut queue: UnboundedReceiver<RecordedEvent>,
) {
    while let Some(event) = queue.recv().await {
        while !receiver.selector.rules_out(&event)
            && let Err(failure) = delivery.send_directly(&event).await
        {
            if matches!(failure.reaction, Reaction::GiveUp | Reaction::Pause) {
                tracing::error!(
                    "{}: an alert about the database was not delivered: {failure}",
                    receiver.name
                );
                break;
            }
            engine.errors.report(&receiver.name, &failure);
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}
