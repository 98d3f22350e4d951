//! The layer that the API's actions and the dashboard's have in common.

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{feed::StatusFeed, problem::Problem};

/// Runs an action in a task of its own, and then refreshes the status on open pages. Some actions take several
/// transactions, and a client that hangs up must not leave one half done.
pub(super) async fn run_to_completion(
    State(feed): State<StatusFeed>,
    request: Request,
    next: Next,
) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    let action = tokio::spawn(async move {
        let response = next.run(request).await;
        feed.refresh();
        response
    });
    action.await.unwrap_or_else(|error| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the action ended early: {error}"))
            .into_response()
    })
}
