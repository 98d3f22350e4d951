//! Folds events in memory, with the outcomes that a lane would give them. Previews and users' tests use it.

use std::collections::{BTreeMap, HashSet};

use super::{ReducerCode, fold::FoldInput, spanning::ModelsByKey};
use crate::{
    Failure, RecordedEvent, Result,
    db::Encoding,
    key::Key,
    runtime::{Message, Observer, OtherSelector, Selected},
};

/// A reducer's models after the events so far, and what has become of those events.
pub(crate) struct MemoryFold {
    pub(crate) reducer: Observer,
    pub(crate) models: ModelsByKey,
    /// The keys that have a failed event. Their later events are held.
    failed_keys: HashSet<Key>,
    pub(crate) skipped: u64,
    pub(crate) held: u64,
}

/// An event that has failed, with its key if it has one.
pub(crate) struct FailedEvent {
    pub(crate) position: i64,
    pub(crate) stored_type: String,
    pub(crate) key: Option<Key>,
    pub(crate) failure: Failure,
}

impl MemoryFold {
    pub(crate) fn new(reducer: Observer) -> Self {
        Self { reducer, models: ModelsByKey::new(), failed_keys: HashSet::new(), skipped: 0, held: 0 }
    }

    /// Folds the next stored events, and returns those that fail, in order.
    pub(crate) async fn fold(
        &mut self,
        stored: Vec<RecordedEvent>,
        encoding: &Encoding,
    ) -> Result<Vec<FailedEvent>> {
        let own = stored.into_iter().filter(|event| self.reducer.filter.matches(event.meta.event_type()));
        let messages = Vec::from_iter(own.map(|event| self.reducer.message(event, &OtherSelector::Same)));
        let (code, mut failed, mut keyed) = (ReducerCode::of(&self.reducer).clone(), Vec::new(), Vec::new());
        for message in &messages {
            let keys = match &message.selected {
                Selected::LeftOut | Selected::OtherRelease | Selected::Erased => Ok(Vec::new()),
                _ if message.key.is_some() => Ok(Vec::from_iter(message.key.clone())),
                Selected::Failed(cause) => Err(Failure::invalid(&**cause)),
                Selected::Run => code.fold.keys(&message.event),
            };
            match keys {
                Ok(keys) if keys.is_empty() => self.skipped += 1,
                Ok(keys) => keyed.push((message, keys)),
                Err(failure) => failed.push((message, failure)),
            }
        }
        if code.fold.spans_keys() {
            let events = Vec::from_iter(keyed.iter().map(|(message, keys)| (&message.event, keys.clone())));
            let failures =
                code.fold.fold_all_or_none(&code.indexes, encoding, &events, &mut self.models).await?;
            failed.extend(failures.into_iter().map(|(index, failure)| (keyed[index].0, failure)));
        } else {
            let mut by_key = BTreeMap::<Key, Vec<&Message>>::new();
            for (message, mut keys) in keyed {
                keys.pop().into_iter().for_each(|key| by_key.entry(key).or_default().push(message));
            }
            failed.extend(self.fold_by_key(&code, encoding, by_key).await?);
        }
        failed.sort_by_key(|(message, _)| message.position());
        let describe = |(message, failure): (&Message, Failure)| FailedEvent {
            position: message.position(),
            stored_type: message.stored_type().to_owned(),
            key: message.key.clone(),
            failure,
        };
        Ok(failed.into_iter().map(describe).collect())
    }

    /// Folds each key's messages up to its first failure, and holds the rest.
    async fn fold_by_key<'a>(
        &mut self,
        code: &ReducerCode,
        encoding: &Encoding,
        mut by_key: BTreeMap<Key, Vec<&'a Message>>,
    ) -> Result<Vec<(&'a Message, Failure)>> {
        let held = by_key.extract_if(.., |key, _| self.failed_keys.contains(key));
        self.held += held.map(|(_, messages)| messages.len() as u64).sum::<u64>();
        let runnable = |messages: &Vec<&'a Message>| {
            let first = messages.iter().take_while(|message| message.selected == Selected::Run);
            Vec::from_iter(first.map(|message| &message.event))
        };
        let events = Vec::from_iter(by_key.values().map(runnable));
        let items = Vec::from_iter(by_key.keys().zip(&events).map(|(key, events)| FoldInput {
            key,
            model: self.models.get(key).and_then(|(model, _)| model.as_deref()),
            events,
        }));
        let folded = code.fold.fold_and_check(&code.indexes, encoding, &items).await?;

        let mut failed = Vec::new();
        for ((key, messages), folded) in by_key.into_iter().zip(folded) {
            let (applied, rest) = messages.split_at(folded.applied);
            if let Some(last) = applied.last() {
                self.models.insert(key.clone(), (folded.model, last.position()));
            }
            let Some((&first, behind)) = rest.split_first() else { continue };
            let failure = match &first.selected {
                Selected::Failed(cause) => Some(Failure::invalid(&**cause)),
                _ => folded.failure,
            };
            failed.extend(failure.map(|failure| (first, failure)));
            self.held += behind.len() as u64;
            self.failed_keys.insert(key);
        }
        Ok(failed)
    }
}
