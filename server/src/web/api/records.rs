//! The routes that read the status, the activity, the workers, the audit and the operations.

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
    input::{Caller, IdParam, page_size},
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
struct StatusQuery {
    /// Counts a long backlog, however long that takes, in place of estimating it.
    #[serde(default)]
    exact: bool,
}

/// Read the state of every observer, poller, sink and schedule, the counts of timers, and what needs attention
#[utoipa::path(
    get, path = "/status", tag = "records", params(StatusQuery),
    responses((status = OK, description = "How everything stands", body = StatusReport))
)]
async fn read_status(
    Caller(operator): Caller,
    Query(StatusQuery { exact }): Query<StatusQuery>,
) -> Result<Json<StatusReport>> {
    let status = if exact { operator.exact_status().await? } else { operator.status().await? };
    Ok(Json(status.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct ActivityQuery {
    /// One observer, in place of all together.
    observer: Option<String>,
    /// The default is `hour`.
    period: Option<Period>,
}

/// Read the work done, the failures, the backlog, the lag and the run times, through the last five minutes to the last month
#[utoipa::path(
    get, path = "/activity", tag = "records", params(ActivityQuery),
    responses((status = OK, description = "Oldest first", body = Stretches))
)]
async fn read_activity(
    Caller(operator): Caller,
    Query(query): Query<ActivityQuery>,
) -> Result<Json<Stretches>> {
    let (observer, period) = (query.observer.as_deref(), query.period.unwrap_or(Period::Hour));
    let stretches = operator.activity(observer, period).await?;
    Ok(Json(Stretches { stretches, marks: operator.marks(observer, period).await? }))
}

/// List the workers, with their lanes
#[utoipa::path(
    get, path = "/workers", tag = "records",
    responses((status = OK, description = "The live ones first", body = Workers))
)]
async fn list_workers(Caller(operator): Caller) -> Result<Json<Workers>> {
    Ok(Json(Workers { workers: operator.workers().await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AuditQuery {
    /// Only what was done to this observer, poller or sink.
    name: Option<String>,
    /// Only what this person did, or what was done through this interface.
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
    get, path = "/audit", tag = "records", params(AuditQuery),
    responses((status = OK, description = "A page of the audit", body = AuditPage))
)]
async fn list_audit(Caller(operator): Caller, Query(search): Query<AuditQuery>) -> Result<Json<AuditPage>> {
    let AuditQuery { name, by, action, swaps, before, limit } = search;
    let entries = operator.audit(&record!(AuditFilter { name, by, action, swaps }), before, limit).await?;
    Ok(Json(AuditPage::new(entries, limit)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct OperationsQuery {
    /// How many: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List the latest retries and discards
#[utoipa::path(
    get, path = "/operations", tag = "journal", params(OperationsQuery),
    responses((status = OK, description = "Newest first", body = Operations))
)]
async fn list_operations(
    Caller(operator): Caller,
    Query(OperationsQuery { limit }): Query<OperationsQuery>,
) -> Result<Json<Operations>> {
    Ok(Json(Operations { operations: operator.operations(limit).await? }))
}

/// Read how far a retry or a discard has come
#[utoipa::path(
    get, path = "/operations/{id}", tag = "journal", params(IdParam),
    responses((status = OK, description = "The operation", body = Operation))
)]
async fn read_operation(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
) -> Result<Json<Operation>> {
    Ok(Json(operator.operation(id).await?))
}
