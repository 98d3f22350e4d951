use std::{future::pending, time::Duration};

use ensue_model::{Generation, GenerationState};
use futures_util::{FutureExt, future::BoxFuture};

use super::{Operator, generations::cold};
use crate::{
    Error, Result,
    store::tracks::Track,
    worker::{self, Scope},
};

/// A wait for a cold generation, which happens when it is awaited. It gives the generation as it then stands.
#[must_use = "nothing happens until this is awaited"]
pub struct FinishReplay<'a> {
    operator: &'a Operator,
    reducer: String,
    swap_with_consent: Option<bool>,
    on_progress: Box<dyn FnMut(&Generation) + Send + 'a>,
    stop: BoxFuture<'a, ()>,
}

impl<'a> FinishReplay<'a> {
    pub(super) fn new(operator: &'a Operator, reducer: String) -> Self {
        Self {
            operator,
            reducer,
            swap_with_consent: None,
            on_progress: Box::new(|_| {}),
            stop: pending().boxed(),
        }
    }

    /// Swaps the generation in when it has caught up, as [`Operator::swap`] does.
    pub fn then_swap(self, consent: bool) -> Self {
        Self { swap_with_consent: Some(consent), ..self }
    }

    /// Calls this now and then while it waits.
    pub fn on_progress(self, report: impl FnMut(&Generation) + Send + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    /// Returns early when `stop` does. The replay stays, to go on from its checkpoint.
    pub fn until(self, stop: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { stop: stop.boxed(), ..self }
    }

    async fn run(self) -> Result<Generation> {
        let engine = &self.operator.engine;
        let track = cold(&mut engine.store.connect().await?, &self.reducer).await?;
        match engine.program.observer(&self.reducer, track.version) {
            Some(_) => worker::beside(engine, Scope::Track(track.id), self.watch(&track, true)).await,
            None => self.watch(&track, false).await,
        }
    }

    async fn watch(mut self, track: &Track, has_code: bool) -> Result<Generation> {
        let waiting =
            |why| Err(Error::Refused(format!("the replay of `{}` is waiting: {why}", track.observer)));
        loop {
            let (generation, paused) = self.operator.generation(track).await?;
            (self.on_progress)(&generation);
            if generation.caught_up {
                let (GenerationState::Cold, Some(consent)) = (generation.state, self.swap_with_consent)
                else {
                    return Ok(generation);
                };
                self.operator.swap(&self.reducer, consent).await?;
                return Ok(self.operator.generation(track).await?.0);
            }
            if paused {
                return waiting("the reducer is paused; resume it");
            }
            if !has_code && !generation.served {
                return waiting("no worker has that version; start one");
            }
            if tokio::time::timeout(Duration::from_millis(100), &mut self.stop).await.is_ok() {
                return Ok(generation);
            }
        }
    }
}

impl<'a> IntoFuture for FinishReplay<'a> {
    type Output = Result<Generation>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}
