//! Folds one key's events again, from the log.

use super::{Index, ReducerCode, queries::key_events};
use crate::{
    Failure, RecordedEvent, Result,
    db::Conn,
    log::{events, pruning},
    runtime::{Engine, Observer, queue, tracks::Track},
};

const EVENTS_PER_PAGE: usize = 1000;

/// A generation and its code, with which a key's events can be folded again.
pub(crate) struct Refold<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) sequence: &'a str,
    pub(crate) track: &'a Track,
    pub(crate) observer: &'a Observer,
    pub(crate) indexes: &'a [Index],
}

/// The model that a refold has built so far, and the failures of the events that it has passed over.
#[derive(Clone, Default)]
pub(crate) struct RefoldState {
    pub(crate) model: Option<String>,
    pub(crate) failures: Vec<String>,
}

impl Refold<'_> {
    /// Reads the events at these positions, which must be in order, and folds them into `so_far`. If the caller gives
    /// no connection, one is taken only for the read of each page.
    pub(crate) async fn fold_positions(
        &self,
        mut conn: Option<&mut Conn<'_>>,
        key: &str,
        mut positions: &[i64],
        so_far: &mut RefoldState,
    ) -> Result<()> {
        while !positions.is_empty() {
            let wanted: Vec<_> = positions.iter().take(EVENTS_PER_PAGE).copied().collect();
            let page = match &mut conn {
                Some(conn) => events::at(conn, self.sequence, wanted).await?,
                None => events::at(&mut self.engine.store.connect().await?, self.sequence, wanted).await?,
            };
            let last = page.events.last().ok_or(sqlx::Error::RowNotFound)?.position();
            positions = &positions[positions.partition_point(|position| *position <= last)..];
            let mut events = Vec::with_capacity(page.events.len());
            for stored in page.events {
                match self.select(stored) {
                    Ok(event) => events.extend(event),
                    Err(failure) => so_far.failures.push(failure.to_string()),
                }
            }
            self.fold_events(key, &events, so_far).await?;
        }
        Ok(())
    }

    /// Returns a stored event as the generation reads it, unless an upcast gives it a type that is not the reducer's.
    pub(crate) fn select(&self, stored: RecordedEvent) -> Result<Option<RecordedEvent>, Failure> {
        self.observer.selector.select_owned(stored)
    }

    /// Folds events that have been upcast already.
    pub(crate) async fn fold_events(
        &self,
        key: &str,
        events: &[RecordedEvent],
        so_far: &mut RefoldState,
    ) -> Result<()> {
        let (model, failures) = ReducerCode::of(self.observer)
            .fold
            .fold_past_failures(self.indexes, self.engine.store.encoding(), key, so_far.model.take(), events)
            .await?;
        so_far.model = model;
        so_far.failures.extend(failures.iter().map(|(_, failure)| failure.to_string()));
        Ok(())
    }

    /// Returns the key's model with one late event in its proper place, and the model's position.
    ///
    /// A late event failed before its key was known, so it held nothing back, and newer events of the key may be in the
    /// stored model. The key is therefore folded again from its first event. `also` has the positions of the key's
    /// other late events that have been placed but not yet committed.
    ///
    /// The inner error is the event's failure. The event fails if an earlier event of its key is unfinished, if the
    /// code fails on it, if the sequence has been pruned, or if it makes a later event fail.
    pub(super) async fn with_late_event(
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

        // The later events are folded both with and without the late one, since some of them may fail either way.
        let mut without = RefoldState::default();
        self.fold_positions(None, key, before, &mut without).await?;
        without.failures.clear();
        let mut with = without.clone();
        self.fold_events(key, std::slice::from_ref(event), &mut with).await?;
        if let Some(own) = with.failures.pop() {
            return Ok(Err(Failure::permanent(own)));
        }
        self.fold_positions(None, key, after, &mut with).await?;
        self.fold_positions(None, key, after, &mut without).await?;
        // Pruning is checked last, so that the check also covers any pruning during the reads above.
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

    /// Returns the key's model with several late events in their proper places, and the model's position, at the cost
    /// of one fold of the key. `None` means that at least one of them may not fit. The caller must then try them one at
    /// a time with [`with_late_event`](Self::with_late_event).
    pub(super) async fn with_late_events(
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
        self.fold_positions(None, key, &all, &mut with).await?;
        if !with.failures.is_empty() {
            self.fold_positions(None, key, &others, &mut without).await?;
        }
        let is_whole = pruning::pruned_to(&mut self.engine.store.connect().await?, self.sequence).await? == 0;
        Ok((is_whole && with.failures == without.failures).then_some(with.model).zip(all.last().copied()))
    }
}
