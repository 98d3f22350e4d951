//! How everything stands, and what has been going on.

use axum::{
    Json,
    extract::{Path, Query},
};
use ensue_model::{AuditAction, AuditFilter, Operation, Period, record};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{By, Numbered, page_size},
    lists::{AuditPage, Operations, Stretches, Workers},
};
use crate::status_report::StatusReport;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(read_status))
        .routes(routes!(read_activity))
        .routes(routes!(list_workers))
        .routes(routes!(list_audit))
        .routes(routes!(list_operations))
        .routes(routes!(read_operation))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Precision {
    /// Counts a long backlog, however long that takes, in place of estimating it.
    #[serde(default)]
    exact: bool,
}

/// Read the state of every observer, poller and sink, and what needs attention
#[utoipa::path(
    get, path = "/status", tag = "records", params(Precision),
    responses((status = OK, description = "How everything stands", body = StatusReport))
)]
async fn read_status(
    By(operator): By,
    Query(Precision { exact }): Query<Precision>,
) -> Result<Json<StatusReport>> {
    let status = if exact { operator.exact_status().await? } else { operator.status().await? };
    Ok(Json(status.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Chart {
    /// One observer, in place of all together.
    observer: Option<String>,
    /// The default is `hour`.
    period: Option<Period>,
}

/// Read the work done and the failures, through the last hour or day
#[utoipa::path(
    get, path = "/activity", tag = "records", params(Chart),
    responses((status = OK, description = "Oldest first", body = Stretches))
)]
async fn read_activity(By(operator): By, Query(chart): Query<Chart>) -> Result<Json<Stretches>> {
    let stretches =
        operator.activity(chart.observer.as_deref(), chart.period.unwrap_or(Period::Hour)).await?;
    Ok(Json(Stretches { stretches }))
}

/// List the workers, with their lanes
#[utoipa::path(
    get, path = "/workers", tag = "records",
    responses((status = OK, description = "The live ones first", body = Workers))
)]
async fn list_workers(By(operator): By) -> Result<Json<Workers>> {
    Ok(Json(Workers { workers: operator.workers().await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AuditSearch {
    /// Only what was done to this observer, poller or sink.
    name: Option<String>,
    /// Only what this person did, or what was done through this face.
    by: Option<String>,
    /// Only this action.
    action: Option<AuditAction>,
    /// Only swaps and rollbacks.
    #[serde(default)]
    swaps: bool,
    /// The `next` of the page before.
    before: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List what operators have done, newest first
#[utoipa::path(
    get, path = "/audit", tag = "records", params(AuditSearch),
    responses((status = OK, description = "A page of the audit", body = AuditPage))
)]
async fn list_audit(By(operator): By, Query(search): Query<AuditSearch>) -> Result<Json<AuditPage>> {
    let AuditSearch { name, by, action, swaps, before, limit } = search;
    let entries = operator.audit(&record!(AuditFilter { name, by, action, swaps }), before, limit).await?;
    Ok(Json(AuditPage::new(entries, limit)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Latest {
    /// How many: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List the latest retries and discards
#[utoipa::path(
    get, path = "/operations", tag = "journal", params(Latest),
    responses((status = OK, description = "Newest first", body = Operations))
)]
async fn list_operations(
    By(operator): By,
    Query(Latest { limit }): Query<Latest>,
) -> Result<Json<Operations>> {
    Ok(Json(Operations { operations: operator.operations(limit).await? }))
}

/// Read how far a retry or a discard has come
#[utoipa::path(
    get, path = "/operations/{id}", tag = "journal", params(Numbered),
    responses((status = OK, description = "The operation", body = Operation))
)]
async fn read_operation(By(operator): By, Path(Numbered { id }): Path<Numbered>) -> Result<Json<Operation>> {
    Ok(Json(operator.operation(id).await?))
}
