//! Publishing for a face that has events only as text.

use serde_json::value::RawValue;

use super::Operator;
use crate::{Error, NewEvent, Publish, Result, event::cloudevent, names::excerpt};

/// A batch is one transaction, and on SQLite every other writer waits for it.
const MAX_BATCH: usize = 10_000;

impl Operator {
    /// Publishes one CloudEvent in JSON, or an array of up to 10,000, all or none. Each needs only its `type`.
    ///
    /// It is the application's own publish, in a transaction of its own: sync handlers run inline, and it is not
    /// recorded as an operator's action.
    pub fn publish_json(&self, json: &str) -> Result<Publish<'_, ()>> {
        let json = json.trim_start_matches('\u{feff}').trim();
        let events =
            if json.starts_with('[') { batch(json) } else { cloudevent::read(json).map(|one| vec![one]) };
        Ok(Publish::new(&self.engine, events.map_err(Error::InvalidEvent)?))
    }
}

fn batch(json: &str) -> Result<Vec<NewEvent>, String> {
    let items: Vec<&RawValue> = serde_json::from_str(json)
        .map_err(|error| format!("not a JSON array ({})", excerpt(&error.to_string(), 200)))?;
    if items.len() > MAX_BATCH {
        return Err(format!("the batch has {} events, and may have {MAX_BATCH}; split it", items.len()));
    }
    let read = |(item, number): (&RawValue, _)| {
        cloudevent::read(item.get()).map_err(|cause| format!("event {number}: {cause}"))
    };
    items.into_iter().zip(1..).map(read).collect()
}
