//! The HTTP routes of inbound sources, with limits on the memory and the connections that senders can use.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::{any, post},
};
use ensue::{Inbox, Refusal, model::RefusalCause};
use futures_util::StreamExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::problem::Problem;

/// The most requests that are stored at once. Each takes a connection to the database. The rest wait here, and not in
/// the pool's queue, where they would be ahead of the worker, the API and the health check.
const STORED_AT_ONCE: usize = 4;
/// How long a request waits for its turn to be stored, before it is refused as busy.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The most bytes that the bodies of all requests may hold in memory. A signature can be checked only when the whole
/// body has arrived, so without a limit unknown senders would decide how much is held.
const BUFFERED_BYTES: usize = 128 << 20;
/// This much of each body is not counted, so that large ones cannot crowd out ordinary ones.
const UNCOUNTED_BYTES: usize = 64 << 10;

struct InboundState {
    inbox: Inbox,
    turns: Semaphore,
    /// One permit for each byte that may still be buffered.
    memory: Semaphore,
}

/// Returns a router with `POST /inbound/<name>` for each of a program's inbound routes. Each route checks its own
/// senders, so the router may be served on any address, and merged into any other.
pub fn inbound_router(inbox: Inbox) -> Router {
    let memory = Semaphore::new(BUFFERED_BYTES.max(2 * inbox.max_body_bytes()));
    let state = InboundState { inbox, turns: Semaphore::new(STORED_AT_ONCE), memory };
    Router::new()
        .route("/inbound/{name}", post(receive).fallback(refuse_method))
        .route("/inbound/", any(refuse_path))
        .route("/inbound/{name}/", any(refuse_path))
        .route("/inbound/{name}/{*rest}", any(refuse_path))
        .with_state(Arc::new(state))
}

type RouteName = Result<Path<String>, PathRejection>;

async fn receive(
    State(state): State<Arc<InboundState>>,
    name: RouteName,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let name = name_or_empty(name);
    let received = async {
        let (body, _memory) = state.read_body(&name, body).await?;
        let _turn = timeout(LONGEST_WAIT, state.turns.acquire()).await.map_err(|_| state.too_busy(&name))?;
        state.inbox.receive(&name, &headers, &body).await
    };
    received.await.map_or_else(refusal_response, |received| match received.reply {
        Some(text) => text.into_response(),
        None => Json(received).into_response(),
    })
}

async fn refuse_method(State(state): State<Arc<InboundState>>, name: RouteName) -> Response {
    refusal_response(state.inbox.refuse(&name_or_empty(name), RefusalCause::Method, "send events with POST"))
}

/// Refuses a URL that has no name, or has more after the name. Without this route, such a request would get a refusal
/// that nothing counts.
async fn refuse_path(State(state): State<Arc<InboundState>>, uri: Uri) -> Response {
    let name = uri.path().strip_prefix("/inbound/").unwrap_or_default();
    refusal_response(state.inbox.refuse(name, RefusalCause::UnknownRoute, ""))
}

fn name_or_empty(name: RouteName) -> String {
    name.map(|name| name.0).unwrap_or_default()
}

fn refusal_response(Refusal { status, cause, detail, .. }: Refusal) -> Response {
    let accepted = (cause == RefusalCause::Encoding).then_some([(header::ACCEPT_ENCODING, "gzip, deflate")]);
    (accepted, Problem::new(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), detail))
        .into_response()
}

impl InboundState {
    /// Reads a request's body, and returns it with the permit for the memory that it takes.
    ///
    /// Memory is reserved as the bytes arrive, and not by the announced length, which costs a sender nothing to claim.
    /// A request that finds no memory free is refused at once. If it waited, half-read bodies could all wait for each
    /// other.
    async fn read_body(&self, name: &str, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let reserve = |bytes: usize| {
            let permit = u32::try_from(bytes).ok().and_then(|bytes| self.memory.try_acquire_many(bytes).ok());
            permit.ok_or_else(|| self.too_busy(name))
        };
        let (mut chunks, mut bytes, mut reserved) = (body.into_data_stream(), Vec::new(), reserve(0)?);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| {
                self.inbox.refuse(name, RefusalCause::Unreadable, format!("the body cannot be read: {error}"))
            })?;
            let (length, most) = (bytes.len() + chunk.len(), self.inbox.max_body_bytes());
            if length > most {
                let detail = format!("the body is over {} MiB", most >> 20);
                return Err(self.inbox.refuse(name, RefusalCause::TooLarge, detail));
            }
            reserved.merge(reserve(length.saturating_sub(UNCOUNTED_BYTES) - reserved.num_permits())?);
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, reserved))
    }

    fn too_busy(&self, name: &str) -> Refusal {
        self.inbox.refuse(name, RefusalCause::Busy, "too many requests are under way; send it again later")
    }
}
