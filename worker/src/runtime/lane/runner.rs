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
    runtime::{
        BatchResult, LaneContext, Message, Observer, RunOutcome, Selected, history::recorder::LaneRecorder,
        lanes, queue::RowState, schedule::Verdict, stalls::StallWatch,
    },
};

/// What a lane's driver and its runners share.
pub(super) struct LaneShared {
    pub(super) observer: Arc<Observer>,
    pub(super) context: LaneContext,
    pub(super) state: Mutex<LaneState>,
    /// Wakes one waiting runner. If that runner leaves work that is ready, it wakes the next.
    pub(super) wake_runner: Notify,
    pub(super) wake_driver: Notify,
    pub(super) trouble: LaneTrouble,
    /// Reports the lane as stalled if its runs keep failing through no fault of an event.
    pub(super) run_errors: StallWatch,
    pub(super) wanted: Mutex<Arc<Wanted>>,
    pub(super) runs: LaneRecorder,
}

impl LaneShared {
    pub(super) fn wanted(&self) -> Arc<Wanted> {
        self.wanted.lock().clone()
    }

    /// Runs one batch after another, until the task is aborted or the lease is lost.
    pub(super) async fn run(self: Arc<Self>) {
        loop {
            let (batch, is_isolated) = self.next_batch().await;
            let began = Instant::now();
            let Some(result) = self.run_batch(&batch, is_isolated).await else { return };
            self.report(&batch, result, began);
            // Work that never awaits anything must still yield to other tasks.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Waits until a run may start. Returns its batch, and whether it must run alone because workers have been dying.
    async fn next_batch(&self) -> (Vec<Arc<Message>>, bool) {
        loop {
            let later = {
                let mut state = self.state.lock();
                match state.start_run(self.observer.batch, Instant::now()) {
                    Ok(batch) => {
                        if state.schedule.has_ready() {
                            self.wake_runner.notify_one();
                        }
                        return (batch, state.crashes.isolates());
                    }
                    Err(later) => later,
                }
            };
            match later {
                Some(later) => _ = tokio::time::timeout_at(later.into(), self.wake_runner.notified()).await,
                None => self.wake_runner.notified().await,
            }
        }
    }

    /// Runs a batch. Returns `None` if the lease is lost.
    ///
    /// After an error that is no fault of its events, the batch goes back to the schedule and is not retried here, so
    /// that the lane can still pause or leave.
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
                Some(batch.iter().map(|_| RunOutcome::NotRun).collect::<Vec<_>>().into())
            }
        }
    }

    /// Runs a batch up to its first event whose stored text is unreadable. Such an event fails once it is first in a
    /// batch.
    async fn run_readable(&self, batch: &[Arc<Message>]) -> Result<BatchResult> {
        let mut result = match batch.iter().take_while(|message| !message.event.meta.is_unreadable).count() {
            0 => {
                let failure = Failure::decode("it has bytes in the database that cannot be read as UTF-8");
                vec![RunOutcome::Failed(failure, Duration::ZERO)].into()
            }
            readable => self.run_work(&batch[..readable]).await?,
        };
        result.outcomes.resize_with(batch.len(), || RunOutcome::NotRun);
        Ok(result)
    }

    async fn run_work(&self, batch: &[Arc<Message>]) -> Result<BatchResult> {
        if batch.iter().all(|message| message.selected == Selected::Run) {
            self.observer.work.run(batch, &self.context).await
        } else {
            Box::pin(self.wanted().run(&self.observer, batch, &self.context)).await
        }
    }

    /// Runs an event with its position recorded in the lane's row, while no other lane of this process runs an
    /// isolated event. If the process dies, the next worker can then tell which event was running.
    async fn run_alone(&self, batch: &[Arc<Message>]) -> Result<BatchResult> {
        let position = batch.first().map(|message| message.position());
        if self.state.lock().crashes.take_culprit(position) {
            let failure =
                Failure::new(FailureClass::Crash, "the worker's process died each time this event ran");
            return Ok(vec![RunOutcome::Failed(failure.with(Reaction::GiveUp), Duration::ZERO)].into());
        }
        let _alone = self.context.engine.isolation.lock().await;
        self.record_running_alone(position).await?;
        let result = self.run_readable(batch).await;
        // A position that stays recorded does harm only after a second crash, so an error here is not worth another
        // run.
        let _ = self.record_running_alone(None).await;
        result
    }

    async fn record_running_alone(&self, position: Option<i64>) -> Result<()> {
        let mut transaction = self.context.engine.store.begin_under_lease(self.context.lease).await?;
        lanes::set_running_alone(&mut transaction, self.context.lease, position).await?;
        transaction.commit().await
    }

    /// Applies the retry policy to a run's outcomes, and records them in the lane's state.
    fn report(&self, batch: &[Arc<Message>], result: BatchResult, began: Instant) {
        let outcomes = batch.iter().zip(&result.outcomes);
        let verdicts: Vec<_> =
            outcomes.map(|(message, outcome)| retry::decide(&self.observer, message, outcome)).collect();
        for (message, verdict) in batch.iter().zip(&verdicts).filter(|(message, _)| message.attempts > 0) {
            if let Verdict::Unfinished { state: RowState::Retrying(_), attempt: Some(failed) } = verdict {
                let (errors, event) = (&self.context.engine.errors, message.event.meta.id());
                errors.report_repeated_failure(
                    &self.observer.name,
                    event,
                    message.attempts + 1,
                    &failed.message,
                );
            }
        }
        let (ended, is_done) = (Instant::now(), |outcome: &RunOutcome| {
            matches!(outcome, RunOutcome::Done | RunOutcome::Receipted)
        });
        if result.outcomes.iter().any(|outcome| is_done(outcome) || matches!(outcome, RunOutcome::Failed(..)))
        {
            let done = batch.iter().zip(&result.outcomes).filter(|(_, outcome)| is_done(outcome));
            self.runs.note_run(done.map(|(message, _)| message.position()), began, ended);
        }
        if self.state.lock().finish_run(batch, result, verdicts, began, ended) {
            self.wake_driver.notify_one();
        }
    }
}
