//! How long a fault must last to raise an alert, and be gone to resolve it.

use std::{collections::BTreeMap, time::Duration};

use ensue_model::{Concern, ConcernCause};
use serde::{Deserialize, Serialize};

use super::Watcher;
use crate::{
    Result, WiringError,
    db::Conn,
    names::nearest,
    runtime::{Entry, registry::observers},
};

/// How long a fault lasts before it is raised, unless it is one that cannot mend itself.
const AFTER: Duration = Duration::from_secs(30);
/// How long failed messages and refused requests wait, so that a burst of them is reported with its size.
const AFTER_LOSS: Duration = Duration::from_secs(10);
const RESOLVE_AFTER: Duration = Duration::from_secs(30);
const SHORTEST_CHECK_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_CHECK_INTERVAL: Duration = Duration::from_secs(4);

/// When a fault becomes an alert, and when the alert is resolved. Whatever is not set has its default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Thresholds {
    after: Option<Duration>,
    pub(super) lag: Option<Duration>,
    resolve_after: Option<Duration>,
    enabled: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AllThresholds {
    pub(super) usual: Thresholds,
    pub(super) by_name: BTreeMap<String, Thresholds>,
}

impl Thresholds {
    /// Makes thresholds that set nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long a fault must last to raise an alert. The default is 10 seconds for failed messages and refused
    /// requests, and 30 seconds for any other fault.
    pub fn after(self, time: Duration) -> Self {
        Self { after: Some(time), ..self }
    }

    /// Sets how far an observer or a poller may be behind before that is a fault. The default is a minute.
    pub fn lag(self, time: Duration) -> Self {
        Self { lag: Some(time), ..self }
    }

    /// Sets how long a fault must be gone to resolve its alert. If it comes back sooner, the alert stays open. The
    /// default is 30 seconds.
    pub fn resolve_after(self, time: Duration) -> Self {
        Self { resolve_after: Some(time), ..self }
    }

    /// With `false`, faults raise no alerts. The status still shows them.
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled: Some(enabled), ..self }
    }

    pub(super) fn time_to_raise(self, cause: ConcernCause) -> Duration {
        let is_loss = matches!(cause, ConcernCause::Failed | ConcernCause::Refused);
        self.after.unwrap_or(if is_loss { AFTER_LOSS } else { AFTER })
    }

    pub(super) fn time_to_resolve(self) -> Duration {
        self.resolve_after.unwrap_or(RESOLVE_AFTER)
    }

    pub(super) fn is_enabled(self) -> bool {
        self.enabled != Some(false)
    }

    fn over(self, other: Self) -> Self {
        Self {
            after: self.after.or(other.after),
            lag: self.lag.or(other.lag),
            resolve_after: self.resolve_after.or(other.resolve_after),
            enabled: self.enabled.or(other.enabled),
        }
    }
}

impl AllThresholds {
    pub(super) fn of_name(&self, name: &str) -> Thresholds {
        self.by_name.get(name).copied().unwrap_or_default().over(self.usual)
    }

    pub(super) fn of(&self, concern: &Concern) -> Thresholds {
        concern.name.as_deref().map_or(self.usual, |name| self.of_name(name))
    }

    /// Returns the time between two checks, which is short enough to keep the shortest of the thresholds.
    pub(super) fn check_interval(&self) -> Duration {
        let all = self.by_name.values().chain([&self.usual]);
        let shortest = all.flat_map(|one| [one.after, one.resolve_after]).flatten().min();
        (shortest.unwrap_or(AFTER) / 2).clamp(SHORTEST_CHECK_INTERVAL, LONGEST_CHECK_INTERVAL)
    }

    pub(super) fn over(self, mut earlier: Self) -> Self {
        for (name, own) in self.by_name {
            let merged = earlier.by_name.entry(name).or_default();
            *merged = own.over(*merged);
        }
        Self { usual: self.usual.over(earlier.usual), ..earlier }
    }
}

impl Watcher {
    /// Refuses thresholds for a name that neither this program nor the database has, since they would never apply.
    /// `conn` is `None` for a database that has no tables yet.
    pub(crate) async fn check_names(&self, conn: Option<&mut Conn<'_>>, entries: &[Entry]) -> Result<()> {
        let mut known = Vec::from_iter(entries.iter().map(|entry| entry.declared.name.clone()));
        let given = Vec::from_iter(self.thresholds.iter().flat_map(|all| all.by_name.keys()));
        if let Some(conn) = conn.filter(|_| given.iter().any(|name| !known.contains(name))) {
            known.extend(observers::all(conn).await?.into_iter().map(|one| one.declared.name));
        }
        let Some(unknown) = given.into_iter().find(|name| !known.contains(name)) else { return Ok(()) };
        let hint = nearest(unknown, known.iter().map(String::as_str))
            .map(|other| format!("; did you mean `{other}`?"));
        let cause =
            format!("no observer, poller, sink or schedule has this name{}", hint.unwrap_or_default());
        let mut error = WiringError::in_program("thresholds", cause);
        error.path.push(unknown.escape_debug().to_string());
        Err(error.into())
    }
}
