//! What an erasure would do.

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Consequence, parts::FromParts, words::vocabulary};

/// What an erasure would do if it were started now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ErasurePreview {
    /// How much would be erased in each place that has anything.
    pub places: Vec<PlaceCount>,
    /// The number of events that do not match because the condition fails on them, as it does on a missing field.
    pub undecided: u64,
    /// The events that the chosen ones have caused, and that the erasure would leave as they are.
    pub follow_ups: Vec<FollowUpCount>,
    /// What else the erasure would do. A risk needs consent.
    pub consequences: Vec<Consequence>,
    /// Where the data may stay, in a sentence each.
    pub out_of_reach: Vec<String>,
    /// Why the erasure cannot start as it is ordered, in a sentence each.
    pub obstacles: Vec<String>,
    /// The code that starts this erasure, and no other. It is absent if there are obstacles.
    pub confirmation: Option<String>,
}

impl ErasurePreview {
    /// Returns how much would be erased in one kind of place.
    pub fn count(&self, place: ErasurePlace) -> u64 {
        PlaceCount::sum(&self.places, place)
    }

    /// Returns whether the erasure needs consent.
    pub fn is_risky(&self) -> bool {
        self.consequences.iter().any(|consequence| consequence.is_risk)
    }
}

/// How much an erasure covers in one place.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PlaceCount {
    /// The kind of place.
    pub place: ErasurePlace,
    /// The sequence, observer, sink or poller that the place belongs to, if it is counted apart.
    pub name: Option<String>,
    /// The reducer's generation, for models and their index.
    pub generation: Option<u32>,
    /// The number of events, models or other records.
    pub count: u64,
}

impl PlaceCount {
    /// Says in words whose place this is, such as `customers, generation 2`. It is empty if the place has no name.
    pub fn owner(&self) -> String {
        let generation = self.generation.map(|number| format!(", generation {number}"));
        self.name.clone().unwrap_or_default() + &generation.unwrap_or_default()
    }

    pub(super) fn sum(all: &[Self], place: ErasurePlace) -> u64 {
        all.iter().filter(|one| one.place == place).map(|one| one.count).sum()
    }
}

/// The follow-up events of one type.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FollowUpCount {
    /// The events' type.
    pub event_type: String,
    /// The number of events that have data.
    pub count: u64,
    /// The number of those that are seen to hold an erased value. The others may hold one in another form.
    pub with_copies: u64,
}

vocabulary! {
    /// A kind of place that an erasure reaches.
    #[derive(PartialOrd, Ord)]
    #[non_exhaustive]
    ErasurePlace {
        /// The events that the selection chooses.
        Events = "events",
        /// The events that those have caused.
        FollowUps = "follow_ups",
        /// The events of pending timers, and of timers that a guard has refused.
        Timers = "timers",
        /// The messages that an inbound source has rejected.
        Rejected = "rejected",
        /// The unfinished and failed messages in observers' queues.
        Messages = "messages",
        /// The data that operators have given to failed messages.
        Edits = "edits",
        /// The errors of failed attempts, and receivers' answers.
        Attempts = "attempts",
        /// The models of one generation.
        Models = "models",
        /// The entries of a generation's index from keys to events.
        KeyIndex = "key_index",
        /// The models that a sink is sent again.
        SinkModels = "sink_models",
        /// The older events of a sequence sink.
        SinkEvents = "sink_events",
        /// What a poller or an inbound source remembers of its rows or keys.
        SourceRecords = "source_records",
        /// The other texts that quote an erased value, such as those of alerts and the audit.
        Quotes = "quotes",
    }
}

impl ErasurePlace {
    /// Returns the place's name for people to read.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Events => "Events",
            Self::FollowUps => "Follow-up events",
            Self::Timers => "Timers",
            Self::Rejected => "Rejected messages",
            Self::Messages => "Queued and failed messages",
            Self::Edits => "Edits of messages",
            Self::Attempts => "Errors and answers",
            Self::Models => "Models",
            Self::KeyIndex => "Key index entries",
            Self::SinkModels => "Models in a sink",
            Self::SinkEvents => "Older events of a sink",
            Self::SourceRecords => "Records of a source",
            Self::Quotes => "Other texts that quote a value",
        }
    }
}
