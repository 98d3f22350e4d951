//! The HTTP transport, which sends a destination's messages as requests.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{
    Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;

use super::{Outgoing, Transport};
use crate::{
    Failure,
    error::Mistake,
    event::{BATCH_TYPE, STRUCTURED_TYPE},
    http::{Endpoint, Request, Secrets, TokenSource, header_text},
    json,
    route::Route,
    template::{Language, Template},
};

/// The capacity of a request's map of headers. It has room for those that are added later, because growing the map is
/// costly.
const HEADER_CAPACITY: usize = 12;

pub(crate) struct Http {
    endpoint: Endpoint,
    tokens: Option<Arc<TokenSource>>,
    /// The URL's template, if the URL has an event's fields in it.
    url: Option<Template>,
    /// Whether the URL names each event's own resource, and not one that all events of a type share.
    has_url_per_event: bool,
    /// Whether every body is an array, even that of a single message, so that the receiver always sees one shape.
    batches: bool,
}

impl Http {
    /// `header_values` are kept out of the errors.
    pub(crate) fn new(
        route: &Route,
        header_values: &[String],
        tokens: Option<Arc<TokenSource>>,
        timeout: Duration,
        batches: bool,
    ) -> Result<Self, Mistake> {
        let source = route.url.expose_secret();
        // `fixed` is the part of the URL before its first template tag, if it has one.
        let fixed =
            [source.find("{{"), source.find("{%")].into_iter().flatten().min().map(|end| &source[..end]);
        if fixed
            .is_some_and(|fixed| !fixed.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?'])))
        {
            return Err(Mistake::new(
                "url",
                "its URL may have an event's fields only in the path and the query",
            ));
        }
        if fixed.is_some() && batches {
            return Err(Mistake::new("batch", "a batch has one URL, which so cannot have an event's fields"));
        }
        let endpoint = Endpoint::new(route, timeout)?.hiding(header_values);
        if tokens.is_some() && endpoint.has_login() {
            return Err(Mistake::new("oauth2", "its URL has a login too; remove one of the two"));
        }
        let url = fixed.map(|_| Template::new(source, Language::Url)).transpose();
        let url = url.map_err(|cause| {
            Mistake::new(
                "url",
                format!("its URL is not a valid template: {}", endpoint.secrets().hide(&cause)),
            )
        })?;
        let has_url_per_event = url.as_ref().is_some_and(Template::reads_per_event_fields);
        Ok(Self { endpoint, tokens, url, has_url_per_event, batches })
    }

    /// Returns the request that a message would make by itself. It asks for no token, and so has none.
    pub(crate) fn preview(&self, message: &Outgoing<'_>) -> Result<reqwest::Request, Failure> {
        let mut request = self.request(message, std::slice::from_ref(message))?;
        if self.tokens.is_some() {
            request.headers.insert(AUTHORIZATION, HeaderValue::from_static("Bearer TOKEN"));
        }
        self.endpoint.build(request).map(|(_, request)| request)
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        self.endpoint.secrets()
    }

    fn request(&self, first: &Outgoing<'_>, all: &[Outgoing<'_>]) -> Result<Request, Failure> {
        if self.batches { self.batch(first, all) } else { self.single(first) }
    }

    /// Sends a request with an access token. An issuer may end a token early, so after a 401 the request is sent once
    /// more with a new one, unless the token was already new.
    async fn send_with_token(&self, tokens: &TokenSource, request: Request) -> Result<(), Failure> {
        let began = Instant::now();
        let token = tokens.token().await?;
        match self.endpoint.send(Request { token: Some(token.clone()), ..request.clone() }).await {
            Err(refusal) if refusal.status() == Some(401) && token.asked_at < began => {
                tokens.forget(&token);
                self.endpoint.send(Request { token: Some(tokens.token().await?), ..request }).await
            }
            outcome => outcome,
        }
    }

    fn single(&self, message: &Outgoing<'_>) -> Result<Request, Failure> {
        let url = self.url.as_ref().map(|template| template.render(message.event)).transpose()?;
        let url = url.map(|url| Url::parse(&url)).transpose();
        let attributes =
            message.attributes.iter().map(|(name, value)| (format!("ce-{name}"), header_text(value)));
        let attributes = attributes
            .filter(|(name, _)| message.headers.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name)));
        let content_type = message.has_body.then_some(&*message.content_type);
        Ok(Request {
            method: message.method.clone(),
            token: None,
            url: url.map_err(|error| Failure::invalid(format!("the event does not fit the URL: {error}")))?,
            is_own_url: self.has_url_per_event,
            id: message.delivery_id.clone(),
            headers: header_map(message.headers.iter().cloned().chain(attributes), content_type)?,
            body: message.body.clone(),
        })
    }

    fn batch(&self, first: &Outgoing<'_>, all: &[Outgoing<'_>]) -> Result<Request, Failure> {
        let is_structured = first.content_type.starts_with(STRUCTURED_TYPE);
        if !is_structured && !all.iter().all(is_json) {
            return Err(Failure::invalid("its data is not JSON, so it cannot be in a batch"));
        }
        let content_type = if is_structured { BATCH_TYPE } else { &first.content_type };
        let headers =
            first.headers.iter().filter(|(name, _)| !crate::event::new::TRACE_CONTEXT.contains(&&**name));
        let bodies: Vec<_> = all.iter().map(|message| &message.body[..]).collect();
        let ids = all.iter().flat_map(|message| [message.event.meta.source(), message.event.meta.id()]);
        // The hash joins its parts with commas, so a comma in one is replaced by a character that no id can have.
        let ids: Vec<_> = ids.map(|part| part.replace(',', "\n")).collect();
        Ok(Request {
            method: first.method.clone(),
            token: None,
            url: None,
            is_own_url: false,
            id: format!("batch-{:016x}", json::hash_parts(ids.iter().map(String::as_str))),
            headers: header_map(headers.cloned(), Some(content_type))?,
            body: [b"[", &bodies.join(&b',')[..], b"]"].concat(),
        })
    }
}

impl Transport for Http {
    async fn send(&self, batch: &[Outgoing<'_>]) -> Result<(), Failure> {
        let Some(first) = batch.first() else { return Ok(()) };
        let request = self.request(first, batch)?;
        match &self.tokens {
            Some(tokens) => Box::pin(self.send_with_token(tokens, request)).await,
            None => self.endpoint.send(request).await,
        }
    }

    async fn check(&self) -> Result<(), Failure> {
        if let Some(tokens) = &self.tokens {
            tokens.token().await?;
        }
        self.endpoint.check().await
    }
}

fn is_json(message: &Outgoing<'_>) -> bool {
    Language::of(&message.content_type) == Language::Json
        && serde_json::from_slice::<IgnoredAny>(&message.body).is_ok()
}

fn header_map(
    headers: impl Iterator<Item = (String, String)>,
    content_type: Option<&str>,
) -> Result<HeaderMap, Failure> {
    let refusal = |name: &str| Failure::invalid(format!("the event's `{name}` cannot be a header"));
    let header = |(name, value): (String, String)| {
        let parsed = name.parse().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        parsed.ok_or_else(|| refusal(&name))
    };
    let mut map = HeaderMap::with_capacity(HEADER_CAPACITY);
    for pair in headers {
        let (name, value): (HeaderName, _) = header(pair)?;
        map.append(name, value);
    }
    if let Some(content_type) = content_type {
        map.append(CONTENT_TYPE, content_type.parse().map_err(|_| refusal("content-type"))?);
    }
    Ok(map)
}
