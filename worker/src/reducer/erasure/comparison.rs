//! Folds one key's events both as they are and as an erasure would leave them.

use std::{collections::BTreeSet, mem};

use super::{
    effects::{Effects, has_same_numbers},
    generation::{ErasedGeneration, KeyFold},
    keys::{self, ChosenKeys},
};
use crate::{
    RecordedEvent, Result,
    erasing::{ErasureScope, KeyEffect},
    key::Key,
    reducer::queries::key_events::FinishedEvents,
};

pub(super) struct KeyComparison<'a> {
    pub(super) key: &'a Key,
    /// The positions of the events to fold. The chosen events count even if they are not finished.
    pub(super) positions: Vec<i64>,
    /// The chosen events that the key has had, that it has as they are stored, and that it has once they are erased.
    old: BTreeSet<i64>,
    stored: BTreeSet<i64>,
    erased: BTreeSet<i64>,
    before: KeyFold,
    after: KeyFold,
    keeps_data: bool,
    is_rekeyed: bool,
    effect: KeyEffect,
}

impl<'a> KeyComparison<'a> {
    pub(super) fn new(
        generation: &ErasedGeneration<'_>,
        key: &'a Key,
        chosen: &ChosenKeys,
        finished: FinishedEvents,
    ) -> Self {
        let [old, stored, erased] =
            [&chosen.old, &chosen.stored, &chosen.erased].map(|by_key| keys::of(by_key, key));
        let all = BTreeSet::from_iter(finished.all.iter().chain(&stored).chain(&erased).copied());
        let positions = all.into_iter().filter(|position| !finished.discarded.contains(position)).collect();
        // Only a sink keeps a model's earlier states. Without one, they need not be compared.
        let effect = KeyEffect { changes_a_state: !generation.has_dependents, has_other_events: false };
        let (before, after, keeps_data, is_rekeyed) = Default::default();
        Self { key, positions, old, stored, erased, before, after, keeps_data, is_rekeyed, effect }
    }

    /// Folds the key's next events.
    pub(super) async fn add(
        &mut self,
        generation: &ErasedGeneration<'_>,
        scope: &ErasureScope,
        events: Vec<RecordedEvent>,
    ) -> Result<()> {
        let (mut as_stored, mut as_erased) = (Vec::new(), Vec::new());
        for event in events {
            let [was_own, is_own, stays_own] =
                [&self.old, &self.stored, &self.erased].map(|own| own.contains(&event.position()));
            let is_chosen = was_own || is_own || stays_own;
            let new =
                if is_chosen { scope.previewed(&event)? } else { None }.unwrap_or_else(|| event.clone());
            self.keeps_data |= !new.is_wholly_erased();
            self.is_rekeyed |= is_own != stays_own && !new.is_wholly_erased();
            self.effect.has_other_events |= !is_chosen;
            as_stored.extend((!is_chosen || is_own).then_some(event));
            as_erased.extend((!is_chosen || stays_own).then_some(new));
            if is_chosen && !self.effect.changes_a_state {
                generation.fold(self.key, mem::take(&mut as_stored), &mut self.before).await?;
                generation.fold(self.key, mem::take(&mut as_erased), &mut self.after).await?;
                self.effect.changes_a_state = self.before.model != self.after.model;
            }
        }
        generation.fold(self.key, as_stored, &mut self.before).await?;
        generation.fold(self.key, as_erased, &mut self.after).await
    }

    /// Adds what has been found to the reducer's effects, and returns what concerns its sinks.
    pub(super) fn conclude(self, effects: &mut Effects) -> KeyEffect {
        let Self { key, before, after, .. } = self;
        effects.rekeyed.extend(self.is_rekeyed.then(|| key.clone()));
        for (position, failure) in after.failures {
            if before.failures.iter().all(|(earlier, _)| *earlier != position) {
                effects.failing.insert(position, failure.to_string());
            }
        }
        match (&before.model, &after.model) {
            (Some(_), None) if !self.keeps_data => _ = effects.emptied.insert(key.clone()),
            (Some(old), Some(new)) if has_same_numbers(old, new) => {}
            (None, None) => {}
            _ => _ = effects.changed.insert(key.clone()),
        }
        self.effect
    }
}
