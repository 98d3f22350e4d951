//! Works out what an erasure would do to each generation, by folding its keys with and without the erasure.

use std::collections::{BTreeMap, BTreeSet};

use ensue_model::ErasurePlace;

use super::{
    comparison::KeyComparison,
    effects::Effects,
    generation::{ErasedGeneration, KeyFold},
    keys::ChosenKeys,
    pages::ListPages,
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

const KEYS_AT_ONCE: usize = 200;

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
        for some in Vec::from_iter(all.iter().filter(|key| !lacking.contains(&***key))).chunks(KEYS_AT_ONCE) {
            self.compare(conn, some, &keys).await?;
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

    /// Folds these keys' events both as they are and as they would be.
    async fn compare(&mut self, conn: &mut Conn<'_>, keys: &[&Key], chosen: &ChosenKeys) -> Result<()> {
        let generation @ ErasedGeneration { sequence, track, .. } = self.generation;
        let names = Vec::from_iter(keys.iter().map(|key| &***key));
        let finished = key_events::finished_of_each(conn, sequence, track, &names).await?;
        let mut all = Vec::from_iter(
            keys.iter()
                .zip(finished)
                .map(|(key, finished)| KeyComparison::new(generation, key, chosen, finished)),
        );
        let mut pages = ListPages::new(all.iter().map(|one| &one.positions[..]));
        while let Some(page) = pages.next(conn, sequence).await? {
            for (index, events) in page {
                all[index].add(generation, self.scope, events).await?;
            }
        }
        for comparison in all {
            let key = comparison.key;
            let KeyEffect { changes_a_state, has_other_events } = comparison.conclude(self.effects);
            let effect = self.effect_on(key);
            effect.changes_a_state |= changes_a_state;
            effect.has_other_events |= has_other_events;
        }
        Ok(())
    }
}
