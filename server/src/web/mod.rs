//! The dashboard, the API, the metrics and the inbound routes, over HTTP.

mod access;
mod action_layer;
mod api;
mod assets;
mod erasing;
mod feed;
mod headers;
mod histograms;
mod inbound;
mod metrics;
mod mount;
mod pages;
mod previewer;
mod problem;
mod server;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use access::{Access, Credentials, Identity, Role};
use access::{AccessState, guard, sign_in};
use axum::{Router, extract::State, http::StatusCode, middleware::from_fn_with_state, routing::get};
use ensue::{Error, Operator};
use ensue_app::paths;
use feed::StatusFeed;
pub use inbound::inbound_router;
pub(crate) use mount::{is_plain_prefix, under_prefix};
use serde::Deserialize;
pub use server::serve;
use tokio::time::timeout;
use utoipa::IntoParams;

/// Returns a router with the dashboard, the API under `/api/v1`, `/metrics` and `/healthz`.
///
/// Serve it as it is, or under any path of your own application. Use `nest_service` for that: with `nest`, axum
/// does not route the prefix followed by a slash, which is the first page.
///
/// An open page holds a response open for five seconds at most, so a graceful shutdown waits no longer for it. A
/// request that waits for a publish may take up to twenty.
///
/// ```no_run
/// use ensue_server::{Access, router, serve};
///
/// # async fn example(operator: ensue::Operator) -> std::io::Result<()> {
/// let app = axum::Router::new().nest_service("/ops/ensue", router(operator, Access::loopback()));
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:7340").await?;
/// serve(listener, app, tokio::signal::ctrl_c()).await;
/// # Ok(())
/// # }
/// ```
pub fn router(operator: Operator, access: Access) -> Router {
    let shared = SharedState { feed: StatusFeed::new(operator.clone()), operator: operator.clone() };
    let sessions = AccessState::new(access.clone(), operator.clone());
    // Each layer covers only the routes above it.
    let router = pages::routes(&shared)
        .route(metrics::PATH, get(metrics::serve))
        .nest_service(api::ALL_VERSIONS, api::router(shared.clone()))
        .with_state(shared)
        .layer(from_fn_with_state(sessions.clone(), guard::authorise))
        .route(&format!("{}/{{name}}", paths::ASSETS), get(assets::serve))
        .merge(sign_in::routes(sessions))
        .layer(from_fn_with_state(access, guard::admit))
        // `/healthz` is outside the guards. A probe may use any host name, and learns only whether the server is
        // healthy.
        .merge(health(operator));
    headers::with_defaults(router)
}

#[derive(Clone)]
struct SharedState {
    operator: Operator,
    feed: StatusFeed,
}

/// The `{name}` in a route's path. It is extracted by name and not by position, since a host application's prefix may
/// have parameters of its own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct NameParam {
    /// Its name, as the status has it.
    name: String,
}

pub(crate) fn health(operator: Operator) -> Router {
    /// How long the database has to answer. A health probe gives up long before the pool's own time-out.
    const PING_TIMEOUT: Duration = Duration::from_secs(3);

    let answer = async |State(operator): State<Operator>| match timeout(PING_TIMEOUT, operator.ping()).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        Ok(Err(Error::Unavailable(_))) => (StatusCode::SERVICE_UNAVAILABLE, "the database is read-only\n"),
        Ok(Err(_)) => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer in time\n"),
    };
    Router::new().route("/healthz", get(answer)).with_state(operator)
}
