//! Finds the keys that a generation has given to the chosen events, and those that it gives them once they are erased.
//!
//! The old keys come from the index, and not from the code. So they are known after the events have been erased, and in a
//! process that lacks the code.

use std::collections::{BTreeMap, BTreeSet};

use super::generation::ErasedGeneration;
use crate::{
    Failure, RecordedEvent, Result,
    db::Conn,
    erasing::{Chosen, ErasureScope},
    key::Key,
    log::events,
    reducer::queries::key_events::{self, IndexRow},
};

/// The positions of chosen events, by key.
pub(super) type ByKey = BTreeMap<Key, BTreeSet<i64>>;

#[derive(Default)]
pub(super) struct ChosenKeys {
    /// The keys that the generation has given to the events.
    pub(super) old: ByKey,
    /// The keys that the code gives to the events as they are stored now.
    pub(super) stored: ByKey,
    /// The keys that the code gives to the events once they are erased.
    pub(super) erased: ByKey,
    /// The events whose keys cannot be found once they are erased, although they could before.
    pub(super) failures: Vec<(i64, Failure)>,
    /// The rows of the index that have any of the events.
    pub(super) rows: Vec<IndexRow>,
}

impl ErasedGeneration<'_> {
    /// Returns the chosen events that the generation reads, by position.
    pub(super) fn chosen<'s>(&self, scope: &'s ErasureScope) -> BTreeMap<i64, &'s Chosen> {
        let mut own = scope.chosen.by_sequence().remove(&*self.sequence).unwrap_or_default();
        own.retain(|position, one| self.reads(*position, &one.event_type));
        own
    }

    pub(super) async fn chosen_keys(
        &self,
        conn: &mut Conn<'_>,
        scope: &ErasureScope,
        chosen: &BTreeMap<i64, &Chosen>,
    ) -> Result<ChosenKeys> {
        let (mut keys, positions) = (ChosenKeys::default(), Vec::from_iter(chosen.keys().copied()));
        if self.track.by_stream {
            for (position, stream) in
                chosen.iter().filter_map(|(position, one)| Some((*position, one.stream.as_deref()?)))
            {
                keys.old.entry(stream.into()).or_default().insert(position);
            }
        } else if !chosen.is_empty() {
            keys.rows = key_events::rows_with(conn, self.track.id, &chosen.keys().copied().collect()).await?;
            for row in &keys.rows {
                let own = row.positions.iter().filter(|position| chosen.contains_key(position));
                keys.old.entry(row.key.clone()).or_default().extend(own);
            }
        }
        let mut rest = &positions[..];
        while !rest.is_empty() && self.code.is_some() {
            for stored in events::next_of(conn, &self.sequence, &mut rest).await? {
                keys.add(self, scope, stored)?;
            }
        }
        Ok(keys)
    }
}

impl ChosenKeys {
    pub(super) fn all(&self) -> BTreeSet<&Key> {
        self.old.keys().chain(self.stored.keys()).chain(self.erased.keys()).collect()
    }

    /// Returns the positions that the generation has under a key, and that no longer belong there once they are erased.
    pub(super) fn leaving(&self, key: &str) -> BTreeSet<i64> {
        &of(&self.old, key) - &of(&self.erased, key)
    }

    /// Returns the positions that belong under a key once they are erased, and that the generation does not have there.
    pub(super) fn joining(&self, key: &str) -> BTreeSet<i64> {
        &of(&self.erased, key) - &of(&self.old, key)
    }

    fn add(
        &mut self,
        generation: &ErasedGeneration<'_>,
        scope: &ErasureScope,
        stored: RecordedEvent,
    ) -> Result<()> {
        let (position, before) = (stored.position(), generation.keys(&stored));
        let after = match (generation.keys(&scope.previewed(&stored)?.unwrap_or(stored)), &before) {
            (Err(failure), Ok(_)) => {
                self.failures.push((position, failure));
                Vec::new()
            }
            (after, _) => after.unwrap_or_default(),
        };
        for (by_key, keys) in [(&mut self.stored, before.unwrap_or_default()), (&mut self.erased, after)] {
            keys.into_iter().for_each(|key| _ = by_key.entry(key).or_default().insert(position));
        }
        Ok(())
    }
}

pub(super) fn of(by_key: &ByKey, key: &str) -> BTreeSet<i64> {
    by_key.get(key).cloned().unwrap_or_default()
}
