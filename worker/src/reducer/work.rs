//! A reducer's work on a batch: fold in memory, and write each touched model once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{
    Index,
    fold::{Fold, Folded, Item},
};
use crate::{
    Failure, RecordedEvent, Result,
    key::Key,
    observer::{Message, Outcome, Post, Ran, Work},
    store::models::{self, Collection, ModelWrites},
};

/// One version of a reducer, with its model's type erased.
pub(crate) struct Reduction {
    pub(crate) fold: Box<dyn Fold>,
    pub(crate) by_stream: bool,
    pub(crate) hot_at_first: bool,
    /// The most events a second while a cold generation catches up.
    pub(crate) replay_rate: Option<u32>,
    pub(crate) keep_retired: u32,
    pub(crate) indexes: Vec<Index>,
}

impl Work for Reduction {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        self.fold.key(event)
    }

    fn run<'a>(&'a self, batch: &'a [Arc<Message>], post: &'a Post) -> BoxFuture<'a, Result<Ran>> {
        Box::pin(async move {
            let mut outcomes: Vec<_> = batch.iter().map(|_| Outcome::Behind).collect();
            let mut by_key = BTreeMap::<Key, (Vec<usize>, Vec<&RecordedEvent>)>::new();
            for (index, message) in batch.iter().enumerate() {
                match message.key.clone().map_or_else(|| self.key(&message.event), |key| Ok(Some(key))) {
                    Ok(Some(key)) => by_key.entry(key).or_default().extend([(index, &message.event)]),
                    Ok(None) => outcomes[index] = Outcome::Skipped,
                    Err(failure) => outcomes[index] = Outcome::Failed(failure, Duration::ZERO),
                }
            }

            let collection = Collection::of(&post.track);
            let mut conn = post.engine.store.connect_for_chore().await?;
            let stored =
                models::load(&mut conn, &collection, by_key.keys().map(|key| &**key).collect()).await?;
            let indexes = Index::of(&post.engine.roster_via(&mut conn).await?, &post.track.observer);
            drop(conn);

            let items = by_key.iter().map(|(key, (_, events))| Item {
                key,
                model: stored.get(key).map(String::as_str),
                events,
            });
            let folded = self.fold.fold_for(&indexes, &items.collect::<Vec<_>>()).await?;

            let mut writes = ModelWrites::new(collection);
            for ((key, (places, events)), Folded { model, applied, failure }) in
                by_key.into_iter().zip(folded)
            {
                places[..applied].iter().for_each(|&index| outcomes[index] = Outcome::Done);
                if let Some(failure) = failure {
                    outcomes[places[applied]] = Outcome::Failed(failure, Duration::ZERO);
                }
                if !post.track.by_stream {
                    writes
                        .positions
                        .push((key.clone(), events.iter().map(|event| event.position()).collect()));
                }
                if let Some(last) = events[..applied].last() {
                    let existed = stored.contains_key(&key);
                    writes.set(key, existed, model, last.position());
                }
            }
            Ok(Ran { outcomes, models: Some(writes) })
        })
    }

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        self.fold.probe()
    }
}
