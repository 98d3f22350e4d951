//! The dashboard's pages, and the server functions and the stream behind them.

use axum::{
    Extension, Form, Router,
    body::Body,
    extract::{DefaultBodyLimit, FromRequest, Query, Request, State},
    http::{StatusCode, header::LOCATION},
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use ensue_app::{Draft, ErasureForm, paths};
use leptos::{nonce::Nonce, prelude::provide_context};
use serde::Deserialize;

use super::{
    SharedState,
    access::guard::Visitor,
    action_layer::run_to_completion,
    assets,
    erasing::{self, FormAnswer},
    feed, headers,
    mount::BasePath,
    previewer::PREVIEWER,
};

/// The name of this interface in the audit.
const INTERFACE: &str = "dashboard";

pub(super) fn routes(shared: &SharedState) -> Router<SharedState> {
    // This call fails only when Leptos already has an executor, and that one will do.
    let _ = any_spawner::Executor::init_tokio();
    Router::new()
        .route(paths::LIVE, get(live))
        .route(
            paths::PERFORM,
            post(server_function).layer(from_fn_with_state(shared.feed.clone(), run_to_completion)),
        )
        .route(&format!("{}/{{function}}", paths::FUNCTIONS), post(server_function))
        .route(paths::EDITOR, get(page).post(posted_draft))
        .route(paths::NEW_ERASURE, get(page).post(posted_erasure))
        .fallback(get(page))
        .layer(DefaultBodyLimit::max(shared.operator.max_body_bytes()))
}

#[derive(Deserialize)]
struct LiveQuery {
    /// The name of the user that the page shows as signed in.
    user: Option<String>,
}

async fn live(
    State(shared): State<SharedState>,
    Extension(visitor): Extension<Visitor>,
    Extension(base): Extension<BasePath>,
    Query(query): Query<LiveQuery>,
) -> Response {
    match visitor.visit(base).check_is(query.user.as_deref()) {
        Ok(()) => shared.feed.stream(),
        Err(reason) => (StatusCode::CONFLICT, reason).into_response(),
    }
}

async fn page(
    State(shared): State<SharedState>,
    Extension(visitor): Extension<Visitor>,
    Extension(base): Extension<BasePath>,
    request: Request,
) -> Response {
    render_page(shared, visitor, base, request, || ()).await
}

/// A posted form, and its request without the body, from which the answering page is rendered.
struct PlainForm<T>(T, Request);

impl<T: serde::de::DeserializeOwned, S: Sync> FromRequest<S> for PlainForm<T> {
    type Rejection = axum::extract::rejection::FormRejection;

    async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
        let (parts, body) = request.into_parts();
        let Form(form) = Form::from_request(Request::from_parts(parts.clone(), body), &()).await?;
        Ok(Self(form, Request::from_parts(parts, Body::empty())))
    }
}

/// Answers the scratch editor's plain form with the editor's page, which then has the text and its preview.
async fn posted_draft(
    State(shared): State<SharedState>,
    Extension(visitor): Extension<Visitor>,
    Extension(base): Extension<BasePath>,
    PlainForm(draft, request): PlainForm<Draft>,
) -> Response {
    let posted = PREVIEWER.answer(visitor.operator_for(&shared.operator, INTERFACE), draft).await;
    render_page(shared, visitor, base, request, move || provide_context(posted.clone())).await
}

/// Answers the form for a new erasure. It is always a plain form, so that no value of a person's comes into a URL.
async fn posted_erasure(
    State(shared): State<SharedState>,
    Extension(visitor): Extension<Visitor>,
    Extension(base): Extension<BasePath>,
    PlainForm(form, request): PlainForm<ErasureForm>,
) -> Response {
    let operator = visitor.operator_for(&shared.operator, INTERFACE);
    match erasing::answer(operator, &visitor.visit(base.clone()), form).await {
        FormAnswer::Response(response) => response,
        FormAnswer::Page(posted) => {
            render_page(shared, visitor, base, request, move || provide_context(*posted.clone())).await
        }
    }
}

/// Renders a page. It waits for all of the page's data, since a page that is streamed in pieces needs a script to
/// assemble it. `provide_posted` gives the page the answer to a plain form, if there was one.
async fn render_page(
    shared: SharedState,
    visitor: Visitor,
    base: BasePath,
    mut request: Request,
    provide_posted: impl Fn() + Clone + Send + Sync + 'static,
) -> Response {
    let (operator, visit) = (visitor.operator_for(&shared.operator, INTERFACE), visitor.visit(base));
    // The pages' router must see the address that the browser does.
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    match format!("{}{path}", visit.base).parse() {
        Ok(address) => *request.uri_mut() = address,
        Err(_) => return StatusCode::URI_TOO_LONG.into_response(),
    }
    let (reading, nonce) = (feed::read(&operator).await, Nonce::new());
    let (readable, policy) = (reading.is_ok(), headers::allowing_scripts(&nonce));
    let context = move || {
        provide_context(operator.clone());
        provide_context(reading.clone());
        provide_context(visit.clone());
        provide_context(nonce.clone());
        provide_posted();
    };
    let render = leptos_axum::render_app_async_with_context(context, || ensue_app::shell(assets::names()));
    let response = (policy, render(request).await).into_response();
    if readable { response } else { (StatusCode::SERVICE_UNAVAILABLE, response).into_response() }
}

async fn server_function(
    State(shared): State<SharedState>,
    Extension(visitor): Extension<Visitor>,
    Extension(base): Extension<BasePath>,
    request: Request,
) -> Response {
    let (operator, visit) = (visitor.operator_for(&shared.operator, INTERFACE), visitor.visit(base));
    let first_page = format!("{}/", visit.base);
    let context = move || {
        provide_context(operator.clone());
        provide_context(visit.clone());
        provide_context(PREVIEWER);
    };
    let response = leptos_axum::handle_server_fns_with_context(context, request).await.into_response();
    // After a plain form that has no referrer, Leptos redirects to `/`, which may be outside the prefix.
    if response.headers().get(LOCATION).is_some_and(|location| location == "/") {
        return ([(LOCATION, first_page)], response).into_response();
    }
    response
}
