//! A reducer's work on a batch: fold in memory, and write each touched model once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tracing::{Instrument, field::Empty};

use super::{
    Index, Refold,
    fold::{Fold, FoldInput, Folded},
    misfits::VersionColumns,
    queries::models::{self, Collection, ModelWrites},
    snapshot::SnapshotType,
};
use crate::{
    Failure, RecordedEvent, Result,
    db::{Encoding, PAGE_BYTES},
    key::Key,
    runtime::{BatchResult, LaneContext, Message, Observer, Policy, RunOutcome, Work, tracks::TrackRole},
    trace::{self, SpanKind},
};

/// One version of a reducer, with its model's type erased.
#[derive(Clone)]
pub(crate) struct ReducerCode {
    pub(crate) fold: Arc<dyn Fold>,
    pub(crate) by_stream: bool,
    pub(crate) hot_at_first: bool,
    /// The most events to fold in a second while a cold generation catches up.
    pub(crate) replay_rate: Option<u32>,
    pub(crate) keep_retired: u32,
    pub(crate) auto_swap: bool,
    pub(crate) indexes: Vec<Index>,
    pub(super) columns: Arc<VersionColumns>,
    /// The aggregate that the models are snapshots of, if any.
    pub(super) snapshot_type: Option<SnapshotType>,
}

/// One key's part of a batch.
#[derive(Default)]
struct KeyBatch<'a> {
    /// The index in the batch of each of `events`.
    places: Vec<usize>,
    events: Vec<&'a RecordedEvent>,
    /// The indexes in the batch of the key's late events. A late event had no key when it first failed, so newer events
    /// of its key may have been folded since.
    late_places: Vec<usize>,
    model: Option<String>,
    /// Whether the key had a stored model before this batch.
    existed: bool,
    /// The model's new position, if late events have changed the model.
    position: Option<i64>,
}

impl Work for ReducerCode {
    fn policy(&self) -> Policy {
        Policy {
            // A fold is pure, so a retry would only fail again.
            retries: false,
            // A reducer has one runner, so a queue row for a slow run would not let any other key go on.
            queues_slow_runs: false,
            needs_every_event: true,
            by_stream: self.by_stream,
            replay_rate: self.replay_rate,
            ..Policy::default()
        }
    }

    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        if self.fold.spans_keys() { Ok(None) } else { self.fold.key(event) }
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        let folding = match self.fold.spans_keys() {
            true => Box::pin(self.run_spanning(batch, context)),
            false => self.run_by_key(batch, context),
        };
        // A replay has no spans, since its events' traces ended long ago.
        if context.track.role != TrackRole::Live {
            return folding;
        }
        let reducer = &context.track.observer;
        let span = tracing::info_span!(
            "reducer",
            reducer,
            events = batch.len(),
            otel.name = Empty,
            otel.kind = Empty
        );
        let events = batch.iter().map(|message| &message.event.meta);
        trace::start(&span, format_args!("fold {reducer}"), SpanKind::Consumer, events, false);
        Box::pin(folding.instrument(span))
    }

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        self.fold.probe()
    }
}

