//! The routes for failed messages, and for those that wait for their next attempt.

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use chrono::{DateTime, Utc};
use ensue_model::{FailedMessage, FailedPage, FailureClass, JournalFilter, MessageState, Operation, record};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Result, Routes,
    input::{Caller, IdParam, JsonBody, page_size},
    lists::{Causes, MessagePage},
};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_failed))
        .routes(routes!(list_causes))
        .routes(routes!(search_failed))
        .routes(routes!(read_failed))
        .routes(routes!(retry))
        .routes(routes!(discard))
        .routes(routes!(edit_and_retry))
        .routes(routes!(list_retrying))
        .routes(routes!(retry_now))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct JournalQuery {
    /// The observer's name.
    observer: Option<String>,
    /// The key that the observer orders by.
    key: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    event_type: Option<String>,
    /// How the last attempt went wrong.
    class: Option<FailureClass>,
    /// The last attempt's error, as the list of causes has it.
    cause: Option<String>,
    /// The `next` of the page before. Causes have no pages.
    before: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Which messages to act on. Every part that is given must match.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Selection {
    /// The observer's name, or a sink's.
    observer: Option<String>,
    /// For a discard: `retrying` or `held` selects those messages in place of the failed ones.
    state: Option<MessageState>,
    /// One message's id.
    id: Option<i64>,
    /// The messages' ids.
    ids: Option<Vec<i64>>,
    /// The key that the observer orders by.
    key: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    event_type: Option<String>,
    /// How the last attempt went wrong.
    class: Option<FailureClass>,
    /// The last attempt's error, as the list of causes has it.
    cause: Option<String>,
    /// Leaves out those that went to the journal after this time.
    failed_until: Option<DateTime<Utc>>,
    /// The action is refused if it would cover more messages than this.
    count: Option<u64>,
    /// Must be true where nothing else is given, to act on every message.
    #[serde(default)]
    all: bool,
}

impl JournalQuery {
    fn into_parts(self) -> (JournalFilter, Option<i64>, u32) {
        let Self { observer, key, event_type, class, cause, before, limit } = self;
        let rest = JournalFilter::default().into();
        (record!(JournalFilter { observer, key, event_type, class, cause, ..rest }), before, limit)
    }
}

impl Selection {
    fn into_filter(self) -> Result<JournalFilter> {
        let Self { observer, state, id, ids, key, event_type, class, cause, failed_until, all, count: _ } =
            self;
        let filter = record!(JournalFilter {
            observer,
            state: None,
            id,
            ids,
            key,
            event_type,
            class,
            cause,
            failed_until
        });
        if filter == JournalFilter::default() && !all {
            let detail =
                r#"say which messages, like {"observer": "billing"} or {"ids": [7]}, or else {"all": true}"#;
            return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
        }
        Ok(record!(JournalFilter { state, ..filter.into() }))
    }
}

/// List failed messages, newest first
#[utoipa::path(
    get, path = "/failed", tag = "journal", params(JournalQuery),
    responses((status = OK, description = "A page of them", body = MessagePage))
)]
async fn list_failed(
    Caller(operator): Caller,
    Query(search): Query<JournalQuery>,
) -> Result<Json<MessagePage>> {
    let (filter, before, limit) = search.into_parts();
    Ok(Json(MessagePage::new(operator.failed(&filter, before, limit).await?, limit)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct SearchQuery {
    /// An expression that must be true of the message's event, like `data.order == 1042`.
    #[serde(rename = "where")]
    condition: String,
    /// The observer's name.
    observer: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    event_type: Option<String>,
    /// The `next` of the page before.
    before: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Search the failed messages by their data, newest first
///
/// A call reads for two seconds at most, so a page may have no messages and still have a `next`.
#[utoipa::path(
    get, path = "/failed/search", tag = "journal", params(SearchQuery),
    responses((status = OK, description = "A step of the search", body = FailedPage))
)]
async fn search_failed(
    Caller(operator): Caller,
    Query(search): Query<SearchQuery>,
) -> Result<Json<FailedPage>> {
    let SearchQuery { condition, observer, event_type, before, limit } = search;
    let filter = record!(JournalFilter { observer, event_type, ..JournalFilter::default().into() });
    Ok(Json(operator.search_failed(&filter, &condition, before, limit).await?))
}

/// Group failed messages by cause
#[utoipa::path(
    get, path = "/failed/causes", tag = "journal", params(JournalQuery),
    responses((status = OK, description = "The largest groups first", body = Causes))
)]
async fn list_causes(Caller(operator): Caller, Query(search): Query<JournalQuery>) -> Result<Json<Causes>> {
    let (filter, _, limit) = search.into_parts();
    Ok(Json(Causes { causes: operator.causes(&filter, limit).await? }))
}

