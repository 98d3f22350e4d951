//! Refuses a timer's parameters in a place where they would have no effect. If they were ignored, an event would be
//! published early, or a timer could not be cancelled.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, de::IgnoredAny};

use super::{Problem, ROOT, Result};
use crate::web::SharedState;

const TIMER_PARAMETERS: [&str; 6] = ["at", "after", "timer", "keep_earlier", "latest", "latest_after"];

/// Refuses a query that has one of a timer's parameters, and names the route that takes it.
pub(super) struct NoTimerParameters;

/// The attributes that an event has if its sender took them for a timer's parameters.
#[derive(Deserialize)]
struct TimerAttributes {
    at: Option<IgnoredAny>,
    after: Option<IgnoredAny>,
    timer: Option<IgnoredAny>,
}

impl FromRequestParts<SharedState> for NoTimerParameters {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &SharedState) -> Result<Self, Self::Rejection> {
        let pairs = request.uri.query().unwrap_or_default().split('&');
        match pairs.filter_map(|pair| pair.split('=').next()).find(|name| TIMER_PARAMETERS.contains(name)) {
            Some(name) => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!(
                    "this route publishes at once, and takes no `{name}`; to publish later, use POST {ROOT}/timers"
                ),
            )),
            None => Ok(Self),
        }
    }
}

/// Refuses a CloudEvent, or a batch, that has a timer's parameter as an attribute. The library must have read the text
/// first, since this passes any text that it cannot read.
pub(super) fn refuse_timer_attributes(json: &str) -> Result<()> {
    let json = json.trim_start_matches('\u{feff}').trim();
    let events: serde_json::Result<Vec<TimerAttributes>> = if json.starts_with('[') {
        serde_json::from_str(json)
    } else {
        serde_json::from_str::<TimerAttributes>(json).map(|one| vec![one])
    };
    match events.unwrap_or_default().iter().find_map(TimerAttributes::first) {
        Some(name) => Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("`{name}` has no effect in an event; give it in the query, or move it into `data`"),
        )),
        None => Ok(()),
    }
}

impl TimerAttributes {
    fn first(&self) -> Option<&'static str> {
        let all =
            [("at", self.at.is_some()), ("after", self.after.is_some()), ("timer", self.timer.is_some())];
        all.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
    }
}
