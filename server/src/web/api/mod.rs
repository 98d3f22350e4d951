//! `/api/v1`: a thin interface to the library's `Operator`. The doc comments on its routes and types are the OpenAPI
//! document's text.

mod alerts;
mod backfills;
mod catalogue;
mod document;
mod erasures;
mod events;
mod input;
mod journal;
mod lists;
mod misplaced;
mod observers;
mod orders;
mod previews;
mod records;
mod reducers;
mod replays;
mod scheduled;
mod timers;
mod times;
mod waiting;

use axum::{
    Router,
    body::to_bytes,
    extract::{DefaultBodyLimit, OriginalUri},
    http::{Method, StatusCode, header::CONTENT_TYPE},
    middleware::{from_fn_with_state, map_response},
    response::{IntoResponse, Response},
};
use utoipa_axum::router::OpenApiRouter;

use super::{
    SharedState,
    action_layer::run_to_completion,
    problem::{self, Problem},
};

pub(super) const ALL_VERSIONS: &str = "/api";
pub(super) const ROOT: &str = "/api/v1";

pub(super) const ERASURES: &str = "/erasures";

type Result<T, E = Problem> = std::result::Result<T, E>;
type Routes = OpenApiRouter<SharedState>;

/// Returns the API's router, which must be nested at [`ALL_VERSIONS`].
pub(super) fn router(shared: SharedState) -> Router {
    let (routes, described) = Routes::default()
        .merge(observers::routes())
        .merge(backfills::routes())
        .merge(journal::routes())
        .merge(reducers::routes())
        .merge(replays::routes())
        .merge(orders::routes())
        .merge(scheduled::routes())
        .merge(alerts::routes())
        .merge(erasures::actions())
        .merge(events::actions())
        // This layer covers only the routes above. Publishing and a publisher's timers do without it, because each is
        // one transaction, and is too frequent to read the status after. A preview or a wait changes nothing, and ends
        // with its request.
        .layer(from_fn_with_state(shared.feed.clone(), run_to_completion))
        .merge(events::routes())
        .merge(timers::routes())
        .merge(waiting::routes())
        .merge(previews::routes())
        .merge(erasures::routes())
        .merge(records::routes())
        .merge(catalogue::routes())
        .merge(document::routes())
        .split_for_parts();
    let max_body_bytes = shared.operator.max_body_bytes();
    Router::new()
        .nest(&ROOT[ALL_VERSIONS.len()..], routes.layer(document::completed(described)))
        .fallback(no_such_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(max_body_bytes))
        .layer(map_response(move |response| as_problem(response, max_body_bytes)))
        .with_state(shared)
}

async fn no_such_route(OriginalUri(uri): OriginalUri) -> Problem {
    let detail = format!("there is no route {}; {ROOT}/openapi.json lists them", uri.path());
    Problem::new(StatusCode::NOT_FOUND, detail)
}

async fn wrong_method(method: Method) -> Problem {
    let detail = format!("this route does not take {method}; the Allow header lists what it does");
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
}

/// Turns an error response into a [`Problem`], if it is not one already. axum's extractors refuse in plain text.
async fn as_problem(response: Response, max_body_bytes: usize) -> Response {
    let status = response.status();
    let is_problem = response.headers().get(CONTENT_TYPE).is_some_and(|value| value == problem::MEDIA_TYPE);
    if is_problem || status.as_u16() < 400 {
        return response;
    }
    let detail = match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            format!("the body is over {} MiB; send less at a time", max_body_bytes >> 20)
        }
        _ => {
            let body = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
            // The rest of axum's text names the parameter and its fault, which is all that a caller needs.
            String::from_utf8_lossy(&body)
                .trim_start_matches("Failed to deserialize query string: ")
                .to_owned()
        }
    };
    Problem::new(status, detail).into_response()
}
