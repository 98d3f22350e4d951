//! The results of inspecting a reducer's models: a diff of two generations, and the history of one key.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Difference, parts::FromParts};

/// What a swap would change: a comparison of the hot and cold generations, read from one snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Diff {
    /// The number of models that only the cold generation has.
    pub added: u64,
    /// The number of models that only the hot generation has.
    pub removed: u64,
    /// The number of models with a field that differs. The order of fields is ignored.
    pub changed: u64,
    /// The number of models that are the same in both generations.
    pub same: u64,
    /// The number of keys that differ, and have an event that one generation has yet to fold or has failed on.
    pub pending: u64,
    /// A page of the keys that differ, in order.
    pub keys: Vec<KeyDiff>,
    /// The first key of the next page, if there is one.
    pub next: Option<String>,
}

/// One key whose model differs between the hot and cold generations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct KeyDiff {
    /// The model's key.
    pub key: String,
    /// What a swap would do to the key's model.
    pub difference: Difference,
    /// The fields that differ.
    pub fields: Vec<FieldDiff>,
}

/// One field of a model that differs between the hot and cold generations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FieldDiff {
    /// The field's path, like `address.city` or `lines[0].price`. The path is empty for a model that has no fields.
    pub path: String,
    /// The field's value in the hot generation, as JSON text. It is absent if that generation lacks the field.
    pub hot: Option<String>,
    /// The field's value in the cold generation, as JSON text. It is absent if that generation lacks the field.
    pub cold: Option<String>,
}

/// The history of one key's model, event by event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct History {
    /// The number of the key's events that the generation has finished, including the discarded ones.
    pub events: u64,
    /// The number of the key's events that are in the journal. `events` does not include them.
    pub failed: u64,
    /// The number of the key's events that are held, retrying or about to run. `events` does not include them.
    pub unfinished: u64,
    /// The position up to which the sequence has been pruned, if it has been. The key may have had events in the pruned
    /// part.
    pub pruned_to: Option<i64>,
    /// A page of the key's finished events, oldest first.
    pub steps: Vec<Step>,
    /// The position at which the next page starts, if there is one.
    pub next: Option<i64>,
}

/// One event in a key's history, and the model after that event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Step {
    /// The event's position.
    pub position: i64,
    /// The event's id.
    pub event_id: String,
    /// The event's type.
    pub event_type: String,
    /// When the event happened.
    pub time: DateTime<Utc>,
    /// The start of the event's data.
    pub data: Option<String>,
    /// The model after the event, as JSON text. It is absent if the key has no model at that point.
    pub model: Option<String>,
    /// The error, if the reducer fails on the event. A failed event leaves the model as it was.
    pub error: Option<String>,
    /// Whether an operator has discarded the event. A discarded event leaves the model as it was.
    pub discarded: bool,
}

impl History {
    /// Returns a note for each kind of event that the steps leave out: failed, unfinished and pruned.
    pub fn omissions(&self) -> Vec<String> {
        let events = |count: u64| format!("{count} {}", if count == 1 { "event is" } else { "events are" });
        let notes = [
            (self.failed > 0)
                .then(|| format!("{} in the journal, and not in the model", events(self.failed))),
            (self.unfinished > 0)
                .then(|| format!("{} held or retrying, and not in the model", events(self.unfinished))),
            self.pruned_to.map(|position| {
                format!(
                    "Events up to position {position} have been pruned, so the stored model may have more"
                )
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}
