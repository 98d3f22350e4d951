//! Orders to pollers and sinks.

use axum::{extract::Path, response::NoContent};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Body, By, NoBody, SeenCount},
};
use crate::web::Named;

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
    post, path = "/pollers/{name}/poll", tag = "pollers and sinks", params(Named),
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn poll_now(By(operator): By, Path(Named { name }): Path<Named>, _: NoBody) -> Result<NoContent> {
    operator.poll_now(&name).await?;
    Ok(NoContent)
}

/// Have a poller compare its whole table with what it has published
#[utoipa::path(
    post, path = "/pollers/{name}/sweep", tag = "pollers and sinks", params(Named),
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn sweep(By(operator): By, Path(Named { name }): Path<Named>, _: NoBody) -> Result<NoContent> {
    operator.sweep(&name).await?;
    Ok(NoContent)
}

/// Have a poller publish the deletes that it has withheld since an edit of its settings
#[utoipa::path(
    post, path = "/pollers/{name}/confirm-deletes", tag = "pollers and sinks", params(Named), request_body = SeenCount,
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn confirm_deletes(
    by: By,
    Path(Named { name }): Path<Named>,
    Body(seen): Body<SeenCount>,
) -> Result<NoContent> {
    by.counting(seen.count).confirm_deletes(&name).await?;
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
    post, path = "/pollers/{name}/resend", tag = "pollers and sinks", params(Named), request_body = Rows,
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn resend_rows(
    By(operator): By,
    Path(Named { name }): Path<Named>,
    Body(rows): Body<Rows>,
) -> Result<NoContent> {
    operator.resend_rows(&name, rows.since).await?;
    Ok(NoContent)
}

/// Send every model to a sink again
#[utoipa::path(
    post, path = "/sinks/{name}/resend", tag = "pollers and sinks", params(Named),
    responses((status = NO_CONTENT, description = "The order is stored"))
)]
async fn resend_models(By(operator): By, Path(Named { name }): Path<Named>, _: NoBody) -> Result<NoContent> {
    operator.resend_models(&name).await?;
    Ok(NoContent)
}
