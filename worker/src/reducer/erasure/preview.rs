//! Works out what an erasure would do to each generation, by folding its keys with and without the erasure.

use std::collections::{BTreeMap, BTreeSet};

use ensue_model::ErasurePlace;

use super::{
    effects::{Effects, has_same_numbers},
    generation::{ErasedGeneration, KeyFold},
    keys::{self, ChosenKeys},
};
use crate::{
    Result,
    db::{Conn, PAGE_BYTES},
    erasing::{Deletion, ErasureScope, Findings, KeyEffect, list_keys},
    json,
    key::Key,
    log::{events, pruning},
    reducer::queries::{
        key_events,
        models::{self, Collection, Model},
    },
    runtime::{
        operator::confirmation::{counted, risk},
        tracks::TrackRole,
        worker::workers,
    },
};

pub(super) async fn all(scope: &ErasureScope, findings: &mut Findings) -> Result<()> {
    let mut effects = BTreeMap::<_, Effects>::new();
    for generation in ErasedGeneration::all(&scope.engine).await? {
        let conn = &mut scope.engine.store.connect().await?;
        let effects = effects.entry(generation.track.observer.clone()).or_default();
        GenerationPreview { generation: &generation, scope, effects, findings }.run(conn).await?;
    }
    effects.into_iter().for_each(|(reducer, effects)| effects.describe(&reducer, findings));
    Ok(())
}

struct GenerationPreview<'a> {
    generation: &'a ErasedGeneration<'a>,
    scope: &'a ErasureScope,
    effects: &'a mut Effects,
    findings: &'a mut Findings,
}

