//! What has been going on: the work done, who did it, and what operators did.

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

/// One thing that an operator did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AuditEntry {
    /// Later entries have higher ids.
    pub id: i64,
    /// When.
    pub at: DateTime<Utc>,
    /// Who, and through what.
    pub by: String,
    /// The observer, poller or sink that it was done to, if it was just one.
    pub name: Option<String>,
    /// What was done, in words.
    pub what: String,
}

/// Which entries of the audit to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct AuditFilter {
    /// Only what was done to this observer, poller or sink.
    pub name: Option<String>,
    /// Only what this person did, like `ada`, or what was done through this face, like `API`. Case does not count.
    pub by: Option<String>,
    /// Only the swaps and rollbacks that changed which generation is hot.
    pub swaps: bool,
}

impl AuditFilter {
    /// Only what was done to this observer, poller or sink.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Only what this person did.
    #[must_use]
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }

    /// With `true`, only swaps and rollbacks.
    #[must_use]
    pub fn swaps(self, swaps: bool) -> Self {
        Self { swaps, ..self }
    }
}
