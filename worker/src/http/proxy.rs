//! Which proxy, if any, the environment names for a URL.

use std::{fmt, net::IpAddr};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

#[derive(PartialEq)]
pub(super) struct Proxy {
    /// The proxy's host and port, without the user and the password.
    address: String,
    /// The value of `Proxy-Authorization`, which a proxy's error page may repeat.
    pub(super) authorization: Option<String>,
}

impl Proxy {
    /// Returns the proxy for a URL, according to `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`.
    pub(super) fn of(url: &Url) -> Option<Self> {
        Self::by(&Matcher::from_system(), url)
    }

    fn by(matcher: &Matcher, url: &Url) -> Option<Self> {
        // A proxy on another machine would take this machine's addresses for its own.
        if url.host_str().is_some_and(is_this_machine) {
            return None;
        }
        let proxy = matcher.intercept(&url.origin().ascii_serialization().parse().ok()?)?;
        Some(Self {
            // The matcher ends the password at its first `@`, and leaves the rest of it in the authority.
            address: proxy.uri().authority()?.as_str().rsplit('@').next()?.to_owned(),
            authorization: proxy.basic_auth().and_then(|value| value.to_str().ok()).map(str::to_owned),
        })
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy at {}", self.address)
    }
}

fn is_this_machine(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|ip| ip.to_canonical()) {
        Ok(ip) => ip.is_loopback() || ip.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(url: &str) -> Option<String> {
        let matcher = Matcher::builder().all("http://me:hunter2@proxy.test:3128").no("inside.test").build();
        Proxy::by(&matcher, &url.parse().unwrap()).map(|proxy| proxy.to_string())
    }

    #[test]
    fn this_machine_and_the_exceptions_are_reached_directly() {
        let hosts =
            ["localhost", "LOCALHOST.", "shop.localhost", "127.0.0.1", "127.8.9.1", "127.1", "0.0.0.0"];
        for host in hosts.into_iter().chain(["[::1]", "[::ffff:127.0.0.1]", "inside.test", "a.inside.test"]) {
            assert_eq!(proxy_for(&format!("https://{host}:8080/hooks")), None, "{host}");
        }
        for host in ["shop.test", "localhost.test", "notlocalhost", "192.0.2.1", "[2001:db8::1]"] {
            assert_eq!(proxy_for(&format!("http://{host}/")).unwrap(), "the proxy at proxy.test:3128");
        }
    }
}
