//! The routes that publish events and read the log.

use axum::{
    Extension, Json,
    extract::{Path, Query},
    http::{HeaderMap, StatusCode},
};
use chrono::{DateTime, Utc};
use ensue::{Operator, Publish};
use ensue_model::{EventFilter, EventPage, EventStory, record};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Result, Routes,
    input::{Caller, JsonBody, page_size},
    misplaced::NoTimerParameters,
    times::read_time,
};
use crate::web::access::guard::Visitor;

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(publish, list_events)).routes(routes!(read_event))
}

pub(super) fn actions() -> Routes {
    Routes::default().routes(routes!(send_again))
}

/// An event in the JSON format of CloudEvents. Further attributes are kept.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the body, which the library reads as text to keep it exact")]
pub(super) struct CloudEvent {
    /// Like `order.placed`.
    r#type: String,
    /// The stream.
    subject: Option<String>,
    /// Any JSON, stored exactly as it is written.
    data: Option<serde_json::Value>,
    /// The same source and id twice in a sequence is one event. The default is a new UUID.
    id: Option<String>,
    /// The default is the server's `source`.
    source: Option<String>,
    /// The default is now.
    time: Option<DateTime<Utc>>,
    /// The id that a chain of events shares. The default is the event's own.
    correlationid: Option<String>,
    /// The id of what caused it.
    causationid: Option<String>,
    /// `1.0`
    specversion: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct PublishQuery {
    /// The sequence, if it is not `main`.
    sequence: Option<String>,
    /// Refuses unless the events' stream has exactly this many events so far.
    expected_version: Option<u32>,
}

/// What a publish did.
#[derive(Serialize, ToSchema)]
struct Published {
    /// How many events were stored.
    stored: usize,
    /// How many the sequence already had.
    duplicates: usize,
    /// Each of them, in the order given.
    events: Vec<PublishedEvent>,
    /// Stands for these events. Send it to `/observers/{name}/wait` before you read what an observer has made of them.
    token: String,
}

/// One event of a publish.
#[derive(Serialize, ToSchema)]
pub(super) struct PublishedEvent {
    id: String,
    source: String,
    /// Its place in its stream, unless it has no stream. For a duplicate, this is the place of the stored event.
    version: Option<i64>,
    /// Whether the sequence already had this source and id.
    duplicate: bool,
}

impl From<ensue::PublishedEvent> for PublishedEvent {
    fn from(ensue::PublishedEvent { id, source, version, duplicate, .. }: ensue::PublishedEvent) -> Self {
        Self { id, source, version, duplicate }
    }
}

/// Reads a body that is one CloudEvent or a batch, and returns the publish that would store it.
pub(super) fn read_events<'a>(
    (operator, visitor): (&'a Operator, &Visitor),
    headers: &HeaderMap,
    json: &str,
) -> Result<Publish<'a, ()>> {
    // In binary mode the body is only the event's data, which could be mistaken for a whole event.
    if headers.contains_key("ce-specversion") {
        let detail =
            "the binary mode of CloudEvents is read only by inbound routes; send the whole event as JSON";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    // `tracestate` is a list, which may come in several headers.
    let header = |name: &str| {
        let most = if name == "tracestate" { usize::MAX } else { 1 };
        let values =
            Vec::from_iter(headers.get_all(name).iter().take(most).filter_map(|value| value.to_str().ok()));
        Some(values.join(",")).filter(|value| !value.is_empty())
    };
    // A publisher's events are the application's usual work, and would fill the audit.
    let publish =
        if visitor.is_operator() { operator.publish_as_operator(json) } else { operator.publish_json(json) };
    Ok(publish?.trace_context(header))
}

/// Publish one event, or a batch
///
/// A batch is an array of up to 10,000, stored all or none. Guards and sync handlers run before the answer. The audit
/// records an operator's publish, and not a publisher's.
#[utoipa::path(
    post, path = "/events", tag = "events", params(PublishQuery),
    request_body(content(
        (CloudEvent = "application/cloudevents+json"),
        (CloudEvent = "application/json"),
        (Vec<CloudEvent> = "application/cloudevents-batch+json")
    )),
    responses((status = OK, description = "They are committed", body = Published))
)]
async fn publish(
    Caller(operator): Caller,
    Extension(visitor): Extension<Visitor>,
    _: NoTimerParameters,
    Query(to): Query<PublishQuery>,
    headers: HeaderMap,
    json: String,
) -> Result<Json<Published>> {
    let mut publish = read_events((&operator, &visitor), &headers, &json)?;
    if let Some(sequence) = to.sequence {
        publish = publish.sequence(sequence);
    }
    if let Some(version) = to.expected_version {
        publish = publish.expected_version(version.into());
    }
    let published = publish.await?;
    let token = published.token().to_string();
    let events: Vec<_> = published.events.into_iter().map(PublishedEvent::from).collect();
    let duplicates = events.iter().filter(|event| event.duplicate).count();
    Ok(Json(Published { stored: events.len() - duplicates, duplicates, events, token }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct EventQuery {
    /// The sequence. The default is `main`, or with a correlation id every sequence.
    sequence: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    event_type: Option<String>,
    /// The stream.
    stream: Option<String>,
    /// The event's id.
    id: Option<String>,
    /// The id that a chain of events shares.
    correlation_id: Option<String>,
    /// The earliest time of an event.
    #[serde(default, deserialize_with = "read_time")]
    since: Option<DateTime<Utc>>,
    /// The first time that is too late.
    #[serde(default, deserialize_with = "read_time")]
    until: Option<DateTime<Utc>>,
    /// An expression that must be true of the event, like `data.order == 1042`.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// The `next` of the page before.
    before: Option<i64>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List events, newest first
#[utoipa::path(
    get, path = "/events", tag = "events", params(EventQuery),
    responses((status = OK, description = "A page of them", body = EventPage))
)]
async fn list_events(Caller(operator): Caller, Query(search): Query<EventQuery>) -> Result<Json<EventPage>> {
    let EventQuery {
        sequence,
        event_type,
        stream,
        id,
        correlation_id,
        since,
        until,
        condition,
        before,
        limit,
    } = search;
    let filter =
        record!(EventFilter { sequence, event_type, stream, id, correlation_id, since, until, condition });
    Ok(Json(operator.events(&filter, before, limit).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct EventPath {
    /// Like `main`.
    sequence: String,
    /// The event's position there.
    position: i64,
}

/// Read one event, with what each observer did with it, and its causes and effects
#[utoipa::path(
    get, path = "/events/{sequence}/{position}", tag = "events", params(EventPath),
    responses((status = OK, description = "The event, with all of its data", body = EventStory))
)]
async fn read_event(Caller(operator): Caller, Path(place): Path<EventPath>) -> Result<Json<EventStory>> {
    Ok(Json(operator.event(&place.sequence, place.position).await?))
}

/// Who is to get the event again.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Recipient {
    /// The name of a handler or a destination.
    observer: String,
}

/// Send an event again to one handler or destination
///
/// The event keeps its id. It runs outside its key's order.
#[utoipa::path(
    post, path = "/events/{sequence}/{position}/send-again", tag = "events", params(EventPath), request_body = Recipient,
    responses((status = NO_CONTENT, description = "A worker will run it"))
)]
async fn send_again(
    Caller(operator): Caller,
    Path(place): Path<EventPath>,
    JsonBody(Recipient { observer }): JsonBody<Recipient>,
) -> Result<StatusCode> {
    operator.send_again(&observer, &place.sequence, place.position).await?;
    Ok(StatusCode::NO_CONTENT)
}
