//! Signed requests to another service.

mod accepted;
mod answer;
mod check;
mod oauth2;
mod pool;
mod proxy;
mod secrets;
pub(crate) mod signature;
mod unescape;

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use ensue_model::FailureClass;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{
    Client, Method, Response, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use secrecy::ExposeSecret;

use self::{
    accepted::AcceptedStatuses,
    oauth2::AccessToken,
    pool::{ClientSettings, Connections},
    proxy::Proxy,
    signature::Keys,
};
use crate::{
    Failure,
    error::Mistake,
    route::{Route, Scheme},
};
pub(crate) use answer::BRIEFLY_RETRIED;
pub use oauth2::OAuth2;
pub(crate) use oauth2::TokenSource;
pub(crate) use secrets::Secrets;

/// The bytes that are percent-encoded in a header, besides those past ASCII. Receivers trim a header's spaces and
/// disagree on bytes past ASCII, and either would break a signature. CloudEvents asks for the same escapes.
const UNSAFE_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

pub(crate) const METHODS_IN_WORDS: &str = "POST, PUT, PATCH, DELETE or GET";

/// The URL of a destination or a remote reducer, with what is needed to send signed requests to it.
pub(crate) struct Endpoint {
    connections: Connections,
    url: Url,
    keys: Keys,
    accepted: AcceptedStatuses,
    secrets: Secrets,
    /// The time limit on a whole request, with its answer. It starts once the limits on connections let the request go.
    timeout: Duration,
    proxy_logged: Once,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    /// A URL that was made for this message, in place of the endpoint's own.
    pub(crate) url: Option<Url>,
    /// Whether `url` names this message's own resource, and not one that all messages of its type share.
    pub(crate) is_own_url: bool,
    pub(crate) id: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    pub(crate) token: Option<Arc<AccessToken>>,
}

impl Request {
    pub(crate) fn json(id: String, body: String) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self {
            method: Method::POST,
            url: None,
            is_own_url: false,
            id,
            headers,
            body: body.into(),
            token: None,
        }
    }
}

