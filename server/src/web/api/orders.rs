//! The routes that give orders to pollers and sinks.

use axum::{extract::Path, response::NoContent};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, JsonBody, NoBody, SeenCount},
};
use crate::web::NameParam;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(poll_now))
        .routes(routes!(sweep))
        .routes(routes!(confirm_deletes))
        .routes(routes!(resend_rows))
        .routes(routes!(resend_models))
}

/// Have a poller poll at once
#[utoipa::path(
    post, path = "/pollers/{name}/poll", tag = "pollers and sinks", params(NameParam),
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn poll_now(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.poll_now(&name).await?;
    Ok(NoContent)
}

/// Have a poller compare its whole table with what it has published
#[utoipa::path(
    post, path = "/pollers/{name}/sweep", tag = "pollers and sinks", params(NameParam),
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn sweep(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.sweep(&name).await?;
    Ok(NoContent)
}

/// Have a poller publish the deletes that it has withheld since an edit of its settings
#[utoipa::path(
    post, path = "/pollers/{name}/confirm-deletes", tag = "pollers and sinks", params(NameParam),
    request_body = SeenCount,
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn confirm_deletes(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenCount>,
) -> Result<NoContent> {
    caller.expecting_count(seen.count).confirm_deletes(&name).await?;
    Ok(NoContent)
}

/// Which rows to publish again.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rows {
    /// Those stamped since this time. The default is all.
    since: Option<DateTime<Utc>>,
}

/// Have a poller publish its rows again, changed or not
#[utoipa::path(
    post, path = "/pollers/{name}/resend", tag = "pollers and sinks", params(NameParam), request_body = Rows,
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn resend_rows(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(rows): JsonBody<Rows>,
) -> Result<NoContent> {
    operator.resend_rows(&name, rows.since).await?;
    Ok(NoContent)
}

/// Send every model to a sink again
#[utoipa::path(
    post, path = "/sinks/{name}/resend", tag = "pollers and sinks", params(NameParam),
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn resend_models(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.resend_models(&name).await?;
    Ok(NoContent)
}