impl ReducerCode {
    fn run_by_key<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        Box::pin(async move {
            let mut outcomes: Vec<_> = batch.iter().map(|_| RunOutcome::NotRun).collect();
            let encoding = context.engine.store.encoding();
            let mut parts = self.split(batch, encoding, &mut outcomes);

            let (collection, mut conn) =
                (Collection::of(&context.track), context.engine.store.connect_for_bookkeeping().await?);
            // Only `PAGE_BYTES` of models are loaded, and the keys whose models do not fit are left for the next batch.
            // So the keys with the oldest events are loaded first.
            let mut keys: Vec<_> =
                parts.iter().map(|(key, part)| (part.places.first().copied(), key.clone())).collect();
            keys.sort_unstable_by_key(|(first, _)| *first);
            let names: Vec<_> = keys.iter().map(|(_, key)| &**key).collect();
            let stored = models::load(&mut conn, &collection, &names, PAGE_BYTES).await?;
            let mut stored: foldhash::HashMap<_, _> =
                keys.into_iter().map(|(_, key)| key).zip(stored).collect();
            parts.retain(|key, _| stored.contains_key(key));
            let all_registered = context.engine.registered_via(&mut conn).await?;
            drop(conn);
            let indexes =
                Index::enforced(&context.engine, &all_registered, &context.track.observer, &self.indexes)?;

            // A late event cannot be folded on top of the stored model, so its key is folded again from the log.
            // Several late events of one key are first tried together, and one at a time if that does not work.
            for (key, part) in &mut parts {
                part.model = stored.remove(key).flatten().map(|(json, _)| json);
                part.existed = part.model.is_some();
                let Some(&first) = part.late_places.first() else { continue };
                let (sequence, LaneContext { engine, track, .. }) =
                    (batch[first].event.meta.sequence(), context);
                let refold =
                    Refold { engine, sequence, track, observer: &*context.code()?, indexes: &indexes };
                let late: Vec<_> = part.late_places.iter().map(|&place| batch[place].position()).collect();
                if late.len() > 1
                    && let Some((model, position)) = refold.with_late_events(key, &late).await?
                {
                    (part.model, part.position) = (model, Some(position));
                    part.late_places.iter().for_each(|&place| outcomes[place] = RunOutcome::Done);
                    continue;
                }
                let mut placed = Vec::new();
                for &place in &part.late_places {
                    let event = &batch[place].event;
                    outcomes[place] = match refold.with_late_event(key, event, &placed).await? {
                        Ok((model, position)) => {
                            (part.model, part.position) = (model, Some(position));
                            placed.push(event.position());
                            RunOutcome::Done
                        }
                        Err(failure) => RunOutcome::Failed(failure, Duration::ZERO),
                    };
                }
            }

            let items = parts.iter().map(|(key, part)| FoldInput {
                key,
                model: part.model.as_deref(),
                events: &part.events,
            });
            let folded = self.fold.fold_and_check(&indexes, encoding, &items.collect::<Vec<_>>()).await?;

            let mut writes = ModelWrites::new(collection);
            for ((key, part), Folded { model, applied, failure }) in parts.into_iter().zip(folded) {
                part.places[..applied].iter().for_each(|&place| outcomes[place] = RunOutcome::Done);
                if let Some(failure) = failure {
                    outcomes[part.places[applied]] = RunOutcome::Failed(failure, Duration::ZERO);
                }
                if !context.track.by_stream {
                    let places = part.late_places.iter().chain(&part.places);
                    writes
                        .positions
                        .push((key.clone(), places.map(|&place| batch[place].position()).collect()));
                }
                if let Some(position) =
                    part.events[..applied].last().map(|last| last.position()).or(part.position)
                {
                    self.columns.warn_of_misfits(context, &key, model.as_deref());
                    writes.set(key, part.existed, model, position);
                }
            }
            Ok(BatchResult { writes: Some(Box::new(writes)), ..outcomes.into() })
        })
    }
}

impl ReducerCode {
    /// Returns the work of an observer that is known to be a reducer.
    pub(crate) fn of(reducer: &Observer) -> &Self {
        reducer.work_as().expect("a reducer's work is its code")
    }

    /// Groups a batch's events by key. An event that has no usable key is in no group, and gets its outcome here.
    fn split<'a>(
        &self,
        batch: &'a [Arc<Message>],
        encoding: &Encoding,
        outcomes: &mut [RunOutcome],
    ) -> BTreeMap<Key, KeyBatch<'a>> {
        let (mut parts, mut refused) = (BTreeMap::<Key, KeyBatch<'a>>::new(), Vec::new());
        for (place, Message { event, key, .. }) in batch.iter().map(|message| &**message).enumerate() {
            // A key that the database's encoding cannot hold has been escaped to fit the queue. A model cannot be
            // stored under that altered key, so the event fails. Later events of the same key stay behind it.
            if encoding.is_limited()
                && let Ok(Some(own)) = self.fold.key(event)
                && let Err(cause) = encoding.check("the key", &own)
            {
                if key.is_none() || !refused.contains(&own) {
                    outcomes[place] = RunOutcome::Failed(Failure::permanent(cause), Duration::ZERO);
                    refused.push(own);
                }
                continue;
            }
            if let Some(key) = key {
                let part = parts.entry(key.clone()).or_default();
                part.places.push(place);
                part.events.push(event);
                continue;
            }
            match self.fold.key(event) {
                Ok(Some(key)) => parts.entry(key).or_default().late_places.push(place),
                Ok(None) => outcomes[place] = RunOutcome::Skipped,
                Err(failure) => outcomes[place] = RunOutcome::Failed(failure, Duration::ZERO),
            }
        }
        parts
    }
}
