//! The results of trying a reducer or the upcasts on stored events, with nothing stored.

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Definition, StoredModel, parts::FromParts};

/// What a reducer makes of a sample of the stored events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReducerPreview {
    /// The definition that the events were folded under.
    pub definition: Definition,
    /// The number of events in the sample. They are the first that have one of the reducer's types.
    pub events: u64,
    /// The number of events that were skipped, because they have no key or no rule is for them.
    pub skipped: u64,
    /// The number of events that failed.
    pub failed: u64,
    /// The number of events that were not folded, because an earlier event of their key failed.
    pub held: u64,
    /// The position after which the sequence was read. It is above 0 if the sample was asked to start later, or if the
    /// sequence has been pruned.
    pub after: i64,
    /// The position up to which the sequence was read.
    pub until: i64,
    /// The last position in the sequence. If it is beyond `until`, the models lack the later events.
    pub head: i64,
    /// The number of models that the sample gives.
    pub model_count: u64,
    /// The first of those models, in key order.
    pub models: Vec<StoredModel>,
    /// The first of the failures, in the order of the events.
    pub failures: Vec<EventFailure>,
}

/// A stored event that a preview or a check has failed on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventFailure {
    /// The sequence that the event is in.
    pub sequence: String,
    /// The event's position.
    pub position: i64,
    /// The event's type, as it is stored.
    pub event_type: String,
    /// The event's key, if one was found.
    pub key: Option<String>,
    /// Why the event failed.
    pub cause: String,
}

/// What a program's upcasts make of the stored events.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct UpcastsCheck {
    /// The outcome for each step, in order.
    pub steps: Vec<UpcastOutcome>,
    /// Whether every stored event was tried. In a long log, the check takes parts from all over the log until its time
    /// is up.
    pub is_whole: bool,
}

/// What one upcast makes of the stored events.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct UpcastOutcome {
    /// The step's number among the program's upcasts, from 1.
    pub number: u32,
    /// The number of events that have one of the step's types.
    pub tried: u64,
    /// The number of events that the step changes.
    pub changed: u64,
    /// The number of events that the step fails on.
    pub failed: u64,
    /// The earliest of the failures that were found.
    pub failure: Option<EventFailure>,
}

/// An event as observers read it, after the upcasts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct UpcastEvent {
    /// The event's type after the upcasts.
    pub event_type: String,
    /// The event's data after the upcasts, as JSON text.
    pub data: Option<String>,
    /// Why an upcast fails on the event, if one does. The type and the data are then the stored ones.
    pub error: Option<String>,
}

/// What a destination would send for one event, with its secrets replaced by asterisks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RequestPreview {
    /// The event's sequence.
    pub sequence: String,
    /// The event's position in its sequence.
    pub position: i64,
    /// The event's type, after any upcasts.
    pub event_type: String,
    /// The HTTP method. It is absent for any other transport.
    pub method: Option<String>,
    /// The URL. It is absent for any transport but HTTP.
    pub url: Option<String>,
    /// Each header's name and value.
    pub headers: Vec<(String, String)>,
    /// The body. Bytes that are not UTF-8 are shown as U+FFFD.
    pub body: String,
}
