//! The types with which an operator browses the log and the queues.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Attempt, Edit, Erased, GenerationState, Handling, Kind, SearchStep, parts::FromParts};

/// Selects the events of a sequence to list. An event must match every field that is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct EventFilter {
    /// The sequence to search. The default is `main`, or every sequence if a correlation id is given.
    pub sequence: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    pub event_type: Option<String>,
    /// The event's stream.
    pub stream: Option<String>,
    /// The event's id.
    pub id: Option<String>,
    /// The id that a chain of events shares.
    pub correlation_id: Option<String>,
    /// The start of the range of times, inclusive. An event's time is the one that its publisher gave.
    pub since: Option<DateTime<Utc>>,
    /// The end of the range of times, exclusive.
    pub until: Option<DateTime<Utc>>,
    /// An expression that must be true of the event as it is stored, like `data.order == 1042`.
    pub condition: Option<String>,
}

impl EventFilter {
    /// Searches this sequence, instead of `main`.
    #[must_use]
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: Some(name.into()), ..self }
    }

    /// Selects only the events of this type, which may be a pattern that ends in `*`.
    #[must_use]
    pub fn event_type(self, pattern: impl Into<String>) -> Self {
        Self { event_type: Some(pattern.into()), ..self }
    }

    /// Selects only the events of this stream.
    #[must_use]
    pub fn stream(self, stream: impl Into<String>) -> Self {
        Self { stream: Some(stream.into()), ..self }
    }

    /// Selects only the events with this id.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Selects only the events with this correlation id.
    #[must_use]
    pub fn correlation_id(self, id: impl Into<String>) -> Self {
        Self { correlation_id: Some(id.into()), ..self }
    }

    /// Selects only the events at or after this time.
    #[must_use]
    pub fn since(self, time: DateTime<Utc>) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Selects only the events before this time.
    #[must_use]
    pub fn until(self, time: DateTime<Utc>) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Selects only the events of which this expression is true.
    #[must_use]
    pub fn condition(self, expression: impl Into<String>) -> Self {
        Self { condition: Some(expression.into()), ..self }
    }
}

/// An event in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LoggedEvent {
    /// The sequence that the event is in.
    pub sequence: String,
    /// The event's position in its sequence.
    pub position: i64,
    /// The event's id. Together with the source, it identifies the event permanently.
    pub id: String,
    /// Where the event comes from.
    pub source: String,
    /// The event's type.
    pub event_type: String,
    /// The event's stream, which is the thing that the event is about.
    pub stream: Option<String>,
    /// The event's place in its stream.
    pub version: Option<i64>,
    /// When the event happened, according to its publisher.
    pub time: DateTime<Utc>,
    /// When the event was stored.
    pub recorded_at: DateTime<Utc>,
    /// The id that a chain of events shares.
    pub correlation_id: String,
    /// The id of whatever caused the event.
    pub causation_id: Option<String>,
    /// The event's data as JSON text, exactly as published. A list gives only the start of it.
    pub data: Option<String>,
    /// Whether `data` has been truncated.
    pub data_cut: bool,
    /// Whether the event has binary data, which `data` does not give.
    pub is_binary: bool,
    /// How much of the event has been erased, if any of it has.
    #[serde(default)]
    pub erased: Option<Erased>,
}

/// One page of a list of events, newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventPage {
    /// The page's events. A search of a long log stops after a while, so a page may have few events or none, and still
    /// have a `next`.
    pub events: Vec<LoggedEvent>,
    /// The value to pass as `before` to get the next page, if there is one.
    pub next: Option<i64>,
    /// How the filter's condition fared, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchStep>,
}

/// One event, with what each observer did with it, and its causes and effects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventStory {
    /// The event, with all of its data.
    pub event: LoggedEvent,
    /// The event's other attributes, as the text of a JSON object.
    pub attributes: Option<String>,
    /// The event as this program's upcasts give it to observers, if they change it or fail on it.
    pub upcast: Option<crate::UpcastEvent>,
    /// What each matching observer has done with the event: first in its live work, and then in each backfill, replay
    /// or rollback.
    pub outcomes: Vec<Outcome>,
    /// The tree of causes and effects. It lists the event's causes from the first on, then the event itself, and then
    /// its effects, each followed by its own effects.
    pub tree: Vec<Relative>,
    /// Whether `tree` has been truncated because it is too large.
    pub tree_cut: bool,
}

/// What one observer has done with one event, in one pass over the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Outcome {
    /// The observer's name.
    pub observer: String,
    /// Whether the observer is a handler, a reducer or a destination.
    pub kind: Kind,
    /// The number of the generation, if the observer is a reducer.
    pub generation: Option<u32>,
    /// The state of the generation, if the observer is a reducer.
    pub generation_state: Option<GenerationState>,
    /// The number of the backfill, if this pass is a backfill.
    pub backfill: Option<u32>,
    /// The data that the observer got in place of the event's own, if an operator has edited the message.
    pub edit: Option<Edit>,
    /// How far the observer has got with the event.
    pub handling: Handling,
    /// The message's id, while the message is failed or retrying.
    pub message: Option<i64>,
    /// The observer's failed attempts at the event, oldest first. They are listed even if a later attempt succeeded.
    pub attempts: Vec<Attempt>,
    /// The observer's runs of the event that succeeded, oldest first. There are several if it was sent again. A run is
    /// listed a few seconds after it has ended, unless its worker dies meanwhile, and for a week.
    #[serde(default)]
    pub runs: Vec<FinishedRun>,
}

/// A run of an event that succeeded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FinishedRun {
    /// When the run began. For an inline run, this is when the event was stored.
    pub started_at: DateTime<Utc>,
    /// How long the run took, in microseconds. For an event in a batch, this is the batch's time.
    pub micros: u64,
    /// Whether it is only known that the run lies somewhere within that time, as when a lane runs over 400 events a
    /// second.
    pub is_approximate: bool,
    /// Whether the run was inside the publisher's transaction. Its time is then not measured.
    pub is_inline: bool,
}

/// An event in a tree of causes and effects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Relative {
    /// The event's depth in the tree, which is the number of causes above it.
    pub depth: u32,
    /// The event.
    pub event: LoggedEvent,
}

/// A sequence that has events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SequenceStatus {
    /// The sequence's name.
    pub name: String,
    /// The last position in the sequence.
    pub head: i64,
}

/// An event that an observer has yet to finish.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct QueuedMessage {
    /// The message's id, which is the same as in the journal. An event that has only waited has no id.
    pub id: Option<i64>,
    /// Whether the message belongs to a backfill, and not to the observer's live work.
    pub is_backfill: bool,
    /// The key that the message is ordered by, if that is known yet.
    pub key: Option<String>,
    /// The number of attempts that have failed since the message arrived, or since an operator last retried it.
    pub attempts: u32,
    /// When the next attempt is due, if the message is retrying.
    pub due_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed.
    pub error: Option<String>,
    /// The event.
    pub event: LoggedEvent,
}

/// One page of a queue, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct QueuePage {
    /// The page's messages. Where few events match, a page may have no messages, and still have a `next`.
    pub messages: Vec<QueuedMessage>,
    /// The value to pass as `after` to get the next page, if there is one.
    pub next: Option<i64>,
}
