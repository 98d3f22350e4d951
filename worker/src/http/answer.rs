//! What a receiver's answer means, and how much of it is kept.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::FailureClass;
use reqwest::{Response, StatusCode, header::RETRY_AFTER};

use super::{proxy::Proxy, secrets::SEARCHED_BYTES};
use crate::{
    Failure,
    error::failure::{Answer, Reaction},
};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// The statuses that are retried only briefly when the URL was made for one message, since they are then about that
/// message's resource.
pub(crate) const BRIEFLY_RETRIED: [u16; 2] = [404, 409];
/// How long the statuses in [`BRIEFLY_RETRIED`] are retried. It is a little under a minute, so that the last attempt is
/// made within a minute.
const BRIEF_RETRIES_END_AFTER: Duration = Duration::from_secs(55);

pub(super) async fn read_start(response: &mut Response) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < SEARCHED_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    bytes.truncate(SEARCHED_BYTES);
    bytes
}

/// Returns the failure for an answer that is not a success. `proxy` is a proxy that may have given the answer itself.
/// `is_own_url` says that the URL was made for one message.
pub(super) fn refusal(
    response: &Response,
    excerpt: String,
    proxy: Option<&Proxy>,
    is_own_url: bool,
) -> Failure {
    let (status, at_least) = (response.status(), retry_after(response).unwrap_or_default());
    let (reaction, hint) = match status {
        StatusCode::GONE if is_own_url => (Reaction::GiveUp, ""),
        _ if is_own_url && BRIEFLY_RETRIED.contains(&status.as_u16()) => {
            (Reaction::RetryBriefly { at_least, left: BRIEF_RETRIES_END_AFTER }, "")
        }
        // A proxy answers 403, 404 or 405 while a deploy has taken its route away. A receiver answers 409 while it
        // is still at work on an earlier attempt with the same idempotency key.
        StatusCode::UNAUTHORIZED
        | StatusCode::FORBIDDEN
        | StatusCode::NOT_FOUND
        | StatusCode::METHOD_NOT_ALLOWED
        | StatusCode::CONFLICT
        | StatusCode::PROXY_AUTHENTICATION_REQUIRED
        | StatusCode::REQUEST_TIMEOUT
        | StatusCode::TOO_MANY_REQUESTS => (Reaction::Retry(at_least), ""),
        StatusCode::GONE => (Reaction::Pause, ""),
        _ if status.is_server_error() => (Reaction::Retry(at_least), ""),
        _ if status.is_redirection() => {
            (Reaction::GiveUp, "; redirects are not followed, so use the final URL")
        }
        _ => (Reaction::GiveUp, ""),
    };
    let or_proxy = proxy.map(|proxy| format!(", or {proxy},")).unwrap_or_default();
    let mut failure =
        Failure::new(FailureClass::Refused, format!("the receiver{or_proxy} answered {status}{hint}"))
            .with(reaction);
    failure.answer = Some(Box::new(Answer { status: status.as_u16(), excerpt }));
    failure
}

fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match value.parse::<u128>() {
        Ok(seconds) => Duration::from_secs(seconds.try_into().unwrap_or(u64::MAX)),
        Err(_) => (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok()?,
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
