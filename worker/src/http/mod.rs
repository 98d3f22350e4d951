//! Signed requests to another service, and what its answers mean.

mod signature;

use std::{sync::OnceLock, time::Duration};

use chrono::{DateTime, Utc};
use ensue_model::FailureClass;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{
    Client, Response, StatusCode, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use secrecy::{ExposeSecret, SecretString};
use signature::Signer;
use tokio::net::TcpStream;

use crate::{
    Error, Failure, Result,
    failure::{Answer, Remedy},
    names::excerpt,
};

const ANSWER_BYTES: usize = 2000;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Receivers trim a header's spaces and disagree on bytes past ASCII, and either would break the signature.
const UNSAFE_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(crate) struct Endpoint {
    /// Made on first use: it loads the system's certificates, and most commands deliver nothing.
    client: OnceLock<Result<Client, String>>,
    url: Url,
    signer: Option<Signer>,
    timeout: Duration,
}

impl Endpoint {
    pub(crate) fn new(
        url: &SecretString,
        secret: Option<&SecretString>,
        timeout: Duration,
    ) -> Result<Self, String> {
        let url = Url::parse(url.expose_secret())
            .map_err(|error| format!("its URL is not valid ({error}); write it like http://host/path"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("its URL must start with http:// or https://".to_owned());
        }
        Ok(Self { client: OnceLock::new(), url, signer: secret.map(Signer::new).transpose()?, timeout })
    }

    /// Posts a body, and needs only to know that it was accepted.
    pub(crate) async fn send(&self, id: &str, content_type: &str, body: String) -> Result<(), Failure> {
        // Read even so, so that the connection can be used again.
        read_start(&mut self.post(id, content_type, body).await?).await;
        Ok(())
    }

    /// Posts a body, and returns the answer's, which may be this long.
    pub(crate) async fn ask(
        &self,
        id: &str,
        content_type: &str,
        body: String,
        most: usize,
    ) -> Result<Vec<u8>, Failure> {
        let (mut response, mut answer) = (self.post(id, content_type, body).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if answer.len() + chunk.len() > most {
                return Err(Failure::decode(format!("the answer is over {} MiB", most >> 20)));
            }
            answer.extend_from_slice(&chunk);
        }
        Ok(answer)
    }

    /// Connects, and sends nothing.
    pub(crate) async fn probe(&self) -> Result<()> {
        let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
        let address = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default());
        let connected = tokio::time::timeout(self.timeout, TcpStream::connect(&address)).await;
        let connected = connected.unwrap_or_else(|late| Err(late.into()));
        connected
            .map(drop)
            .map_err(|error| Error::Unavailable(format!("cannot connect to {address}: {error}")))
    }

    async fn post(&self, id: &str, content_type: &str, body: String) -> Result<Response, Failure> {
        let id = utf8_percent_encode(id, UNSAFE_IN_HEADER).to_string();
        let mut request = self
            .client()?
            .post(self.url.clone())
            .header(CONTENT_TYPE, content_type)
            .header("idempotency-key", &id);
        if let Some(signer) = &self.signer {
            let now = Utc::now().timestamp();
            request = request
                .header("webhook-signature", signer.sign(&id, now, &body))
                .header("webhook-id", id)
                .header("webhook-timestamp", now);
        }

        let mut response = request.body(body).send().await.map_err(|error| self.broken(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let answer = read_start(&mut response).await;
        Err(refusal(&response, answer))
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
        match error.is_timeout() {
            true => Failure::new(FailureClass::Timeout, format!("no answer within {:?}", self.timeout)),
            // The URL may hold a password or a token.
            false => Failure::new(FailureClass::Network, error.without_url()),
        }
    }

    fn client(&self) -> Result<&Client, Failure> {
        let client = self.client.get_or_init(|| {
            let builder = Client::builder().user_agent(concat!("ensue/", env!("CARGO_PKG_VERSION")));
            let built = builder.redirect(redirect::Policy::none()).timeout(self.timeout).build();
            built.map_err(|error| Failure::from(error).to_string())
        });
        client.as_ref().map_err(|cause| Failure::new(FailureClass::Network, cause.as_str()))
    }
}

async fn read_start(response: &mut Response) -> String {
    let mut bytes = Vec::new();
    while bytes.len() <= ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    excerpt(&String::from_utf8_lossy(&bytes), ANSWER_BYTES)
}

fn refusal(response: &Response, excerpt: String) -> Failure {
    let status = response.status();
    let may_pass = status.is_server_error()
        || matches!(
            status,
            StatusCode::UNAUTHORIZED | StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
        );
    let remedy =
        if may_pass { Remedy::Retry(retry_after(response).unwrap_or_default()) } else { Remedy::GiveUp };
    let hint =
        if status.is_redirection() { "; redirects are not followed, so use the final URL" } else { "" };

    let mut failure =
        Failure::new(FailureClass::Refused, format!("the receiver answered {status}{hint}")).with(remedy);
    failure.answer = Some(Box::new(Answer { status: status.as_u16(), excerpt }));
    failure
}

fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok()?,
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
