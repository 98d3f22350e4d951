//! Counts of the requests that inbound routes have refused.

use chrono::{DateTime, TimeDelta, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{RefusalCause, parts::FromParts};

/// The inbound requests that were refused for one cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RefusedRequests {
    /// Why the requests were refused.
    pub cause: RefusalCause,
    /// The number of requests that have been refused for this cause.
    pub count: u64,
    /// When the latest of the requests came.
    pub last: DateTime<Utc>,
}

impl RefusedRequests {
    /// Returns whether the latest request came in the last hour. Counts never go back to zero, so this is what tells
    /// whether the refusals still need attention.
    pub fn is_recent(&self, now: DateTime<Utc>) -> bool {
        now - self.last < TimeDelta::hours(1)
    }
}

impl RefusalCause {
    /// The causes for which an existing route can refuse a request, which are all but `UnknownRoute`.
    pub const OF_A_ROUTE: &[Self] = &[
        Self::Unauthorized,
        Self::Stale,
        Self::Unreadable,
        Self::Invalid,
        Self::TooLarge,
        Self::Encoding,
        Self::Method,
        Self::Busy,
        Self::Paused,
        Self::NotStored,
    ];

    /// Returns the cause in words that can follow "refused for".
    pub const fn description(self) -> &'static str {
        match self {
            Self::Unauthorized => "a wrong or missing signature or token",
            Self::Stale => "a signature's time that is too far from now",
            Self::Unreadable => "a body or headers that are not a valid event",
            Self::Invalid => "an event that breaks a rule or does not fit a template",
            Self::TooLarge => "a body that is too large",
            Self::Encoding => "a content encoding that is not supported",
            Self::Method => "a method other than POST",
            Self::Busy => "too many requests at once",
            Self::Paused => "a pause",
            Self::NotStored => "a database that did not take the write",
            Self::UnknownRoute => "a route that does not exist",
        }
    }
}
