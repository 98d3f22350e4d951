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
    let memory = Semaphore::new(BUFFERED_BYTES.max(2 * inbox.max_body_bytes()));
    let routes = Routes { inbox, turns: Semaphore::new(STORED_AT_ONCE), memory };
    Router::new()
        .route("/inbound/{name}", post(receive).fallback(refuse_method))
        .route("/inbound/", any(refuse_path))
        .route("/inbound/{name}/", any(refuse_path))
        .route("/inbound/{name}/{*rest}", any(refuse_path))
        .with_state(Arc::new(routes))
}

type Name = Result<Path<String>, PathRejection>;

async fn receive(State(routes): State<Arc<Routes>>, name: Name, headers: HeaderMap, body: Body) -> Response {
    let name = text(name);
    let received = async {
        let (body, _memory) = routes.read(&name, body).await?;
        let _turn =
            timeout(LONGEST_WAIT, routes.turns.acquire()).await.map_err(|_| routes.too_busy(&name))?;
        routes.inbox.receive(&name, &headers, &body).await
    };
    received.await.map_or_else(answer, |counts| Json(counts).into_response())
}

async fn refuse_method(State(routes): State<Arc<Routes>>, name: Name) -> Response {
    answer(routes.inbox.refuse(&text(name), RefusalCause::Method, "send events with POST"))
}

/// A sender's URL with no name, or with more after it, would otherwise get a refusal that nothing counts.
async fn refuse_path(State(routes): State<Arc<Routes>>, uri: Uri) -> Response {
    let name = uri.path().strip_prefix("/inbound/").unwrap_or_default();
    answer(routes.inbox.refuse(name, RefusalCause::UnknownRoute, ""))
}

fn text(name: Name) -> String {
    name.map(|name| name.0).unwrap_or_default()
}

fn answer(Refusal { status, cause, detail, .. }: Refusal) -> Response {
    let accepted = (cause == RefusalCause::Encoding).then_some([(header::ACCEPT_ENCODING, "gzip, deflate")]);
    (accepted, Problem::new(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), detail))
        .into_response()
}

impl Routes {
    /// Memory is counted as it fills, since to announce a length costs a sender nothing. A request that finds none
    /// is refused and does not wait, or bodies that are half read could all wait for each other.
    async fn read(&self, name: &str, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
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
