//! The action that rebuilds one key's model from its events.

use ensue_model::{AuditAction, Consequence, StoredModel, record};

use super::{Generations, keys::GenerationCode};
use crate::{
    Error, Operator, Result,
    db::{Conn, PAGE_BYTES},
    log::pruning,
    reducer::{
        RefoldState,
        queries::{
            generations,
            key_events::FinishedEvents,
            models::{self, Collection, ModelWrites},
        },
    },
    runtime::{
        erased, lanes,
        operator::confirmation::{counted, risk},
        queue,
    },
};

/// The result so far of folding a key's events again.
#[derive(Default)]
struct Replayed {
    so_far: RefoldState,
    /// The positions of the discarded events that the code no longer fails on.
    restored: Vec<i64>,
}

impl Operator {
    /// Rebuilds one model of the hot generation from its events, and stores it in one step. This program must have the
    /// code of that generation's version.
    ///
    /// Without `consent`, it fails with [`Error::ConsentNeeded`] if the new model would lack events, or would include
    /// an event that was discarded. A model lacks the events that the code fails on, that are in the journal, or that
    /// may have been pruned.
    pub async fn replay_key(&self, reducer: &str, key: &str, consent: bool) -> Result<Option<StoredModel>> {
        let subject = GenerationCode::find(&self.engine, reducer, None).await?;
        // The events that are finished by now are folded before the lane is locked, so that the lock is held briefly.
        let rewrites = erased::rewrites(&mut self.engine.store.connect().await?).await?;
        let early = subject.finished(&mut self.engine.store.connect().await?, key).await?;
        let mut replayed = Replayed::default();
        replayed.fold(&subject, None, (key, &early), &early.all).await?;

        let mut action = self.begin().await?;
        let (conn, track) = (&mut action.conn, &subject.track);
        let all = Generations::of(conn, reducer).await?;
        all.check_is(self.expected.generation, &all.hot()?)?;
        all.check_is(Some(track.generation), &all.hot()?)?;
        let lane = lanes::lock_single(conn, track.id).await?;
        let finished = subject.finished(conn, key).await?;
        let unfinished = queue::count_of_key(conn, track.id, key).await?;
        let Some(&position) = finished.all.last() else {
            let remedy = if unfinished.0 > 0 { "; its first is in the journal, so retry that" } else { "" };
            return Err(Error::NotFound(format!("`{reducer}` has folded no event with that key{remedy}")));
        };
        // Usually the events that have finished since all come after those that were folded above, and only they are
        // left to fold. Otherwise the fold starts again, as it does if an erasure may have changed those events.
        let is_current = erased::rewrites(conn).await? == rewrites;
        let late = finished.all.strip_prefix(&early.all[..]).filter(|_| is_current).unwrap_or_else(|| {
            replayed = Replayed::default();
            &finished.all
        });
        replayed.fold(&subject, Some(conn), (key, &finished), late).await?;
        let is_pruned = pruning::pruned_to(conn, &subject.sequence).await? > 0;
        let risks = replayed.risks(&subject, finished.all.len(), unfinished, is_pruned);
        self.consent(consent).check_generation(track.generation, risks)?;

        let (collection, model) = (Collection::of(track), replayed.so_far.model);
        let existed = models::load(conn, &collection, &[key], PAGE_BYTES).await?.pop().flatten().is_some();
        let mut writes = ModelWrites::new(collection);
        writes.set(key.into(), existed, model.clone(), position);
        // The lane's worker may have the old model in memory, so it must start again from its checkpoint.
        lanes::revoke(conn, &lane).await?;
        models::write(conn, &writes).await?;
        generations::count_models(conn, track.id, writes.growth).await?;
        queue::forget_discards(conn, track.id, replayed.restored).await?;
        action
            .commit(AuditAction::KeyReplayed, reducer, format!("replayed the key {key} of {reducer}"))
            .await?;
        Ok(model.map(|json| record!(StoredModel { key: key.to_owned(), json, position })))
    }
}

impl Replayed {
    /// Folds the events at these positions. Each discarded event is folded by itself, to see whether the code now
    /// accepts it. If it still fails, that is expected, and does not count among the failures.
    async fn fold(
        &mut self,
        subject: &GenerationCode<'_>,
        mut conn: Option<&mut Conn<'_>>,
        (key, FinishedEvents { discarded, .. }): (&str, &FinishedEvents),
        positions: &[i64],
    ) -> Result<()> {
        for part in positions.chunk_by(|one, next| !discarded.contains(one) && !discarded.contains(next)) {
            let failures = self.so_far.failures.len();
            subject.refold().fold_positions(conn.as_deref_mut(), key, part, &mut self.so_far).await?;
            if discarded.contains(&part[0]) && self.so_far.failures.split_off(failures).is_empty() {
                self.restored.push(part[0]);
            }
        }
        Ok(())
    }

    fn risks(
        &self,
        subject: &GenerationCode<'_>,
        total: usize,
        (failed, held): (u64, u64),
        is_pruned: bool,
    ) -> Vec<Consequence> {
        let (reducer, failures, restored) =
            (&subject.track.observer, &self.so_far.failures, self.restored.len() as u64);
        let pruned = is_pruned.then(|| {
            let sequence = &subject.sequence;
            risk("pruned", format!("old events of `{sequence}` have been pruned, and the new model would lack any that the key had"))
        });
        let failing = failures.first().map(|first| {
            let count = failures.len();
            let text = format!(
                "`{reducer}` fails on {count} of that key's {total} events, which would be left out ({first})"
            );
            risk(format!("fails:{count}"), text)
        });
        let restoring = (restored > 0).then(|| {
            let text = format!(
                "the new model would take in {} that an operator has discarded",
                counted(restored, "event")
            );
            risk(format!("discarded:{restored}"), text)
        });
        let in_journal = (failed > 0).then(|| {
            let behind = if held > 0 { format!(" and {held} more behind") } else { String::new() };
            let text = format!(
                "the key has {} in the journal{behind}, which only a retry puts in the model",
                counted(failed, "event")
            );
            risk(format!("failed:{failed}"), text)
        });
        [pruned, failing, restoring, in_journal].into_iter().flatten().collect()
    }
}
