//! The route that waits until an observer has finished the events of a publish.

use std::time::Duration;

use axum::{extract::Path, http::StatusCode, response::NoContent};
use ensue::PublishToken;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Problem, Result, Routes,
    input::{Caller, JsonBody},
    times::read_delay,
};
use crate::web::NameParam;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// A wait keeps its connection, and delays a graceful shutdown. So it must end within the minute after which proxies
/// give up, and within the 30 seconds that a process usually gets to stop in.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(wait_for_publish))
}

/// The publish to wait for.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AwaitedPublish {
    /// The `token` that the publish answered with.
    token: String,
    /// How long to wait, like `500ms` or `10s`. The default is `5s`, and the most is `20s`. With `0s` it looks once.
    timeout: Option<String>,
}

/// Wait until an observer has finished the events of a publish
///
/// If it has not, the answer is a 409 with the code `not_yet_handled`, `not_committed` or `in_journal`.
#[utoipa::path(
    post, path = "/observers/{name}/wait", tag = "observers", params(NameParam), request_body = AwaitedPublish,
    responses((status = NO_CONTENT, description = "It has finished them, or they are not for it"))
)]
async fn wait_for_publish(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(awaited): JsonBody<AwaitedPublish>,
) -> Result<NoContent> {
    let token: PublishToken = awaited.token.parse()?;
    let timeout = read_delay("timeout", awaited.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
    if timeout > LONGEST_TIMEOUT {
        let most = LONGEST_TIMEOUT.as_secs();
        let detail = format!("timeout: it may be at most {most}s; to wait longer, repeat the request");
        return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
    }
    operator.wait_for(&name, &token, timeout).await?;
    Ok(NoContent)
}
