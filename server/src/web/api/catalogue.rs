//! The routes that say what the log has: its types, one stream, and whatever has an id, a key or a name.

use axum::{Json, extract::Query};
use ensue_model::{Catalogue, EventTypeDetail, Found, StreamStory};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Result, Routes, input::Caller};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_event_types))
        .routes(routes!(read_event_type))
        .routes(routes!(read_stream))
        .routes(routes!(find))
}

/// List the types of event, with who publishes and who takes each, and the filters that nothing has matched
#[utoipa::path(
    get, path = "/event-types", tag = "events",
    responses((status = OK, description = "The catalogue", body = Catalogue))
)]
async fn list_event_types(Caller(operator): Caller) -> Result<Json<Catalogue>> {
    Ok(Json(operator.catalogue().await?))
}

/// A type or a stream. It is named in the query, since it may have any character.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct NameQuery {
    /// Its name.
    name: String,
    /// The sequence, if it is not `main`.
    sequence: Option<String>,
}

impl NameQuery {
    fn sequence(&self) -> &str {
        self.sequence.as_deref().unwrap_or("main")
    }
}

/// Read one type of event, with the fields of its latest events and a sample
#[utoipa::path(
    get, path = "/event-type", tag = "events", params(NameQuery),
    responses((status = OK, description = "The type", body = EventTypeDetail))
)]
async fn read_event_type(
    Caller(operator): Caller,
    Query(query): Query<NameQuery>,
) -> Result<Json<EventTypeDetail>> {
    Ok(Json(operator.event_type(query.sequence(), &query.name).await?))
}

/// Read one stream's models and failed messages
#[utoipa::path(
    get, path = "/stream", tag = "events", params(NameQuery),
    responses((status = OK, description = "What has come of the stream", body = StreamStory))
)]
async fn read_stream(Caller(operator): Caller, Query(query): Query<NameQuery>) -> Result<Json<StreamStory>> {
    Ok(Json(operator.stream(query.sequence(), &query.name).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct FindQuery {
    /// An id, a stream, a key or a name.
    text: String,
}

/// All that was found.
#[derive(Serialize, ToSchema)]
struct Findings {
    found: Vec<Found>,
}

/// Find whatever has an id, a key or a name
#[utoipa::path(
    get, path = "/find", tag = "records", params(FindQuery),
    responses((status = OK, description = "What has it, or else the names that resemble it", body = Findings))
)]
async fn find(
    Caller(operator): Caller,
    Query(FindQuery { text }): Query<FindQuery>,
) -> Result<Json<Findings>> {
    Ok(Json(Findings { found: operator.find(&text).await? }))
}
