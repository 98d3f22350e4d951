//! The routes for a reducer's generations: replays, swaps and rollbacks.

use std::future::ready;

use axum::{Json, extract::Path, http::StatusCode, response::NoContent};
use ensue_model::Generation;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, JsonBody, SeenGeneration},
};
use crate::web::NameParam;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(start_replay, cancel_replay))
        .routes(routes!(pause_replay))
        .routes(routes!(resume_replay))
        .routes(routes!(limit_replay))
        .routes(routes!(swap))
        .routes(routes!(order_swap, cancel_swap))
        .routes(routes!(rollback, cancel_rollback))
        .routes(routes!(drop_retired))
}

/// A replay to start.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReplay {
    /// The default is the highest.
    version: Option<u32>,
    /// The most events a second. The default is the rate that its code declares.
    rate: Option<u32>,
}

/// A replay that workers will carry out.
#[derive(Serialize, ToSchema)]
struct ReplayStarted {
    /// The number of the cold generation.
    generation: u32,
}

/// Start a cold generation
#[utoipa::path(
    post, path = "/reducers/{name}/replay", tag = "replays", params(NameParam), request_body = NewReplay,
    responses((status = ACCEPTED, description = "The status shows its progress", body = ReplayStarted))
)]
async fn start_replay(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(new): JsonBody<NewReplay>,
) -> Result<(StatusCode, Json<ReplayStarted>)> {
    let generation = operator.replay(name).version(new.version).rate(new.rate).await?;
    Ok((StatusCode::ACCEPTED, Json(ReplayStarted { generation })))
}

/// Drop the cold generation
#[utoipa::path(
    delete, path = "/reducers/{name}/replay", tag = "replays", params(NameParam), request_body = SeenGeneration,
    responses((status = NO_CONTENT, description = "It is dropped"))
)]
async fn cancel_replay(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenGeneration>,
) -> Result<NoContent> {
    caller.expecting_generation(seen.generation, None).cancel_replay(&name).await?;
    Ok(NoContent)
}

/// Stop feeding the cold generation
#[utoipa::path(
    post, path = "/reducers/{name}/replay/pause", tag = "replays", params(NameParam), request_body = SeenGeneration,
    responses((status = NO_CONTENT, description = "It is paused"))
)]
async fn pause_replay(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenGeneration>,
) -> Result<NoContent> {
    caller.expecting_generation(seen.generation, None).pause_replay(&name).await?;
    Ok(NoContent)
}

/// Let a paused replay go on
#[utoipa::path(
    post, path = "/reducers/{name}/replay/resume", tag = "replays", params(NameParam), request_body = SeenGeneration,
    responses((status = NO_CONTENT, description = "It is not paused"))
)]
async fn resume_replay(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenGeneration>,
) -> Result<NoContent> {
    caller.expecting_generation(seen.generation, None).resume_replay(&name).await?;
    Ok(NoContent)
}

/// A limit on a replay.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReplayRate {
    /// The most events a second. The default is the rate that its code declares.
    rate: Option<u32>,
}

/// Change the rate of a replay that is under way
#[utoipa::path(
    put, path = "/reducers/{name}/replay/rate", tag = "replays", params(NameParam), request_body = ReplayRate,
    responses((status = NO_CONTENT, description = "It is changed"))
)]
async fn limit_replay(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(limit): JsonBody<ReplayRate>,
) -> Result<NoContent> {
    operator.limit_replay(&name, limit.rate).await?;
    Ok(NoContent)
}

/// Whether to go ahead despite a risk.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Consent {
    /// Without it, a risky action fails with the code `consent_needed`, and says what the risk is.
    #[serde(default)]
    consent: bool,
    /// The number of the generation to make hot. The action is refused if it would be another.
    generation: Option<u32>,
    /// The codes of the generation's `consequences`. With any other, the action fails with the code `unconfirmed`.
    accept: Option<Vec<String>>,
}

/// What the caller saw of a swap that is to come.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SwapOrder {
    /// The number of the cold generation. The order is refused if it is another.
    generation: Option<u32>,
    /// The codes of its `consequences`. An ordered swap waits for as long as it has a risk, accepted or not.
    accept: Option<Vec<String>>,
}

/// Make the cold generation hot
#[utoipa::path(
    post, path = "/reducers/{name}/swap", tag = "replays", params(NameParam), request_body = Consent,
    responses((status = NO_CONTENT, description = "It is hot"))
)]
async fn swap(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(Consent { consent, generation, accept }): JsonBody<Consent>,
) -> Result<NoContent> {
    caller.expecting_generation(generation, accept).swap(&name, consent).await?;
    Ok(NoContent)
}

/// Have a worker swap when the cold generation has caught up
#[utoipa::path(
    post, path = "/reducers/{name}/swap-when-caught-up", tag = "replays", params(NameParam), request_body = SwapOrder,
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn order_swap(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(order): JsonBody<SwapOrder>,
) -> Result<NoContent> {
    caller.expecting_generation(order.generation, order.accept).swap_when_caught_up(&name, true).await?;
    Ok(NoContent)
}

/// Take back the order to swap
#[utoipa::path(
    delete, path = "/reducers/{name}/swap-when-caught-up", tag = "replays", params(NameParam),
    request_body = SeenGeneration,
    responses((status = NO_CONTENT, description = "There is no such order"))
)]
async fn cancel_swap(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenGeneration>,
) -> Result<NoContent> {
    caller.expecting_generation(seen.generation, None).swap_when_caught_up(&name, false).await?;
    Ok(NoContent)
}

/// Go back to the generation that was retired last
///
/// If it has to catch up first, workers finish the rollback, and the status shows its progress.
#[utoipa::path(
    post, path = "/reducers/{name}/rollback", tag = "replays", params(NameParam), request_body = Consent,
    responses((status = ACCEPTED, description = "That generation, as it now stands", body = Generation))
)]
async fn rollback(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(Consent { consent, generation, accept }): JsonBody<Consent>,
) -> Result<(StatusCode, Json<Generation>)> {
    let operator = caller.expecting_generation(generation, accept);
    Ok((StatusCode::ACCEPTED, Json(operator.rollback(name).consent(consent).until(ready(())).await?)))
}

/// Call off a rollback that is still catching up
#[utoipa::path(
    delete, path = "/reducers/{name}/rollback", tag = "replays", params(NameParam), request_body = SeenGeneration,
    responses((status = NO_CONTENT, description = "It is called off"))
)]
async fn cancel_rollback(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenGeneration>,
) -> Result<NoContent> {
    caller.expecting_generation(seen.generation, None).cancel_rollback(&name).await?;
    Ok(NoContent)
}

/// Delete the retired generations, which ends the way back to them
#[utoipa::path(
    delete, path = "/reducers/{name}/retired", tag = "replays", params(NameParam), request_body = SeenGeneration,
    responses((status = NO_CONTENT, description = "They are deleted"))
)]
async fn drop_retired(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenGeneration>,
) -> Result<NoContent> {
    caller.expecting_generation(seen.generation, None).drop_retired(&name).await?;
    Ok(NoContent)
}
