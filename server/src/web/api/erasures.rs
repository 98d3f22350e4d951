//! The routes that preview, start and list erasures, and that export a selection.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
    response::Response,
};
use ensue_model::{Erasure, ErasureOrder, ErasurePreview, EventSelection, record};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, IdParam, JsonBody, page_size},
    lists::last_if_full,
};
use crate::web::{erasing, problem::Problem};

pub(super) fn actions() -> Routes {
    Routes::default().routes(routes!(list_erasures, start_erasure))
}

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(preview_erasure))
        .routes(routes!(export_selection))
        .routes(routes!(get_erasure))
}

/// Which events to erase, and how much of them. It needs `streams`, `ids` or `where`, and an event must match each of those
/// that it has.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct ErasureRequest {
    /// The sequence to look in. The default is every sequence.
    sequence: Option<String>,
    /// The streams, of which an event must be on one.
    streams: Vec<String>,
    /// The ids, of which an event must have one.
    ids: Vec<String>,
    /// An expression that must be true of the event, such as `data.customer == 14646`.
    r#where: Option<String>,
    /// The fields that become null, such as `address.street`. Without this and `set`, all of the data is erased.
    #[serde(deserialize_with = "not_null")]
    fields: Option<Vec<String>>,
    /// Further fields to erase, each with the value that it gets in place of null.
    #[schema(value_type = Object)]
    #[serde(deserialize_with = "not_null")]
    set: Option<BTreeMap<String, Box<RawValue>>>,
    /// Whether to erase the events that the chosen ones have caused, too.
    follow_ups: bool,
    /// The reducers whose models may be deleted where they cannot be folded again.
    delete_models: Vec<String>,
    /// To start the erasure, the `confirmation` of its preview.
    confirmation: Option<String>,
    /// To start an erasure whose preview has a risk, true.
    consent: bool,
}

/// Reads a field that may be left out, and may not be null.
fn not_null<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

impl ErasureRequest {
    fn order(self) -> Result<ErasureOrder> {
        let Self {
            sequence, streams, ids, r#where: condition, fields, set, follow_ups, delete_models, ..
        } = self;
        // A list that a program has failed to fill must not stand for all of the data.
        let is_given = fields.is_some() || set.is_some();
        let (fields, set) = (fields.unwrap_or_default(), set.unwrap_or_default());
        if is_given && fields.is_empty() && set.is_empty() {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "no field is named; to erase all of the data, leave out `fields` and `set`",
            ));
        }
        let selection = record!(EventSelection { sequence, streams, ids, condition });
        let replacements = BTreeMap::new();
        let order = record!(ErasureOrder { selection, fields, replacements, follow_ups, delete_models });
        Ok(set.into_iter().fold(order, |order, (field, value)| order.replace(field, value.get())))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct ErasureQuery {
    /// The `next` of the page before.
    before: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Part of the list of erasures, newest first.
#[derive(Serialize, ToSchema)]
struct ErasurePage {
    erasures: Vec<Erasure>,
    /// Give this as `before` to go on.
    next: Option<i64>,
}

/// Show what an erasure would do, and change nothing
#[utoipa::path(
    post, path = "/erasures/preview", tag = "erasures", request_body = ErasureRequest,
    responses((status = OK, description = "The counts, the risks, and the confirmation", body = ErasurePreview))
)]
async fn preview_erasure(
    Caller(operator): Caller,
    JsonBody(request): JsonBody<ErasureRequest>,
) -> Result<Json<ErasurePreview>> {
    Ok(Json(operator.plan_erasure(request.order()?).await?.preview().clone()))
}

/// Start an erasure, which cannot be undone
///
/// Send the body of its preview again, with that preview's `confirmation`. It has succeeded once it has `finished_at`.
#[utoipa::path(
    post, path = "/erasures", tag = "erasures", request_body = ErasureRequest,
    responses((status = ACCEPTED, description = "It is under way", body = Erasure))
)]
async fn start_erasure(
    Caller(operator): Caller,
    JsonBody(mut request): JsonBody<ErasureRequest>,
) -> Result<(StatusCode, Json<Erasure>)> {
    let confirmation = request.confirmation.take().ok_or_else(|| {
        Problem::new(
            StatusCode::BAD_REQUEST,
            "`confirmation` is missing; POST the same body to /erasures/preview for it",
        )
    })?;
    let consent = request.consent;
    Ok((
        StatusCode::ACCEPTED,
        Json(erasing::start(operator, request.order()?, &confirmation, consent).await?),
    ))
}

/// List the erasures, newest first
#[utoipa::path(
    get, path = "/erasures", tag = "erasures", params(ErasureQuery),
    responses((status = OK, description = "A page of them", body = ErasurePage))
)]
async fn list_erasures(
    Caller(operator): Caller,
    Query(query): Query<ErasureQuery>,
) -> Result<Json<ErasurePage>> {
    let erasures = operator.erasures(query.before, query.limit).await?;
    Ok(Json(ErasurePage { next: last_if_full(&erasures, query.limit).map(|erasure| erasure.id), erasures }))
}

/// Show an erasure's progress, or its receipt
#[utoipa::path(
    get, path = "/erasures/{id}", tag = "erasures", params(IdParam),
    responses((status = OK, description = "The erasure", body = Erasure))
)]
async fn get_erasure(Caller(operator): Caller, Path(IdParam { id }): Path<IdParam>) -> Result<Json<Erasure>> {
    Ok(Json(operator.erasure(id).await?))
}

/// Export the events that a selection chooses, for a person's request of access
#[utoipa::path(
    post, path = "/erasures/export", tag = "erasures", request_body = EventSelection,
    responses((status = OK, description = "CloudEvents, one a line", body = String, content_type = "application/jsonl"))
)]
async fn export_selection(
    Caller(operator): Caller,
    JsonBody(selection): JsonBody<EventSelection>,
) -> Result<Response> {
    Ok(erasing::export(&operator, selection).await?)
}
