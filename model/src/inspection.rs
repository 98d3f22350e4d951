//! Close looks at a reducer's models: across generations, and through time.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Difference, parts::FromParts};

/// What a swap would change, from one snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Diff {
    /// Models that only the cold generation has.
    pub added: u64,
    /// Models that only the hot one has.
    pub removed: u64,
    /// Models with a field that differs. The order of fields does not count.
    pub changed: u64,
    /// Models that are alike.
    pub same: u64,
    /// Keys that differ, and have an event that one side has yet to fold or has failed on.
    pub pending: u64,
    /// A page of the keys that differ, in order.
    pub keys: Vec<KeyDiff>,
    /// The first key of the next page.
    pub next: Option<String>,
}

/// One key that differs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct KeyDiff {
    /// The key.
    pub key: String,
    /// How it differs.
    pub difference: Difference,
    /// The fields that differ.
    pub fields: Vec<FieldDiff>,
}

/// One field that differs. Its values are JSON text, and absent where that side lacks it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FieldDiff {
    /// Like `address.city` or `lines[0].price`. It is empty for a model that has no fields.
    pub path: String,
    /// Its value in the hot generation.
    pub hot: Option<String>,
    /// Its value in the cold one.
    pub cold: Option<String>,
}

/// How one key's model came to be.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct History {
    /// How many of the key's events the generation has finished, the discarded ones too.
    pub events: u64,
    /// How many more are in the journal.
    pub failed: u64,
    /// How many more are held, retrying or about to run.
    pub unfinished: u64,
    /// The position up to which the sequence has been pruned, if it has. The key may have had events there.
    pub pruned_to: Option<i64>,
    /// A page of them, oldest first.
    pub steps: Vec<Step>,
    /// The position that the next page starts at.
    pub next: Option<i64>,
}

/// One event, and the model after it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Step {
    /// The event's position.
    pub position: i64,
    /// Its id.
    pub event_id: String,
    /// Its type.
    pub event_type: String,
    /// When it happened.
    pub time: DateTime<Utc>,
    /// The start of its data.
    pub data: Option<String>,
    /// The model as JSON text, unless there is none.
    pub model: Option<String>,
    /// Why the reducer fails on the event, which then leaves the model as it was.
    pub error: Option<String>,
    /// Whether an operator has discarded it, which also leaves the model as it was.
    pub discarded: bool,
}

impl History {
    /// In words, each kind of event that its steps leave out.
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
