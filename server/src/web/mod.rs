//! The dashboard and the inbound routes, over HTTP.

mod access;
mod assets;
mod feed;
mod inbound;
#[cfg(test)]
mod tests;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use ensue::Operator;
use ensue_app::{Visit, paths};
use leptos::prelude::provide_context;
use tower_http::set_header::SetResponseHeaderLayer;

pub use access::Access;
use feed::Feed;
pub use inbound::inbound_router;

/// The dashboard, with `GET /healthz` beside it.
///
/// An open page holds a response open for five seconds at most, so a graceful shutdown waits no longer for it.
///
/// ```no_run
/// use std::net::SocketAddr;
///
/// use ensue_server::{Access, router};
///
/// # async fn serve(operator: ensue::Operator) -> std::io::Result<()> {
/// let dashboard = router(operator, Access::loopback());
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:7340").await?;
/// axum::serve(listener, dashboard.into_make_service_with_connect_info::<SocketAddr>()).await
/// # }
/// ```
pub fn router(operator: Operator, access: Access) -> Router {
    // Fails only when Leptos has an executor already, which serves as well.
    let _ = any_spawner::Executor::init_tokio();
    let header = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    Router::new()
        .route(paths::LIVE, get(async |State(dashboard): State<Dashboard>| dashboard.feed.stream()))
        .route(&format!("{}/{{name}}", paths::FUNCTIONS), post(server_function))
        .route(&format!("{}/{{name}}", paths::ASSETS), get(assets::serve))
        .fallback(get(page))
        .layer(middleware::from_fn_with_state(access, access::guard))
        // Outside the guard: a probe may come under any host name, and learns nothing but this.
        .route("/healthz", get(health))
        .layer(header(header::CACHE_CONTROL, "no-store"))
        .layer(header(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(header(header::X_FRAME_OPTIONS, "DENY"))
        // A plain form finds its way back to its page by the referrer.
        .layer(header(header::REFERRER_POLICY, "same-origin"))
        .with_state(Dashboard { feed: Feed::new(operator.clone()), operator: operator.by("dashboard") })
}

#[derive(Clone)]
struct Dashboard {
    operator: Operator,
    feed: Feed,
}

fn visit() -> Visit {
    Visit { base: String::new(), user: None, may_act: true }
}

/// Waits for all of the page's data, since a page that is streamed in pieces needs a script to assemble it.
async fn page(State(Dashboard { operator, .. }): State<Dashboard>, request: Request) -> Response {
    let reading = feed::read(&operator).await;
    let readable = reading.is_ok();
    let context = move || {
        provide_context(operator.clone());
        provide_context(reading.clone());
        provide_context(visit());
    };
    let render = leptos_axum::render_app_async_with_context(context, || ensue_app::shell(assets::names()));
    let response = render(request).await;
    if readable { response } else { (StatusCode::SERVICE_UNAVAILABLE, response).into_response() }
}

async fn server_function(
    State(Dashboard { operator, feed }): State<Dashboard>,
    request: Request,
) -> Response {
    let changes_something = request.uri().path() == paths::PERFORM;
    let context = move || {
        provide_context(operator.clone());
        provide_context(visit());
    };
    let response = leptos_axum::handle_server_fns_with_context(context, request).await.into_response();
    if changes_something {
        feed.refresh();
    }
    response
}

async fn health(State(dashboard): State<Dashboard>) -> (StatusCode, &'static str) {
    match dashboard.operator.ping().await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}
