//! Records of recent activity, and of the workers and their lanes.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::parts::FromParts;

/// An observer's activity in the last half hour.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Recent {
    /// The number of events finished in each of the last 30 minutes. The last entry is the current minute.
    pub done: Vec<u64>,
    /// The approximate number of events finished in the last 60 seconds.
    pub per_minute: u64,
    /// The mean time that an event took on a worker in the last five minutes, in microseconds. It is absent if no event
    /// ran.
    pub mean_run_micros: Option<u64>,
}

/// A process that runs observers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct WorkerStatus {
    /// The worker's id, which lasts until the worker stops.
    pub id: String,
    /// The name of the worker's machine.
    pub host: String,
    /// The worker's process id on its machine.
    pub process: u32,
    /// When the worker started.
    pub started_at: DateTime<Utc>,
    /// The time of the worker's last heartbeat.
    pub beat_at: DateTime<Utc>,
    /// Whether the worker's leases still hold. A worker whose heartbeats have stopped is listed for a day.
    pub alive: bool,
    /// The lanes that the worker holds.
    pub lanes: Vec<LaneStatus>,
}

/// A lane, which is one share of an observer's keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LaneStatus {
    /// The name of the observer, poller or sink that the lane belongs to.
    pub name: String,
    /// The kind of observer, poller or sink that `name` refers to.
    pub kind: crate::Kind,
    /// The generation that the lane updates, if it belongs to a reducer.
    pub generation: Option<u32>,
    /// Whether the lane belongs to a backfill.
    pub backfill: bool,
    /// The lane's number. Lanes are numbered from 0.
    pub number: u32,
    /// The number of lanes that share the keys.
    pub out_of: u32,
    /// The number of positions that the lane has yet to pass, if it follows a sequence.
    pub behind: Option<u64>,
}
