//! A fold that is made of Rust functions.

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::fold::{self, Fold, FoldInput, Folded};
use crate::{
    Failure, RecordedEvent, Result,
    key::{self, Key, KeyFn},
};

/// What a reducer's function takes as the current model: `Option<M>`, or `M` where that has a default.
#[diagnostic::on_unimplemented(
    message = "a reducer of `{M}` cannot take `{Self}` as its current model",
    note = "take `Option<{M}>`, or take the model by value and derive `Default` for it"
)]
pub trait CurrentModel<M> {
    #[doc(hidden)]
    fn from_stored(model: Option<M>) -> Self;
}

/// What a reducer's function returns: `M`, or `Option<M>` where `None` means no model, or either of them in a
/// `Result` with a [`Failure`].
#[diagnostic::on_unimplemented(
    message = "a reducer of `{M}` cannot return `{Self}` as its next model",
    note = "return `{M}` or `Option<{M}>`, or either in a `Result` with a `Failure`; the function cannot be async"
)]
pub trait NextModel<M> {
    #[doc(hidden)]
    fn into_stored(self) -> Result<Option<M>, Failure>;
}

type FoldStep<M> = Box<dyn Fn(&RecordedEvent, Option<M>) -> Result<Option<M>, Failure> + Send + Sync>;

/// The user's function for the event types of one struct or enum.
pub(super) struct FoldFunction<M> {
    pub(super) types: &'static [&'static str],
    pub(super) key: Option<KeyFn>,
    pub(super) step: FoldStep<M>,
}

/// The [`Fold`] of a reducer that is written in Rust.
pub(super) struct Functions<M> {
    pub(super) functions: Vec<FoldFunction<M>>,
    pub(super) key: Option<KeyFn>,
}

impl<M: Serialize + DeserializeOwned> Functions<M> {
    fn function_for(&self, event: &RecordedEvent) -> Result<&FoldFunction<M>, Failure> {
        let event_type = event.meta.event_type();
        let function = self.functions.iter().find(|function| function.types.contains(&event_type));
        function.ok_or_else(|| {
            Failure::decode(format!("the reducer no longer has a function for `{event_type}`"))
        })
    }

    /// Folds the events into the stored model, and returns the new model's JSON. After a failure, `reached` is the
    /// index of the event at fault.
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
            model = (self.function_for(event)?.step)(event, model)?;
        }
        let json = model.as_ref().map(to_json).transpose();
        json.map_err(|error| Failure::permanent(format!("the model cannot be stored as JSON: {error}")))
    }
}

impl<M: Serialize + DeserializeOwned> Fold for Functions<M> {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        match self.function_for(event)?.key.as_ref().or(self.key.as_ref()) {
            Some(key) => key(event),
            None => Ok(key::of_stream(event)),
        }
    }

    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>> {
        Box::pin(fold::in_process(items, |item, events, reached| self.fold_all(item.model, events, reached)))
    }
}

fn to_json<M: Serialize + DeserializeOwned>(model: &M) -> serde_json::Result<String> {
    let json = serde_json::to_string(model)?;
    // An infinite number is written as `null`, and the next event could then not read the model. So JSON that may hold
    // such a number is read back now.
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
