//! The status of a reducer, of its generations and of its sinks, and the stored form of a model.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Consequence, Definition, GenerationState, parts::FromParts};

/// A reducer's versions and generations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReducerStatus {
    /// The reducer's versions in the program that registered last, lowest first. By default, a replay builds the
    /// highest.
    pub versions: Vec<u32>,
    /// The definition of the highest version in the program that registered last.
    pub definition: Definition,
    /// The reducer's generations, oldest first. Exactly one is hot, and at most one is cold.
    pub generations: Vec<Generation>,
    /// The sinks that the reducer's models are copied to.
    pub sinks: Vec<SinkStatus>,
}

impl ReducerStatus {
    /// Returns the generation in this state. Of several retired generations it returns the last to retire, which is the
    /// one that a rollback goes back to.
    pub fn generation(&self, state: GenerationState) -> Option<&Generation> {
        let in_state = self.generations.iter().filter(|generation| generation.state == state);
        in_state.max_by_key(|generation| generation.retired_at)
    }

    /// Returns which part of the hot generation's definition is not the deployed one, `rules` or `upcasts`, unless a
    /// replay or a rollback is already bringing in the deployed definition.
    pub fn outdated_part(&self) -> Option<&'static str> {
        let hot = self.generation(GenerationState::Hot).filter(|hot| hot.outdated)?;
        let is_coming =
            |next: &Generation| !next.outdated && (next.state == GenerationState::Cold || next.swapping);
        let part = if hot.definition.projection == self.definition.projection { "upcasts" } else { "rules" };
        (!self.generations.iter().any(is_coming)).then_some(part)
    }

    /// Returns the hot generation, if it is not being updated because its version is no longer deployed.
    pub fn stranded(&self) -> Option<&Generation> {
        self.generation(GenerationState::Hot).filter(|hot| {
            !hot.served && hot.definition.projection.is_none() && !self.versions.contains(&hot.version)
        })
    }
}

/// One build of a reducer's collection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Generation {
    /// The generation's number. A reducer's generations are numbered from 1.
    pub number: u32,
    /// The version of the reducer's code that builds the generation. A projection has no code, and its version is 0.
    pub version: u32,
    /// The rules and the upcasts that the generation is built under.
    pub definition: Definition,
    /// Whether the program that registered last has another definition, so that a replay would give other models.
    pub outdated: bool,
    /// Whether the generation is hot, cold or retired.
    pub state: GenerationState,
    /// Whether a live worker has the generation's version.
    pub served: bool,
    /// The position up to which the generation has read its sequence.
    pub cursor: i64,
    /// The last position in the sequence.
    pub head: i64,
    /// Whether the generation has reached the end of the sequence at least once.
    pub caught_up: bool,
    /// Whether the generation is ready to swap: it is cold, has caught up and is being kept up to date, no rollback is
    /// under way, and a swap has no risk.
    pub ready: bool,
    /// The number of models in the generation.
    pub models: u64,
    /// The number of the generation's messages that are in the journal.
    pub failed: u64,
    /// When the generation was started.
    pub started_at: DateTime<Utc>,
    /// When the generation was retired, if it is retired.
    pub retired_at: Option<DateTime<Utc>>,
    /// Whether an operator has paused the generation's replay.
    pub paused: bool,
    /// Whether a swap or a rollback has been ordered, which makes the generation hot when it has caught up.
    pub swapping: bool,
    /// Every reason why making the generation hot needs consent, in one text. It is absent if there is no risk.
    pub risk: Option<String>,
    /// The risks of making the generation hot, and whatever else that would change.
    pub consequences: Vec<Consequence>,
    /// The progress of the replay or rollback, while one is catching the generation up.
    pub progress: Option<Progress>,
    /// A problem that stops the generation from being updated, such as a remote reducer that is down.
    pub trouble: Option<String>,
}

/// How far a replay or a rollback has come. The figures count every event of the sequence, whether or not the reducer
/// matches it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Progress {
    /// The number of events that have been passed.
    pub done: u64,
    /// The number of events in the sequence.
    pub total: u64,
    /// The number of events passed per second over the last few seconds, or 0 if the work has stopped.
    pub rate: u64,
    /// The number of seconds that the remaining events would take at the current rate. It is absent if the rate is 0.
    pub seconds_left: Option<u64>,
}

/// One sink of a reducer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SinkStatus {
    /// The sink's target, such as `mongodb:shop.customers`, which operators use as its name.
    pub name: String,
    /// Whether an operator has paused the sink.
    pub paused: bool,
    /// Whether a live worker has the sink.
    pub served: bool,
    /// The generation that the sink's readers see. After a swap, this stays the old generation until the sink has all
    /// of the new one.
    pub generation: Option<u32>,
    /// The number of the hot generation's models that the sink has yet to get.
    pub waiting: u64,
    /// When the oldest of the waiting models began to wait.
    pub waiting_since: Option<DateTime<Utc>>,
    /// The number of models that the sink has refused.
    pub failed: u64,
    /// Why the sink cannot be written to, or else why it refused a model.
    pub trouble: Option<String>,
}

/// A model as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StoredModel {
    /// The model's key.
    pub key: String,
    /// The model as JSON text. The text is passed on unparsed, so that numbers and the order of fields are preserved.
    pub json: String,
    /// The position of the last event that was folded into the model.
    pub position: i64,
}
