//! Serving under a path prefix.

use axum::{Router, extract::OriginalUri, http::request::Parts, response::Redirect, routing::get};
use ensue::Operator;

/// The prefix that the browser puts before every path. It is empty, or like `/ops/ensue`.
#[derive(Clone)]
pub(super) struct BasePath(pub(super) String);

impl BasePath {
    /// Works out a request's prefix: what a proxy says that it stripped from the path, followed by what axum's nesting
    /// stripped.
    pub(super) fn of(request: &Parts) -> Result<Self, &'static str> {
        let path = request.uri.path();
        let whole = request.extensions.get::<OriginalUri>().map_or(path, |uri| uri.0.path());
        // A request for the bare prefix, with no slash after it, also arrives with the path `/`.
        let nested = whole.strip_suffix(path).or((path == "/").then_some(whole)).unwrap_or_default();
        let proxied = request.headers.get("x-forwarded-prefix").map(|prefix| prefix.as_bytes());
        let base =
            String::from_utf8_lossy(proxied.unwrap_or_default()).trim_end_matches('/').to_owned() + nested;
        if is_plain_prefix(&base) && path.starts_with('/') {
            return Ok(Self(base));
        }
        Err(
            "The path's prefix, or X-Forwarded-Prefix, must be like /ops/ensue: letters, digits and - _ . ~ %",
        )
    }
}

/// Whether a prefix is safe to use. It goes into links, redirects and a cookie, so it must need no escaping and name no
/// other host.
pub(crate) fn is_plain_prefix(prefix: &str) -> bool {
    let is_plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~%".contains(c))
    };
    prefix.is_empty() || prefix.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_plain))
}

/// Moves a router under the config's prefix. `/healthz` is still served at the root for probes, and `/` redirects to
/// the first page.
pub(crate) fn under_prefix(prefix: &str, router: Router, operator: Operator) -> Router {
    if prefix.is_empty() {
        return router;
    }
    let first_page = Redirect::temporary(&format!("{prefix}/"));
    let root = super::health(operator).route("/", get(async || first_page));
    Router::new().nest_service(prefix, router).fallback_service(root)
}
