//! The routes that run a handler or a destination over past events.

use std::ops::Bound::{Excluded, Included, Unbounded};

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
    response::NoContent,
};
use chrono::{DateTime, Utc};
use ensue::{Backfill, Operator};
use ensue_model::{Expected, Preview, record};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Result, Routes,
    input::{Caller, JsonBody},
    times::read_time,
};
use crate::web::NameParam;

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(preview_backfill, start_backfill, cancel_backfill))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct RangeQuery {
    /// The first position.
    from: Option<i64>,
    /// The last position.
    to: Option<i64>,
    /// The earliest time of an event.
    #[serde(default, deserialize_with = "read_time")]
    since: Option<DateTime<Utc>>,
    /// The first time that is too late.
    #[serde(default, deserialize_with = "read_time")]
    until: Option<DateTime<Utc>>,
}

/// Positions or times. With neither, the unfinished backfill, or else the past events that the observer has never had.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBackfill {
    /// The first position.
    from: Option<i64>,
    /// The last position.
    to: Option<i64>,
    /// The earliest time of an event.
    since: Option<DateTime<Utc>>,
    /// The first time that is too late.
    until: Option<DateTime<Utc>>,
    /// Agrees to every risk, such as repeating the effects of events that it has had.
    #[serde(default)]
    consent: bool,
    /// The number of the unfinished backfill to go on with. It is refused if that one has ended.
    backfill: Option<u32>,
    /// The preview's `count`. It is refused if it would cover more.
    count: Option<u64>,
    /// The preview's `head`. Later events are left out.
    head: Option<i64>,
    /// The codes of the preview's `consequences`. With any other, it fails with the code `unconfirmed`.
    accept: Option<Vec<String>>,
}

/// A backfill that is under way.
#[derive(Serialize, ToSchema)]
struct BackfillStarted {
    /// How many events it covers.
    events: u64,
}

/// What the caller saw of a backfill.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SeenBackfill {
    /// Its number. The action is refused if the unfinished one is another.
    backfill: Option<u32>,
}

impl RangeQuery {
    fn into_backfill(self, operator: &Operator, name: String) -> Result<Backfill<'_>> {
        let Self { from, to, since, until } = self;
        if from.or(to).is_some() && since.or(until).is_some() {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "give positions or times, and not both"));
        }
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "the range ends before it starts; swap its ends",
            ));
        }
        Ok(operator
            .backfill(name)
            .positions((from.map_or(Unbounded, Included), to.map_or(Unbounded, Included)))
            .times((since.map_or(Unbounded, Included), until.map_or(Unbounded, Excluded))))
    }
}

/// Count the events of a backfill and list its risks, without starting it
#[utoipa::path(
    get, path = "/observers/{name}/backfill", tag = "observers", params(NameParam, RangeQuery),
    responses((status = OK, description = "What it would do", body = Preview))
)]
async fn preview_backfill(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    Query(range): Query<RangeQuery>,
) -> Result<Json<Preview>> {
    Ok(Json(range.into_backfill(&operator, name)?.preview().await?))
}

/// Run a handler over past events, or send them to a destination
///
/// It runs in the process that answers, and the status shows its progress. After a restart, ask again to go on.
#[utoipa::path(
    post, path = "/observers/{name}/backfill", tag = "observers", params(NameParam), request_body = NewBackfill,
    responses((status = ACCEPTED, description = "It is under way", body = BackfillStarted))
)]
async fn start_backfill(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(new): JsonBody<NewBackfill>,
) -> Result<(StatusCode, Json<BackfillStarted>)> {
    let NewBackfill { from, to, since, until, consent, backfill, count, head, accept } = new;
    let operator = operator.expecting(record!(Expected { generation: None, backfill, count, head, accept }));
    let events = RangeQuery { from, to, since, until }
        .into_backfill(&operator, name)?
        .consent(consent)
        .spawn()
        .await?;
    Ok((StatusCode::ACCEPTED, Json(BackfillStarted { events })))
}

/// End an unfinished backfill where it stands
#[utoipa::path(
    delete, path = "/observers/{name}/backfill", tag = "observers", params(NameParam), request_body = SeenBackfill,
    responses((status = NO_CONTENT, description = "It is ended"))
)]
async fn cancel_backfill(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(seen): JsonBody<SeenBackfill>,
) -> Result<NoContent> {
    operator.expecting(Expected::default().backfill(seen.backfill)).cancel_backfill(&name).await?;
    Ok(NoContent)
}
