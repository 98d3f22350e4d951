//! Schedules, which publish an event again and again.

use chrono::{DateTime, TimeDelta, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{parts::FromParts, words::vocabulary};

vocabulary! {
    /// What a schedule does with the ticks that it has missed, while it was paused or had no worker.
    #[non_exhaustive]
    Missed {
        /// Only the latest of them is published.
        Latest = "latest",
        /// All of them are published, in order.
        All = "all",
        /// None of them is published.
        Skip = "skip",
    }
}

/// One schedule, with its last and next tick.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// The schedule's name.
    pub name: String,
    /// The cron expression.
    pub cron: String,
    /// The time zone that the expression is read in.
    pub zone: String,
    /// What the schedule does with the ticks that it has missed.
    pub missed: Missed,
    /// The type of the event that each tick publishes.
    pub event_type: String,
    /// The sequence that the schedule publishes to.
    pub sequence: String,
    /// Whether an operator has paused the schedule.
    pub paused: bool,
    /// Whether a live worker has the schedule.
    pub served: bool,
    /// A problem that keeps the schedule from publishing.
    pub trouble: Option<String>,
    /// The time of the last tick that was published. An operator's firing is not a tick.
    pub last_tick: Option<DateTime<Utc>>,
    /// The time of the first tick that has been neither published nor skipped. It is in the past while the schedule is
    /// paused or has no worker.
    pub next_tick: Option<DateTime<Utc>>,
    /// The number of events that the schedule has published so far.
    pub published: u64,
    /// The number of ticks that were missed and never published. Each gap counts for at most 100,000.
    pub skipped: u64,
    /// The latest gap in which ticks were skipped.
    pub last_skip: Option<SkippedTicks>,
}

impl ScheduleStatus {
    /// Returns the time of the next tick, if that should have been published over ten seconds before `now`.
    pub fn overdue_since(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.next_tick.filter(|tick| now - *tick > TimeDelta::seconds(10))
    }
}

/// The ticks that a schedule has skipped in one gap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SkippedTicks {
    /// How many ticks were skipped.
    pub count: u64,
    /// The time of the first of them.
    pub since: DateTime<Utc>,
    /// When the schedule went on without them.
    pub at: DateTime<Utc>,
    /// Whether they were skipped because the expression or the zone was changed.
    pub is_due_to_change: bool,
}
