//! What observers have done over time, as charts and histograms show it.

use chrono::{DateTime, TimeDelta, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{parts::FromParts, words::vocabulary};

vocabulary! {
    /// How far back a chart of activity looks.
    #[non_exhaustive]
    Period {
        /// The last five minutes, in 60 stretches of five seconds.
        FiveMinutes = "five_minutes",
        /// The last hour, in 60 stretches of a minute.
        Hour = "hour",
        /// The last day, in 72 stretches of 20 minutes.
        Day = "day",
        /// The last week, in 84 stretches of two hours.
        Week = "week",
        /// The last 30 days, in 60 stretches of twelve hours.
        Month = "month",
    }
}

impl Period {
    /// Returns the number of stretches of time that the period is divided into.
    pub const fn stretches(self) -> i64 {
        match self {
            Self::FiveMinutes | Self::Hour | Self::Month => 60,
            Self::Day => 72,
            Self::Week => 84,
        }
    }

    /// Returns the length of each stretch of the period.
    pub const fn stretch(self) -> TimeDelta {
        match self {
            Self::FiveMinutes => TimeDelta::seconds(5),
            Self::Hour => TimeDelta::minutes(1),
            Self::Day => TimeDelta::minutes(20),
            Self::Week => TimeDelta::hours(2),
            Self::Month => TimeDelta::hours(12),
        }
    }
}

/// What observers did in one stretch of time. Replays are not counted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Activity {
    /// When the stretch of time starts.
    pub from: DateTime<Utc>,
    /// The number of events that were finished.
    pub done: u64,
    /// The number of attempts that failed.
    pub failures: u64,
    /// The most events that were waiting, running, retrying or held. It is absent if no process looked in that time.
    pub backlog: Option<u64>,
    /// The greatest age of an event that was waiting, running or retrying, in microseconds. It is absent when `backlog`
    /// is.
    pub lag_micros: Option<u64>,
    /// The median time of a run on a worker, in microseconds and to within 7%. A batch is one run.
    pub median_run_micros: Option<u64>,
    /// The time that 99 in 100 runs kept within, likewise.
    pub p99_run_micros: Option<u64>,
}

vocabulary! {
    /// The kinds of change that are marked on a chart.
    #[non_exhaustive]
    MarkKind {
        /// A worker started, or a release changed what is registered.
        Deploy = "deploy",
        /// A handler's mode was switched.
        Switch = "switch",
        /// A swap or a rollback made another generation hot.
        Swap = "swap",
    }
}

/// A change that may explain what a chart shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Mark {
    /// When the change was made.
    pub at: DateTime<Utc>,
    /// The kind of change.
    pub kind: MarkKind,
    /// A description of the change.
    pub what: String,
}

/// How long all of one observer's runs on workers have taken so far. A batch is one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RunTimes {
    /// The observer's name.
    pub observer: String,
    /// The number of runs.
    pub runs: u64,
    /// The time of all the runs together, in microseconds.
    pub micros: u64,
    /// Limits in microseconds, from the lowest up, each with the number of runs that took no longer.
    pub within: Vec<(u64, u64)>,
}
