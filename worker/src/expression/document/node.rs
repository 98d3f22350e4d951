//! A JSON value that owns its parts.

use std::fmt::Write;

use chrono::{DateTime, Datelike, Utc};
use smol_str::{SmolStr, SmolStrBuilder};

use super::container::{FieldOrder, JsonContainer};
use crate::{
    expression::{
        errors::ValueFlaw,
        number::Decimal,
        operand::{Operand, TIME_BYTES, format_time},
        split::split,
    },
    json::quote,
    limits::MAX_NESTING,
};

/// A value in a document.
///
/// `Number` and `Time` only save writing and reading text for each event. Each must behave exactly like the `Scalar`
/// that it becomes when the document is stored and read again, or the size of a batch would change a model.
#[derive(Debug, Clone)]
pub(crate) enum JsonNode {
    /// The JSON text of a value that has no parts. A short one needs no allocation.
    Scalar(SmolStr),
    Number(Decimal),
    /// A time whose year has four digits, so that its text reads back as a time.
    Time(DateTime<Utc>),
    Container(Box<JsonContainer>),
}

impl JsonNode {
    /// Copies a value that will lie inside `depth` containers. The copy is compact, and has its fields in this order.
    pub(crate) fn new(value: &Operand<'_>, order: FieldOrder, depth: usize) -> Result<Self, ValueFlaw> {
        let child = |name: &str, value: &Operand<'_>| Ok((name.into(), Self::new(value, order, depth + 1)?));
        let children: Result<_, ValueFlaw> = match value {
            Operand::Null => return Ok(Self::Scalar("null".into())),
            Operand::Boolean(boolean) => {
                return Ok(Self::Scalar(if *boolean { "true" } else { "false" }.into()));
            }
            Operand::Number(number) => return Ok(Self::Number(*number)),
            Operand::Digits(digits) => return Ok(Self::Scalar((*digits).into())),
            Operand::Text(text) => return Ok(Self::text(text)),
            Operand::Time(time)
                if time.offset().local_minus_utc() == 0 && (0..=9999).contains(&time.year()) =>
            {
                return Ok(Self::Time(time.to_utc()));
            }
            Operand::Time(time) => return Ok(Self::text(&format_time(*time))),
            _ if depth >= MAX_NESTING => return Err(ValueFlaw::TooDeep),
            Operand::Json(json) => {
                split(json)?.iter().map(|(name, json)| child(name, &Operand::from_json(json)?)).collect()
            }
            Operand::Stored(container) => {
                container.children()?.iter().map(|(name, node)| child(name, &node.operand()?)).collect()
            }
            Operand::List(items) => items.iter().map(|item| child("", item)).collect(),
            Operand::Object(fields) => fields.iter().map(|(name, value)| child(name, value)).collect(),
        };
        Ok(Self::Container(Box::new(JsonContainer::new(value.is_list(), children?, order))))
    }

    /// Keeps valid JSON, with no white space around it, as it is spelled.
    pub(super) fn unparsed(json: &str, order: FieldOrder) -> Self {
        match json.as_bytes() {
            [b'{' | b'[', ..] => Self::Container(Box::new(JsonContainer::unparsed(json, order))),
            _ => Self::Scalar(json.into()),
        }
    }

    pub(super) fn empty_object(order: FieldOrder) -> Self {
        Self::Container(Box::new(JsonContainer::new(false, Vec::new(), order)))
    }

    pub(super) fn text(text: &str) -> Self {
        if needs_escapes(text) {
            return Self::Scalar(quote(text).into());
        }
        let mut json = SmolStrBuilder::new();
        ["\"", text, "\""].into_iter().for_each(|part| json.push_str(part));
        Self::Scalar(json.finish())
    }

    pub(crate) fn operand(&self) -> Result<Operand<'_>, ValueFlaw> {
        Ok(match self {
            Self::Scalar(json) => Operand::from_json(json)?,
            Self::Number(number) => Operand::Number(*number),
            // A stored time is a string, and `==` treats a string differently from a time.
            Self::Time(time) => Operand::Text(format_time(time.fixed_offset()).into()),
            Self::Container(container) => Operand::Stored(container),
        })
    }

    /// Returns the exact length of [`Self::to_json`], in constant time.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Scalar(json) => json.len(),
            Self::Number(number) => number.text_bytes(),
            Self::Time(time) => {
                let fraction = match time.timestamp_subsec_nanos() {
                    nanos if nanos % 1_000_000_000 == 0 => "",
                    nanos if nanos % 1_000_000 == 0 => ".123",
                    nanos if nanos % 1_000 == 0 => ".123456",
                    _ => ".123456789",
                };
                TIME_BYTES + fraction.len() + "\"\"".len()
            }
            Self::Container(container) => container.bytes(),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        let mut json = String::with_capacity(self.bytes());
        self.write(&mut json);
        json
    }

    pub(super) fn write(&self, json: &mut String) {
        match self {
            Self::Scalar(text) => json.push_str(text),
            // Writing to a string cannot fail.
            Self::Number(number) => _ = write!(json, "{number}"),
            Self::Time(time) => push_quoted(json, &format_time(time.fixed_offset())),
            Self::Container(container) => container.write(json),
        }
    }
}

pub(super) fn push_quoted(json: &mut String, text: &str) {
    if needs_escapes(text) {
        json.push_str(&quote(text));
    } else {
        json.push('"');
        json.push_str(text);
        json.push('"');
    }
}

pub(super) fn quoted_bytes(text: &str) -> usize {
    if needs_escapes(text) { quote(text).len() } else { text.len() + "\"\"".len() }
}

fn needs_escapes(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
}
