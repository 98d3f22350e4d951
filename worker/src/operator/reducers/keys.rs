//! One key by itself: its history, its replay, and the index that both go by.

use std::{collections::BTreeMap, sync::Arc};

use ensue_model::{History, Step, StoredModel, record};

use super::Generations;
use crate::{
    Error, Operator, RecordedEvent, Result,
    engine::Engine,
    key::Key,
    names::{check_text, excerpt},
    operator::MAX_PAGE,
    reducer::{Index, Reduction, Refold, SoFar},
    store::{
        Conn, PAGE_BYTES, events, generations, key_events, lanes,
        models::{self, Collection, ModelWrites},
        numbering, pruning,
        tracks::Track,
    },
};

const PAGE: u32 = 1000;
const DATA_BYTES: usize = 2000;

impl Operator {
    /// Folds one key's events again, and shows the model after each: up to `limit` of them, or 8 MiB,
    /// starting at the position `from`.
    ///
    /// It goes by the hot generation unless another is named, and needs that version's code.
    pub async fn history(
        &self,
        reducer: &str,
        generation: Option<u32>,
        key: &str,
        from: i64,
        limit: u32,
    ) -> Result<History> {
        let subject = Subject::find(&self.engine, reducer, generation).await?;
        let positions = subject.positions(&mut self.engine.store.connect().await?, key).await?;
        let (before, rest) = positions.split_at(positions.partition_point(|position| *position < from));
        let mut so_far = SoFar::default();
        subject.refold().at(None, key, before, &mut so_far).await?;

        let wanted = rest.iter().take(limit.min(MAX_PAGE) as usize).copied().collect();
        let page = events::at(&mut self.engine.store.connect().await?, &subject.sequence, wanted).await?;
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for event in page.events {
            if bytes >= PAGE_BYTES {
                break;
            }
            so_far.failures.clear();
            subject.refold().events(key, std::slice::from_ref(&event), &mut so_far).await?;
            bytes += so_far.model.as_ref().map_or(0, String::len);
            steps.push(record!(Step {
                position: event.position(),
                data: event.json().map(|data| excerpt(data, DATA_BYTES)),
                model: so_far.model.clone(),
                error: so_far.failures.pop(),
                event_id: event.meta.id().to_owned(),
                event_type: event.meta.event_type().to_owned(),
                time: event.meta.time,
            }));
        }
        Ok(record!(History { events: positions.len() as u64, next: rest.get(steps.len()).copied(), steps }))
    }

    /// Builds one model of the hot generation afresh from its events, and stores it in one step. It needs that
    /// version's code. If the code fails on any of them, or some may have been pruned, it fails with
    /// [`Error::ConsentNeeded`], and with `consent` leaves those out.
    pub async fn replay_key(&self, reducer: &str, key: &str, consent: bool) -> Result<Option<StoredModel>> {
        let subject = Subject::find(&self.engine, reducer, None).await?;
        // Most of the work is done before the lane is locked.
        let early = subject.positions(&mut self.engine.store.connect().await?, key).await?;
        let mut so_far = SoFar::default();
        subject.refold().at(None, key, &early, &mut so_far).await?;

        let mut action = self.begin().await?;
        let (conn, track) = (&mut action.conn, &subject.track);
        let lane = lanes::lock_only(conn, track.id).await?;
        let all = subject.positions(conn, key).await?;
        let Some(&position) = all.last() else {
            return Err(Error::NotFound(format!("`{reducer}` has folded no event with that key")));
        };
        if !consent && pruning::pruned_to(conn, &subject.sequence).await? > 0 {
            return Err(Error::ConsentNeeded(format!(
                "old events of `{}` have been pruned, and the new model would lack any that the key had",
                subject.sequence
            )));
        }
        let late = all.strip_prefix(&early[..]).unwrap_or_else(|| {
            so_far = SoFar::default();
            &all
        });
        subject.refold().at(Some(conn), key, late, &mut so_far).await?;
        if let Some(first) = so_far.failures.first().filter(|_| !consent) {
            let (count, total) = (so_far.failures.len(), all.len());
            return Err(Error::ConsentNeeded(format!(
                "`{reducer}` fails on {count} of that key's {total} events, which would be left out ({first})"
            )));
        }

        let collection = Collection::of(track);
        let existed = models::load(conn, &collection, &[key], PAGE_BYTES).await?.pop().flatten().is_some();
        let mut writes = ModelWrites::new(collection);
        writes.set(key.into(), existed, so_far.model.clone(), position);
        // Its worker may have the old model in hand.
        lanes::revoke(conn, &lane).await?;
        models::write(conn, &writes).await?;
        generations::count_models(conn, track.id, writes.growth).await?;
        action.commit(reducer, format!("replayed the key {key} of {reducer}")).await?;
        Ok(so_far.model.map(|json| record!(StoredModel { key: key.to_owned(), json, position })))
    }

