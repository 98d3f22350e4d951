//! The catalogue of event types: who publishes each, how often, and who takes it.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Kind, LoggedEvent, parts::FromParts};

/// Every type of event that has been published, or that a schedule or a timer rule will publish.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Catalogue {
    /// The types, in order of sequence and name. Those of `main` come first, and Ensue's own last.
    pub types: Vec<EventType>,
    /// The observers' filters that no event has matched. A sequence with uncounted or unlisted events has none.
    pub unmatched: Vec<UnmatchedFilter>,
    /// The number of events that a worker has yet to count, as after an import.
    pub uncounted: u64,
    /// The number of events whose types are not listed, because their sequence has over 1,000 types.
    pub unlisted: u64,
}

/// One type of event in one sequence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventType {
    /// The sequence that the events are in.
    pub sequence: String,
    /// The type, as it is stored.
    pub name: String,
    /// How many events of the type have been published.
    pub counts: EventCounts,
    /// When the latest event of the type was stored.
    pub last_seen: Option<DateTime<Utc>>,
    /// The position of the latest event of the type.
    pub last_position: Option<i64>,
    /// Whoever has published the type, in order of name.
    pub publishers: Vec<TypePublisher>,
    /// The names of the observers whose filters match the type.
    pub takers: Vec<String>,
}

impl EventType {
    /// Returns whether no observer takes the type. Ensue's own events, such as alerts, need no taker.
    pub fn is_untaken(&self) -> bool {
        self.takers.is_empty() && !self.is_ensues_own()
    }

    /// Returns whether the type is one that Ensue itself publishes, for an alert or an erasure.
    pub fn is_ensues_own(&self) -> bool {
        [crate::ALERTS_SEQUENCE, crate::ERASURES_SEQUENCE].contains(&self.sequence.as_str())
    }
}

/// Numbers of events. Those of the last minute, hour and day are estimates, which take the events of the period before
/// as evenly spread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventCounts {
    /// The number so far, including any that have been pruned.
    pub total: u64,
    /// The number in the last minute.
    pub per_minute: u64,
    /// The number in the last hour.
    pub per_hour: u64,
    /// The number in the last day.
    pub per_day: u64,
}

impl EventCounts {
    /// Returns the rate in the shortest period that has any events, like `12/min`, `3/h` or `1/day`.
    pub fn rate(&self) -> Option<String> {
        let periods = [(self.per_minute, "min"), (self.per_hour, "h"), (self.per_day, "day")];
        let (count, unit) = periods.into_iter().find(|(count, _)| *count > 0)?;
        Some(format!("{}/{unit}", crate::format::count(count)))
    }
}

impl std::ops::Add for EventCounts {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            total: self.total + more.total,
            per_minute: self.per_minute + more.per_minute,
            per_hour: self.per_hour + more.per_hour,
            per_day: self.per_day + more.per_day,
        }
    }
}

/// One publisher of a type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TypePublisher {
    /// The name of the handler, poller, inbound source, schedule, timer rule or sink. For an application, it is the
    /// events' source, or is empty for all of a type's sources after the twentieth.
    pub name: String,
    /// What the name is registered as. It is absent for an application.
    pub kind: Option<Kind>,
    /// How many of the type's events come from this publisher.
    pub counts: EventCounts,
    /// When the latest of them was stored.
    pub last_seen: Option<DateTime<Utc>>,
}

/// An event type or a pattern that an observer follows, and that no event has matched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct UnmatchedFilter {
    /// The observer's name.
    pub observer: String,
    /// The sequence that the observer follows.
    pub sequence: String,
    /// The type or the pattern.
    pub pattern: String,
    /// The sequence's type that is spelled most like it, if any is close.
    pub nearest: Option<String>,
    /// Another sequence that does have a matching type.
    pub elsewhere: Option<String>,
}

impl UnmatchedFilter {
    /// Returns a sentence with the likely mistake, if there is one.
    pub fn hint(&self) -> Option<String> {
        let elsewhere =
            self.elsewhere.as_ref().map(|other| format!("Such events are in the sequence `{other}`."));
        elsewhere.or_else(|| self.nearest.as_ref().map(|nearest| format!("Did you mean `{nearest}`?")))
    }
}

/// One type, with what its latest events look like.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventTypeDetail {
    /// The type's entry in the catalogue.
    pub event_type: EventType,
    /// The fields of the events that were read, in the order in which they were first seen. At most 200 are listed.
    pub fields: Vec<SeenField>,
    /// How many of the latest events were read for their fields.
    pub sampled: u32,
    /// The latest event with all of its data, unless it has been pruned.
    pub sample: Option<LoggedEvent>,
}

/// A field that some events of a type have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SeenField {
    /// The field's place, like `data.customer.email`. `[]` stands for any item of a list.
    pub path: String,
    /// The kinds of JSON value that the field has had, like `string` and `null`.
    pub kinds: Vec<String>,
    /// How many of the events that were read have the field.
    pub events: u32,
}
