//! Who may use the dashboard.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

/// Who may use the dashboard. It has no default, so that nobody opens one by accident.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Access {}

impl Access {
    /// Anyone on this machine, with no credentials. Listen on a loopback address.
    ///
    /// It refuses a `Host` that is not loopback, a request that a proxy forwarded, and one that another site
    /// made, other than by a link. Where the router is served with axum's `ConnectInfo<SocketAddr>`, it also
    /// refuses a peer on another machine.
    pub fn loopback() -> Self {
        Self {}
    }

    fn check(&self, request: &Request) -> Result<(), &'static str> {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        if peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback()) {
            return Err("This dashboard answers only on the machine that it runs on.");
        }
        if is_forwarded(request) {
            return Err(
                "This dashboard has no credentials, so it refuses requests that come through a proxy.",
            );
        }
        let Some(host) = host(request).filter(|host| is_loopback(host)) else {
            return Err("This dashboard answers only at a loopback address, such as localhost or 127.0.0.1.");
        };
        if is_from_another_site(request, host) {
            return Err("This dashboard refuses requests from other sites.");
        }
        Ok(())
    }
}

pub(super) async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    match access.check(&request) {
        Ok(()) => next.run(request).await,
        Err(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
    }
}

/// A proxy on this machine makes everyone's requests come from loopback.
fn is_forwarded(request: &Request) -> bool {
    let mut names = request.headers().keys().map(|name| name.as_str());
    names.any(|name| matches!(name, "forwarded" | "via" | "x-real-ip") || name.starts_with("x-forwarded-"))
}

/// HTTP/2 has the host in the URI, and HTTP/1 in a header.
fn host(request: &Request) -> Option<&str> {
    request.uri().authority().map(Authority::as_str).or_else(|| text(request, header::HOST.as_str()))
}

/// Any other name may be one that its owner has pointed at 127.0.0.1, to read the pages as their own.
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

/// Another port of this machine is another site too.
fn is_from_another_site(request: &Request, host: &str) -> bool {
    let foreign_origin = text(request, "origin").is_some_and(|origin| {
        !origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host))
    });
    let foreign_site =
        text(request, "sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // The site that has the link can neither read the page nor act through it.
    let followed_link =
        request.method() == Method::GET && text(request, "sec-fetch-dest") == Some("document");
    foreign_origin || (foreign_site && !followed_link)
}

/// A header that is not text reads as empty, which no check accepts.
fn text<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}