    /// Builds the hot generation's index from keys to events afresh from the log. It needs that version's code.
    /// A reducer whose keys are streams uses the log's own index, and there is nothing to do.
    pub async fn reindex(&self, reducer: &str) -> Result<()> {
        let Subject { sequence, track, code, .. } = Subject::find(&self.engine, reducer, None).await?;
        if track.by_stream {
            return Ok(());
        }
        let mut action = self.begin().await?;
        generations::set_reindexing(&mut action.conn, track.id, true).await?;
        action.commit_unrecorded().await?;

        let store = &self.engine.store;
        let mut more = true;
        while more {
            let mut transaction = store.begin().await?;
            more = key_events::delete_some(&mut transaction, track.id, i64::MAX).await?;
            transaction.commit().await?;
        }
        // Whatever the lane has indexed up to now lies before this, and it indexes the rest itself.
        let (mut after, head) = (0, numbering::settled_head(&mut store.connect().await?, &sequence).await?);
        while after < head {
            let page =
                events::range(&mut store.connect().await?, &sequence, (after, head), &track.events, PAGE)
                    .await?;
            after = page.events.last().filter(|_| page.cut).map_or(head, RecordedEvent::position);
            let mut by_key = BTreeMap::<Key, Vec<i64>>::new();
            for event in &page.events {
                if let Ok(Some(key)) = code.fold.key(event) {
                    by_key.entry(key).or_default().push(event.position());
                }
            }
            let mut transaction = store.begin().await?;
            key_events::add(&mut transaction, track.id, &Vec::from_iter(by_key)).await?;
            transaction.commit().await?;
        }
        let mut action = self.begin().await?;
        generations::set_reindexing(&mut action.conn, track.id, false).await?;
        action.commit(reducer, format!("rebuilt the key index of {reducer}")).await
    }
}

/// A generation, with its code.
struct Subject<'a> {
    engine: &'a Engine,
    sequence: String,
    track: Track,
    code: &'a Arc<Reduction>,
    indexes: Vec<Index>,
}

impl<'a> Subject<'a> {
    async fn find(engine: &'a Engine, reducer: &str, generation: Option<u32>) -> Result<Self> {
        let all = Generations::of(&mut engine.store.connect().await?, reducer).await?;
        let track = all.numbered(generation)?;
        let code = engine.program.code_for(&track).and_then(|found| found.reduction.as_ref());
        let code = code.ok_or_else(|| {
            let version = track.version;
            Error::Refused(format!(
                "this program does not have version {version} of `{reducer}`; run one that does"
            ))
        })?;
        let indexes = Index::binding(engine, &engine.roster().await?, reducer, &code.indexes);
        Ok(Self { engine, sequence: all.sequence, track, code, indexes })
    }

    async fn positions(&self, conn: &mut Conn<'_>, key: &str) -> Result<Vec<i64>> {
        check_text("the key", key).map_err(Error::InvalidArgument)?;
        let all = Generations::of(conn, &self.track.observer).await?;
        if all.numbered(Some(self.track.generation))?.reindexing {
            return Err(all.refuse(
                "has an unfinished index from keys to events; let `reindex` finish, or run it again",
            ));
        }
        key_events::finished(conn, &self.sequence, &self.track, key).await
    }

    fn refold(&self) -> Refold<'_> {
        let Self { engine, sequence, track, code, indexes } = self;
        Refold { engine, sequence, track, fold: &*code.fold, indexes }
    }
}
