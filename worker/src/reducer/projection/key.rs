//! A projection's key, whose parts are fields of the event's data or expressions.

use std::borrow::Cow;

use crate::{
    Failure, RecordedEvent, changes,
    error::Mistake,
    expression::{EventValues, Expression, Variables},
    key::{self, Key},
    names::check_text,
};

/// The parts of a key. With no parts, the key is the stream.
#[derive(Clone)]
pub(super) struct KeyParts {
    parts: Vec<KeyPart>,
    /// Each part in its standard spelling.
    pub(super) spelled: Vec<String>,
}

#[derive(Clone)]
enum KeyPart {
    Field(String),
    Computed(Expression),
}

impl KeyParts {
    pub(super) fn compile(sources: &[String]) -> Result<Self, Mistake> {
        let numbered = sources.iter().zip(1..);
        let parts = numbered
            .map(|(source, number): (_, u32)| KeyPart::compile(source).map_err(|mistake| mistake.at(number)));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let spelled = parts.iter().map(|part| match part {
            KeyPart::Field(path) => path.clone(),
            KeyPart::Computed(expression) => format!("{{{{ {expression} }}}}"),
        });
        Ok(Self { spelled: spelled.collect(), parts })
    }

    pub(super) fn find(
        &self,
        event: &RecordedEvent,
        values: &EventValues<'_>,
        skips_missing: bool,
    ) -> Result<Option<Key>, Failure> {
        match &self.parts[..] {
            [] => Ok(key::of_stream(event)),
            [part] => key::from_json_parts(&[part.json(values, skips_missing)?]),
            parts => {
                let parts = parts.iter().map(|part| part.json(values, skips_missing));
                key::from_json_parts(&parts.collect::<Result<Vec<_>, _>>()?)
            }
        }
    }
}

impl KeyPart {
    fn compile(source: &str) -> Result<Self, Mistake> {
        if let Some((before, rest)) = source.split_once("{{") {
            let inside = rest.trim_end().strip_suffix("}}").filter(|inside| {
                before.trim().is_empty() && !(inside.contains("}}") && inside.contains("{{"))
            });
            let inside = inside.ok_or_else(|| {
                Mistake::new(
                    "key",
                    "a computed part is one expression in `{{ }}`; make two parts, or join text with `~`",
                )
            })?;
            return Expression::parse(inside, Variables::Event).map(Self::Computed).map_err(|mut error| {
                error.offset += before.chars().count() + "{{".len();
                changes::syntax_mistake("key", &error)
            });
        }
        check_text("a part of the key", source).map_err(|cause| Mistake::new("key", cause))?;
        if source.contains(['|', '(', '~', '[']) {
            let cause =
                format!("this is not the name of a field; write a computed part as \"{{{{ {source} }}}}\"");
            return Err(Mistake::new("key", cause));
        }
        Ok(Self::Field(source.to_owned()))
    }

    fn json<'a>(&self, values: &EventValues<'a>, skips_missing: bool) -> Result<Cow<'a, str>, Failure> {
        let json = match self {
            Self::Field(path) => match key::field_or_null(path, |name| values.data_field(name)) {
                Some(json) => return key::check_part(path, json).map(Cow::Borrowed),
                None if skips_missing => "null".into(),
                None => return Err(missing_field(path)),
            },
            Self::Computed(expression) => match expression.json(values) {
                Err(error) if error.is_missing && skips_missing => "null".into(),
                json => json.map_err(|error| Failure::permanent(format!("the key fails: {error}")))?,
            },
        };
        match json.starts_with(['{', '[']) {
            true => Err(Failure::permanent("a computed part of the key must be a string or a number")),
            false => Ok(json.into()),
        }
    }
}

/// Says that an event lacks a field of its key. A field whose name looks like an expression gets a hint at the braces.
fn missing_field(path: &str) -> Failure {
    let first = path.split('.').next().unwrap_or_default();
    let remedy = match ["data", "stream", "subject", "type", "time", "source"].contains(&first) {
        true => format!("a key names fields inside the data, so did you mean \"{{{{ {path} }}}}\"?"),
        false => "fix the key, add an upcast, or set `skip_missing_key`".to_owned(),
    };
    Failure::permanent(format!("the data has no `{path}`; {remedy}"))
}
