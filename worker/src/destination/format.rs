//! Turns an event into a body and headers, in the same way for every transport.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use super::{delivery_id, headers::ExtraHeaders, method::MethodSetting};
use crate::{
    Failure, Outgoing, RecordedEvent,
    error::Mistake,
    event::{STRUCTURED_TYPE, TRACE_CONTEXT},
    http::signature::Keys,
    json::{self, Fields},
    template::{Language, Template, with_plain_secrets},
};

const JSON: &str = "application/json";

pub(super) enum Body<T = String> {
    CloudEvent,
    Data,
    Template(T),
}

pub(super) struct Format {
    body: Body<Template>,
    pub(super) method: MethodSetting,
    pub(super) headers: ExtraHeaders,
    keys: Keys,
}

impl Format {
    pub(super) fn new(
        body: &Body,
        marked: &[SecretString],
        method: MethodSetting,
        headers: ExtraHeaders,
        keys: Keys,
    ) -> Result<Self, Mistake> {
        let body = match body {
            Body::CloudEvent => Body::CloudEvent,
            Body::Data => Body::Data,
            Body::Template(source) => {
                // A variable that holds the whole template is meant as one.
                let is_whole = marked.iter().any(|secret| secret.expose_secret() == source);
                let template = Template::new(
                    &with_plain_secrets(source, if is_whole { &[] } else { marked }),
                    Language::of(headers.content_type.as_deref().unwrap_or(JSON)),
                );
                Body::Template(template.map_err(|cause| {
                    Mistake::new("template", format!("its template is not valid: {cause}"))
                })?)
            }
        };
        Ok(Self { body, method, headers, keys })
    }

    pub(super) fn can_be_in_array(&self) -> bool {
        self.headers
            .content_type
            .as_deref()
            .is_none_or(|content_type| Language::of(content_type) == Language::Json)
    }

    pub(super) fn outgoing<'a>(
        &self,
        event: &'a RecordedEvent,
        key: Option<String>,
    ) -> Result<Outgoing<'a>, Failure> {
        let (method, has_body) = self.method.of(event)?;
        let (body, own_type, attributes): (Vec<u8>, _, _) = match &self.body {
            _ if !has_body => (Vec::new(), String::new(), attributes(event)),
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
        let mut headers = self.headers.of(event)?;
        headers.extend(trace.chain(signature));
        Ok(Outgoing {
            event,
            delivery_id,
            key,
            body,
            content_type: self.headers.content_type.clone().unwrap_or(own_type),
            headers,
            attributes,
            method,
            has_body,
        })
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
