//! JSON as a tree that keeps the order of fields, and each number as it was written.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

/// Values below this depth are left as text. An event's data is never so deep, but a model can be.
const MOST_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum JsonTree<'a> {
    Object(Vec<(Cow<'a, str>, Self)>),
    Array(Vec<Self>),
    /// A string with its quotes, a number, a boolean or null.
    Scalar(&'a str),
}

impl<'a> JsonTree<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::of(serde_json::from_str(text).ok()?, 0)
    }

    /// Returns JSON's word for this kind of value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Object(_) => "object",
            Self::Array(_) => "array",
            Self::Scalar("null") => "null",
            Self::Scalar("true" | "false") => "boolean",
            Self::Scalar(text) if text.starts_with(['"', '[', '{']) => "string",
            Self::Scalar(_) => "number",
        }
    }

    fn of(raw: &'a RawValue, depth: usize) -> Option<Self> {
        let (text, inner) = (raw.get(), |raw| Self::of(raw, depth + 1));
        Some(match text.chars().next().filter(|_| depth <= MOST_DEPTH) {
            Some('{') => {
                let Fields(fields) = serde_json::from_str(text).ok()?;
                let fields = fields.into_iter().map(|(Name(name), raw)| Some((name, inner(raw)?)));
                Self::Object(fields.collect::<Option<_>>()?)
            }
            Some('[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::Array(items.into_iter().map(inner).collect::<Option<_>>()?)
            }
            _ => Self::Scalar(text),
        })
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let (brackets, items): (_, Vec<_>) = match self {
            Self::Scalar(text) => return f.write_str(text),
            Self::Object(fields) => {
                (["{", "}"], fields.iter().map(|(name, value)| (Some(name), value)).collect())
            }
            Self::Array(items) => (["[", "]"], items.iter().map(|item| (None, item)).collect()),
        };
        f.write_str(brackets[0])?;
        for (index, (name, value)) in items.iter().enumerate() {
            write!(f, "{}\n{:2$}", if index > 0 { "," } else { "" }, "", indent + 2)?;
            if let Some(name) = name {
                write!(f, "{}: ", serde_json::json!(name))?;
            }
            value.write(f, indent + 2)?;
        }
        if !items.is_empty() {
            write!(f, "\n{:indent$}", "")?;
        }
        f.write_str(brackets[1])
    }
}

/// Writes the value with one field or item on each line.
impl fmt::Display for JsonTree<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

/// An object's fields in order, each with its value still as JSON text.
#[derive(Default)]
pub struct Fields<'a>(Vec<(Name<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Fields<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, value)| (&*name.0, value.get()))
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(other, _)| other.0 == name).map(|(_, value)| value.get())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;

        impl<'de> de::Visitor<'de> for InOrder {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("one object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Fields)
            }
        }

        deserializer.deserialize_map(InOrder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_keeps_numbers_and_the_order_of_fields() {
        let json = JsonTree::parse(r#" {"z":12345678901234567890.10,"a":[1e999,{}],"a":"\u00e9"}"#).unwrap();
        let expected = "{\n  \"z\": 12345678901234567890.10,\n  \"a\": [\n    1e999,\n    {}\n  ],\n  \"a\": \"\\u00e9\"\n}";
        assert_eq!(json.to_string(), expected);
        assert_eq!(JsonTree::parse(r#"{"a":"#), None);
    }
}
