//! The routes that list an observer's queue, and that pause, resume, switch or forget it.

use axum::{
    Json,
    extract::{Path, Query},
    response::NoContent,
};
use ensue_model::{MessageState, Mode, QueuePage};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, JsonBody, NoBody, SeenCount, page_size},
};
use crate::web::NameParam;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_messages))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(switch_mode))
        .routes(routes!(forget))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct QueueQuery {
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
    get, path = "/observers/{name}/messages", tag = "observers", params(NameParam, QueueQuery),
    responses((status = OK, description = "A page of them", body = QueuePage))
)]
async fn list_messages(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    Query(queue): Query<QueueQuery>,
) -> Result<Json<QueuePage>> {
    Ok(Json(operator.queued(&name, queue.state, queue.key.as_deref(), queue.after, queue.limit).await?))
}

/// Pause an observer, poller, sink, inbound source, timer rule or schedule
#[utoipa::path(
    post, path = "/observers/{name}/pause", tag = "observers", params(NameParam),
    responses((status = NO_CONTENT, description = "It is paused"))
)]
async fn pause(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.pause(&name).await?;
    Ok(NoContent)
}

/// Let what is paused go on
#[utoipa::path(
    post, path = "/observers/{name}/resume", tag = "observers", params(NameParam),
    responses((status = NO_CONTENT, description = "It is not paused"))
)]
async fn resume(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.resume(&name).await?;
    Ok(NoContent)
}

/// A handler's mode.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ModeChoice {
    /// With `null`, it goes back to the mode that its code declares.
    // With `deserialize_with`, serde requires the field although it is an `Option`.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    mode: Option<Mode>,
}

/// Switch a handler between sync and async
#[utoipa::path(
    put, path = "/observers/{name}/mode", tag = "observers", params(NameParam), request_body = ModeChoice,
    responses((status = NO_CONTENT, description = "It is switched"))
)]
async fn switch_mode(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(choice): JsonBody<ModeChoice>,
) -> Result<NoContent> {
    operator.switch_mode(&name, choice.mode).await?;
    Ok(NoContent)
}

/// Delete the cursor, messages, models and timers of something that no worker has any more
///
/// To forget a guard lifts it. Its `count` includes the timers that it has refused.
#[utoipa::path(
    delete, path = "/observers/{name}", tag = "observers", params(NameParam), request_body = SeenCount,
    responses((status = NO_CONTENT, description = "It is forgotten"))
)]
async fn forget(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenCount>,
) -> Result<NoContent> {
    caller.expecting_count(seen.count).forget(&name).await?;
    Ok(NoContent)
}
