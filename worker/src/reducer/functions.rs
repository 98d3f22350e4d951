//! A fold that is made of Rust functions.

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::fold::{Fold, FoldInput, Folded};
use crate::{
    Failure, RecordedEvent, Result,
    key::{self, Key, KeyFn},
};

/// After so many, other tasks get the thread, so that a replay does not hold up live work.
const EVENTS_TO_A_TURN: usize = 100;

/// What a reducer's function takes as the current model: `Option<M>`, or `M` where that has a default.
pub trait CurrentModel<M> {
    #[doc(hidden)]
    fn from_stored(model: Option<M>) -> Self;
}

/// What a reducer's function returns: `M`, or `Option<M>` where `None` means no model, or either of them in a
/// `Result` with a [`Failure`].
pub trait NextModel<M> {
    #[doc(hidden)]
    fn into_stored(self) -> Result<Option<M>, Failure>;
}

type FoldStep<M> = Box<dyn Fn(&RecordedEvent, Option<M>) -> Result<Option<M>, Failure> + Send + Sync>;

pub(super) struct FoldFunction<M> {
    pub(super) event_type: &'static str,
    pub(super) key: Option<KeyFn>,
    pub(super) step: FoldStep<M>,
}

pub(super) struct Functions<M> {
    pub(super) routes: Vec<FoldFunction<M>>,
    pub(super) key: Option<KeyFn>,
}

impl<M: Serialize + DeserializeOwned> Functions<M> {
    fn route(&self, event: &RecordedEvent) -> Result<&FoldFunction<M>, Failure> {
        let event_type = event.meta.event_type();
        let route = self.routes.iter().find(|route| route.event_type == event_type);
        route.ok_or_else(|| {
            Failure::decode(format!("the reducer no longer has a function for `{event_type}`"))
        })
    }

    /// A function that fails has consumed the model. It is pure, so the events before it are folded again.
    fn fold_key(&self, item: &FoldInput<'_>) -> Folded {
        let (mut events, mut failure) = (item.events, None);
        while !events.is_empty() {
            let mut reached = 0;
            match Failure::catch(|| self.fold_all(item.model, events, &mut reached)) {
                Ok(model) => return Folded { model, applied: events.len(), failure },
                Err(cause) => (events, failure) = (&events[..reached], Some(cause)),
            }
        }
        Folded { failure, ..item.untouched() }
    }

    fn fold_all(
        &self,
        stored: Option<&str>,
        events: &[&RecordedEvent],
        reached: &mut usize,
    ) -> Result<Option<String>, Failure> {
        let mut model = stored.map(serde_json::from_str).transpose().map_err(|error| {
            Failure::decode(format!(
                "the stored model does not fit this code ({error}); raise its version, and replay"
            ))
        })?;
        for (index, event) in events.iter().enumerate() {
            *reached = index;
            model = (self.route(event)?.step)(event, model)?;
        }
        let json = model.as_ref().map(to_json).transpose();
        json.map_err(|error| Failure::permanent(format!("the model cannot be stored as JSON: {error}")))
    }
}

impl<M: Serialize + DeserializeOwned> Fold for Functions<M> {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        match self.route(event)?.key.as_ref().or(self.key.as_ref()) {
            Some(key) => key(event),
            None => Ok(key::of_stream(event)),
        }
    }

    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>> {
        Box::pin(async move {
            let (mut folded, mut unbroken) = (Vec::with_capacity(items.len()), 0);
            for item in items {
                folded.push(self.fold_key(item));
                unbroken += item.events.len();
                if unbroken >= EVENTS_TO_A_TURN {
                    unbroken = 0;
                    tokio::task::yield_now().await;
                }
            }
            Ok(folded)
        })
    }
}

fn to_json<M: Serialize + DeserializeOwned>(model: &M) -> serde_json::Result<String> {
    let json = serde_json::to_string(model)?;
    // That is how an infinite number is written, and then the next event could not read the model.
    if json.contains("null") {
        serde_json::from_str::<M>(&json)?;
    }
    Ok(json)
}

impl<M> CurrentModel<M> for Option<M> {
    fn from_stored(model: Option<M>) -> Self {
        model
    }
}

impl<M: Default> CurrentModel<M> for M {
    fn from_stored(model: Option<M>) -> Self {
        model.unwrap_or_default()
    }
}

impl<M> NextModel<M> for M {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        Ok(Some(self))
    }
}

impl<M> NextModel<M> for Option<M> {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        Ok(self)
    }
}

impl<M> NextModel<M> for Result<M, Failure> {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        self.map(Some)
    }
}

impl<M> NextModel<M> for Result<Option<M>, Failure> {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        self
    }
}
