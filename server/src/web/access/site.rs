//! Where a request comes from: which machine, and which site.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::ConnectInfo,
    http::{Method, request::Parts, uri::Authority},
};

use super::header;

const OTHER_SITE: &str = "This server refuses requests from other sites. If this one is its own, have the proxy \
                          pass on the Host header, or set X-Forwarded-Host.";
const UNKNOWN_PEER: &str = "This server has no credentials, and cannot tell which machine a request is from. Serve it \
                            with `ensue_server::serve`, or with `into_make_service_with_connect_info::<SocketAddr>()`.";

/// Refuses a request unless it comes straight from this machine, names a loopback host and has no foreign origin.
pub(super) fn check_loopback(request: &Parts) -> Result<(), &'static str> {
    if !peer(request).ok_or(UNKNOWN_PEER)?.is_loopback() {
        return Err("This server has no credentials, so it answers only on the machine that it runs on.");
    }
    if is_forwarded(request) {
        return Err("This server has no credentials, so it refuses requests that come through a proxy.");
    }
    if !host(request).is_some_and(is_loopback) {
        return Err("This server answers only at a loopback address, such as localhost or 127.0.0.1.");
    }
    if has_foreign_origin(request) {
        return Err("This server refuses requests from other sites.");
    }
    Ok(())
}

/// Refuses a request that another site made, unless it only follows a link. Another port of the same machine counts as
/// another site.
pub(super) fn check_same_site(request: &Parts) -> Result<(), &'static str> {
    let is_own = match header(request, "sec-fetch-site") {
        // The browser sets this header itself, so it is right even where a proxy has rewritten the host.
        Some("same-origin" | "none") => true,
        // Another site may link to a page, because it can neither read that page nor act through it.
        Some(_) => request.method == Method::GET && header(request, "sec-fetch-dest") == Some("document"),
        // Over plain HTTP, browsers send no `Sec-Fetch-Site`, so only the origin can be checked.
        None => !has_foreign_origin(request),
    };
    if is_own { Ok(()) } else { Err(OTHER_SITE) }
}

pub(super) fn peer(request: &Parts) -> Option<IpAddr> {
    request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip().to_canonical())
}

pub(super) fn port(request: &Parts) -> Option<u16> {
    forwarded(request, "x-forwarded-host").or(host(request))?.parse::<Authority>().ok()?.port_u16()
}

pub(super) fn is_https(request: &Parts) -> bool {
    header(request, "origin").is_some_and(|origin| origin.starts_with("https://"))
        || forwarded(request, "x-forwarded-proto") == Some("https")
}

/// Whether a proxy has passed the request on. A proxy on this machine makes everyone's requests come from loopback.
fn is_forwarded(request: &Parts) -> bool {
    let mut names = request.headers.keys().map(|name| name.as_str());
    names.any(|name| matches!(name, "forwarded" | "via" | "x-real-ip") || name.starts_with("x-forwarded-"))
}

/// Returns the host that the request names. HTTP/2 has it in the URI, and HTTP/1 in a header.
fn host(request: &Parts) -> Option<&str> {
    request.uri.authority().map(Authority::as_str).or_else(|| header(request, "host"))
}

/// Returns the first value of an `X-Forwarded-…` header, which is what the proxy nearest to the browser saw. A page of
/// another site cannot make a browser send these headers.
fn forwarded<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    header(request, name)?.split(',').next().map(str::trim)
}

/// Whether a host is `localhost` or a loopback address. Any other name may be one that its owner has pointed at
/// 127.0.0.1, so that their own site can read the pages (DNS rebinding).
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

fn has_foreign_origin(request: &Parts) -> bool {
    let mut own = host(request).into_iter().chain(forwarded(request, "x-forwarded-host"));
    header(request, "origin").is_some_and(|origin| {
        !origin.split_once("://").is_some_and(|(_, origin)| own.any(|own| own.eq_ignore_ascii_case(origin)))
    })
}
