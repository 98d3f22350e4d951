//! The routes by which a publisher sets and cancels timers. Like a publish, they are not recorded in the audit.
//!
//! A timer's name may hold any character, so it is never a part of a path.

use axum::{
    Extension, Json,
    extract::Query,
    http::{HeaderMap, StatusCode},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Result, Routes,
    events::{CloudEvent, read_events},
    input::{Caller, JsonBody, read_flag},
    misplaced::refuse_timer_attributes,
    times::{read_delay, read_time},
};
use crate::web::access::guard::Visitor;

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(set_timer)).routes(routes!(cancel_named_timer))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct SetTimerQuery {
    /// When the timer is due. A time in the past fires at once. Give either this or `after`.
    #[serde(default, deserialize_with = "read_time")]
    at: Option<DateTime<Utc>>,
    /// How long from now the timer is due, like `90s`, `15min` or `2h`. A bare `M` is refused as ambiguous.
    after: Option<String>,
    /// A name by which to cancel the timer. It replaces any timer of that name which has yet to fire.
    timer: Option<String>,
    /// Keeps the time of the timer that this one replaces, if that is earlier.
    #[serde(default, deserialize_with = "read_flag")]
    keep_earlier: bool,
    /// The time beyond which replacing the timer cannot put it off.
    #[serde(default, deserialize_with = "read_time")]
    latest: Option<DateTime<Utc>>,
    /// Works like `latest`, with a time that is this long from now.
    latest_after: Option<String>,
    /// The sequence, if it is not `main`.
    sequence: Option<String>,
}

/// What setting a timer did.
#[derive(Serialize, ToSchema)]
struct TimerSet {
    /// The timer's name, if it was given one.
    timer: Option<String>,
    /// When the timer is due. A timer that it has replaced may have made this earlier than what was asked for.
    due_at: DateTime<Utc>,
    /// Whether a timer with the same name had yet to fire, and so has been replaced.
    replaced: bool,
    /// The ids that the events will have, in the order given.
    event_ids: Vec<String>,
}

/// Publish one event, or a batch, at a later time
///
/// Each event of a batch gets a timer of its own, and all or none are set. A timer with a name has exactly one event.
#[utoipa::path(
    post, path = "/timers", tag = "timers and schedules", params(SetTimerQuery),
    request_body(content(
        (CloudEvent = "application/cloudevents+json"),
        (CloudEvent = "application/json"),
        (Vec<CloudEvent> = "application/cloudevents-batch+json")
    )),
    responses((status = OK, description = "The timer is committed", body = TimerSet))
)]
async fn set_timer(
    Caller(operator): Caller,
    Extension(visitor): Extension<Visitor>,
    Query(query): Query<SetTimerQuery>,
    headers: HeaderMap,
    json: String,
) -> Result<Json<TimerSet>> {
    let SetTimerQuery { at, after, timer, keep_earlier, latest, latest_after, sequence } = query;
    let (after, latest_after) = (read_delay("after", after)?, read_delay("latest_after", latest_after)?);
    let publish = read_events((&operator, &visitor), &headers, &json)?;
    refuse_timer_attributes(&json)?;
    let mut delayed = match (at, after) {
        (Some(time), None) => publish.at(time),
        (None, Some(delay)) => publish.after(delay),
        (Some(_), Some(_)) => return Err(bad_request("give either `at` or `after`, not both")),
        (None, None) => {
            return Err(bad_request("say when in the query, like ?after=2h or ?at=2026-01-31T09:30:00Z"));
        }
    };
    delayed = match (latest, latest_after) {
        (Some(time), None) => delayed.latest(time),
        (None, Some(delay)) => delayed.latest_after(delay),
        (Some(_), Some(_)) => return Err(bad_request("give either `latest` or `latest_after`, not both")),
        (None, None) => delayed,
    };
    if let Some(name) = timer.clone() {
        delayed = delayed.timer(name);
    }
    if keep_earlier {
        delayed = delayed.keep_earlier();
    }
    if let Some(sequence) = sequence {
        delayed = delayed.sequence(sequence);
    }
    let ensue::Scheduled { ids, due_at, replaced, .. } = delayed.await?;
    Ok(Json(TimerSet { timer, due_at, replaced, event_ids: ids }))
}

/// The timer to cancel.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TimerName {
    /// The name that the timer was set with.
    timer: String,
}

/// What a cancel did.
#[derive(Serialize, ToSchema)]
struct CancelOutcome {
    /// Whether the cancel was in time. It is false if the timer has fired, or there is none of that name.
    cancelled: bool,
}

/// Cancel a timer by its name, and learn whether that was in time
#[utoipa::path(
    post, path = "/timers/cancel", tag = "timers and schedules", request_body = TimerName,
    responses((status = OK, description = "No timer has the name any more", body = CancelOutcome))
)]
async fn cancel_named_timer(
    Caller(operator): Caller,
    JsonBody(named): JsonBody<TimerName>,
) -> Result<Json<CancelOutcome>> {
    Ok(Json(CancelOutcome { cancelled: operator.cancel_as_publisher(&named.timer).await? }))
}

fn bad_request(detail: &str) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, detail)
}
