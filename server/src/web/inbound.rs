use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use ensue::Inbox;
use futures_util::StreamExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::problem::Problem;

/// Each takes a connection to the database. The rest wait here, and not in the pool's queue, where they would be
/// ahead of the worker, the API and the health check.
const STORED_AT_ONCE: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// A signature can be checked only when the whole body is there, so strangers decide how much is held in memory.
const BUFFERED_BYTES: usize = 128 << 20;
/// This much of each body is not counted, so that large ones cannot crowd out ordinary ones.
const UNCOUNTED_BYTES: usize = 64 << 10;

struct Routes {
    inbox: Inbox,
    turns: Semaphore,
    /// It has a permit for each byte that may still be buffered.
    memory: Semaphore,
}

/// `POST /inbound/<name>`, for each of a program's inbound routes. Each checks its own senders, so it may be served
/// on any address, and merged into any router.
pub fn inbound_router(inbox: Inbox) -> Router {
    let route = post(receive)
        .fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "send events with POST"));
    let memory = Semaphore::new(BUFFERED_BYTES.max(2 * inbox.max_body_bytes()));
    let routes = Routes { inbox, turns: Semaphore::new(STORED_AT_ONCE), memory };
    Router::new().route("/inbound/{name}", route).with_state(Arc::new(routes))
}

async fn receive(
    State(routes): State<Arc<Routes>>,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    let (body, _memory) = routes.read(body).await?;
    let _turn = timeout(LONGEST_WAIT, routes.turns.acquire()).await.map_err(|_| too_busy())?;
    let counts = routes.inbox.receive(&name.map(|name| name.0).unwrap_or_default(), &headers, &body).await;
    counts.map(Json).map_err(|refusal| {
        Problem::new(StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST), refusal.detail)
    })
}

impl Routes {
    /// Memory is counted as it fills, since to announce a length costs a sender nothing. A request that finds none
    /// is refused and does not wait, or bodies that are half read could all wait for each other.
    async fn read(&self, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
        let reserve = |bytes: usize| {
            let permit = u32::try_from(bytes).ok().and_then(|bytes| self.memory.try_acquire_many(bytes).ok());
            permit.ok_or_else(too_busy)
        };
        let (mut chunks, mut bytes, mut reserved) = (body.into_data_stream(), Vec::new(), reserve(0)?);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| {
                Problem::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}"))
            })?;
            let (length, most) = (bytes.len() + chunk.len(), self.inbox.max_body_bytes());
            if length > most {
                let detail = format!("the body is over {} MiB", most >> 20);
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
            }
            reserved.merge(reserve(length.saturating_sub(UNCOUNTED_BYTES) - reserved.num_permits())?);
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, reserved))
    }
}

fn too_busy() -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many requests are under way; send it again later")
}