impl Endpoint {
    pub(crate) fn new(route: &Route, timeout: Duration) -> Result<Self, Mistake> {
        let url = Url::parse(route.url.expose_secret()).map_err(|error| {
            Mistake::new("url", format!("its URL is not valid ({error}); write it like http://host/path"))
        })?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Mistake::new("url", "its URL must start with http:// or https://"));
        }
        route.check_for(Some(Scheme::Http))?;
        let (ca, keys, proxy) = (route.read_ca()?, Keys::new(&route.secrets)?, Proxy::of(&url));
        let secrets = Secrets::default()
            .with_url(&url)
            .with_signing(&route.secrets)
            .with_marked(&route.redacted)
            .with_headers(proxy.as_ref().and_then(|proxy| proxy.authorization.as_deref()));
        let origin = url.origin().ascii_serialization();
        let connections =
            Connections::new(ClientSettings { origin, proxy, ca, connect_timeout: timeout / 2 });
        Ok(Self {
            connections,
            url,
            keys,
            accepted: AcceptedStatuses::of(route)?,
            secrets,
            timeout,
            proxy_logged: Once::new(),
        })
    }

    /// Adds these values of headers to the secrets that are kept out of the endpoint's errors.
    pub(crate) fn hiding(self, values: &[String]) -> Self {
        Self { secrets: self.secrets.with_headers(values.iter().map(String::as_str)), ..self }
    }

    /// Whether the URL has a name or a password, which requests send as their `Authorization`.
    pub(crate) fn has_login(&self) -> bool {
        !self.url.username().is_empty() || self.url.password().is_some()
    }

    /// Returns the secrets that must be hidden in any text that comes from the receiver.
    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Sends a request that need only be accepted, and ignores the answer's body.
    pub(crate) async fn send(&self, request: Request) -> Result<(), Failure> {
        let _reserved = self.connections.reserve().await?;
        // The body is read although it is not needed, so that the connection can be used again.
        answer::read_start(&mut self.request(request).await?).await;
        Ok(())
    }

    /// Sends a request, and returns the answer's body. It fails if the body is longer than `max_bytes`.
    pub(crate) async fn ask(&self, request: Request, max_bytes: usize) -> Result<Vec<u8>, Failure> {
        let _reserved = self.connections.reserve().await?;
        let (mut response, mut answer) = (self.request(request).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.request_failure(error))? {
            if answer.len() + chunk.len() > max_bytes {
                return Err(Failure::decode(format!("the answer is over {} MiB", max_bytes >> 20)));
            }
            answer.extend_from_slice(&chunk);
        }
        Ok(answer)
    }

    /// Returns a request as it would be sent now, with its signature and its credentials.
    pub(crate) fn build(
        &self,
        Request { method, url, id, mut headers, body, token, .. }: Request,
    ) -> Result<(Client, reqwest::Request), Failure> {
        let (id, client) = (header_text(&id), self.connections.client().map_err(Failure::unreachable)?);
        // The builder turns a password in the URL into a header.
        let request = client.request(method, url.unwrap_or_else(|| self.url.clone())).timeout(self.timeout);
        let signed = signature::HEADERS.into_iter().zip(self.keys.values(&id, &body).into_iter().flatten());
        let bearer = token.map(|token| ("authorization", format!("Bearer {}", token.text.expose_secret())));
        for (name, value) in signed.chain([("idempotency-key", id)]).chain(bearer) {
            headers.entry(HeaderName::from_static(name)).or_insert(value.try_into()?);
        }
        let mut request = request.body(body).build().map_err(|error| self.request_failure(error))?;
        if let Some(password) = request.headers_mut().remove(AUTHORIZATION) {
            headers.entry(AUTHORIZATION).or_insert(password);
        }
        *request.headers_mut() = headers;
        Ok((client, request))
    }

    async fn request(&self, request: Request) -> Result<Response, Failure> {
        self.log_proxy_once();
        let (method, is_own_url, token) = (request.method.clone(), request.is_own_url, request.token.clone());
        let (client, request) = self.build(request)?;
        let mut response = client.execute(request).await.map_err(|error| self.request_failure(error))?;
        if response.status().is_success() || self.accepted.has(&method, response.status()) {
            return Ok(response);
        }
        let mut text = String::from_utf8_lossy(&answer::read_start(&mut response).await).into_owned();
        if let Some(token) = token {
            text = Secrets::default().with_headers([token.text.expose_secret()]).hide(&text);
        }
        let excerpt = self.secrets.excerpt(&text);
        // With TLS a proxy only passes bytes on, so it can have given the answer itself only for plain HTTP.
        Err(answer::refusal(
            &response,
            excerpt,
            self.proxy().filter(|_| self.url.scheme() == "http"),
            is_own_url,
        ))
    }

    fn request_failure(&self, error: reqwest::Error) -> Failure {
        // The URL may hold a password or a token.
        let error = error.without_url();
        // The errors above the root cause only name the client's own layers.
        let cause = check::root_cause(&error);
        let failure = self.secrets.hide_in(if error.is_connect() {
            Failure::unreachable(format!("cannot connect: {cause}"))
        } else if error.is_timeout() {
            Failure::timeout(self.timeout)
        } else {
            Failure::new(FailureClass::Network, format!("the exchange broke off: {cause}"))
        });
        let Some(proxy) = self.proxy() else { return failure };
        let text = format!("through {proxy}: {failure}");
        failure.reworded(text)
    }

    fn proxy(&self) -> Option<&Proxy> {
        self.connections.settings().proxy.as_ref()
    }

    /// Logs, once, that the endpoint's requests go through a proxy. An environment variable that was set for other
    /// programs must not divert deliveries unnoticed.
    fn log_proxy_once(&self) {
        if let Some(proxy) = self.proxy() {
            self.proxy_logged.call_once(|| {
                let host = self.secrets.hide(self.url.host_str().unwrap_or_default());
                tracing::info!(
                    "requests to {host} go through {proxy}; list the host in no_proxy to go around it"
                );
            });
        }
    }
}

/// Returns the method that has this name in any case, if a destination may use it.
pub(crate) fn known_method(name: &str) -> Option<Method> {
    let known = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];
    known.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(name.trim()))
}

pub(crate) fn header_text(text: &str) -> String {
    utf8_percent_encode(text, UNSAFE_IN_HEADER).to_string()
}
