//! The fold itself, which knows nothing of storage. Live work, replays, histories and users' tests all use it.

use futures_util::future::BoxFuture;

use super::Index;
use crate::{Failure, RecordedEvent, Result, db::Encoding, key::Key};

/// A fold yields its thread to other tasks after this many events, so that a replay does not hold up live work.
const EVENTS_PER_YIELD: usize = 100;

/// One key's model, and its next events in order.
#[derive(Clone, Copy)]
pub(crate) struct FoldInput<'a> {
    pub(crate) key: &'a str,
    pub(crate) model: Option<&'a str>,
    pub(crate) events: &'a [&'a RecordedEvent],
}

/// The result of folding one key's events up to the first that fails.
pub(crate) struct Folded {
    pub(crate) model: Option<String>,
    /// The number of events that were folded into the model.
    pub(crate) applied: usize,
    /// The failure of the first event that was not applied.
    pub(crate) failure: Option<Failure>,
}

impl FoldInput<'_> {
    pub(super) fn untouched(&self) -> Folded {
        Folded { model: self.model.map(str::to_owned), applied: 0, failure: None }
    }
}

/// The code of one version of a reducer, which is Rust functions, a remote endpoint or a projection's rules.
pub(crate) trait Fold: Send + Sync {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure>;

    /// Whether one event can have several keys. If so, [`keys`](Self::keys) takes the place of [`key`](Self::key).
    fn spans_keys(&self) -> bool {
        false
    }

    /// Returns each key whose model the event is folded into.
    fn keys(&self, event: &RecordedEvent) -> Result<Vec<Key>, Failure> {
        self.key(event).map(Vec::from_iter)
    }

    /// Returns a result for each item, in order. An `Err` means that the fold could not run, and that no event is at
    /// fault.
    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>>;

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        None
    }
}

impl dyn Fold {
    /// Folds as [`Fold::fold`] does, and checks that the database can store each resulting model. If it cannot, that
    /// key's events are folded one at a time, and the first event that gives such a model fails.
    pub(crate) async fn fold_and_check(
        &self,
        indexes: &[Index],
        encoding: &Encoding,
        items: &[FoldInput<'_>],
    ) -> Result<Vec<Folded>> {
        let mut all = self.fold(items).await?;
        for (item, folded) in items.iter().zip(&mut all) {
            if check_model(indexes, encoding, folded.model.as_deref()).is_err() {
                *folded = self.fold_singly(indexes, encoding, item).await?;
            }
        }
        Ok(all)
    }

    /// Folds one key's events, passing over those that fail. Returns the model, and the failures with their
    /// events' positions.
    pub(crate) async fn fold_past_failures(
        &self,
        indexes: &[Index],
        encoding: &Encoding,
        key: &str,
        mut model: Option<String>,
        events: &[RecordedEvent],
    ) -> Result<(Option<String>, Vec<(i64, Failure)>)> {
        let (events, mut failures) = (Vec::from_iter(events), Vec::new());
        let mut events = &events[..];
        while !events.is_empty() {
            for folded in self
                .fold_and_check(indexes, encoding, &[FoldInput { key, model: model.as_deref(), events }])
                .await?
            {
                failures
                    .extend(events.get(folded.applied).map(|failed| failed.position()).zip(folded.failure));
                events = events.get(folded.applied + 1..).unwrap_or_default();
                model = folded.model;
            }
        }
        Ok((model, failures))
    }

    /// Folds one key's events one at a time, and stops at the first that fails or gives a model which cannot be stored.
    async fn fold_singly(
        &self,
        indexes: &[Index],
        encoding: &Encoding,
        item: &FoldInput<'_>,
    ) -> Result<Folded> {
        let mut so_far = item.untouched();
        for events in item.events.chunks(1) {
            for next in self.fold(&[FoldInput { model: so_far.model.as_deref(), events, ..*item }]).await? {
                let failure = next.failure.or(check_model(indexes, encoding, next.model.as_deref()).err());
                if failure.is_some() {
                    return Ok(Folded { failure, ..so_far });
                }
                so_far = Folded { model: next.model, applied: so_far.applied + 1, failure: None };
            }
        }
        Ok(so_far)
    }
}

/// Folds each item with code that runs in this process, up to the item's first event that fails.
///
/// `fold_all` folds some of an item's events into its stored model, and returns the new model's JSON. When it fails,
/// its last argument must hold the index of the event at fault. The model is lost with a failure, but a fold is pure,
/// so the model is recovered by folding the events before that one again.
pub(super) async fn in_process(
    items: &[FoldInput<'_>],
    fold_all: impl Fn(&FoldInput<'_>, &[&RecordedEvent], &mut usize) -> Result<Option<String>, Failure>,
) -> Result<Vec<Folded>> {
    let fold_key = |item: &FoldInput<'_>| {
        let (mut events, mut failure) = (item.events, None);
        while !events.is_empty() {
            let mut reached = 0;
            match Failure::catch(|| fold_all(item, events, &mut reached)) {
                Ok(model) => return Folded { model, applied: events.len(), failure },
                Err(cause) => (events, failure) = (&events[..reached], Some(cause)),
            }
        }
        Folded { failure, ..item.untouched() }
    };
    let (mut folded, mut since_yield) = (Vec::with_capacity(items.len()), 0);
    for item in items {
        folded.push(fold_key(item));
        since_yield += item.events.len();
        if since_yield >= EVENTS_PER_YIELD {
            since_yield = 0;
            tokio::task::yield_now().await;
        }
    }
    Ok(folded)
}

/// Fails if the model does not fit the database's encoding or an index. The database would refuse such a model, and
/// with it the whole batch.
fn check_model(indexes: &[Index], encoding: &Encoding, model: Option<&str>) -> Result<(), Failure> {
    let json = model.unwrap_or_default();
    encoding.check("the model", json).map_err(Failure::permanent)?;
    if !indexes.is_empty() {
        encoding.check_escapes("the model", json).map_err(Failure::permanent)?;
    }
    Index::check_all(indexes, model)
}
