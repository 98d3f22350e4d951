//! The security and caching headers of every response.

use axum::{
    Router,
    http::{HeaderName, HeaderValue, header::CONTENT_SECURITY_POLICY},
};
use leptos::nonce::Nonce;
use tower_http::set_header::SetResponseHeaderLayer;

/// The default content security policy, which allows no script. It allows inline styles, because bars and charts have
/// their sizes in `style` attributes.
const POLICY: &str = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
                      base-uri 'self'; form-action 'self'; frame-ancestors 'none'";

const DEFAULTS: [(&str, &str); 7] = [
    ("cache-control", "no-store"),
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // The referrer is how the server knows which page to return to after a plain form.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub(super) fn with_defaults(router: Router) -> Router {
    DEFAULTS.into_iter().fold(router, |router, (name, value)| {
        let (name, value) = (HeaderName::from_static(name), HeaderValue::from_static(value));
        router.layer(SetResponseHeaderLayer::if_not_present(name, value))
    })
}

/// Returns the content security policy for a page that hydrates, which allows that page's own scripts.
pub(super) fn allowing_scripts(nonce: &Nonce) -> [(HeaderName, String); 1] {
    // `cargo leptos` sets this variable for its builds, and reloads pages through a socket on another port.
    let reload = if option_env!("LEPTOS_OUTPUT_NAME").is_some() { " ws:" } else { "" };
    let scripts = format!("script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'; connect-src 'self'{reload}");
    [(CONTENT_SECURITY_POLICY, format!("{POLICY}; {scripts}"))]
}
