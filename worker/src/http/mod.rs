//! Signed requests to another service.

mod answer;
mod check;
mod pool;
mod proxy;
mod secrets;
pub(crate) mod signature;
mod unescape;

use std::{sync::Once, time::Duration};

use ensue_model::FailureClass;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{
    Method, Response, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use secrecy::ExposeSecret;

use self::{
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
pub(crate) use secrets::Secrets;

/// Receivers trim a header's spaces and disagree on bytes past ASCII, and either would break a signature.
/// CloudEvents asks for the same escapes.
const UNSAFE_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

pub(crate) struct Endpoint {
    connections: Connections,
    url: Url,
    keys: Keys,
    secrets: Secrets,
    /// For a whole request, with its answer. It starts when the process has a connection to spare.
    timeout: Duration,
    announced: Once,
}

pub(crate) struct Request {
    pub(crate) method: Method,
    /// One that was made for this message, in place of the endpoint's own.
    pub(crate) url: Option<Url>,
    /// Whether that URL names this message's own resource, and not one that all messages of its type share.
    pub(crate) is_own_url: bool,
    pub(crate) id: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn json(id: String, body: String) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self { method: Method::POST, url: None, is_own_url: false, id, headers, body: body.into() }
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
        Ok(Self { connections, url, keys, secrets, timeout, announced: Once::new() })
    }

    /// Keeps the values of these headers out of its errors too.
    pub(crate) fn hiding(self, headers: &[(String, String)]) -> Self {
        Self { secrets: self.secrets.with_headers(headers.iter().map(|(_, value)| &**value)), ..self }
    }

    /// What must be taken out of any text that comes from the other side.
    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// For a request that need only be accepted.
    pub(crate) async fn send(&self, request: Request) -> Result<(), Failure> {
        let _reserved = self.connections.reserve().await?;
        // Read even so, so that the connection can be used again.
        answer::read_start(&mut self.request(request).await?).await;
        Ok(())
    }

    /// Returns the answer's body, which may be this long.
    pub(crate) async fn ask(&self, request: Request, most: usize) -> Result<Vec<u8>, Failure> {
        let _reserved = self.connections.reserve().await?;
        let (mut response, mut answer) = (self.request(request).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if answer.len() + chunk.len() > most {
                return Err(Failure::decode(format!("the answer is over {} MiB", most >> 20)));
            }
            answer.extend_from_slice(&chunk);
        }
        Ok(answer)
    }

    async fn request(
        &self,
        Request { method, url, is_own_url, id, mut headers, body }: Request,
    ) -> Result<Response, Failure> {
        self.announce_proxy();
        let (id, client) = (header_text(&id), self.connections.client().map_err(Failure::unreachable)?);
        // The builder turns a password in the URL into a header.
        let request = client.request(method, url.unwrap_or_else(|| self.url.clone())).timeout(self.timeout);
        let signed = signature::HEADERS.into_iter().zip(self.keys.values(&id, &body).into_iter().flatten());
        for (name, value) in signed.chain([("idempotency-key", id)]) {
            headers.entry(HeaderName::from_static(name)).or_insert(value.try_into()?);
        }
        let mut request = request.body(body).build().map_err(|error| self.broken(error))?;
        if let Some(password) = request.headers_mut().remove(AUTHORIZATION) {
            headers.entry(AUTHORIZATION).or_insert(password);
        }
        *request.headers_mut() = headers;

        let mut response = client.execute(request).await.map_err(|error| self.broken(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let excerpt =
            self.secrets.excerpt(&String::from_utf8_lossy(&answer::read_start(&mut response).await));
        // With TLS a proxy only passes bytes on.
        Err(answer::refusal(
            &response,
            excerpt,
            self.proxy().filter(|_| self.url.scheme() == "http"),
            is_own_url,
        ))
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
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

    /// A variable that was set for other programs must not take deliveries unnoticed.
    fn announce_proxy(&self) {
        if let Some(proxy) = self.proxy() {
            self.announced.call_once(|| {
                let host = self.secrets.hide(self.url.host_str().unwrap_or_default());
                tracing::info!(
                    "requests to {host} go through {proxy}; list the host in no_proxy to go around it"
                );
            });
        }
    }
}

pub(crate) fn header_text(text: &str) -> String {
    utf8_percent_encode(text, UNSAFE_IN_HEADER).to_string()
}
