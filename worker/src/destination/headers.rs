//! The headers that a destination adds to each message, which are fixed or made from each event.

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Failure, RecordedEvent,
    error::Mistake,
    http::signature,
    template::{Language, Template, has_tags, with_plain_secrets},
};

const OWN_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "idempotency-key"];

pub(super) struct ExtraHeaders {
    /// The content type, which replaces the body's own.
    pub(super) content_type: Option<String>,
    others: Vec<ExtraHeader>,
}

struct ExtraHeader {
    name: String,
    source: String,
    template: Option<Template>,
}

impl ExtraHeaders {
    /// `marked` are the secrets in the values. They stay text, even if they happen to look like a template's tags.
    pub(super) fn new(given: &[(String, String)], marked: &[SecretString]) -> Result<Self, Mistake> {
        let mistake = |cause| Mistake::new("headers", cause);
        let mut headers = Self { content_type: None, others: Vec::new() };
        for (name, source) in given {
            let secrets = marked
                .iter()
                .map(|secret| secret.expose_secret().trim())
                .filter(|secret| secret.contains('{'));
            let is_template =
                has_tags(&secrets.fold(source.clone(), |rest, secret| rest.replace(secret, "")));
            check_name(name).map_err(mistake)?;
            if !is_template && HeaderValue::from_bytes(source.as_bytes()).is_err() {
                return Err(mistake(format!("its headers have a control character in `{name}`")));
            }
            if name.eq_ignore_ascii_case("content-type") {
                if is_template {
                    return Err(mistake(
                        "its content type says how the body is escaped, so it cannot be a template"
                            .to_owned(),
                    ));
                }
                headers.content_type = Some(source.clone());
                continue;
            }
            let template = is_template
                .then(|| Template::new(&with_plain_secrets(source, marked), Language::Text))
                .transpose();
            let template = template
                .map_err(|cause| mistake(format!("its header `{name}` is not a valid template: {cause}")))?;
            headers.others.push(ExtraHeader { name: name.clone(), source: source.clone(), template });
        }
        Ok(headers)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.others.iter().any(|header| header.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn is_fixed(&self, name: &str) -> bool {
        self.others.iter().any(|header| header.name.eq_ignore_ascii_case(name) && header.template.is_none())
    }

    pub(super) fn has_templates(&self) -> bool {
        self.others.iter().any(|header| header.template.is_some())
    }

    /// Returns the texts that may be secrets: each fixed value, and a template's text outside its tags.
    pub(super) fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for ExtraHeader { source, template, .. } in &self.others {
            match template {
                None => secrets.push(source.clone()),
                Some(_) => {
                    let outside = source.split('}').filter_map(|piece| piece.split('{').next());
                    secrets.extend(outside.map(|text| text.trim().to_owned()));
                }
            }
        }
        secrets
    }

    /// Returns an event's headers. One whose template writes nothing is left out.
    pub(super) fn of(&self, event: &RecordedEvent) -> Result<Vec<(String, String)>, Failure> {
        let mut headers = Vec::new();
        for ExtraHeader { name, source, template } in &self.others {
            let Some(template) = template else {
                headers.push((name.clone(), source.clone()));
                continue;
            };
            let value = template.render_as(&format!("header `{name}`"), event)?.trim().to_owned();
            if HeaderValue::from_bytes(value.as_bytes()).is_err() {
                return Err(Failure::invalid(format!(
                    "the event gives the header `{name}` a control character"
                )));
            }
            headers.extend((!value.is_empty()).then(|| (name.clone(), value)));
        }
        Ok(headers)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    match HeaderName::try_from(name) {
        // The error does not quote the name, which may be a whole header line with a secret in it.
        Err(_) => Err("one of its headers has a name with a space, a colon or the like".to_owned()),
        Ok(known) if OWN_HEADERS.iter().chain(&signature::HEADERS).any(|own| known == *own) => {
            Err(format!("its headers have `{name}`, which Ensue sets"))
        }
        Ok(_) => Ok(()),
    }
}
