use axum::{
    Json, Router,
    body::Bytes,
    extract::{
        DefaultBodyLimit, Path, State,
        rejection::{BytesRejection, PathRejection},
    },
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use ensue::Inbox;

use super::problem::Problem;

/// `POST /inbound/<name>`, for each of a program's inbound routes. Each checks its own senders, so it may be served
/// on any address, and merged into any router.
pub fn inbound_router(inbox: Inbox) -> Router {
    let route = post(receive)
        .fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "send events with POST"));
    Router::new()
        .route("/inbound/{name}", route)
        .layer(DefaultBodyLimit::max(inbox.max_body_bytes()))
        .with_state(inbox)
}

async fn receive(
    State(inbox): State<Inbox>,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<impl IntoResponse, Problem> {
    let body = body.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Problem::new(status, format!("the body is over {} MiB", inbox.max_body_bytes() >> 20))
        }
        status => Problem::new(status, rejection.body_text()),
    })?;
    let counts = inbox.receive(&name.map(|name| name.0).unwrap_or_default(), &headers, &body).await;
    counts.map(Json).map_err(|refusal| {
        Problem::new(StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST), refusal.detail)
    })
}
