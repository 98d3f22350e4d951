//! Makes an event of a message that is not a CloudEvent, and finds its id, type and stream.

use reqwest::header::HeaderMap;

use super::provider::{Provider, SignedRequest};
use crate::{
    Failure, NewEvent,
    error::Mistake,
    key::{self, KeyFn},
    names::check_text,
    template::{Language, Template, has_tags},
};

/// What a source's builder says of plain JSON.
#[derive(Default)]
pub(super) struct PlainSettings {
    pub(super) provider: Option<Provider>,
    pub(super) event_type: Option<String>,
    pub(super) id: Option<String>,
    pub(super) stream: Option<String>,
    pub(super) stream_fields: Vec<String>,
}

/// How a source turns plain JSON into an event.
pub(super) struct PlainJson {
    pub(super) provider: Option<Provider>,
    /// Whether the source reads no CloudEvents. Its signature does not cover the headers that would make a body one of
    /// any type and id.
    pub(super) excludes_cloudevents: bool,
    event_type: TypeSource,
    id: Option<Template>,
    stream: Option<Template>,
    /// The function that finds the event's stream in its data, if the source has `stream` fields.
    pub(super) stream_fields: Option<KeyFn>,
}

enum TypeSource {
    Fixed(String),
    Template(Box<Template>),
    Provider(Provider),
}

impl PlainSettings {
    /// Returns `None` for a source that takes only CloudEvents. Only a route's templates may read headers, because a
    /// broker's message is kept for the journal without the headers that might hold a secret.
    pub(super) fn compile(
        &self,
        is_route: bool,
        has_own_signature: bool,
    ) -> Result<Option<PlainJson>, Mistake> {
        let compile = |key, source: &str, language| template(key, source, language, is_route);
        let event_type = match (&self.event_type, self.provider) {
            (Some(source), _) if has_tags(source) => {
                TypeSource::Template(Box::new(compile("type", source, Language::Name)?))
            }
            (Some(fixed), _) if fixed.contains("{data.") || fixed.contains("{headers") => {
                return Err(Mistake::new(
                    "type",
                    "its type has single braces; write a template like \"crm.{{ data.kind }}\"",
                ));
            }
            (Some(fixed), _) => {
                check_text("its type", fixed).map_err(|cause| Mistake::new("type", cause))?;
                TypeSource::Fixed(fixed.clone())
            }
            (None, Some(provider)) => TypeSource::Provider(provider),
            (None, None) => {
                let (key, what) = match (&self.id, &self.stream) {
                    (Some(_), _) => ("id", "a template for the id, which is"),
                    (_, Some(_)) => ("stream", "a template for the stream, which is"),
                    _ if self.stream_fields.is_empty() => return Ok(None),
                    _ => ("stream", "fields for the stream, which are"),
                };
                return Err(Mistake::new(key, format!("it has {what} for plain JSON; give that a type")));
            }
        };
        Ok(Some(PlainJson {
            provider: self.provider,
            excludes_cloudevents: self.provider.is_some() || has_own_signature,
            event_type,
            id: self.id.as_deref().map(|source| compile("id", source, Language::Id)).transpose()?,
            stream: self
                .stream
                .as_deref()
                .map(|source| compile("stream", source, Language::Name))
                .transpose()?,
            stream_fields: key::from_fields(self.stream_fields.clone()),
        }))
    }
}

fn template(
    key: &'static str,
    source: &str,
    language: Language,
    is_route: bool,
) -> Result<Template, Mistake> {
    let refuse = |cause: &str| Mistake::new(key, format!("its {key} {cause}"));
    let template = Template::new(source, language)
        .map_err(|cause| refuse(&format!("is not a valid template: {cause}")))?;
    let variables = template.variables();
    match variables
        .iter()
        .map(String::as_str)
        .find(|name| *name != "data" && !(is_route && *name == "headers"))
    {
        Some("headers") => Err(refuse("reads `headers`, which only a route over HTTP has")),
        Some(other) => {
            Err(refuse(&format!("reads `{other}`; a template here has the body as `data`, and `headers`")))
        }
        None if variables.is_empty() => {
            Err(refuse("would be the same for every message; write a template like \"{{ data.id }}\""))
        }
        None => Ok(template),
    }
}

impl PlainJson {
    /// Gives an event with its data the type, and the id and the stream if the source says where those are.
    pub(super) fn describe(&self, mut event: NewEvent, headers: &HeaderMap) -> Result<NewEvent, Failure> {
        let json = event.data.take().unwrap_or_default();
        let request = SignedRequest { headers, json: &json };
        let render = |what, template: &Template| {
            let text = template.render_message(&json, headers);
            text.map_err(|cause| Failure::invalid(format!("the message does not fit the {what}: {cause}")))
        };
        // A template that writes nothing, as an `if` may, leaves the event what it would have had without it.
        let optional = |what, template: &Option<Template>| {
            let text = template.as_ref().map(|template| render(what, template)).transpose();
            text.map(|text| text.filter(|text| !text.is_empty()))
        };
        event.event_type = match &self.event_type {
            TypeSource::Fixed(fixed) => fixed.clone(),
            TypeSource::Template(template) => render("type", template)?,
            TypeSource::Provider(provider) => provider.event_type(&request).map_err(Failure::decode)?,
        };
        event.id = match (optional("id", &self.id)?, self.provider) {
            (None, Some(provider)) => Some(provider.id(&request).map_err(Failure::decode)?),
            (own, _) => own.or(event.id.take()),
        };
        event.stream = optional("stream", &self.stream)?.or(event.stream.take());
        if let Some(provider) = self.provider {
            event = provider.add_attributes(event, &request);
        }
        event.data = Some(json);
        Ok(event)
    }
}
