//! The tasks that take batches from a lane's schedule and run them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::FailureClass;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{LaneTrouble, retry, state::LaneState, wanted::Wanted};
use crate::{
    Error, Failure, Result,
    error::failure::Reaction,
    runtime::{BatchResult, LaneContext, Message, Observer, Outcome, lanes, stalls::StallWatch},
};

/// What a lane and its runners share.
pub(super) struct LaneShared {
    pub(super) observer: Arc<Observer>,
    pub(super) context: LaneContext,
    pub(super) state: Mutex<LaneState>,
    pub(super) work_ready: Notify,
    pub(super) news_ready: Notify,
    pub(super) trouble: LaneTrouble,
    /// Follows the runs that fail through no fault of an event.
    pub(super) run_errors: StallWatch,
    pub(super) wanted: Mutex<Arc<Wanted>>,
}

impl LaneShared {
    pub(super) fn wanted(&self) -> Arc<Wanted> {
        self.wanted.lock().clone()
    }

    /// One runner's whole life. It ends only when it is aborted, or the lease is lost.
    pub(super) async fn run(self: Arc<Self>) {
        loop {
            let (batch, is_isolated) = self.next_batch().await;
            let began = Instant::now();
            let Some(result) = self.run_batch(&batch, is_isolated).await else { return };
            self.report(&batch, result, began);
            // Work that never waits must still let other tasks in.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn next_batch(&self) -> (Vec<Arc<Message>>, bool) {
        loop {
            let later = {
                let mut state = self.state.lock();
                match state.start_run(self.observer.batch, Instant::now()) {
                    Ok(batch) => {
                        if state.schedule.has_ready() {
                            self.work_ready.notify_one();
                        }
                        return (batch, state.crashes.isolates());
                    }
                    Err(later) => later,
                }
            };
            match later {
                Some(later) => _ = tokio::time::timeout_at(later.into(), self.work_ready.notified()).await,
                None => self.work_ready.notified().await,
            }
        }
    }

    /// A batch that cannot be run now goes back to the schedule, so that the lane can still pause or leave.
    async fn run_batch(&self, batch: &[Arc<Message>], is_isolated: bool) -> Option<BatchResult> {
        let result =
            if is_isolated { Box::pin(self.run_alone(batch)).await } else { self.run_readable(batch).await };
        self.run_errors.note(result.as_ref().err());
        if self.observer.policy.shows_run_errors {
            self.trouble.note(&self.context, result.as_ref().err()).await;
        }
        match result {
            Ok(result) => Some(result),
            Err(Error::LeaseLost) => None,
            Err(_) => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Some(batch.iter().map(|_| Outcome::Behind).collect::<Vec<_>>().into())
            }
        }
    }

    /// Runs a batch up to its first event whose text is not as it was published. That one fails when it is first.
    async fn run_readable(&self, batch: &[Arc<Message>]) -> Result<BatchResult> {
        let mut result = match batch.iter().take_while(|message| !message.event.meta.is_unreadable).count() {
            0 => {
                let failure = Failure::decode("it has bytes in the database that cannot be read as UTF-8");
                vec![Outcome::Failed(failure, Duration::ZERO)].into()
            }
            readable => self.run_work(&batch[..readable]).await?,
        };
        result.outcomes.resize_with(batch.len(), || Outcome::Behind);
        Ok(result)
    }

    async fn run_work(&self, batch: &[Arc<Message>]) -> Result<BatchResult> {
        if batch.iter().all(|message| self.observer.has_code_for(&message.event)) {
            self.observer.work.run(batch, &self.context).await
        } else {
            Box::pin(self.wanted().run(&self.observer, batch, &self.context)).await
        }
    }

    /// Runs an event with its position on record and no other suspect running, so that a crash points to it.
    async fn run_alone(&self, batch: &[Arc<Message>]) -> Result<BatchResult> {
        let position = batch.first().map(|message| message.position());
        if self.state.lock().crashes.take_culprit(position) {
            let failure =
                Failure::new(FailureClass::Crash, "the worker's process died each time this event ran");
            return Ok(vec![Outcome::Failed(failure.with(Reaction::GiveUp), Duration::ZERO)].into());
        }
        let _alone = self.context.engine.isolation.lock().await;
        self.record_running_alone(position).await?;
        let result = self.run_readable(batch).await;
        // A name left on record needs a second crash to do harm, so it is not worth running the event again.
        let _ = self.record_running_alone(None).await;
        result
    }

    async fn record_running_alone(&self, position: Option<i64>) -> Result<()> {
        let mut transaction = self.context.engine.store.begin_under_lease(self.context.lease).await?;
        lanes::set_running_alone(&mut transaction, self.context.lease, position).await?;
        transaction.commit().await
    }

    fn report(&self, batch: &[Arc<Message>], result: BatchResult, began: Instant) {
        let outcomes = batch.iter().zip(&result.outcomes);
        let verdicts =
            outcomes.map(|(message, outcome)| retry::decide(&self.observer, message, outcome)).collect();
        if self.state.lock().finish_run(batch, result, verdicts, began, Instant::now()) {
            self.news_ready.notify_one();
        }
    }
}
