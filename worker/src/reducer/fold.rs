//! The fold itself, which knows nothing of storage. Live work, replays, histories and users' tests all use it.

use futures_util::future::BoxFuture;

use super::Index;
use crate::{Failure, RecordedEvent, Result, db::Encoding, key::Key};

/// One key's model, and its next events in order.
#[derive(Clone, Copy)]
pub(crate) struct FoldInput<'a> {
    pub(crate) key: &'a str,
    pub(crate) model: Option<&'a str>,
    pub(crate) events: &'a [&'a RecordedEvent],
}

/// One key's model after as many of its events as would go in.
pub(crate) struct Folded {
    pub(crate) model: Option<String>,
    pub(crate) applied: usize,
    /// Of the next event.
    pub(crate) failure: Option<Failure>,
}

impl FoldInput<'_> {
    pub(super) fn untouched(&self) -> Folded {
        Folded { model: self.model.map(str::to_owned), applied: 0, failure: None }
    }
}

pub(crate) trait Fold: Send + Sync {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure>;

    /// Gives an outcome for each item, in order. An error is no fault of the events.
    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>>;

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        None
    }
}

impl dyn Fold {
    /// Like `fold`, and a model that the database cannot hold fails the event that made it so.
    pub(crate) async fn fold_for(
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

    /// Folds one key's events, passing over those that fail. Returns the model, and the failures.
    pub(crate) async fn fold_past_failures(
        &self,
        indexes: &[Index],
        encoding: &Encoding,
        key: &str,
        mut model: Option<String>,
        events: &[RecordedEvent],
    ) -> Result<(Option<String>, Vec<Failure>)> {
        let (events, mut failures) = (Vec::from_iter(events), Vec::new());
        let mut events = &events[..];
        while !events.is_empty() {
            for folded in self
                .fold_for(indexes, encoding, &[FoldInput { key, model: model.as_deref(), events }])
                .await?
            {
                events = events.get(folded.applied + 1..).unwrap_or_default();
                failures.extend(folded.failure);
                model = folded.model;
            }
        }
        Ok((model, failures))
    }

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

/// The database would refuse such a model, and with it the whole batch.
fn check_model(indexes: &[Index], encoding: &Encoding, model: Option<&str>) -> Result<(), Failure> {
    let json = model.unwrap_or_default();
    encoding.check("the model", json).map_err(Failure::permanent)?;
    if !indexes.is_empty() {
        encoding.check_escapes("the model", json).map_err(Failure::permanent)?;
    }
    Index::check_all(indexes, model)
}
