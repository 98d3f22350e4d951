//! Signed requests to another service.

mod answer;
mod secrets;
pub(crate) mod signature;

use std::{sync::OnceLock, time::Duration};

use ensue_model::FailureClass;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{
    Certificate, Client, Method, Response, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use secrecy::ExposeSecret;
use secrets::Secrets;
use signature::Keys;
use tokio::net::TcpStream;

use crate::{
    Failure,
    transport::{Route, Scheme},
};

/// Receivers trim a header's spaces and disagree on bytes past ASCII, and either would break a signature.
/// CloudEvents asks for the same escapes.
const UNSAFE_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

pub(crate) struct Endpoint {
    /// Made on first use: it loads the system's certificates, and most commands deliver nothing.
    client: OnceLock<Result<Client, String>>,
    url: Url,
    ca: Option<String>,
    keys: Keys,
    secrets: Secrets,
    timeout: Duration,
}

pub(crate) struct Request {
    pub(crate) method: Method,
    /// In place of the endpoint's own.
    pub(crate) url: Option<Url>,
    pub(crate) id: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn json(id: String, body: String) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self { method: Method::POST, url: None, id, headers, body: body.into() }
    }
}

impl Endpoint {
    pub(crate) fn new(route: &Route, timeout: Duration) -> Result<Self, String> {
        let url = Url::parse(route.url.expose_secret())
            .map_err(|error| format!("its URL is not valid ({error}); write it like http://host/path"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("its URL must start with http:// or https://".to_owned());
        }
        route.check_for(Some(Scheme::Http))?;
        let (ca, keys, secrets) =
            (route.read_ca()?, Keys::new(&route.secrets)?, Secrets::of(&url, &route.secrets));
        Ok(Self { client: OnceLock::new(), url, ca, keys, secrets, timeout })
    }

    /// Keeps the values of these headers out of its errors too.
    pub(crate) fn hiding(self, headers: &[(String, String)]) -> Self {
        Self { secrets: self.secrets.with_headers(headers), ..self }
    }

    /// For a request that need only be accepted.
    pub(crate) async fn send(&self, request: Request) -> Result<(), Failure> {
        // Read even so, so that the connection can be used again.
        answer::read_start(&mut self.request(request).await?, &self.secrets).await;
        Ok(())
    }

    /// Returns the answer's body, which may be this long.
    pub(crate) async fn ask(&self, request: Request, most: usize) -> Result<Vec<u8>, Failure> {
        let (mut response, mut answer) = (self.request(request).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if answer.len() + chunk.len() > most {
                return Err(Failure::decode(format!("the answer is over {} MiB", most >> 20)));
            }
            answer.extend_from_slice(&chunk);
        }
        Ok(answer)
    }

    /// Connects, and sends nothing.
    pub(crate) async fn connect(&self) -> Result<(), Failure> {
        let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
        let address = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default());
        let connected = tokio::time::timeout(self.timeout, TcpStream::connect(&address)).await;
        let connected = connected.unwrap_or_else(|late| Err(late.into()));
        connected
            .map(drop)
            .map_err(|error| Failure::unreachable(format!("cannot connect to {address}: {error}")))
    }

    async fn request(
        &self,
        Request { method, url, id, mut headers, body }: Request,
    ) -> Result<Response, Failure> {
        let id = header_text(&id);
        // The builder turns a password in the URL into a header.
        let request = self.client()?.request(method, url.unwrap_or_else(|| self.url.clone()));
        let signed = signature::HEADERS.into_iter().zip(self.keys.values(&id, &body).into_iter().flatten());
        for (name, value) in signed.chain([("idempotency-key", id)]) {
            headers.entry(HeaderName::from_static(name)).or_insert(value.try_into()?);
        }
        let mut request = request.body(body).build().map_err(|error| self.broken(error))?;
        if let Some(password) = request.headers_mut().remove(AUTHORIZATION) {
            headers.entry(AUTHORIZATION).or_insert(password);
        }
        *request.headers_mut() = headers;

        let mut response = self.client()?.execute(request).await.map_err(|error| self.broken(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let excerpt = answer::start(&mut response, &self.secrets).await;
        Err(answer::refusal(&response, excerpt))
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
        // The URL may hold a password or a token.
        match error.without_url() {
            error if error.is_connect() => Failure::unreachable(error),
            error if error.is_timeout() => Failure::timeout(self.timeout),
            error => Failure::new(FailureClass::Network, error),
        }
    }

    fn client(&self) -> Result<&Client, Failure> {
        let build = || {
            let roots = Certificate::from_pem_bundle(self.ca.as_deref().unwrap_or_default().as_bytes())?;
            let builder = Client::builder().user_agent(concat!("ensue/", env!("CARGO_PKG_VERSION")));
            let builder = builder.timeout(self.timeout).connect_timeout(self.timeout / 2);
            builder.redirect(redirect::Policy::none()).tls_certs_merge(roots).build()
        };
        let client = self.client.get_or_init(|| build().map_err(|error| Failure::from(error).to_string()));
        client.as_ref().map_err(|cause| Failure::unreachable(cause.as_str()))
    }
}

pub(crate) fn header_text(text: &str) -> String {
    utf8_percent_encode(text, UNSAFE_IN_HEADER).to_string()
}
