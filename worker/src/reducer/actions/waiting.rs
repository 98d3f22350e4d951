//! Waits in the foreground for a generation to catch up, and runs its lane if only this process has the code.

use std::{future::pending, time::Duration};

use ensue_model::{Generation, GenerationState};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{
    Error, Operator, Result,
    runtime::{
        operator::confirmation::Consent,
        tracks::Track,
        worker::{self, Scope, workers},
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Waiting<'a> {
    pub(super) operator: &'a Operator,
    pub(super) reducer: String,
    pub(super) on_progress: Box<dyn FnMut(&Generation) + Send + 'a>,
    pub(super) stop: BoxFuture<'a, ()>,
}

/// Defines the setters that `FinishReplay` and `Rollback` share, for a builder with a `waiting` field.
macro_rules! waiting_setters {
    () => {
        /// Calls `report` with the generation's status at intervals during the wait.
        pub fn on_progress(mut self, report: impl FnMut(&Generation) + Send + 'a) -> Self {
            self.waiting.on_progress = Box::new(report);
            self
        }

        /// Ends the wait early when `stop` completes. Workers go on from the checkpoint.
        pub fn until(mut self, stop: impl Future<Output = ()> + Send + 'a) -> Self {
            self.waiting.stop = stop.boxed();
            self
        }
    };
}

pub(super) use waiting_setters;

impl<'a> Waiting<'a> {
    pub(super) fn new(operator: &'a Operator, reducer: String) -> Self {
        Self { operator, reducer, on_progress: Box::new(|_| {}), stop: pending().boxed() }
    }

    /// Waits until the generation has caught up, and then makes it hot if `swap_with_consent` is given. It fails if the
    /// generation cannot catch up.
    pub(super) async fn until_caught_up(
        self,
        track: &Track,
        swap_with_consent: Option<Consent>,
    ) -> Result<Generation> {
        self.operator.run_lane_during(track, self.watch(track, swap_with_consent)).await
    }

    async fn watch(mut self, track: &Track, swap_with_consent: Option<Consent>) -> Result<Generation> {
        let operator = self.operator;
        loop {
            let (generation, reducer_paused) = operator.generation(track).await?;
            (self.on_progress)(&generation);
            let obstacle = match (&generation, &swap_with_consent) {
                (Generation { state: GenerationState::Hot, .. }, _)
                | (Generation { caught_up: true, .. }, None) => {
                    return Ok(generation);
                }
                (Generation { state: GenerationState::Retired, swapping: false, .. }, _) => {
                    Some("its rollback was cancelled")
                }
                (Generation { caught_up: true, .. }, Some(consent)) => {
                    operator.promote(track, Some(consent)).await?;
                    return Ok(operator.generation(track).await?.0);
                }
                _ if reducer_paused => Some("the reducer is paused; resume it"),
                (Generation { paused: true, .. }, _) => Some("the replay is paused; resume it"),
                (Generation { served: false, .. }, _) if !operator.has_code(track) => {
                    Some("no worker has that version; start one")
                }
                _ => None,
            };
            if let Some(why) = obstacle {
                let (number, reducer) = (track.generation, &self.reducer);
                return Err(Error::Refused(format!(
                    "generation {number} of `{reducer}` cannot catch up: {why}"
                )));
            }
            if tokio::time::timeout(POLL_INTERVAL, &mut self.stop).await.is_ok() {
                return Ok(generation);
            }
        }
    }
}

impl Operator {
    pub(in crate::reducer) fn has_code(&self, track: &Track) -> bool {
        self.engine.program.code_for(track).is_some()
    }

    /// Awaits a task. If this process has the generation's code, it also runs the generation's lane meanwhile, from the
    /// moment that no live worker can.
    pub(super) async fn run_lane_during<T>(
        &self,
        track: &Track,
        task: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !self.has_code(track) {
            return task.await;
        }
        let unserved = async {
            loop {
                let workers = workers::alive(&mut self.engine.store.connect().await?).await?;
                if !workers.iter().any(|worker| worker.can_run(track)) {
                    return Ok::<_, Error>(());
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let mut task = std::pin::pin!(task);
        tokio::select! {
            outcome = &mut task => return outcome,
            unserved = unserved => unserved?,
        }
        worker::run_during(&self.engine, Scope::Track(track.id), task).await
    }
}
