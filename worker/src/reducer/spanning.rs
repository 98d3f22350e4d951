//! The work of a reducer whose events can each change several models, such as both accounts of a transfer.
//!
//! The lane orders by one key for each event, so these events have none. They are folded in the order of the log, since
//! the lane has one runner, and each batch is cut so that it finishes only its first events. An event changes all of
//! its models or none. A failed event holds nothing up, so its retry is folded in its place, from the log.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    Index, ReducerCode, Refold,
    fold::{Fold, FoldInput},
    queries::models::{self, Collection, ModelWrites},
};
use crate::{
    Failure, RecordedEvent, Result,
    db::{Encoding, PAGE_BYTES},
    key::Key,
    runtime::{BatchResult, LaneContext, Message, RunOutcome},
};

/// Each key's model, if it has one, with the position of the last event that was folded into it.
pub(super) type ModelsByKey = BTreeMap<Key, (Option<String>, i64)>;

/// An event with its keys.
pub(super) type KeyedEvent<'a> = (&'a RecordedEvent, Vec<Key>);

impl dyn Fold {
    /// Folds events into the models, in order. Returns the failures, each with its event's index.
    ///
    /// Keys are folded apart from each other, so a failure under one key does not stop the same event under another. A
    /// part with a failure is therefore thrown away and halved, until the event at fault stands alone.
    pub(super) async fn fold_all_or_none(
        &self,
        indexes: &[Index],
        encoding: &Encoding,
        events: &[KeyedEvent<'_>],
        models: &mut ModelsByKey,
    ) -> Result<Vec<(usize, Failure)>> {
        let (mut parts, mut failures) = (Vec::from_iter(Some(0..events.len())), Vec::new());
        while let Some(part) = parts.pop() {
            let mut by_key = BTreeMap::<&Key, Vec<&RecordedEvent>>::new();
            for (event, keys) in &events[part.clone()] {
                keys.iter().for_each(|key| by_key.entry(key).or_default().push(event));
            }
            let items = Vec::from_iter(by_key.iter().map(|(key, events)| FoldInput {
                key,
                model: models.get(*key).and_then(|(model, _)| model.as_deref()),
                events,
            }));
            let mut folded = self.fold_and_check(indexes, encoding, &items).await?;
            match folded.iter_mut().find_map(|folded| folded.failure.take()) {
                Some(failure) if part.len() == 1 => failures.push((part.start, failure)),
                Some(_) => parts
                    .extend([part.start + part.len() / 2..part.end, part.start..part.start + part.len() / 2]),
                None => models.extend(by_key.into_iter().zip(folded).map(|((key, events), folded)| {
                    (key.clone(), (folded.model, events.last().map_or(0, |last| last.position())))
                })),
            }
        }
        Ok(failures)
    }
}

impl ReducerCode {
    pub(super) async fn run_spanning(
        &self,
        batch: &[Arc<Message>],
        context: &LaneContext,
    ) -> Result<BatchResult> {
        let LaneContext { engine, track, .. } = context;
        let is_late = batch.first().is_some_and(|first| first.is_resumed);
        let mut outcomes: Vec<_> = batch.iter().map(|_| RunOutcome::NotRun).collect();
        let mut events = Vec::new();
        for (message, outcome) in
            batch.iter().take_while(|next| next.is_resumed == is_late).zip(&mut outcomes)
        {
            let keys = self.storable_keys(&message.event, engine.store.encoding());
            *outcome =
                if keys.as_ref().is_ok_and(Vec::is_empty) { RunOutcome::Skipped } else { RunOutcome::Done };
            let keys = keys.map_err(|failure| *outcome = RunOutcome::Failed(failure, Duration::ZERO));
            events.push((&message.event, keys.unwrap_or_default()));
        }

        let collection = Collection::of(track);
        let mut models = load_for_first(context, &collection, &mut events).await?;
        let existing: BTreeSet<_> =
            models.iter().filter(|(_, (model, _))| model.is_some()).map(|(key, _)| key.clone()).collect();
        let indexes = Index::enforced(engine, &engine.registered().await?, &track.observer, &self.indexes)?;
        let failures = if is_late {
            let sequence = batch[0].event.meta.sequence();
            let refold = Refold { engine, sequence, track, observer: &*context.code()?, indexes: &indexes };
            fold_late(&refold, &mut events, &mut models).await?
        } else {
            self.fold.fold_all_or_none(&indexes, engine.store.encoding(), &events, &mut models).await?
        };
        outcomes[events.len()..].fill_with(|| RunOutcome::NotRun);
        for (index, failure) in failures {
            outcomes[index] = RunOutcome::Failed(failure, Duration::ZERO);
        }

        let mut writes = ModelWrites::new(collection);
        writes.positions = Vec::from_iter(positions_by_key(&events));
        for (key, (model, position)) in models.into_iter().filter(|(_, (_, position))| *position > 0) {
            let existed = existing.contains(&key);
            self.columns.warn_of_misfits(context, &key, model.as_deref());
            writes.set(key, existed, model, position);
        }
        Ok(BatchResult { writes: Some(Box::new(writes)), ..outcomes.into() })
    }

