//! Reads a message's events. A message has CloudEvents in any of their three modes, plain JSON or a form.

use base64::{Engine, engine::general_purpose::STANDARD};

use serde_json::value::RawValue;

use super::{form, plain::PlainJson};
use crate::{
    NewEvent,
    event::{BATCH_TYPE, STRUCTURED_TYPE, cloudevent, media_type},
    json::{Fields, quote},
    names::excerpt,
    transport::Incoming,
};

pub(super) enum Parsed {
    CloudEvents(Vec<NewEvent>),
    Plain(Box<NewEvent>),
}

/// Returns the message's events, or the reason why it cannot be read. `source` is the inbound source's name.
pub(super) fn read(message: &Incoming, source: &str, plain: Option<&PlainJson>) -> Result<Parsed, String> {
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
        (_, Some(PlainJson { excludes_cloudevents: true, .. })) => {
            return Ok(Parsed::Plain(Box::new(traced(plain_event(message, &media_type)?))));
        }
        (STRUCTURED_TYPE, _) => vec![read_complete(text(message)?)?],
        (BATCH_TYPE, _) => cloudevent::read_batch(text(message)?, read_complete)?,
        (other, _) if other.starts_with("application/cloudevents") => {
            return Err(format!("only the JSON format of CloudEvents is read, not {}", excerpt(other, 60)));
        }
        _ if message.is_binary() => vec![binary(message, &media_type)?],
        (_, Some(_)) => return Ok(Parsed::Plain(Box::new(traced(plain_event(message, &media_type)?)))),
        // Many senders give a CloudEvent the content type of plain JSON, or no content type at all.
        (_, None) if text(message)?.starts_with('[') => {
            cloudevent::read_batch(text(message)?, read_complete)?
        }
        (_, None) => vec![read_complete(text(message)?)?],
    };
    // Kafka keeps the records of one key in order, and their events stay in order only if they share a stream. So an
    // event with no subject takes the key as its stream.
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

/// Makes an event whose data is the body. Its type is a placeholder, until [`PlainJson::describe`] gives it one.
fn plain_event(message: &Incoming, media_type: &str) -> Result<NewEvent, String> {
    let body = text(message)?;
    // `curl -d` labels any body as a form. A real form would have these three characters percent-encoded.
    let is_form = media_type == form::MEDIA_TYPE && body.contains('=') && !body.starts_with(['{', '[', '"']);
    let json = if is_form { form::to_json(body)? } else { body.to_owned() };
    with_headers(NewEvent::new("plain").json(json), message).map_err(|cause| match media_type {
        "multipart/form-data" => format!("a multipart form is not read; send JSON or {}", form::MEDIA_TYPE),
        _ => cause,
    })
}

/// Reads a CloudEvent that must have all the required attributes. An import fills in those that are missing, but a
/// source must not, because it recognises a repeat by the sender's id.
fn read_complete(json: &str) -> Result<NewEvent, String> {
    let lacks = |name: &&str| {
        Fields::parse(json).is_ok_and(|fields| fields.get(name).is_none_or(|json| json == "null"))
    };
    match ["specversion", "id", "source"].into_iter().find(lacks) {
        Some(name) => Err(format!("not a CloudEvent: `{name}` is missing")),
        None => cloudevent::read(json),
    }
}

/// Reads a CloudEvent in binary mode, where the headers are its attributes and the body is its data.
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
        // Text in UTF-16 may be valid UTF-8 too, but it then has NUL bytes.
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
    read_complete(&cloudevent::object(fields.iter().map(|(name, json)| (*name, &**json))))
}

/// Makes the `<source>.deleted` event for a Kafka record with no value. A key that is a JSON object also becomes the
/// event's data, so that the source's `stream` fields and observers' keys can read it.
fn tombstone(message: &Incoming, source: &str) -> Result<NewEvent, String> {
    let key = message.header(Incoming::KEY).ok_or("the record has neither a value nor a key")?;
    let event = NewEvent::new(format!("{source}.deleted"));
    let event = with_headers(if Fields::parse(key).is_ok() { event.json(key) } else { event }, message)?;
    // A tombstone's headers may be copied from the record that it deletes. With that record's id it would count as a
    // repeat, so its id is always made from its place in the topic.
    Ok(event.id(message.header(Incoming::TOMBSTONE).unwrap_or_default()))
}

/// Gives an event that is not a CloudEvent its id, stream, correlation id and causation id from the message's headers.
fn with_headers(mut event: NewEvent, message: &Incoming) -> Result<NewEvent, String> {
    let header = |name| message.header(name).map(str::to_owned);
    event.id = header("webhook-id").or(header("idempotency-key"));
    event.stream = header(Incoming::KEY);
    (event.correlation_id, event.causation_id) = (header("x-correlation-id"), header("x-causation-id"));
    event.check().map(|()| event)
}