impl GenerationPreview<'_> {
    async fn run(mut self, conn: &mut Conn<'_>) -> Result<()> {
        let (generation @ ErasedGeneration { sequence, track, code, .. }, scope) =
            (self.generation, self.scope);
        let (name, number, chosen) = (&track.observer, track.generation, generation.chosen(scope));
        let keys = generation.chosen_keys(conn, scope, &chosen).await?;
        let mut all = BTreeSet::from_iter(keys.all().into_iter().cloned());
        if track.reindexing && !chosen.is_empty() {
            self.findings.obstacles.push(format!(
                "The key index of `{name}` is unfinished; let `reindex` finish, or run it again."
            ));
        }

        // A model that may lack events is deleted, and so is one under a chosen stream whose events are all gone.
        let mut lacking = BTreeSet::new();
        let selection = &scope.order.selection;
        if pruning::pruned_to(conn, sequence).await? > track.starts_after
            && (selection.covers(sequence) || !all.is_empty())
        {
            let given = &selection.given;
            let streams = given
                .streams
                .iter()
                .filter(|_| track.by_stream && given.ids.is_empty() && given.condition.is_none());
            for key in
                BTreeSet::from_iter(all.iter().cloned().chain(streams.map(|stream| Key::from(&**stream))))
            {
                if !self.is_whole(conn, &key).await? {
                    all.insert(key.clone());
                    lacking.insert(key.to_string());
                }
            }
            let note = format!(
                "Old events of `{sequence}` have been pruned, so a model that only those went into cannot be found."
            );
            if !self.findings.out_of_reach.contains(&note) {
                self.findings.out_of_reach.push(note);
            }
        }
        if all.is_empty() {
            return Ok(());
        }
        let owner = (Some(&**name), Some(number));
        self.findings.places.add_in(ErasurePlace::Models, owner, all.len() as u64);
        for key in &all {
            self.effect_on(key).changes_a_state |= code.is_none() || lacking.contains(&**key);
        }
        let models = |count: usize, keys: String| format!("{} ({keys})", counted(count as u64, "model"));
        if code.is_none() && !workers::alive(conn).await?.iter().any(|worker| worker.can_run(track)) {
            let why = format!("no running program has the code of generation {number} of `{name}`");
            match track.role {
                TrackRole::Live => self.delete(Deletion::AllKeys, &why, &models(all.len(), list_keys(&all))),
                _ => self.delete(Deletion::Track, &why, "that generation"),
            }
            return Ok(());
        }
        if !lacking.is_empty() {
            let why =
                format!("generation {number} of `{name}` has folded events that have since been pruned");
            self.delete(Deletion::Keys(lacking.clone()), &why, &models(lacking.len(), list_keys(&lacking)));
        }
        if code.is_none() {
            self.effects.unseen.push(number);
            return Ok(());
        }
        if !track.by_stream {
            self.findings.places.add_in(
                ErasurePlace::KeyIndex,
                owner,
                all.iter().map(|key| keys.leaving(key).len() as u64).sum(),
            );
        }
        for key in all.iter().filter(|key| !lacking.contains(&***key)) {
            self.compare(conn, key, &keys).await?;
        }
        self.effects
            .failing
            .extend(keys.failures.iter().map(|(position, failure)| (*position, failure.to_string())));
        Ok(())
    }

    fn effect_on(&mut self, key: &Key) -> &mut KeyEffect {
        let of_reducer = self.findings.keys.entry(self.generation.track.observer.clone()).or_default();
        of_reducer.entry(key.clone()).or_default()
    }

    /// Plans to delete what cannot be folded again, if the order allows that. Otherwise the erasure cannot start.
    fn delete(&mut self, deletion: Deletion, why: &str, what: &str) {
        let track = &self.generation.track;
        let (name, number) = (&track.observer, track.generation);
        if self.scope.order.given.delete_models.contains(name) {
            self.findings
                .consequences
                .push(risk(format!("deletes-{name}-{number}"), format!("{why}, so {what} would be deleted")));
            self.findings.deletions.insert(track.id, deletion);
        } else {
            self.findings.obstacles.push(format!(
                "Since {why}, {what} cannot be folded again; allow the models of `{name}` to be deleted, if that cannot be mended."
            ));
        }
    }

    /// Whether the events that are left give a key's stored model, so that it has none which were pruned.
    async fn is_whole(&self, conn: &mut Conn<'_>, key: &str) -> Result<bool> {
        let generation @ ErasedGeneration { sequence, track, .. } = self.generation;
        let stored: Option<Model> =
            models::load(conn, &Collection::of(track), &[key], PAGE_BYTES).await?.pop().flatten();
        let Some((model, last)) = stored else { return Ok(true) };
        let mut positions = key_events::finished(conn, sequence, track, key).await?.folded();
        positions.retain(|position| *position <= last);
        let (mut fold, mut rest) = (KeyFold::default(), &positions[..]);
        while !rest.is_empty() {
            generation.fold(key, events::next_of(conn, sequence, &mut rest).await?, &mut fold).await?;
        }
        Ok(fold.model.is_some_and(|again| json::alike(&again, &model)))
    }

    /// Folds a key's events both as they are and as they would be. The chosen events count even if they are not finished.
    async fn compare(&mut self, conn: &mut Conn<'_>, key: &Key, keys: &ChosenKeys) -> Result<()> {
        let generation @ ErasedGeneration { sequence, track, .. } = self.generation;
        let finished = key_events::finished(conn, sequence, track, key).await?;
        let [old, stored, erased] =
            [&keys.old, &keys.stored, &keys.erased].map(|by_key| keys::of(by_key, key));
        let positions = BTreeSet::from_iter(finished.all.iter().chain(&stored).chain(&erased).copied());
        let positions =
            Vec::from_iter(positions.into_iter().filter(|position| !finished.discarded.contains(position)));
        let (mut before, mut after, mut rest) = (KeyFold::default(), KeyFold::default(), &positions[..]);
        // Only a sink keeps a model's earlier states. Without one, they need not be compared.
        let (mut keeps_data, mut has_other_events, mut changes_a_state) =
            (false, false, !generation.has_dependents);
        while !rest.is_empty() {
            let (mut as_stored, mut as_erased) = (Vec::new(), Vec::new());
            for event in events::next_of(conn, sequence, &mut rest).await? {
                let position = event.position();
                let is_chosen = [&old, &stored, &erased].iter().any(|own| own.contains(&position));
                let new = if is_chosen { self.scope.previewed(&event)? } else { None }
                    .unwrap_or_else(|| event.clone());
                keeps_data |= !new.is_wholly_erased();
                if stored.contains(&position) != erased.contains(&position) && !new.is_wholly_erased() {
                    self.effects.rekeyed.insert(key.clone());
                }
                as_stored.extend((!is_chosen || stored.contains(&position)).then_some(event));
                as_erased.extend((!is_chosen || erased.contains(&position)).then_some(new));
                has_other_events |= !is_chosen;
                if is_chosen && !changes_a_state {
                    generation.fold(key, std::mem::take(&mut as_stored), &mut before).await?;
                    generation.fold(key, std::mem::take(&mut as_erased), &mut after).await?;
                    changes_a_state = before.model != after.model;
                }
            }
            generation.fold(key, as_stored, &mut before).await?;
            generation.fold(key, as_erased, &mut after).await?;
        }
        let effect = self.effect_on(key);
        effect.changes_a_state |= changes_a_state;
        effect.has_other_events |= has_other_events;
        let is_new =
            |(position, _): &(i64, _)| before.failures.iter().all(|(earlier, _)| earlier != position);
        self.effects.failing.extend(
            after
                .failures
                .into_iter()
                .filter(is_new)
                .map(|(position, failure)| (position, failure.to_string())),
        );
        match (&before.model, &after.model) {
            (Some(_), None) if !keeps_data => _ = self.effects.emptied.insert(key.clone()),
            (Some(old), Some(new)) if has_same_numbers(old, new) => {}
            (None, None) => {}
            _ => _ = self.effects.changed.insert(key.clone()),
        }
        Ok(())
    }
}
