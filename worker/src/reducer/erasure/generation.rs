//! One generation as an erasure sees it, and the fold of one of its keys.

use std::sync::Arc;

use ensue_model::Kind;

use crate::{
    Failure, RecordedEvent, Result,
    key::Key,
    reducer::{Index, ReducerCode},
    runtime::{
        Engine, Observer,
        registry::observers,
        tracks::{self, Track, TrackRole},
    },
};

pub(super) struct ErasedGeneration<'a> {
    pub(super) engine: &'a Engine,
    pub(super) sequence: String,
    pub(super) track: Track,
    /// This program's code for the generation, if it has that.
    pub(super) code: Option<Arc<Observer>>,
    /// Whether anything is built on the reducer, as a sink is.
    pub(super) has_dependents: bool,
    indexes: Vec<Index>,
}

/// A key's model so far, and the events that have been left out because the code fails on them.
#[derive(Default)]
pub(super) struct KeyFold {
    pub(super) model: Option<String>,
    pub(super) failures: Vec<(i64, Failure)>,
}

impl<'a> ErasedGeneration<'a> {
    /// Returns every generation of every reducer, except those that have been dropped.
    pub(super) async fn all(engine: &'a Engine) -> Result<Vec<Self>> {
        let conn = &mut engine.store.connect().await?;
        let (registered, mut all) = (observers::all(conn).await?, Vec::new());
        for track in tracks::all(conn).await?.into_iter().filter(|track| track.role != TrackRole::Dropped) {
            let mut declared = registered.iter().map(|one| &one.declared);
            let Some(reducer) = declared.find(|one| one.kind == Kind::Reducer && one.name == track.observer)
            else {
                continue;
            };
            let code = engine.program.code_for(&track);
            let own = code.as_deref().map_or(&[][..], |code| &ReducerCode::of(code).indexes);
            let indexes = Index::enforced(engine, &registered, &track.observer, own)?;
            let has_dependents =
                registered.iter().any(|one| one.declared.details.parent.as_ref() == Some(&reducer.name));
            all.push(Self {
                engine,
                sequence: reducer.sequence.clone(),
                track,
                code,
                has_dependents,
                indexes,
            });
        }
        Ok(all)
    }

    /// Whether the generation reads the event of this type at this position.
    pub(super) fn reads(&self, position: i64, event_type: &str) -> bool {
        let is_own = self.code.as_ref().is_some_and(|code| code.filter.matches(event_type));
        position > self.track.starts_after && (is_own || self.track.events.matches(event_type))
    }

    /// Returns the keys that the code gives to an event. Without the code, there are none.
    pub(super) fn keys(&self, event: &RecordedEvent) -> Result<Vec<Key>, Failure> {
        let Some(code) = &self.code else { return Ok(Vec::new()) };
        code.selector.select(event)?.map_or(Ok(Vec::new()), |event| ReducerCode::of(code).fold.keys(&event))
    }

    /// Folds a key's next stored events.
    pub(super) async fn fold(
        &self,
        key: &str,
        stored: Vec<RecordedEvent>,
        so_far: &mut KeyFold,
    ) -> Result<()> {
        let Some(code) = &self.code else { return Ok(()) };
        let mut events = Vec::with_capacity(stored.len());
        for event in stored {
            let position = event.position();
            match code.selector.select_owned(event) {
                Ok(event) => events.extend(event),
                Err(failure) => so_far.failures.push((position, failure)),
            }
        }
        let (fold, encoding) = (&ReducerCode::of(code).fold, self.engine.store.encoding());
        let (model, failures) =
            fold.fold_past_failures(&self.indexes, encoding, key, so_far.model.take(), &events).await?;
        so_far.model = model;
        so_far.failures.extend(failures);
        Ok(())
    }
}