/// Read one failed message
#[utoipa::path(
    get, path = "/failed/{id}", tag = "journal", params(IdParam),
    responses((status = OK, description = "The message, with all of its data", body = FailedMessage))
)]
async fn read_failed(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
) -> Result<Json<FailedMessage>> {
    Ok(Json(operator.message(id).await?))
}

/// Retry failed messages
#[utoipa::path(
    post, path = "/failed/retry", tag = "journal", request_body = Selection,
    responses((status = ACCEPTED, description = "Workers will carry it out", body = Operation))
)]
async fn retry(
    caller: Caller,
    JsonBody(selection): JsonBody<Selection>,
) -> Result<(StatusCode, Json<Operation>)> {
    let operator = caller.expecting_count(selection.count);
    Ok((StatusCode::ACCEPTED, Json(operator.retry(&selection.into_filter()?).await?)))
}

/// Give up failed, retrying or held messages for good, which frees their keys
#[utoipa::path(
    post, path = "/failed/discard", tag = "journal", request_body = Selection,
    responses((status = ACCEPTED, description = "Workers will carry it out", body = Operation))
)]
async fn discard(
    caller: Caller,
    JsonBody(selection): JsonBody<Selection>,
) -> Result<(StatusCode, Json<Operation>)> {
    let operator = caller.expecting_count(selection.count);
    Ok((StatusCode::ACCEPTED, Json(operator.discard(&selection.into_filter()?).await?)))
}

/// Data for one observer, in place of the event's own.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewData {
    /// Any JSON, stored exactly as it is written.
    #[schema(value_type = Value)]
    data: Box<RawValue>,
    /// The `edit.number` of the message as you read it, if it had one. It is refused if there has been another.
    #[serde(default)]
    edits: u32,
}

/// Retry one failed message with other data
#[utoipa::path(
    post, path = "/failed/{id}/edit", tag = "journal", params(IdParam), request_body = NewData,
    responses((status = ACCEPTED, description = "Workers will carry it out", body = Operation))
)]
async fn edit_and_retry(
    Caller(operator): Caller,
    Path(IdParam { id }): Path<IdParam>,
    JsonBody(new): JsonBody<NewData>,
) -> Result<(StatusCode, Json<Operation>)> {
    Ok((StatusCode::ACCEPTED, Json(operator.edit_and_retry(id, new.edits, new.data.get()).await?)))
}

/// List the messages that wait for their next attempt, newest first
#[utoipa::path(
    get, path = "/retrying", tag = "journal", params(JournalQuery),
    responses((status = OK, description = "A page of them", body = MessagePage))
)]
async fn list_retrying(
    Caller(operator): Caller,
    Query(search): Query<JournalQuery>,
) -> Result<Json<MessagePage>> {
    let (filter, before, limit) = search.into_parts();
    Ok(Json(MessagePage::new(operator.retrying(&filter, before, limit).await?, limit)))
}

/// Messages whose wait has been ended.
#[derive(Serialize, ToSchema)]
struct MadeDue {
    /// How many there were.
    hurried: u64,
}

/// End the wait of messages that are retrying
#[utoipa::path(
    post, path = "/retrying/retry-now", tag = "journal", request_body = Selection,
    responses((status = OK, description = "They are due", body = MadeDue))
)]
async fn retry_now(caller: Caller, JsonBody(selection): JsonBody<Selection>) -> Result<Json<MadeDue>> {
    let operator = caller.expecting_count(selection.count);
    Ok(Json(MadeDue { hurried: operator.retry_now(&selection.into_filter()?).await? }))
}
