//! Error responses for programs, in the format of RFC 9457.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use ensue::Error;
use ensue_model::Preview;
use serde::Serialize;
use utoipa::ToSchema;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request failed.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// The name of the HTTP status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// The cause and the remedy, for a person.
    detail: String,
    /// For a program, where the status does not say enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<ProblemCode>,
    /// With the code `unconfirmed`, all that the action would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<Box<Preview>>,
    /// With the code `handler_failed`, `deferred` or `unguarded`, the guard or sync handler that stopped the publish.
    #[serde(skip_serializing_if = "Option::is_none")]
    handler: Option<String>,
    /// With the code `handler_failed`, the handler's own error, if it returned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
}

/// A cause that a program may want to act on.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ProblemCode {
    /// The action is risky. Ask again with `consent`.
    ConsentNeeded,
    /// The action has a consequence that is not in `accept`.
    Unconfirmed,
    /// Someone else has published to the stream.
    WrongVersion,
    /// A guard refused an event or a sync handler failed, so nothing was published.
    HandlerFailed,
    /// A guard cannot judge the event yet, so nothing was published. Send it again later.
    Deferred,
    /// An event must pass a guard that cannot run here, so nothing was published.
    Unguarded,
    /// The wait ran out before the observer had finished the events.
    NotYetHandled,
    /// The wait ran out, and an event of the token is not in the log.
    NotCommitted,
    /// The observer has failed on an event that was waited for.
    InJournal,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let (status, detail) = (status.as_u16(), detail.into());
        Self { title, status, detail, code: None, preview: None, handler: None, cause: None }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match error {
            Error::InvalidEvent(_) | Error::InvalidArgument(_) => (StatusCode::BAD_REQUEST, None),
            Error::UnknownName { .. } | Error::NotFound(_) => (StatusCode::NOT_FOUND, None),
            Error::Refused(_) => (StatusCode::CONFLICT, None),
            Error::ConsentNeeded(_) => (StatusCode::CONFLICT, Some(ProblemCode::ConsentNeeded)),
            Error::Unconfirmed(_) => (StatusCode::CONFLICT, Some(ProblemCode::Unconfirmed)),
            Error::WrongVersion { .. } => (StatusCode::CONFLICT, Some(ProblemCode::WrongVersion)),
            Error::Handler { .. } | Error::TooDeep { .. } => {
                (StatusCode::UNPROCESSABLE_ENTITY, Some(ProblemCode::HandlerFailed))
            }
            Error::Unguarded { .. } => (StatusCode::UNPROCESSABLE_ENTITY, Some(ProblemCode::Unguarded)),
            Error::Deferred { .. } => (StatusCode::CONFLICT, Some(ProblemCode::Deferred)),
            // A wait that runs out is no fault of the server's, and a 5xx would make a proxy count it as one.
            Error::NotYetHandled { .. } => (StatusCode::CONFLICT, Some(ProblemCode::NotYetHandled)),
            Error::NotCommitted => (StatusCode::CONFLICT, Some(ProblemCode::NotCommitted)),
            Error::InJournal { .. } => (StatusCode::CONFLICT, Some(ProblemCode::InJournal)),
            Error::Conflict(_) | Error::Database(_) | Error::Unreachable { .. } | Error::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, None)
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        if status.is_server_error() {
            log_rate_limited(&error);
        }
        let plain = Self { code, ..Self::new(status, error.to_string()) };
        match error {
            Error::Unconfirmed(preview) => Self { preview: Some(preview), ..plain },
            Error::Handler { handler, failure, .. } => {
                Self { handler: Some(handler), cause: Some(failure.to_string()), ..plain }
            }
            Error::TooDeep { handler, .. }
            | Error::Deferred { handler, .. }
            | Error::Unguarded { guard: handler, .. } => Self { handler: Some(handler), ..plain },
            _ => plain,
        }
    }
}

/// Logs a server error, unless one was logged a short while ago. These errors need a log, because a fault such as a
/// full disk may show only to publishers. But an outage fails every request, and would flood it.
fn log_rate_limited(error: &Error) {
    const LOG_INTERVAL: Duration = Duration::from_secs(30);
    static LOGGED: Mutex<Option<Instant>> = Mutex::new(None);
    if let Ok(mut logged) = LOGGED.lock()
        && logged.is_none_or(|at| at.elapsed() > LOG_INTERVAL)
    {
        *logged = Some(Instant::now());
        tracing::warn!("a request to the API failed: {error}");
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response()
    }
}
