//! Waits in the foreground for a generation to catch up, and lends a hand if this process has the code.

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

const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Waiting<'a> {
    pub(super) operator: &'a Operator,
    pub(super) reducer: String,
    pub(super) on_progress: Box<dyn FnMut(&Generation) + Send + 'a>,
    pub(super) stop: BoxFuture<'a, ()>,
}

/// The setters for a builder with a `waiting` field.
macro_rules! waiting_setters {
    () => {
        /// Calls this now and then while it waits.
        pub fn on_progress(mut self, report: impl FnMut(&Generation) + Send + 'a) -> Self {
            self.waiting.on_progress = Box::new(report);
            self
        }

        /// Returns early when `stop` does. Workers go on from the checkpoint.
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

    pub(super) async fn until_caught_up(
        self,
        track: &Track,
        swap_with_consent: Option<Consent>,
    ) -> Result<Generation> {
        self.operator.feeding(track, self.watch(track, swap_with_consent)).await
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
            if tokio::time::timeout(LOOK_EVERY, &mut self.stop).await.is_ok() {
                return Ok(generation);
            }
        }
    }
}

impl Operator {
    pub(in crate::reducer) fn has_code(&self, track: &Track) -> bool {
        self.engine.program.code_for(track).is_some()
    }

    /// Runs a task. Meanwhile this process feeds the generation, if it can and no worker does.
    pub(super) async fn feeding<T>(&self, track: &Track, task: impl Future<Output = Result<T>>) -> Result<T> {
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
        worker::beside(&self.engine, Scope::Track(track.id), task).await
    }
}
