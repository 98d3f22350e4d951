//! The routes by which an operator lists, fires and cancels timers, and lists and fires schedules.

use axum::{
    Json,
    extract::{Path, Query},
    response::NoContent,
};
use chrono::{DateTime, Utc};
use ensue_model::{Timer, TimerFilter, TimerPage, record};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Result, Routes,
    events::PublishedEvent,
    input::{Caller, IdParam, NoBody, page_size},
    lists::Schedules,
    times::read_time,
};
use crate::web::NameParam;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_timers))
        .routes(routes!(read_timer, cancel_timer))
        .routes(routes!(fire_timer))
        .routes(routes!(list_schedules))
        .routes(routes!(fire_schedule))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct TimerQuery {
    /// The name that the timer was set with.
    name: Option<String>,
    /// The timer rule that set the timer.
    rule: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    event_type: Option<String>,
    /// The event's stream.
    stream: Option<String>,
    /// The earliest due time.
    #[serde(default, deserialize_with = "read_time")]
    since: Option<DateTime<Utc>>,
    /// The first due time that is too late.
    #[serde(default, deserialize_with = "read_time")]
    until: Option<DateTime<Utc>>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List the timers that have yet to fire, in the order in which they are due
#[utoipa::path(
    get, path = "/timers", tag = "timers and schedules", params(TimerQuery),
    responses((status = OK, description = "A page of them", body = TimerPage))
)]
async fn list_timers(Caller(operator): Caller, Query(search): Query<TimerQuery>) -> Result<Json<TimerPage>> {
    let TimerQuery { name, rule, event_type, stream, since, until, after, limit } = search;
    let filter = record!(TimerFilter { name, rule, event_type, stream, since, until });
    Ok(Json(operator.timers(&filter, after.as_deref(), limit).await?))
}

/// Read one timer
#[utoipa::path(
    get, path = "/timers/{id}", tag = "timers and schedules", params(IdParam),
    responses((status = OK, description = "The timer, with all of its data", body = Timer))
)]
async fn read_timer(Caller(operator): Caller, Path(IdParam { id }): Path<IdParam>) -> Result<Json<Timer>> {
    Ok(Json(operator.timer(id).await?))
}

/// Cancel a timer by its id, so that its event is never published
#[utoipa::path(
    delete, path = "/timers/{id}", tag = "timers and schedules", params(IdParam),
    responses((status = NO_CONTENT, description = "It is cancelled"))
)]
async fn cancel_timer(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.cancel_timer(id).await?;
    Ok(NoContent)
}

/// Publish a timer's event now, ahead of its time
#[utoipa::path(
    post, path = "/timers/{id}/fire", tag = "timers and schedules", params(IdParam),
    responses((status = OK, description = "The event is committed, and the timer is gone", body = PublishedEvent))
)]
async fn fire_timer(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
    _: NoBody,
) -> Result<Json<PublishedEvent>> {
    Ok(Json(PublishedEvent::from(operator.fire_timer(id).await?)))
}

/// List the schedules, with their last and next tick
#[utoipa::path(
    get, path = "/schedules", tag = "timers and schedules",
    responses((status = OK, description = "In order of name", body = Schedules))
)]
async fn list_schedules(Caller(operator): Caller) -> Result<Json<Schedules>> {
    Ok(Json(Schedules { schedules: operator.status().await?.schedules }))
}

/// Publish a schedule's event now, and leave its ticks as they are
#[utoipa::path(
    post, path = "/schedules/{name}/fire", tag = "timers and schedules", params(NameParam),
    responses((status = OK, description = "The event is committed", body = PublishedEvent))
)]
async fn fire_schedule(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<Json<PublishedEvent>> {
    Ok(Json(PublishedEvent::from(operator.fire_schedule(&name).await?)))
}
