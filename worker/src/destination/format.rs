//! Turns an event into a body and headers, in the same way for every transport.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::header::{HeaderName, HeaderValue};

use super::delivery_id;
use crate::{
    Failure, Outgoing, RecordedEvent,
    error::Mistake,
    event::{STRUCTURED_TYPE, TRACE_CONTEXT},
    http::signature::{self, Keys},
    json::{self, Fields},
    template::{Language, Template},
};

const JSON: &str = "application/json";
const OWN_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "idempotency-key"];

pub(super) enum Body<T = String> {
    CloudEvent,
    Data,
    Template(T),
}

pub(super) struct Format {
    body: Body<Template>,
    /// The content type from the user's headers, which replaces the body's own.
    content_type: Option<String>,
    headers: Vec<(String, String)>,
    keys: Keys,
}

impl Format {
    pub(super) fn new(body: &Body, headers: &[(String, String)], keys: Keys) -> Result<Self, Mistake> {
        headers
            .iter()
            .try_for_each(|(name, value)| check_header(name, value))
            .map_err(|cause| Mistake::new("headers", cause))?;
        let (types, headers): (Vec<_>, _) =
            headers.iter().cloned().partition(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let content_type = types.into_iter().next_back().map(|(_, value)| value);
        let body = match body {
            Body::CloudEvent => Body::CloudEvent,
            Body::Data => Body::Data,
            Body::Template(source) => {
                let template = Template::new(source, Language::of(content_type.as_deref().unwrap_or(JSON)));
                Body::Template(template.map_err(|cause| {
                    Mistake::new("template", format!("its template is not valid: {cause}"))
                })?)
            }
        };
        Ok(Self { body, content_type, headers, keys })
    }

    pub(super) fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    pub(super) fn can_be_in_array(&self) -> bool {
        self.content_type.as_deref().is_none_or(|content_type| Language::of(content_type) == Language::Json)
    }

    pub(super) fn outgoing<'a>(
        &self,
        event: &'a RecordedEvent,
        key: Option<String>,
    ) -> Result<Outgoing<'a>, Failure> {
        let (body, own_type, attributes): (Vec<u8>, _, _) = match &self.body {
            Body::CloudEvent => {
                (event.to_cloudevent().into(), format!("{STRUCTURED_TYPE}; charset=utf-8"), Vec::new())
            }
            Body::Data => {
                let content_type = event.meta.attribute("datacontenttype").unwrap_or_else(|| JSON.to_owned());
                (bare_data(event, &content_type)?, content_type, attributes(event))
            }
            Body::Template(template) => (template.render(event)?.into(), JSON.to_owned(), attributes(event)),
        };
        let trace =
            TRACE_CONTEXT.iter().filter_map(|name| Some(((*name).to_owned(), event.meta.attribute(name)?)));
        let trace = trace.filter(|(_, value): &(_, String)| HeaderValue::from_str(value).is_ok());
        let delivery_id = delivery_id::of(&event.meta);
        let signature = self.keys.headers(&delivery_id, &body);
        let headers = self.headers.iter().cloned().chain(trace).chain(signature).collect();
        Ok(Outgoing {
            event,
            delivery_id,
            key,
            body,
            content_type: self.content_type.clone().unwrap_or(own_type),
            headers,
            attributes,
        })
    }
}

fn check_header(name: &str, value: &str) -> Result<(), String> {
    match HeaderName::try_from(name) {
        // The error does not quote the name, which may be a whole header line with a secret in it.
        Err(_) => Err("one of its headers has a name with a space, a colon or the like".to_owned()),
        Ok(known) if OWN_HEADERS.iter().chain(&signature::HEADERS).any(|own| known == *own) => {
            Err(format!("its headers have `{name}`, which Ensue sets"))
        }
        Ok(_) if HeaderValue::from_str(value).is_err() => {
            Err(format!("its headers have a control character in `{name}`"))
        }
        Ok(_) => Ok(()),
    }
}

fn bare_data(event: &RecordedEvent, content_type: &str) -> Result<Vec<u8>, Failure> {
    if let Some(encoded) = event.meta.attribute::<String>("data_base64") {
        return STANDARD
            .decode(encoded)
            .map_err(|error| Failure::invalid(format!("`data_base64` is not Base64: {error}")));
    }
    Ok(match (event.json(), Language::of(content_type)) {
        (data, Language::Json) => data.unwrap_or("null").into(),
        (data, _) => data.map(json::text).unwrap_or_default().into(),
    })
}

fn attributes(event: &RecordedEvent) -> Vec<(String, String)> {
    let structured = event.to_cloudevent();
    let fields = Fields::parse(&structured).unwrap_or_default();
    let attributes =
        fields.iter().filter(|(name, _)| !matches!(*name, "data" | "data_base64" | "datacontenttype"));
    attributes.map(|(name, value)| (name.to_owned(), json::text(value))).collect()
}
