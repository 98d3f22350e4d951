//! Converts the headers and keys of Kafka records, for sending and for receiving.

use rdkafka::{
    Message,
    message::{BorrowedMessage, Header, Headers, OwnedHeaders},
};
use sha2::{Digest, Sha256};

use super::ATTRIBUTE_PREFIX;
use crate::{
    Failure,
    http::signature::{self, Keys},
    names::check_text,
    transport::{Incoming, Outgoing},
};

pub(super) fn headers(message: &Outgoing<'_>) -> OwnedHeaders {
    let attributes =
        message.attributes.iter().map(|(name, value)| (format!("{ATTRIBUTE_PREFIX}{name}"), &**value));
    let own = message.headers.iter().map(|(name, value)| (name.clone(), &**value));
    collect(own.chain(attributes).chain([("content-type".to_owned(), &*message.content_type)]))
}

/// Returns the headers of the tombstone that follows a delete event. They describe the same CloudEvent as that event,
/// without its data. So an inbound source drops the tombstone as a repeat, unless compaction has removed the delete.
pub(super) fn tombstone_headers(delete: &Outgoing<'_>, keys: &Keys) -> OwnedHeaders {
    let meta = &delete.event.meta;
    let attributes = [
        ("specversion", Some("1.0")),
        ("id", Some(meta.id())),
        ("source", Some(meta.source())),
        ("type", Some(meta.event_type())),
        ("subject", meta.stream()),
    ];
    let attributes = attributes
        .into_iter()
        .filter_map(|(name, value)| Some((format!("{ATTRIBUTE_PREFIX}{name}"), value?)));
    let signed_id = delete.headers.iter().find(|(name, _)| name == signature::HEADERS[0]);
    let signature = signed_id.map(|(_, id)| keys.headers(id, &[])).unwrap_or_default();
    collect(attributes.chain(signature.iter().map(|(name, value)| (name.clone(), &**value))))
}

fn collect<'a>(headers: impl Iterator<Item = (String, &'a str)>) -> OwnedHeaders {
    headers
        .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key: &key, value: Some(value) }))
}

/// Returns the record as a message, or `None` for a tombstone that the source skips.
pub(super) fn incoming(record: &BorrowedMessage<'_>, takes_tombstones: bool) -> Option<Incoming> {
    // The client panics on a header whose name is not UTF-8. Such a header means nothing to Ensue, so it is skipped.
    let headers = record.headers().into_iter().flat_map(|all| {
        (0..all.count()).filter_map(|index| Failure::catch(|| Ok(all.try_get(index))).ok().flatten())
    });
    let headers = headers.filter_map(|header| {
        let attribute = header.key.strip_prefix(ATTRIBUTE_PREFIX);
        Some((attribute.map_or(header.key.to_owned(), |name| format!("ce-{name}")), header.value?.to_vec()))
    });
    let mut message = Incoming::from_broker(headers, record.payload().unwrap_or_default().to_vec());
    let time = record.timestamp().to_millis().unwrap_or(0);
    let place = format!("{}-{}-{}-{time}", record.topic(), record.partition(), record.offset());
    message.add("idempotency-key", place.clone());
    if let Some(key) = record.key().filter(|key| !key.is_empty()) {
        message.add(Incoming::KEY, stream_of(key));
    }
    if record.payload().is_none() {
        message.add(Incoming::TOMBSTONE, place);
    }
    (record.payload().is_some() || takes_tombstones || message.is_binary()).then_some(message)
}

/// Returns a key as a stream's name. A key that is not plain text, such as Java's form of an integer, is written in
/// hex. One that is too long for a stream's name is hashed.
///
/// This test is stricter than [`Incoming::plain_text`], because it also takes U+0080 to U+009F for control characters.
/// The two must stay apart: with the other test, such a key's new events would go to another stream than its old ones.
fn stream_of(key: &[u8]) -> String {
    let stream = match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => Incoming::hex(key),
    };
    if check_text("the key", &stream).is_ok() { stream } else { Incoming::hex(&Sha256::digest(key)) }
}