    fn storable_keys(&self, event: &RecordedEvent, encoding: &Encoding) -> Result<Vec<Key>, Failure> {
        let keys = self.fold.keys(event)?;
        keys.iter().try_for_each(|key| encoding.check("the key", key)).map_err(Failure::permanent)?;
        Ok(keys)
    }
}

/// Loads the models of as many of the first events as fit in a page, and drops the other events. It always keeps the
/// first event. The models come with the position 0, which says that they have not changed yet.
async fn load_for_first(
    context: &LaneContext,
    collection: &Collection,
    events: &mut Vec<KeyedEvent<'_>>,
) -> Result<ModelsByKey> {
    let mut seen = BTreeSet::new();
    let keys =
        Vec::from_iter(events.iter().flat_map(|(_, keys)| keys).filter(|key| seen.insert(*key)).cloned());
    let names = Vec::from_iter(keys.iter().map(|key| &**key));
    let conn = &mut context.engine.store.connect_for_bookkeeping().await?;
    let mut stored = models::load(conn, collection, &names, PAGE_BYTES).await?;
    let needed = events.first().map_or(0, |(_, keys)| keys.len());
    while let Some(missing @ [_, ..]) = names.get(stored.len()..needed) {
        stored.extend(models::load(conn, collection, missing, PAGE_BYTES).await?);
    }
    let models: ModelsByKey =
        keys.into_iter().zip(stored).map(|(key, model)| (key, (model.map(|(json, _)| json), 0))).collect();
    let loaded =
        events.iter().take_while(|(_, keys)| keys.iter().all(|key| models.contains_key(key))).count();
    events.truncate(loaded);
    Ok(models)
}

/// Folds retried events in their places. If they do not all fit, only the first is tried, and the others are dropped
/// from `events`.
async fn fold_late(
    refold: &Refold<'_>,
    events: &mut Vec<KeyedEvent<'_>>,
    models: &mut ModelsByKey,
) -> Result<Vec<(usize, Failure)>> {
    let (by_key, mut placed) = (positions_by_key(events), ModelsByKey::new());
    for (key, positions) in by_key.iter().filter(|_| events.len() > 1) {
        let Some(model) = refold.with_late_events(key, positions).await? else { break };
        placed.insert(key.clone(), model);
    }
    if placed.len() < by_key.len() {
        events.truncate(1);
        placed.clear();
        let (event, keys) = &events[0];
        for key in keys {
            match refold.with_late_event(key, event, &[]).await? {
                Ok(model) => placed.insert(key.clone(), model),
                Err(failure) => return Ok(vec![(0, failure)]),
            };
        }
    }
    models.extend(placed);
    Ok(Vec::new())
}

fn positions_by_key(events: &[KeyedEvent<'_>]) -> BTreeMap<Key, Vec<i64>> {
    let mut by_key = BTreeMap::<Key, Vec<i64>>::new();
    for (event, keys) in events {
        keys.iter().for_each(|key| by_key.entry(key.clone()).or_default().push(event.position()));
    }
    by_key
}
