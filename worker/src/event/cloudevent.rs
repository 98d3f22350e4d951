//! The CloudEvents JSON format. Data and attributes pass through as text, so nothing is rounded or reordered.

use std::collections::HashSet;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{NewEvent, RecordedEvent};
use crate::{
    json::{Fields, quote},
    limits::MAX_JSON_BATCH,
    names::excerpt,
};

/// The attributes that have fields of their own in an event, and so cannot be given as further attributes.
const CORE_ATTRIBUTES: [&str; 9] =
    ["specversion", "id", "source", "type", "subject", "time", "correlationid", "causationid", "data"];

/// Reads one CloudEvent. Only its `type` is required, but whatever else it gives must be valid.
pub(crate) fn read(json: &str) -> Result<NewEvent, String> {
    let fields = Fields::parse(json).map_err(|error| syntax_error(&error))?;
    let mut event = NewEvent::default();
    let mut event_type = None;
    let mut seen = HashSet::with_capacity(CORE_ATTRIBUTES.len());

    for (name, json) in fields.iter() {
        if !seen.insert(name) {
            return Err(format!("`{}` is given twice", excerpt(name, 40)));
        }
        match name {
            "data" => event.data = Some(json.to_owned()),
            _ if json == "null" => {}
            "specversion" if string(name, json)? == "1.0" => {}
            "specversion" => return Err(format!("`specversion` must be \"1.0\", not {}", excerpt(json, 40))),
            "type" => event_type = Some(string(name, json)?),
            "id" => event.id = Some(string(name, json)?),
            "source" => event.source = Some(string(name, json)?),
            "subject" => event.stream = Some(string(name, json)?),
            "correlationid" => event.correlation_id = Some(string(name, json)?),
            "causationid" => event.causation_id = Some(string(name, json)?),
            "time" => read_time(json, &mut event)?,
            "data_base64" if fields.get("data").is_some() => {
                return Err("`data` and `data_base64` cannot both be given".to_owned());
            }
            "data_base64" => {
                string(name, json)?;
                event.attributes.push((name.to_owned(), json.to_owned()));
            }
            _ => {
                check_attribute(name, json)?;
                event.attributes.push((name.to_owned(), json.to_owned()));
                // The limit is checked after each attribute, since a large body can have a million of them.
                event.check_attributes()?;
            }
        }
    }
    event.event_type = event_type.ok_or("`type` is missing")?;
    event.check()?;
    Ok(event)
}

/// Reads each event of an array with `read`.
pub(crate) fn read_batch(
    json: &str,
    read: impl Fn(&str) -> Result<NewEvent, String>,
) -> Result<Vec<NewEvent>, String> {
    let syntax =
        |error: serde_json::Error| format!("not a JSON array ({})", excerpt(&error.to_string(), 200));
    // The items are counted before they are read, since counting them takes no memory.
    let count = serde_json::from_str::<Vec<IgnoredAny>>(json).map_err(syntax)?.len();
    if count > MAX_JSON_BATCH {
        return Err(format!("the batch has {count} events, and may have {MAX_JSON_BATCH}; split it"));
    }
    let items: Vec<&RawValue> = serde_json::from_str(json).map_err(syntax)?;
    let numbered =
        |(item, number): (&RawValue, _)| read(item.get()).map_err(|cause| format!("event {number}: {cause}"));
    items.into_iter().zip(1..).map(numbered).collect()
}

pub(crate) fn write(event: &RecordedEvent) -> String {
    let meta = &event.meta;
    let attributes = meta.attributes.as_deref().and_then(|json| Fields::parse(json).ok()).unwrap_or_default();
    let time = attributes.get("time").is_none().then(|| format_time(meta.time));
    let texts = [
        ("specversion", Some("1.0")),
        ("id", Some(meta.id())),
        ("source", Some(meta.source())),
        ("type", Some(meta.event_type())),
        ("subject", meta.stream()),
        ("time", time.as_deref()),
        ("correlationid", Some(meta.correlation_id())),
        ("causationid", meta.causation_id()),
    ];
    let mut object = String::with_capacity(event.weight());
    for (name, text) in texts.into_iter().filter_map(|(name, text)| Some((name, text?))) {
        push_name(&mut object, name);
        push_quoted(&mut object, text);
    }
    for (name, json) in attributes.iter() {
        push_name(&mut object, name);
        object.push_str(json);
    }
    if let Some(json) = event.json() {
        push_name(&mut object, "data");
        // In JSON a line break can only be white space, so this changes no value.
        match json.contains('\n') || json.contains('\r') {
            true => object.push_str(&json.replace(['\n', '\r'], " ")),
            false => object.push_str(json),
        }
    }
    object + "}"
}

/// Joins names and their JSON values into an object.
pub(crate) fn object<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut object = String::new();
    for (name, json) in fields {
        push_name(&mut object, name);
        object.push_str(json);
    }
    if object.is_empty() { "{}".to_owned() } else { object + "}" }
}

fn push_name(object: &mut String, name: &str) {
    object.push(if object.is_empty() { '{' } else { ',' });
    push_quoted(object, name);
    object.push(':');
}

fn push_quoted(json: &mut String, text: &str) {
    match text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        true => json.push_str(&quote(text)),
        false => json.extend(["\"", text, "\""]),
    }
}

pub(crate) fn check_attribute(name: &str, json: &str) -> Result<(), String> {
    let shown = excerpt(name, 40);
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
        return Err(format!(
            "`{shown}` is not an attribute: their names have only a-z and 0-9, as in `correlationid`, \
             and your own fields go inside `data`"
        ));
    }
    if CORE_ATTRIBUTES.contains(&name) {
        return Err(format!("`{name}` has a setter of its own"));
    }
    match name {
        "datacontenttype" if !string(name, json)?.contains('/') => {
            Err("`datacontenttype` must be a media type, such as application/json".to_owned())
        }
        "dataschema" if string(name, json)?.is_empty() => Err("`dataschema` is empty".to_owned()),
        _ if json.starts_with('"') || json == "true" || json == "false" || json.parse::<i32>().is_ok() => {
            Ok(())
        }
        _ => Err(format!(
            "attribute `{shown}` must be a string, a boolean or a 32-bit integer; other values go inside `data`"
        )),
    }
}

fn read_time(json: &str, event: &mut NewEvent) -> Result<(), String> {
    let text = string("time", json)?;
    let given = DateTime::parse_from_rfc3339(&text).map_err(|_| {
        format!(
            "`time` must be like 2026-01-31T09:30:00Z, with seconds and a zone, not {}",
            excerpt(json, 60)
        )
    })?;
    let stored = DateTime::from_timestamp_micros(given.timestamp_micros()).ok_or("`time` is out of range")?;
    // The `time` column holds microseconds in UTC. A time with an offset or with finer digits is also kept as an
    // attribute.
    if given.offset().local_minus_utc() != 0 || given != stored {
        let spelled = given.to_rfc3339_opts(SecondsFormat::AutoSi, true);
        event.attributes.push(("time".to_owned(), quote(&spelled)));
    }
    event.time = Some(stored);
    Ok(())
}

fn format_time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn string(name: &str, json: &str) -> Result<String, String> {
    serde_json::from_str(json).map_err(|_| format!("`{name}` must be a string, not {}", excerpt(json, 40)))
}

/// Words a syntax error without serde's line number, which would contradict the line that the caller reports.
fn syntax_error(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    format!("not a JSON object ({}, at column {})", excerpt(cause, 200), error.column())
}
