//! From a message to its events: a CloudEvent in any of its three modes, or plain JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::value::RawValue;

use crate::{
    NewEvent,
    event::{BATCH_TYPE, STRUCTURED_TYPE, cloudevent, media_type},
    json::{Fields, quote},
    key::KeyFn,
    names::excerpt,
    transport::Incoming,
};

pub(super) struct Plain {
    pub(super) event_type: String,
    pub(super) stream: Option<KeyFn>,
}

pub(super) enum Parsed {
    CloudEvents(Vec<NewEvent>),
    Plain(Box<NewEvent>),
}

pub(super) fn read(message: &Incoming, source: &str, plain: Option<&Plain>) -> Result<Parsed, String> {
    if let Some(name) = message.header(Incoming::NOT_TEXT) {
        return Err(format!("the header `{}` is not plain UTF-8 text", excerpt(name, 60)));
    }
    if let Some(limit) = message.header(Incoming::TOO_LARGE) {
        return Err(format!("its headers were too large for {limit}, so the largest were left out"));
    }
    let traced = |event: NewEvent| event.traced(|name| message.header(name).map(str::to_owned));
    let media_type = media_type(message.header("content-type").unwrap_or_default());
    if message.header(Incoming::TOMBSTONE).is_some() && !message.is_binary() {
        return Ok(Parsed::Plain(Box::new(traced(tombstone(message, source)?))));
    }
    let events = match (&*media_type, plain) {
        (STRUCTURED_TYPE, _) => vec![whole(text(message)?)?],
        (BATCH_TYPE, _) => cloudevent::read_batch(text(message)?, whole)?,
        (other, _) if other.starts_with("application/cloudevents") => {
            return Err(format!("only the JSON format of CloudEvents is read, not {}", excerpt(other, 60)));
        }
        _ if message.is_binary() => vec![binary(message, &media_type)?],
        (_, Some(plain)) => {
            return Ok(Parsed::Plain(Box::new(traced(with_headers(
                NewEvent::new(&plain.event_type).json(text(message)?),
                message,
            )?))));
        }
        // Many senders call a CloudEvent plain JSON, or give it no type at all.
        (_, None) if text(message)?.starts_with('[') => cloudevent::read_batch(text(message)?, whole)?,
        (_, None) => vec![whole(text(message)?)?],
    };
    // The records of one key are in order, and only a stream keeps their events so.
    let keyed = |mut event: NewEvent| {
        event.stream = event.stream.take().or_else(|| message.header(Incoming::KEY).map(str::to_owned));
        event
    };
    Ok(Parsed::CloudEvents(events.into_iter().map(traced).map(keyed).collect()))
}

fn text(message: &Incoming) -> Result<&str, String> {
    let text = str::from_utf8(&message.body).map_err(|_| "the body is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').trim())
}

/// Unlike an import, it fills nothing in: without its id, a repeat could not be told.
fn whole(json: &str) -> Result<NewEvent, String> {
    let lacks = |name: &&str| {
        Fields::parse(json).is_ok_and(|fields| fields.get(name).is_none_or(|json| json == "null"))
    };
    match ["specversion", "id", "source"].into_iter().find(lacks) {
        Some(name) => Err(format!("not a CloudEvent: `{name}` is missing")),
        None => cloudevent::read(json),
    }
}

fn binary(message: &Incoming, media_type: &str) -> Result<NewEvent, String> {
    let is_json = media_type.is_empty() || media_type.ends_with("json");
    let data = match str::from_utf8(&message.body) {
        Ok("") => None,
        Ok(_) if is_json && let Ok(json) = serde_json::from_str::<&RawValue>(text(message)?) => {
            Some(("data", json.get().to_owned()))
        }
        Ok(_) if media_type.ends_with("json") => {
            return Err("the body is not JSON, though its type says so".to_owned());
        }
        // Text in UTF-16 may be valid UTF-8 too, and its NUL bytes give it away.
        Ok(text)
            if (media_type.starts_with("text/") || media_type.ends_with("xml")) && !text.contains('\0') =>
        {
            Some(("data", quote(text)))
        }
        _ => Some(("data_base64", quote(&STANDARD.encode(&message.body)))),
    };
    let attributes = message.headers.iter().filter_map(|(name, value)| match &**name {
        "content-type" => Some(("datacontenttype", quote(value))),
        "ce-datacontenttype" | "ce-data" => None,
        _ => Some((name.strip_prefix("ce-")?, quote(value))),
    });
    let fields: Vec<_> = attributes.chain(data).collect();
    whole(&cloudevent::object(fields.iter().map(|(name, json)| (*name, &**json))))
}

/// A key that is a JSON object is also the data, so that the source's `stream` fields and observers' keys find it.
fn tombstone(message: &Incoming, source: &str) -> Result<NewEvent, String> {
    let key = message.header(Incoming::KEY).ok_or("the record has neither a value nor a key")?;
    let event = NewEvent::new(format!("{source}.deleted"));
    let event = with_headers(if Fields::parse(key).is_ok() { event.json(key) } else { event }, message)?;
    // Its headers may be copied from the record that it deletes, and with that one's id it would count as a repeat.
    Ok(event.id(message.header(Incoming::TOMBSTONE).unwrap_or_default()))
}

fn with_headers(mut event: NewEvent, message: &Incoming) -> Result<NewEvent, String> {
    let header = |name| message.header(name).map(str::to_owned);
    event.id = header("webhook-id").or(header("idempotency-key"));
    event.stream = header(Incoming::KEY);
    (event.correlation_id, event.causation_id) = (header("x-correlation-id"), header("x-causation-id"));
    event.check().map(|()| event)
}
