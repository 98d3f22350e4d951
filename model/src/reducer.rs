use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::GenerationState;

/// A reducer's versions and generations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReducerStatus {
    /// The versions in the program that registered last, lowest first. A replay builds the highest unless
    /// told otherwise.
    pub versions: Vec<u32>,
    /// Oldest first. Exactly one is hot, and at most one is cold.
    pub generations: Vec<Generation>,
}

impl ReducerStatus {
    /// The newest generation in this state.
    pub fn generation(&self, state: GenerationState) -> Option<&Generation> {
        self.generations.iter().rfind(|generation| generation.state == state)
    }
}

/// One build of a reducer's collection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// Whether it has reached the end of the sequence at least once, and so is ready for a swap.
    pub caught_up: bool,
    /// How many models it holds.
    pub models: u64,
    /// How many of its messages are in the journal.
    pub failed: u64,
    /// When it was started.
    pub started_at: DateTime<Utc>,
}

/// A model as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredModel {
    /// Its key.
    pub key: String,
    /// The model as JSON text, never parsed on the way, so that numbers and field order survive.
    pub json: String,
    /// The position of the last event folded into it.
    pub position: i64,
}
