//! What the API's actions and the dashboard's have in common.

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{feed::Feed, problem::Problem};

/// Some actions take several transactions, and a client that hangs up must not leave one half done.
pub(super) async fn see_through(State(feed): State<Feed>, request: Request, next: Next) -> Response {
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
