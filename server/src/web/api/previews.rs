//! The routes that try a reducer or a destination on stored events, and store and send nothing.

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use ensue_model::{ReducerPreview, RequestPreview};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, JsonBody, page_size},
};
use crate::{
    config::{TextMistake, preview_text},
    web::{NameParam, problem::Problem},
};

const DEFAULT_EVENTS: u64 = 10_000;
/// Any viewer may ask for a preview, and the server folds its events in memory.
const MAX_EVENTS: u64 = 100_000;
const MAX_MODELS: u32 = 1000;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(preview_reducer))
        .routes(routes!(preview_definition))
        .routes(routes!(try_destination))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct SampleQuery {
    /// The sample starts after this position.
    #[serde(default)]
    after: i64,
    /// The most events to fold: 10,000, and at most 100,000.
    events: Option<u64>,
    /// The first key to list.
    from: Option<String>,
    /// The most models to list: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Fold a sample of the stored events with a projection or a reducer that this server has
#[utoipa::path(
    get, path = "/reducers/{name}/preview", tag = "reducers", params(NameParam, SampleQuery),
    responses((status = OK, description = "The models and the failures", body = ReducerPreview))
)]
async fn preview_reducer(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    Query(query): Query<SampleQuery>,
) -> Result<Json<ReducerPreview>> {
    let events = sample_size(query.events)?;
    let sample = operator.preview(&name).after(query.after).events(events);
    Ok(Json(sample.from_key(query.from.unwrap_or_default()).models(query.limit.min(MAX_MODELS)).await?))
}

/// A projection to try.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DefinitionToPreview {
    /// One `[projections.NAME]` with its rules, as in the config file.
    definition: String,
    /// The sample starts after this position.
    #[serde(default)]
    after: i64,
    /// The most events to fold: 10,000, and at most 100,000.
    events: Option<u64>,
}

/// Fold a sample of the stored events with a projection that is sent as text
#[utoipa::path(
    post, path = "/projections/preview", tag = "reducers", request_body = DefinitionToPreview,
    responses((status = OK, description = "The first 20 models, and the failures", body = ReducerPreview))
)]
async fn preview_definition(
    Caller(operator): Caller,
    JsonBody(wanted): JsonBody<DefinitionToPreview>,
) -> Result<Json<ReducerPreview>> {
    let events = sample_size(wanted.events)?;
    match preview_text(&operator, &wanted.definition, wanted.after, events).await? {
        Ok((_, preview)) => Ok(Json(preview)),
        Err(TextMistake { line, column, cause }) => {
            let column = column.map(|column| format!(", column {column}")).unwrap_or_default();
            Err(Problem::new(StatusCode::BAD_REQUEST, format!("line {line}{column}: {cause}")))
        }
    }
}

fn sample_size(events: Option<u64>) -> Result<u64> {
    Some(events.unwrap_or(DEFAULT_EVENTS)).filter(|events| *events <= MAX_EVENTS).ok_or_else(|| {
        let detail =
            format!("`events` may be at most {MAX_EVENTS}; for a larger sample, use the command `preview`");
        Problem::new(StatusCode::BAD_REQUEST, detail)
    })
}

/// The event to try a destination on.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TriedEvent {
    /// Its position. The default is the newest event that the destination takes.
    position: Option<i64>,
}

/// Show the request that a destination would make, with its secrets starred
///
/// This needs an operator, since no other route shows a destination's URL. The server must have the destination.
#[utoipa::path(
    post, path = "/destinations/{name}/try", tag = "observers", params(NameParam), request_body = TriedEvent,
    responses((status = OK, description = "The request, which was not sent", body = RequestPreview))
)]
async fn try_destination(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(event): JsonBody<TriedEvent>,
) -> Result<Json<RequestPreview>> {
    Ok(Json(operator.try_destination(&name, event.position).await?))
}
