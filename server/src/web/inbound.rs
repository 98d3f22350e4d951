use axum::{
    Json, Router,
    body::Bytes,
    extract::{
        DefaultBodyLimit, Path, State,
        rejection::{BytesRejection, PathRejection},
    },
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use ensue::Inbox;

use super::problem::Problem;

/// `POST /inbound/<name>`, for each of a program's inbound routes. Each checks its own senders, so it may be served
/// on any address, and merged into any router.
pub fn inbound_router(inbox: Inbox) -> Router {
    let route =
        post(receive).fallback(async || problem(StatusCode::METHOD_NOT_ALLOWED, "send events with POST"));
    Router::new()
        .route("/inbound/{name}", route)
        .layer(DefaultBodyLimit::max(Inbox::MAX_BODY_BYTES))
        .with_state(inbox)
}

async fn receive(
    State(inbox): State<Inbox>,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let body = match body {
        Ok(body) => body,
        Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            return problem(
                rejection.status(),
                &format!("the body is over {} MiB", Inbox::MAX_BODY_BYTES >> 20),
            );
        }
        Err(rejection) => return problem(rejection.status(), &rejection.body_text()),
    };
    match inbox.receive(&name.map(|name| name.0).unwrap_or_default(), &headers, &body).await {
        Ok(counts) => Json(counts).into_response(),
        Err(refusal) => {
            problem(StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST), &refusal.detail)
        }
    }
}

fn problem(status: StatusCode, detail: &str) -> Response {
    Problem::new(status, detail).into_response()
}
