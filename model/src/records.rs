//! What has been going on: the work that was done, and the workers that did it.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::parts::FromParts;

/// What observers did in one stretch of time. Replays are not counted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Activity {
    /// When the stretch starts.
    pub from: DateTime<Utc>,
    /// Events finished.
    pub done: u64,
    /// Attempts that failed.
    pub failures: u64,
}

/// An observer's last half hour.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Recent {
    /// Events finished in each of the last 30 minutes. The last is the one that is under way.
    pub done: Vec<u64>,
    /// About how many it finished in the last 60 seconds.
    pub per_minute: u64,
    /// The mean time that an event took on a worker in the last five minutes, if any ran.
    pub mean_run_micros: Option<u64>,
}

/// A process that runs observers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct WorkerStatus {
    /// Names it until it stops.
    pub id: String,
    /// The name of its machine.
    pub host: String,
    /// Its process id there.
    pub process: u32,
    /// When it started.
    pub started_at: DateTime<Utc>,
    /// Its last heartbeat.
    pub beat_at: DateTime<Utc>,
    /// Whether its leases still hold. One that fell silent is listed for a day.
    pub alive: bool,
    /// The lanes that it holds.
    pub lanes: Vec<LaneStatus>,
}

/// One share of an observer's keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LaneStatus {
    /// The name of the observer, poller or sink.
    pub name: String,
    /// Which of them it is.
    pub kind: crate::Kind,
    /// For a reducer, the generation that it feeds.
    pub generation: Option<u32>,
    /// Whether it belongs to a backfill.
    pub backfill: bool,
    /// Counts the lanes from 0.
    pub number: u32,
    /// How many lanes share the keys.
    pub out_of: u32,
    /// How many positions of its sequence it has yet to pass, if it follows one.
    pub behind: Option<u64>,
}
