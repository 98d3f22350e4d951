//! The routes that list, silence and test alerts.

use axum::{
    Json,
    extract::{Path, Query},
};
use ensue_model::Alert;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, IdParam, JsonBody, NoBody, page_size},
    lists::last_if_full,
    times::read_delay,
};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_alerts))
        .routes(routes!(silence_alert, unsilence_alert))
        .routes(routes!(test_alert))
}

#[derive(Deserialize, ToSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum AlertState {
    Open,
    Resolved,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AlertQuery {
    /// Lists only the open alerts, or only the resolved ones.
    #[param(inline)]
    state: Option<AlertState>,
    /// The `next` of the page before.
    before: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Part of the list of alerts, newest first.
#[derive(Serialize, ToSchema)]
struct AlertPage {
    alerts: Vec<Alert>,
    /// Give this as `before` to go on.
    next: Option<i64>,
}

/// How long a silence lasts.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Silence {
    /// A time from now, like `30min` or `2h`.
    r#for: String,
}

/// List the alerts, newest first
#[utoipa::path(
    get, path = "/alerts", tag = "alerts", params(AlertQuery),
    responses((status = OK, description = "A page of them", body = AlertPage))
)]
async fn list_alerts(Caller(operator): Caller, Query(query): Query<AlertQuery>) -> Result<Json<AlertPage>> {
    let open = query.state.map(|state| state == AlertState::Open);
    let alerts = operator.alerts(open, query.before, query.limit).await?;
    Ok(Json(AlertPage { next: last_if_full(&alerts, query.limit).map(|alert| alert.id), alerts }))
}

/// Keep an alert's fault from raising another alert for a time
#[utoipa::path(
    post, path = "/alerts/{id}/silence", tag = "alerts", params(IdParam), request_body = Silence,
    responses((status = OK, description = "It is silenced", body = Alert))
)]
async fn silence_alert(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
    JsonBody(silence): JsonBody<Silence>,
) -> Result<Json<Alert>> {
    let time = read_delay("for", Some(silence.r#for))?.unwrap_or_default();
    Ok(Json(operator.silence_alert(id, time).await?))
}

/// End an alert's silence
#[utoipa::path(
    delete, path = "/alerts/{id}/silence", tag = "alerts", params(IdParam),
    responses((status = OK, description = "It is no longer silenced", body = Alert))
)]
async fn unsilence_alert(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
    _: NoBody,
) -> Result<Json<Alert>> {
    Ok(Json(operator.unsilence_alert(id).await?))
}

/// Raise an alert that is only a test, and resolves by itself
#[utoipa::path(
    post, path = "/alerts/test", tag = "alerts",
    responses((status = OK, description = "It is raised, and queued for each receiver", body = Alert))
)]
async fn test_alert(Caller(operator): Caller, _: NoBody) -> Result<Json<Alert>> {
    Ok(Json(operator.test_alert().await?))
}
