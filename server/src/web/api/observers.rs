//! Looking into a queue, and steering it.

use std::ops::Bound::{Excluded, Included, Unbounded};

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
    response::NoContent,
};
use chrono::{DateTime, Utc};
use ensue_model::{MessageState, Mode, QueuePage};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Result, Routes,
    input::{Body, By, NoBody, page_size},
};
use crate::web::Named;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_messages))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(switch_mode))
        .routes(routes!(start_backfill, cancel_backfill))
        .routes(routes!(forget))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Queue {
    /// Which of the queue's messages.
    state: MessageState,
    /// Only this key. It leaves out the events that no worker has read yet.
    key: Option<String>,
    /// The `next` of the page before.
    after: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List a queue's messages in one state, oldest first
#[utoipa::path(
    get, path = "/observers/{name}/messages", tag = "observers", params(Named, Queue),
    responses((status = OK, description = "A page of them", body = QueuePage))
)]
async fn list_messages(
    By(operator): By,
    Path(Named { name }): Path<Named>,
    Query(queue): Query<Queue>,
) -> Result<Json<QueuePage>> {
    Ok(Json(operator.queued(&name, queue.state, queue.key.as_deref(), queue.after, queue.limit).await?))
}

/// Pause an observer, poller, sink or inbound source
#[utoipa::path(
    post, path = "/observers/{name}/pause", tag = "observers", params(Named),
    responses((status = NO_CONTENT, description = "It is paused"))
)]
async fn pause(By(operator): By, Path(Named { name }): Path<Named>, _: NoBody) -> Result<NoContent> {
    operator.pause(&name).await?;
    Ok(NoContent)
}

/// Let what is paused go on
#[utoipa::path(
    post, path = "/observers/{name}/resume", tag = "observers", params(Named),
    responses((status = NO_CONTENT, description = "It is not paused"))
)]
async fn resume(By(operator): By, Path(Named { name }): Path<Named>, _: NoBody) -> Result<NoContent> {
    operator.resume(&name).await?;
    Ok(NoContent)
}

/// A handler's mode.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ModeChoice {
    /// With `null`, it goes back to the mode that its code declares.
    // Naming the function makes the field required.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    mode: Option<Mode>,
}

/// Switch a handler between sync and async
#[utoipa::path(
    put, path = "/observers/{name}/mode", tag = "observers", params(Named), request_body = ModeChoice,
    responses((status = NO_CONTENT, description = "It is switched"))
)]
async fn switch_mode(
    By(operator): By,
    Path(Named { name }): Path<Named>,
    Body(choice): Body<ModeChoice>,
) -> Result<NoContent> {
    operator.switch_mode(&name, choice.mode).await?;
    Ok(NoContent)
}

/// Positions or times. With neither, the past events that the observer has never had.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BackfillRange {
    /// The first position.
    from: Option<i64>,
    /// The last position.
    to: Option<i64>,
    /// The earliest time of an event.
    since: Option<DateTime<Utc>>,
    /// The first time that is too late.
    until: Option<DateTime<Utc>>,
    /// Agrees to repeat the effects of events that it has had.
    #[serde(default)]
    consent: bool,
}

/// A backfill that is under way.
#[derive(Serialize, ToSchema)]
struct BackfillStarted {
    /// How many events it covers.
    events: u64,
}

/// Run a handler over past events, or send them to a destination
///
/// It runs in the process that answers, and the status shows its progress. After a restart, ask again to go on.
#[utoipa::path(
    post, path = "/observers/{name}/backfill", tag = "observers", params(Named), request_body = BackfillRange,
    responses((status = ACCEPTED, description = "It is under way", body = BackfillStarted))
)]
async fn start_backfill(
    By(operator): By,
    Path(Named { name }): Path<Named>,
    Body(BackfillRange { from, to, since, until, consent }): Body<BackfillRange>,
) -> Result<(StatusCode, Json<BackfillStarted>)> {
    if from.or(to).is_some() && since.or(until).is_some() {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "give positions or times, and not both"));
    }
    let backfill = operator
        .backfill(name)
        .positions((from.map_or(Unbounded, Included), to.map_or(Unbounded, Included)))
        .times((since.map_or(Unbounded, Included), until.map_or(Unbounded, Excluded)))
        .consent(consent);
    Ok((StatusCode::ACCEPTED, Json(BackfillStarted { events: backfill.spawn().await? })))
}

/// End an unfinished backfill where it stands
#[utoipa::path(
    delete, path = "/observers/{name}/backfill", tag = "observers", params(Named),
    responses((status = NO_CONTENT, description = "It is ended"))
)]
async fn cancel_backfill(
    By(operator): By,
    Path(Named { name }): Path<Named>,
    _: NoBody,
) -> Result<NoContent> {
    operator.cancel_backfill(&name).await?;
    Ok(NoContent)
}

/// Delete the cursor, messages and models of something that no worker has any more
#[utoipa::path(
    delete, path = "/observers/{name}", tag = "observers", params(Named),
    responses((status = NO_CONTENT, description = "It is forgotten"))
)]
async fn forget(By(operator): By, Path(Named { name }): Path<Named>, _: NoBody) -> Result<NoContent> {
    operator.forget(&name).await?;
    Ok(NoContent)
}
