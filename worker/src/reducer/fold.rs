//! A reducer's work on a batch: fold in memory, and write each touched model once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Failure, RecordedEvent, Result,
    key::{self, Key, KeyFn},
    observer::{Message, Outcome, Post, Ran, Work},
    store::models::{self, Collection, ModelWrites},
};

type Step<M> = Box<dyn Fn(&RecordedEvent, Option<M>) -> Result<Option<M>, Failure> + Send + Sync>;

pub(super) struct Route<M> {
    pub(super) event_type: &'static str,
    pub(super) key: Option<KeyFn>,
    pub(super) step: Step<M>,
}

pub(super) struct Fold<M> {
    pub(super) routes: Vec<Route<M>>,
    pub(super) key: Option<KeyFn>,
}

/// One key's model after as many of its events as would go in.
struct Folded {
    json: Option<String>,
    applied: usize,
    failure: Option<Failure>,
}

impl<M: Serialize + DeserializeOwned> Fold<M> {
    fn route(&self, event: &RecordedEvent) -> Result<&Route<M>, Failure> {
        let event_type = &event.meta.event_type;
        let route = self.routes.iter().find(|route| route.event_type == event_type);
        route.ok_or_else(|| {
            Failure::decode(format!("the reducer no longer has a function for `{event_type}`"))
        })
    }

    /// A function that fails has consumed the model. It is pure, so the events before it are folded again.
    fn fold_key(&self, stored: Option<&str>, mut events: &[&RecordedEvent]) -> Folded {
        let mut failure = None;
        while !events.is_empty() {
            let mut reached = 0;
            match Failure::catch(|| self.fold_all(stored, events, &mut reached)) {
                Ok(json) => return Folded { json, applied: events.len(), failure },
                Err(cause) => (events, failure) = (&events[..reached], Some(cause)),
            }
        }
        Folded { json: None, applied: 0, failure }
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
        let json = model.as_ref().map(serde_json::to_string).transpose();
        json.map_err(|error| Failure::permanent(format!("the model cannot be written as JSON: {error}")))
    }
}

impl<M: Serialize + DeserializeOwned> Work for Fold<M> {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        match self.route(event)?.key.as_ref().or(self.key.as_ref()) {
            Some(key) => key(event),
            None => Ok(key::of_stream(event)),
        }
    }

    fn run<'a>(&'a self, batch: &'a [Arc<Message>], post: &'a Post) -> BoxFuture<'a, Result<Ran>> {
        Box::pin(async move {
            let mut outcomes: Vec<_> = batch.iter().map(|_| Outcome::Behind).collect();
            let mut by_key = BTreeMap::<Key, Vec<usize>>::new();
            for (index, message) in batch.iter().enumerate() {
                match message.key.clone().map_or_else(|| self.key(&message.event), |key| Ok(Some(key))) {
                    Ok(Some(key)) => by_key.entry(key).or_default().push(index),
                    Ok(None) => outcomes[index] = Outcome::Skipped,
                    Err(failure) => outcomes[index] = Outcome::Failed(failure, Duration::ZERO),
                }
            }

            let collection = Collection::new(&post.track.observer, post.track.generation);
            let keys = by_key.keys().map(|key| &**key).collect();
            let stored =
                models::load(&mut post.engine.store.connect_for_chore().await?, &collection, keys).await?;

            let mut writes = ModelWrites { collection, put: Vec::new(), deleted: Vec::new(), growth: 0 };
            for (key, indexes) in by_key {
                let before = stored.get(&key).map(String::as_str);
                let events: Vec<_> = indexes.iter().map(|&index| &batch[index].event).collect();
                let Folded { json, applied, failure } = self.fold_key(before, &events);

                indexes[..applied].iter().for_each(|&index| outcomes[index] = Outcome::Done);
                if let Some(failure) = failure {
                    outcomes[indexes[applied]] = Outcome::Failed(failure, Duration::ZERO);
                }
                let Some(last) = events[..applied].last() else { continue };
                writes.growth += i64::from(json.is_some()) - i64::from(before.is_some());
                match json {
                    Some(json) => writes.put.push((key, json, last.position())),
                    None => writes.deleted.extend(before.map(|_| key)),
                }
            }
            Ok(Ran { outcomes, models: Some(writes) })
        })
    }
}
