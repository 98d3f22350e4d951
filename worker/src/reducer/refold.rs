//! Folds one key's events again, from the log.

use super::{Index, fold::Fold, queries::key_events};
use crate::{
    Failure, RecordedEvent, Result,
    db::Conn,
    log::{events, pruning},
    runtime::{Engine, queue, tracks::Track},
};

const PAGE: usize = 1000;

/// A generation, with its code.
pub(crate) struct Refold<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) sequence: &'a str,
    pub(crate) track: &'a Track,
    pub(crate) fold: &'a (dyn Fold + 'static),
    pub(crate) indexes: &'a [Index],
}

/// Events that fail are passed over.
#[derive(Clone, Default)]
pub(crate) struct RefoldState {
    pub(crate) model: Option<String>,
    pub(crate) failures: Vec<String>,
}

impl Refold<'_> {
    /// Without a connection of the caller's, it holds one only while it reads.
    pub(crate) async fn at(
        &self,
        mut conn: Option<&mut Conn<'_>>,
        key: &str,
        mut positions: &[i64],
        so_far: &mut RefoldState,
    ) -> Result<()> {
        while !positions.is_empty() {
            let wanted: Vec<_> = positions.iter().take(PAGE).copied().collect();
            let page = match &mut conn {
                Some(conn) => events::at(conn, self.sequence, wanted).await?,
                None => events::at(&mut self.engine.store.connect().await?, self.sequence, wanted).await?,
            };
            let last = page.events.last().ok_or(sqlx::Error::RowNotFound)?.position();
            positions = &positions[positions.partition_point(|position| *position <= last)..];
            self.events(key, &page.events, so_far).await?;
        }
        Ok(())
    }

    pub(crate) async fn events(
        &self,
        key: &str,
        events: &[RecordedEvent],
        so_far: &mut RefoldState,
    ) -> Result<()> {
        let (model, failures) = self
            .fold
            .fold_past_failures(self.indexes, self.engine.store.encoding(), key, so_far.model.take(), events)
            .await?;
        so_far.model = model;
        so_far.failures.extend(failures.iter().map(ToString::to_string));
        Ok(())
    }

    /// An event that failed before its key was known has held nothing back. This gives the model with that event
    /// in its place, and the model's position. `also` are such events of the key that are yet to be committed.
    pub(super) async fn with_latecomer(
        &self,
        key: &str,
        event: &RecordedEvent,
        also: &[i64],
    ) -> Result<Result<(Option<String>, i64), Failure>> {
        let mut conn = self.engine.store.connect().await?;
        if queue::has_earlier(&mut conn, self.track.id, key, event.position()).await? {
            return Ok(Err(Failure::permanent(
                "an earlier event of its key is unfinished; retry this one after that",
            )));
        }
        let mut others =
            [&key_events::finished(&mut conn, self.sequence, self.track, key).await?.folded(), also].concat();
        drop(conn);
        others.sort_unstable();
        let (before, after) =
            others.split_at(others.partition_point(|position| *position < event.position()));

        let mut without = RefoldState::default();
        self.at(None, key, before, &mut without).await?;
        without.failures.clear();
        let mut with = without.clone();
        self.events(key, std::slice::from_ref(event), &mut with).await?;
        if let Some(own) = with.failures.pop() {
            return Ok(Err(Failure::permanent(own)));
        }
        self.at(None, key, after, &mut with).await?;
        self.at(None, key, after, &mut without).await?;
        // Asked last, so that it covers all that was read.
        if pruning::pruned_to(&mut self.engine.store.connect().await?, self.sequence).await? > 0 {
            let why = "it cannot be put in its place, since other events of its key may have been pruned; discard it";
            return Ok(Err(Failure::permanent(why)));
        }
        Ok(match with.failures.last().filter(|_| with.failures.len() > without.failures.len()) {
            Some(later) => {
                Err(Failure::permanent(format!("in its place, it makes a later event fail: {later}")))
            }
            None => Ok((with.model, after.last().copied().unwrap_or(event.position()))),
        })
    }

    /// The model with several such events in their places, and its position, at the cost of one fold of the key. `None`
    /// says that something stands in the way, which [`with_latecomer`](Self::with_latecomer) must find one by one.
    pub(super) async fn with_latecomers(
        &self,
        key: &str,
        late: &[i64],
    ) -> Result<Option<(Option<String>, i64)>> {
        let (Some(&newest), mut conn) = (late.iter().max(), self.engine.store.connect().await?) else {
            return Ok(None);
        };
        if queue::has_earlier(&mut conn, self.track.id, key, newest).await? {
            return Ok(None);
        }
        let others = key_events::finished(&mut conn, self.sequence, self.track, key).await?.folded();
        drop(conn);
        let mut all = [&others, late].concat();
        all.sort_unstable();

        let (mut with, mut without) = (RefoldState::default(), RefoldState::default());
        self.at(None, key, &all, &mut with).await?;
        if !with.failures.is_empty() {
            self.at(None, key, &others, &mut without).await?;
        }
        let is_whole = pruning::pruned_to(&mut self.engine.store.connect().await?, self.sequence).await? == 0;
        Ok((is_whole && with.failures == without.failures).then_some(with.model).zip(all.last().copied()))
    }
}
