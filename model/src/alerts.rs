//! Alerts, which are the faults that have lasted for long enough to tell someone.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{Concern, Kind, ObserverStatus, Status, parts::FromParts};

/// The sequence that has the events of alerts.
pub const ALERTS_SEQUENCE: &str = "alerts";
const DEFAULT_LAG_LIMIT: TimeDelta = TimeDelta::seconds(60);

/// One fault that has been reported, from when it was raised until it is resolved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Alert {
    /// The alert's id. Ids have gaps, and an alert whose fault began later has a higher one.
    pub id: i64,
    /// The fault, as it was last seen.
    pub concern: Concern,
    /// When the fault was first seen.
    pub since: DateTime<Utc>,
    /// When the alert was raised.
    pub raised_at: DateTime<Utc>,
    /// When the alert was resolved. It is absent while the alert is open.
    pub resolved_at: Option<DateTime<Utc>>,
    /// The time until which the same fault raises no new alert, if it is silenced.
    pub silenced_until: Option<DateTime<Utc>>,
}

/// What the status has of alerts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AlertSummary {
    /// The number of alerts that are raised and not resolved.
    pub open: u64,
    /// How many milliseconds an observer or a poller may be behind, for each one whose limit has been set.
    pub lag_limit_millis: BTreeMap<String, u64>,
}

impl Status {
    /// Returns the destinations that deliver alerts.
    pub fn alert_receivers(&self) -> impl Iterator<Item = &ObserverStatus> {
        self.observers.iter().filter(|one| one.kind == Kind::Destination && one.sequence == ALERTS_SEQUENCE)
    }

    /// Says in sentences where an alert that is raised now will go, and what may hold it up.
    pub fn alert_delivery_note(&self) -> String {
        let describe = |receiver: &ObserverStatus| match &receiver.trouble {
            _ if receiver.paused => format!("{} (which is paused)", receiver.name),
            _ if !receiver.served => format!("{} (which has no worker)", receiver.name),
            Some(_) => format!("{} (which is down)", receiver.name),
            None => receiver.name.clone(),
        };
        match &Vec::from_iter(self.alert_receivers().map(describe))[..] {
            [] => "No receiver is registered, so it goes to nobody. Add `[alerts.NAME]` to the config, and restart.".to_owned(),
            names => format!("It is queued for {}.", names.join(", ")),
        }
    }

    /// Returns how far an observer or a poller may be behind before that is a concern.
    pub(crate) fn lag_limit(&self, name: &str) -> TimeDelta {
        let millis = self.alerts.lag_limit_millis.get(name);
        millis.map_or(DEFAULT_LAG_LIMIT, |millis| {
            TimeDelta::milliseconds(i64::try_from(*millis).unwrap_or(i64::MAX))
        })
    }
}
