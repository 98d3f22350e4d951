//! The actions that show one key's history, and that rebuild the index from keys to events which a history reads.

use std::{collections::BTreeMap, sync::Arc};

use ensue_model::{AuditAction, History, Step, record};

use super::Generations;
use crate::{
    Error, Operator, RecordedEvent, Result,
    db::{Conn, PAGE_BYTES},
    key::Key,
    log::{events, numbering, pruning},
    names::{check_text, excerpt},
    reducer::{
        Index, ReducerCode, Refold, RefoldState,
        queries::{
            generations,
            key_events::{self, FinishedEvents},
        },
    },
    runtime::{Engine, Observer, operator::MAX_PAGE, queue, tracks::Track},
};

const EVENTS_PER_PAGE: u32 = 1000;
const DATA_EXCERPT_BYTES: usize = 2000;

impl Operator {
    /// Folds one key's events again, and returns the model after each. It returns up to `limit` steps, or 8 MiB of
    /// models, starting at the position `from`. Unfinished events are only counted.
    ///
    /// It uses the hot generation unless another is named. This program must have the code of that generation's
    /// version.
    pub async fn history(
        &self,
        reducer: &str,
        generation: Option<u32>,
        key: &str,
        from: i64,
        limit: u32,
    ) -> Result<History> {
        let subject = GenerationCode::find(&self.engine, reducer, generation).await?;
        let mut conn = self.engine.store.connect().await?;
        let finished = subject.finished(&mut conn, key).await?;
        let (failed, unfinished) = queue::count_of_key(&mut conn, subject.track.id, key).await?;
        let pruned_to =
            Some(pruning::pruned_to(&mut conn, &subject.sequence).await?).filter(|position| *position > 0);
        drop(conn);
        let rest = &finished.all[finished.all.partition_point(|position| *position < from)..];
        let before: Vec<_> = finished.folded().into_iter().filter(|position| *position < from).collect();
        let mut so_far = RefoldState::default();
        subject.refold().fold_positions(None, key, &before, &mut so_far).await?;

        let wanted = rest.iter().take(limit.min(MAX_PAGE) as usize).copied().collect();
        let page = events::at(&mut self.engine.store.connect().await?, &subject.sequence, wanted).await?;
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for stored in page.events {
            if bytes >= PAGE_BYTES {
                break;
            }
            so_far.failures.clear();
            let discarded = finished.discarded.contains(&stored.position());
            let event = match subject.refold().select(stored.clone()) {
                Ok(Some(event)) if !discarded => {
                    subject.refold().fold_events(key, std::slice::from_ref(&event), &mut so_far).await?;
                    event
                }
                Ok(event) => event.unwrap_or(stored),
                Err(failure) => {
                    so_far.failures.extend((!discarded).then(|| failure.to_string()));
                    stored
                }
            };
            bytes += so_far.model.as_ref().map_or(0, String::len);
            steps.push(record!(Step {
                position: event.position(),
                data: event.json().map(|data| excerpt(data, DATA_EXCERPT_BYTES)),
                model: so_far.model.clone(),
                error: so_far.failures.pop(),
                discarded,
                event_id: event.meta.id().to_owned(),
                event_type: event.meta.event_type().to_owned(),
                time: event.meta.time,
            }));
        }
        let (events, next) = (finished.all.len() as u64, rest.get(steps.len()).copied());
        Ok(record!(History { events, failed, unfinished, pruned_to, next, steps }))
    }

    /// Rebuilds the hot generation's index from keys to events, by reading the log. This program must have the code of
    /// that generation's version. A reducer whose keys are streams uses the log's own index, so there is nothing to do
    /// for it.
    pub async fn reindex(&self, reducer: &str) -> Result<()> {
        let GenerationCode { sequence, track, code, .. } =
            GenerationCode::find(&self.engine, reducer, None).await?;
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
        // The head is read after the deletion, so every event whose entry was deleted lies at or before it. The lane
        // indexes the later events itself.
        let (mut after, head) = (0, numbering::settled_head(&mut store.connect().await?, &sequence).await?);
        while after < head {
            let page = events::range(
                &mut store.connect().await?,
                &sequence,
                (after, head),
                &track.events,
                EVENTS_PER_PAGE,
            )
            .await?;
            after = page.events.last().filter(|_| page.cut).map_or(head, RecordedEvent::position);
            let mut by_key = BTreeMap::<Key, Vec<i64>>::new();
            for event in page.events.iter().filter_map(|stored| code.selector.select(stored).ok().flatten()) {
                for key in ReducerCode::of(&code).fold.keys(&event).unwrap_or_default() {
                    by_key.entry(key).or_default().push(event.position());
                }
            }
            let mut transaction = store.begin().await?;
            key_events::add(&mut transaction, track.id, &Vec::from_iter(by_key)).await?;
            transaction.commit().await?;
        }
        let mut action = self.begin().await?;
        generations::set_reindexing(&mut action.conn, track.id, false).await?;
        action.commit(AuditAction::Reindexed, reducer, format!("rebuilt the key index of {reducer}")).await
    }
}

/// A generation, with this program's code for its version and the indexes that its models must fit.
pub(super) struct GenerationCode<'a> {
    engine: &'a Engine,
    pub(super) sequence: String,
    pub(super) track: Track,
    code: Arc<Observer>,
    indexes: Vec<Index>,
}

impl<'a> GenerationCode<'a> {
    pub(super) async fn find(engine: &'a Engine, reducer: &str, generation: Option<u32>) -> Result<Self> {
        let all = Generations::of(&mut engine.store.connect().await?, reducer).await?;
        let track = all.numbered(generation)?;
        let code = engine.program.code_for(&track).ok_or_else(|| {
            let version = track.version;
            let code = match track.is_projection() || engine.program.observer(reducer, version).is_some() {
                true => format!("all that generation {} needs", track.generation),
                false => format!("version {version}"),
            };
            Error::Refused(format!("this program does not have {code} of `{reducer}`; run one that does"))
        })?;
        let indexes =
            Index::enforced(engine, &engine.registered().await?, reducer, &ReducerCode::of(&code).indexes)?;
        Ok(Self { engine, sequence: all.sequence, track, code, indexes })
    }

    pub(super) async fn finished(&self, conn: &mut Conn<'_>, key: &str) -> Result<FinishedEvents> {
        check_text("the key", key).map_err(Error::InvalidArgument)?;
        let all = Generations::of(conn, &self.track.observer).await?;
        if all.numbered(Some(self.track.generation))?.reindexing {
            return Err(all.refuse(
                "has an unfinished index from keys to events; let `reindex` finish, or run it again",
            ));
        }
        key_events::finished(conn, &self.sequence, &self.track, key).await
    }

    pub(super) fn refold(&self) -> Refold<'_> {
        let Self { engine, sequence, track, code, indexes } = self;
        Refold { engine, sequence, track, observer: code, indexes }
    }
}
