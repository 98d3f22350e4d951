//! The log, as an operator browses it.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Attempt, Edit, GenerationState, Handling, Kind, parts::FromParts};

/// Which events of a sequence to list. Every part that is set must match.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct EventFilter {
    /// The sequence. The default is `main`, or with a correlation id every sequence.
    pub sequence: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    pub event_type: Option<String>,
    /// The stream.
    pub stream: Option<String>,
    /// The event's id.
    pub id: Option<String>,
    /// The id that a chain of events shares.
    pub correlation_id: Option<String>,
    /// The earliest time of an event, by its publisher's word.
    pub since: Option<DateTime<Utc>>,
    /// The first time that is too late.
    pub until: Option<DateTime<Utc>>,
}

impl EventFilter {
    /// Looks in this sequence, in place of `main`.
    #[must_use]
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: Some(name.into()), ..self }
    }

    /// Only events of this type, or of a pattern that ends in `*`.
    #[must_use]
    pub fn event_type(self, pattern: impl Into<String>) -> Self {
        Self { event_type: Some(pattern.into()), ..self }
    }

    /// Only those of this stream.
    #[must_use]
    pub fn stream(self, stream: impl Into<String>) -> Self {
        Self { stream: Some(stream.into()), ..self }
    }

    /// Only those with this id.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Only those of this chain.
    #[must_use]
    pub fn correlation_id(self, id: impl Into<String>) -> Self {
        Self { correlation_id: Some(id.into()), ..self }
    }

    /// Only those from this time on.
    #[must_use]
    pub fn since(self, time: DateTime<Utc>) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those before this time.
    #[must_use]
    pub fn until(self, time: DateTime<Utc>) -> Self {
        Self { until: Some(time), ..self }
    }
}

/// An event in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LoggedEvent {
    /// The sequence that it is in.
    pub sequence: String,
    /// Its place there.
    pub position: i64,
    /// With the source, names it for good.
    pub id: String,
    /// Where it comes from.
    pub source: String,
    /// Its type.
    pub event_type: String,
    /// The thing that it is about.
    pub stream: Option<String>,
    /// Its place in that stream.
    pub version: Option<i64>,
    /// When it happened, by its publisher's word.
    pub time: DateTime<Utc>,
    /// When it was stored.
    pub recorded_at: DateTime<Utc>,
    /// Shared by a chain of events.
    pub correlation_id: String,
    /// The id of what caused it.
    pub causation_id: Option<String>,
    /// Its data as JSON text, exactly as published. A list gives only the start.
    pub data: Option<String>,
    /// Whether `data` stops short of the whole.
    pub data_cut: bool,
    /// Whether it has binary data, which `data` does not give.
    pub is_binary: bool,
}

/// Part of a list of events, newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventPage {
    /// The events. A search of a long log gives up after a while, so there may be few or none, and yet a `next`.
    pub events: Vec<LoggedEvent>,
    /// Give this as `before` to go on.
    pub next: Option<i64>,
}

/// One event, and all that came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventStory {
    /// The event, with all of its data.
    pub event: LoggedEvent,
    /// Its further attributes, as the text of a JSON object.
    pub attributes: Option<String>,
    /// What each observer that matches it has done with it: in its live work, and then in each backfill, replay or rollback.
    pub outcomes: Vec<Outcome>,
    /// Its causes from the first on, itself, and its effects, each followed by its own.
    pub tree: Vec<Relative>,
    /// Whether the tree is too large to be shown whole.
    pub tree_cut: bool,
}

/// What one observer has done with one event, in one pass over the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Outcome {
    /// The observer's name.
    pub observer: String,
    /// Handler, reducer or destination.
    pub kind: Kind,
    /// For a reducer, the number of the generation.
    pub generation: Option<u32>,
    /// For a reducer, the state of that generation.
    pub generation_state: Option<GenerationState>,
    /// The number of the backfill, if this is one.
    pub backfill: Option<u32>,
    /// The data that it got in place of the event's own, if an operator has edited the message.
    pub edit: Option<Edit>,
    /// How the event stands with it.
    pub handling: Handling,
    /// The message's id, while it is failed or retrying.
    pub message: Option<i64>,
    /// Its failed attempts, oldest first, even if a later one succeeded.
    pub attempts: Vec<Attempt>,
}

/// An event in a tree of causes and effects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Relative {
    /// How many causes are above it.
    pub depth: u32,
    /// The event.
    pub event: LoggedEvent,
}

/// A sequence that has events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SequenceStatus {
    /// Its name.
    pub name: String,
    /// Its last position.
    pub head: i64,
}

/// An event that an observer has yet to finish.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct QueuedMessage {
    /// Names the message, as in the journal. An event that has only waited has none.
    pub id: Option<i64>,
    /// Whether it is of a backfill, and not of the observer's live work.
    pub is_backfill: bool,
    /// The key that it is ordered by, if that is known yet.
    pub key: Option<String>,
    /// How many attempts have failed since it arrived, or was last retried by an operator.
    pub attempts: u32,
    /// When the next is due, if it is retrying.
    pub due_at: Option<DateTime<Utc>>,
    /// Why the last one failed.
    pub error: Option<String>,
    /// The event.
    pub event: LoggedEvent,
}

/// Part of a queue, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct QueuePage {
    /// The messages. Where few events match, there may be none, and yet a `next`.
    pub messages: Vec<QueuedMessage>,
    /// Give this as `after` to go on.
    pub next: Option<i64>,
}
