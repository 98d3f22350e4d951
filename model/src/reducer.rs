use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Consequence, GenerationState, parts::FromParts};

/// A reducer's versions and generations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReducerStatus {
    /// The versions in the program that registered last, lowest first. A replay builds the highest unless
    /// told otherwise.
    pub versions: Vec<u32>,
    /// Oldest first. Exactly one is hot, and at most one is cold.
    pub generations: Vec<Generation>,
    /// Where else its models go.
    pub sinks: Vec<SinkStatus>,
}

impl ReducerStatus {
    /// The generation in this state. Of retired ones it is the last to retire, which a rollback goes to.
    pub fn generation(&self, state: GenerationState) -> Option<&Generation> {
        let in_state = self.generations.iter().filter(|generation| generation.state == state);
        in_state.max_by_key(|generation| generation.retired_at)
    }

    /// The hot generation, if it stands still because its version is no longer deployed.
    pub fn stranded(&self) -> Option<&Generation> {
        self.generation(GenerationState::Hot)
            .filter(|hot| !hot.served && !self.versions.contains(&hot.version))
    }
}

/// One build of a reducer's collection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Generation {
    /// Counts a reducer's generations from 1.
    pub number: u32,
    /// The version of the code that feeds it.
    pub version: u32,
    /// Hot, cold or retired.
    pub state: GenerationState,
    /// Whether a live worker has that version.
    pub served: bool,
    /// How far into the sequence it has read.
    pub cursor: i64,
    /// The last position in the sequence.
    pub head: i64,
    /// Whether it has reached the end of the sequence at least once.
    pub caught_up: bool,
    /// Whether it is cold, has caught up and is being fed, and a swap has no risk.
    pub ready: bool,
    /// How many models it holds.
    pub models: u64,
    /// How many of its messages are in the journal.
    pub failed: u64,
    /// When it was started.
    pub started_at: DateTime<Utc>,
    /// When it was retired, if it is.
    pub retired_at: Option<DateTime<Utc>>,
    /// Whether an operator has paused its replay.
    pub paused: bool,
    /// Whether it is to become hot by itself when it has caught up, by a swap or a rollback.
    pub swapping: bool,
    /// Every reason why making it hot needs consent, if it does.
    pub risk: Option<String>,
    /// Those risks, and what else would change if it were made hot.
    pub consequences: Vec<Consequence>,
    /// Present while a replay or a rollback is catching it up.
    pub progress: Option<Progress>,
    /// What keeps it from going on, such as a remote reducer that is down.
    pub trouble: Option<String>,
}

/// How far a replay has come. It counts every event of the sequence, matched or not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Progress {
    /// Events passed.
    pub done: u64,
    /// Events in the sequence.
    pub total: u64,
    /// Events a second over the last few seconds, or 0 if it stands still.
    pub rate: u64,
    /// At that rate.
    pub seconds_left: Option<u64>,
}

/// One sink of a reducer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SinkStatus {
    /// Its target, such as `mongodb:shop.customers`, by which operators name it.
    pub name: String,
    /// Whether an operator has stopped it.
    pub paused: bool,
    /// Whether a live worker has it.
    pub served: bool,
    /// The generation that its readers see. After a swap this stays the old one until the new one is whole.
    pub generation: Option<u32>,
    /// Models of the hot generation that it has yet to get.
    pub waiting: u64,
    /// Since when the oldest of those has waited.
    pub waiting_since: Option<DateTime<Utc>>,
    /// Models that it has refused.
    pub failed: u64,
    /// Why it cannot be written to, or else why it refused a model.
    pub trouble: Option<String>,
}

/// A model as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StoredModel {
    /// Its key.
    pub key: String,
    /// The model as JSON text, never parsed on the way, so that numbers and field order survive.
    pub json: String,
    /// The position of the last event folded into it.
    pub position: i64,
}
