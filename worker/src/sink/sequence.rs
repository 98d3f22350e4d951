//! A sink that appends changed models to another sequence, as events.

use super::{Sink, SinkBatch};
use crate::{Failure, NewEvent};

pub(super) const PREFIX: &str = "sequence:";

/// Appends a reducer's changed models to another sequence, for other observers to follow.
///
/// A change is `<reducer>.changed` with the model as its data, and a delete is `<reducer>.deleted`. The stream
/// is the key. Changes that follow each other closely may make one event. A replay appends nothing until the
/// swap, and then only the models that differ.
///
/// ```
/// # use ensue::{Builder, SequenceSink, sqlx::Sqlite};
/// # fn add(builder: Builder<Sqlite>) -> Builder<Sqlite> {
/// builder.sink("customers", SequenceSink::new("customer-changes"))
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct SequenceSink {
    sequence: String,
}

impl SequenceSink {
    /// Creates a sink that appends to this sequence.
    pub fn new(sequence: impl Into<String>) -> Self {
        Self { sequence: sequence.into() }
    }

    pub(crate) fn event_types(reducer: &str) -> [String; 2] {
        [format!("{reducer}.changed"), format!("{reducer}.deleted")]
    }
}

impl Sink for SequenceSink {
    fn target(&self) -> String {
        format!("{PREFIX}{}", self.sequence)
    }

    /// Prepares an event for each change. No revision need be checked, because the events commit under the lease,
    /// together with the record that the batch was sent.
    async fn write(&self, batch: &SinkBatch) -> Result<(), Failure> {
        let [changed, deleted] = Self::event_types(&batch.reducer);
        let drafts = batch.changes.iter().map(|change| {
            let mut event = NewEvent::new(if change.model.is_some() { &changed } else { &deleted });
            event.data = change.model.clone();
            batch.settings.draft(event.stream(&change.key), &self.sequence)
        });
        let drafts = drafts.collect::<Result<Vec<_>, _>>().map_err(Failure::permanent)?;
        batch.outbox.lock().extend(drafts);
        Ok(())
    }
}
