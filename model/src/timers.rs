//! Timers, which are events that wait to be published, and the rules that set them.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::parts::FromParts;

/// One event that is stored now, and is published at a later time unless it is cancelled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Timer {
    /// The number that identifies the timer. It stays the same when a named timer is replaced.
    pub id: i64,
    /// The name by which the application can cancel or replace the timer, if it gave one.
    pub name: Option<String>,
    /// The timer rule that set the timer, if one did.
    pub rule: Option<String>,
    /// When the timer is due.
    pub due_at: DateTime<Utc>,
    /// The time beyond which a replacement cannot put the timer off, if it has one.
    pub latest: Option<DateTime<Utc>>,
    /// When the timer was first set.
    pub set_at: DateTime<Utc>,
    /// Whether the timer should have fired over ten seconds ago.
    pub overdue: bool,
    /// The sequence that the event will be published to.
    pub sequence: String,
    /// The id that the event will have.
    pub event_id: String,
    /// The event's source.
    pub source: String,
    /// The event's type.
    pub event_type: String,
    /// The event's stream.
    pub stream: Option<String>,
    /// The id that the event shares with the rest of its chain.
    pub correlation_id: String,
    /// The id of what set the timer.
    pub causation_id: Option<String>,
    /// The event's data as JSON text. A list has only the start of it.
    pub data: Option<String>,
    /// Whether `data` is only the start of the data.
    pub data_cut: bool,
}

/// A page of timers, in the order in which they are due.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TimerPage {
    /// The timers that were found. A search by type may find none in a page, and still have a next one.
    pub timers: Vec<Timer>,
    /// What to give as `after` to get the next page, if there may be one.
    pub next: Option<String>,
}

/// Selects the timers to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct TimerFilter {
    /// The timer's name.
    pub name: Option<String>,
    /// The timer rule that set the timer.
    pub rule: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    pub event_type: Option<String>,
    /// The event's stream.
    pub stream: Option<String>,
    /// The earliest due time.
    pub since: Option<DateTime<Utc>>,
    /// The first due time that is too late.
    pub until: Option<DateTime<Utc>>,
}

impl TimerFilter {
    /// Selects only the timer with this name.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Selects only the timers that this rule has set.
    #[must_use]
    pub fn rule(self, rule: impl Into<String>) -> Self {
        Self { rule: Some(rule.into()), ..self }
    }

    /// Selects only events of this type, or of a pattern that ends in `*`.
    #[must_use]
    pub fn event_type(self, pattern: impl Into<String>) -> Self {
        Self { event_type: Some(pattern.into()), ..self }
    }

    /// Selects only events of this stream.
    #[must_use]
    pub fn stream(self, stream: impl Into<String>) -> Self {
        Self { stream: Some(stream.into()), ..self }
    }

    /// Selects only the timers that are due at this time or later.
    #[must_use]
    pub fn since(self, time: DateTime<Utc>) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Selects only the timers that are due before this time.
    #[must_use]
    pub fn until(self, time: DateTime<Utc>) -> Self {
        Self { until: Some(time), ..self }
    }
}

/// The figures of a set of timers: those that one rule has set, or those that no rule has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TimerCounts {
    /// The number of timers that have yet to fire, including those that are overdue.
    pub pending: u64,
    /// Whether counting stopped early, so that there are more than `pending`. A quick status stops at 100,000.
    pub pending_cut: bool,
    /// When the first timer is due.
    pub next_due_at: Option<DateTime<Utc>>,
    /// The number of timers that should have fired over ten seconds ago. It is counted as far as `pending` is.
    pub overdue: u64,
    /// When the first of the overdue timers should have fired.
    pub overdue_since: Option<DateTime<Utc>>,
    /// Why the first of the overdue timers has not fired.
    pub overdue_cause: Option<String>,
}

/// What a timer rule does, and the timers that it has set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TimerRuleStatus {
    /// The event types and patterns that start a stream's timer anew.
    pub events: Vec<String>,
    /// The event types and patterns that cancel a stream's timer.
    pub cancel: Vec<String>,
    /// How long after an event was recorded its timer is due, in milliseconds.
    pub after_millis: u64,
    /// The type of the event that a timer publishes.
    pub event_type: String,
    /// The rule's timers.
    pub timers: TimerCounts,
}
