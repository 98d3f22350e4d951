//! Converts an event to a template's values, and values back to JSON, with no number rounded and no field reordered.

use std::{collections::HashMap, fmt, sync::Arc};

use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde_json::value::RawValue;

use crate::{
    RecordedEvent,
    json::{Fields, quote},
};

/// The name of the template variable that holds the [`Spellings`]. No attribute of an event can have this name.
const SPELLINGS: &str = "_spellings";

/// Returns a template's variables: the attributes of the event's CloudEvent, with `stream` as another name for
/// `subject`.
pub(super) fn of(event: &RecordedEvent) -> Value {
    let (json, spellings) = (event.to_cloudevent(), Arc::new(Spellings::default()));
    let attributes = Fields::parse(&json).unwrap_or_default();
    let attributes = attributes.iter().chain(attributes.get("subject").map(|stream| ("stream", stream)));
    let mut values: Vec<_> = attributes.map(|(name, json)| (name, from_json(json, &spellings))).collect();
    values.push((SPELLINGS, Value::from_dyn_object(spellings)));
    Value::from_pairs(values)
}

/// Returns the variables of a message that is not an event yet. A null counts as missing there. A filter or `~` would
/// otherwise turn it into the text `none`, and give many messages that one id.
pub(super) fn of_message(json: &str, headers: &HeaderMap) -> Value {
    let spellings = Arc::new(Spellings { null_is_missing: true, ..Spellings::default() });
    Value::from_pairs([
        ("data", from_json(json, &spellings)),
        ("headers", Value::from_object(RequestHeaders(headers.clone()))),
        (SPELLINGS, Value::from_dyn_object(spellings)),
    ])
}

pub(super) fn to_json(state: &State<'_, '_>, value: &Value) -> Result<String, Error> {
    if let Some(Json { text, .. }) = value.downcast_object_ref() {
        return Ok(text.clone());
    }
    let join = |parts: Result<Vec<String>, Error>| parts.map(|parts| parts.join(","));
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(Error::from(ErrorKind::UndefinedError)),
        ValueKind::None => "null".to_owned(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number if value.is_integer() => value.to_string(),
        ValueKind::Number => {
            let (number, spellings) = (f64::try_from(value.clone())?, state.lookup(SPELLINGS));
            let spellings = spellings.as_ref().and_then(Value::downcast_object_ref::<Spellings>);
            let known =
                spellings.and_then(|spellings| spellings.doubles.lock().get(&number.to_bits()).cloned());
            known.unwrap_or_else(|| value.to_string())
        }
        ValueKind::Seq | ValueKind::Iterable => {
            format!("[{}]", join(value.try_iter()?.map(|item| to_json(state, &item)).collect())?)
        }
        ValueKind::Map => {
            let field = |name: Value| {
                Ok(format!("{}:{}", quote(&name.to_string()), to_json(state, &value.get_item(&name)?)?))
            };
            format!("{{{}}}", join(value.try_iter()?.map(field).collect())?)
        }
        _ => quote(&value.to_string()),
    })
}

fn from_json(json: &str, spellings: &Arc<Spellings>) -> Value {
    let as_text = || Value::from_object(Json { text: json.to_owned(), spellings: spellings.clone() });
    match json.as_bytes() {
        [b'{' | b'[', ..] => as_text(),
        [b'"', ..] => serde_json::from_str::<String>(json).map_or_else(|_| as_text(), Value::from),
        b"null" if spellings.null_is_missing => Value::UNDEFINED,
        b"null" => Value::from(()),
        b"true" | b"false" => Value::from(json == "true"),
        _ => match (json.parse::<i128>(), json.parse::<f64>()) {
            (Ok(whole), _) => i64::try_from(whole).map_or(Value::from(whole), Value::from),
            (_, Ok(number))
                if spellings.doubles.lock().entry(number.to_bits()).or_insert(json.to_owned()) == json =>
            {
                Value::from(number)
            }
            // Another spelling in the event already stands for the same double. So this number stays text, which the
            // template can print but cannot compute with.
            _ => as_text(),
        },
    }
}

/// How the values of one rendering are written in JSON.
#[derive(Debug, Default)]
struct Spellings {
    /// The event's own text for each double that the template has read, by the double's bits. With it, `12.50` is printed
    /// as `12.50` and not as `12.5`.
    doubles: Mutex<HashMap<u64, String>>,
    null_is_missing: bool,
}

impl Object for Spellings {}

/// A request's headers, which a template finds in any case, and with `_` in place of `-`. They cannot be listed, so that
/// no template stores a sender's credentials by accident.
#[derive(Debug)]
struct RequestHeaders(HeaderMap);

impl Object for RequestHeaders {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        let name = name.as_str()?;
        let value = self.0.get(name).or_else(|| self.0.get(name.replace('_', "-")))?;
        str::from_utf8(value.as_bytes()).ok().map(Value::from)
    }
}

/// A value that stays JSON text, and is parsed only as far as the template reads into it.
#[derive(Debug)]
struct Json {
    text: String,
    spellings: Arc<Spellings>,
}

impl Json {
    fn items(&self) -> Vec<&RawValue> {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

impl Object for Json {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.text.as_bytes() {
            [b'{', ..] => ObjectRepr::Map,
            [b'[', ..] => ObjectRepr::Seq,
            _ => ObjectRepr::Plain,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let json = match key.as_str() {
            Some(name) => Fields::parse(&self.text).ok()?.get(name)?,
            None => self.items().get(key.as_usize()?)?.get(),
        };
        Some(from_json(json, &self.spellings))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match (self.repr(), Fields::parse(&self.text)) {
            (ObjectRepr::Seq, _) => Enumerator::Values(
                self.items().iter().map(|item| from_json(item.get(), &self.spellings)).collect(),
            ),
            (_, Ok(fields)) => Enumerator::Values(fields.iter().map(|(name, _)| name.into()).collect()),
            _ => Enumerator::NonEnumerable,
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
