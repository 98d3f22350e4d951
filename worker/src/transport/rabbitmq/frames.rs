//! Rewrites the frames of each message that arrives, so that lapin can read them.
//!
//! RabbitMQ passes on any bytes in a property, a header's name or a routing key, and the headers that it adds can take
//! a frame over the agreed size. lapin ends the whole connection at such a message. The message would then block its
//! queue until its deliveries were used up. So each frame is cut down to what Ensue reads of it, in valid text.

use std::collections::BTreeMap;

use lapin::{
    protocol::constants::{FRAME_END, FRAME_HEADER, FRAME_METHOD},
    types::parsing::parse_value,
};
use sha2::{Digest, Sha256};

use super::consumer::{BROKER_HEADERS, header_name};
use crate::transport::Incoming;

/// The length of a frame's start, which has its type, its channel and the size of its payload. One more byte follows
/// the payload.
const START_BYTES: usize = 7;
/// The class and the method of `basic.deliver`.
const DELIVER: [u8; 4] = [0, 60, 0, 60];
/// The length of what comes before a message's properties: its class, a weight and the size of its body.
const BEFORE_PROPERTIES: usize = 12;
/// The most room that a rewritten frame needs besides the headers that Ensue reads. It covers the other properties, the
/// broker's headers, and the mark which says that headers were left out.
const BYTES_BESIDE_HEADERS: usize = 1200;
/// The type codes of the values that are integers.
const INTEGER_TYPES: &[u8] = b"bBsuUIiLl";
const EMPTY_TABLE: &[u8] = b"F\0\0\0\0";
/// The prefix of a binary id that has been written as text.
const BINARY_PREFIX: &str = "binary:";
/// The most bytes whose hex fits in a property, after [`BINARY_PREFIX`] and `0x`.
const LONGEST_IN_HEX: usize = 123;

/// How a message's property is rewritten.
#[derive(Clone, Copy)]
enum Property {
    /// A short string, from which any invalid UTF-8 is removed.
    Text,
    /// A short string that [`id`] rewrites.
    Id,
    Headers,
    /// A number of so many bytes, which is copied.
    Number(usize),
    /// A short string that Ensue does not read, which is emptied.
    Unused,
}

/// A message's properties, in the order of their flags from the highest bit.
const PROPERTIES: [(&str, Property); 14] = [
    ("content_type", Property::Text),
    ("content_encoding", Property::Text),
    ("headers", Property::Headers),
    ("delivery_mode", Property::Number(1)),
    ("priority", Property::Number(1)),
    ("correlation_id", Property::Id),
    ("reply_to", Property::Unused),
    ("expiration", Property::Unused),
    ("message_id", Property::Id),
    ("timestamp", Property::Number(8)),
    ("type", Property::Unused),
    ("user_id", Property::Unused),
    ("app_id", Property::Unused),
    ("cluster_id", Property::Unused),
];

/// Rewrites the whole frames at the start of `received` into `readable`, and returns how many bytes of `received` they
/// took up.
pub(super) fn rewrite(received: &[u8], frame_max: usize, readable: &mut Vec<u8>) -> usize {
    let mut rest = received;
    while let Some(&[kind, channel_0, channel_1, size @ ..]) = rest.first_chunk::<START_BYTES>() {
        // No frame's type is a printable character, so this may be the start of another protocol's answer. It is passed
        // on at once, and lapin says what is wrong with it.
        if kind.is_ascii_graphic() {
            readable.extend(rest);
            return received.len();
        }
        let end = START_BYTES.saturating_add(u32::from_be_bytes(size) as usize);
        let Some((frame, later)) = rest.split_at_checked(end.saturating_add(1)) else { break };
        let payload = &frame[START_BYTES..end];
        let rewritten = match kind {
            FRAME_METHOD if payload.starts_with(&DELIVER) => without_routing(payload),
            FRAME_HEADER => content_header(payload, usize::MAX)
                .filter(|whole| START_BYTES + whole.len() < frame_max)
                .or_else(|| content_header(payload, frame_max.saturating_sub(BYTES_BESIDE_HEADERS))),
            _ => None,
        };
        match rewritten {
            Some(payload) => {
                readable.extend([kind, channel_0, channel_1]);
                put_long(readable, &payload);
                readable.push(FRAME_END);
            }
            None => readable.extend(frame),
        }
        rest = later;
    }
    received.len() - rest.len()
}

/// Rewrites a `basic.deliver` with an empty exchange and routing key. The consumer's tag, the delivery's number and the
/// `redelivered` flag stay.
fn without_routing(payload: &[u8]) -> Option<Vec<u8>> {
    let tag_bytes = usize::from(*payload.get(DELIVER.len())?);
    Some([payload.get(..DELIVER.len() + 1 + tag_bytes + 8 + 1)?, &[0, 0]].concat())
}

/// Rewrites the payload of the frame that has a message's properties. Returns `None` if it is malformed.
fn content_header(mut payload: &[u8], room_for_headers: usize) -> Option<Vec<u8>> {
    let mut rewritten = payload.split_off(..BEFORE_PROPERTIES + 2)?.to_vec();
    let flags = u16::from_be_bytes(*rewritten.last_chunk()?);
    for (bit, (_, property)) in PROPERTIES.into_iter().enumerate() {
        if flags & (0x8000 >> bit) == 0 {
            continue;
        }
        match property {
            Property::Text => {
                let text = take_short(&mut payload)?.utf8_chunks().map(|chunk| chunk.valid());
                put_short(&mut rewritten, &String::from_iter(text));
            }
            Property::Id => put_short(&mut rewritten, &id(take_short(&mut payload)?)),
            Property::Headers => {
                put_long(&mut rewritten, &headers(take_long(&mut payload)?, room_for_headers)?)
            }
            Property::Number(bytes) => rewritten.extend(payload.split_off(..bytes)?),
            Property::Unused => take_short(&mut payload).map(|_| rewritten.push(0))?,
        }
    }
    Some(rewritten)
}

/// Returns an id as text. An id that is not plain text, such as the 16 bytes of a UUID, is written in hex after
/// [`BINARY_PREFIX`], or hashed if it is too long for that. Text that starts with the prefix is treated in the same
/// way, because two ids that read alike would be one event.
fn id(bytes: &[u8]) -> String {
    match Incoming::plain_text(bytes) {
        Some(text) if !text.starts_with(BINARY_PREFIX) => text.to_owned(),
        _ if bytes.len() <= LONGEST_IN_HEX => format!("{BINARY_PREFIX}{}", Incoming::hex(bytes)),
        _ => format!("{BINARY_PREFIX}sha256:{}", Incoming::hex(&Sha256::digest(bytes))),
    }
}

/// Rewrites a table of headers, and keeps only those that Ensue reads. If they do not fit in `room`, the largest are
/// replaced by a mark, which sends the message to the journal.
fn headers(mut table: &[u8], room: usize) -> Option<Vec<u8>> {
    let (mut read, mut of_broker) = (Vec::new(), BTreeMap::new());
    while !table.is_empty() {
        let name = str::from_utf8(take_short(&mut table)?).unwrap_or_default();
        let value = take_value(&mut table)?;
        if BROKER_HEADERS.contains(&name) && INTEGER_TYPES.contains(value.first()?) {
            of_broker.insert(name, value);
        } else if Incoming::reads(&header_name(name)) {
            read.push((name, value));
        }
    }
    let size = |(name, value): &(&str, &[u8])| 1 + name.len() + value.len();
    let mut total: usize = read.iter().map(size).sum();
    if total > room {
        read.sort_by_key(size);
        while total > room {
            total -= size(&read.pop()?);
        }
        read.push((Incoming::TOO_LARGE, b"t\x01"));
    }
    let mut kept = Vec::new();
    for (name, value) in read.into_iter().chain(of_broker) {
        put_short(&mut kept, name);
        kept.extend(value);
    }
    Some(kept)
}

/// Takes a header's value, with its type code. A table or an array is returned as an empty table, because Ensue reads
/// neither, and the names inside them may not be text.
fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    if let [b'F' | b'A', nested @ ..] = *bytes {
        *bytes = nested;
        return take_long(bytes).and(Some(EMPTY_TABLE));
    }
    let length = bytes.len() - parse_value(*bytes).ok()?.0.len();
    bytes.split_off(..length)
}

fn take_short<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = *bytes.split_off_first()?;
    bytes.split_off(..usize::from(length))
}

fn take_long<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?);
    bytes.split_off(..length as usize)
}

fn put_short(bytes: &mut Vec<u8>, text: &str) {
    bytes.push(text.len() as u8);
    bytes.extend(text.as_bytes());
}

fn put_long(bytes: &mut Vec<u8>, value: &[u8]) {
    bytes.extend((value.len() as u32).to_be_bytes());
    bytes.extend(value);
}

#[cfg(test)]
mod tests {
    use lapin::protocol::basic::parse_properties;

    use super::*;

    fn random_bytes(random: &mut fastrand::Rng, most: usize) -> Vec<u8> {
        let length = random.usize(..=most);
        Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(length))
    }

    fn random_short(random: &mut fastrand::Rng) -> Vec<u8> {
        let name = random.choice([BROKER_HEADERS[0], BROKER_HEADERS[1], "cloudEvents_note"]).unwrap();
        let bytes = if random.bool() { name.into() } else { random_bytes(random, 255) };
        [&[bytes.len() as u8], &bytes[..]].concat()
    }

    fn random_table(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut table = Vec::new();
        for _ in 0..random.usize(..6) {
            table.extend(random_short(random));
            table.push(random.choice(*b"SxFA").unwrap());
            put_long(&mut table, &random_bytes(random, 3000));
        }
        table
    }

    fn random_header_frame(random: &mut fastrand::Rng) -> Vec<u8> {
        let flags = random.u16(..) & !3;
        let mut payload = [&[0; BEFORE_PROPERTIES][..], &flags.to_be_bytes()].concat();
        for (_, (_, property)) in
            PROPERTIES.iter().enumerate().filter(|(bit, _)| flags & (0x8000 >> bit) != 0)
        {
            match property {
                Property::Headers => put_long(&mut payload, &random_table(random)),
                Property::Number(bytes) => payload.extend(vec![1; *bytes]),
                _ => payload.extend(random_short(random)),
            }
        }
        let mut frame = vec![FRAME_HEADER, 0, 1];
        put_long(&mut frame, &payload);
        [frame, vec![FRAME_END]].concat()
    }

    #[test]
    fn lapin_reads_any_properties_once_their_frame_is_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (frame, mut readable) = (random_header_frame(&mut random), Vec::new());
            assert_eq!(rewrite(&frame[..random.usize(..frame.len())], 4096, &mut readable), 0);
            assert_eq!(rewrite(&frame, 4096, &mut readable), frame.len());
            assert!(readable.len() <= 4096);
            let (rest, _) = parse_properties(&readable[START_BYTES + BEFORE_PROPERTIES..]).unwrap();
            assert_eq!(rest, [FRAME_END]);
        }
    }

    #[test]
    fn no_id_reads_as_another_ones_spelling() {
        for length in [1, LONGEST_IN_HEX, LONGEST_IN_HEX + 1, 255] {
            let binary = vec![0xff; length];
            let spelled = id(&binary);
            assert!(spelled.len() <= 255);
            for other in [spelled.as_bytes(), Incoming::hex(&binary).as_bytes(), &Sha256::digest(&binary)] {
                assert_ne!(id(other), spelled);
            }
        }
        assert_eq!(id(b"0xff"), "0xff");
    }

    #[test]
    fn another_protocols_answer_is_passed_on_at_once() {
        for answer in [&b"HTTP/1.1 400 Bad Request\r\n"[..], b"AMQP\0\x01\0\0"] {
            let mut readable = Vec::new();
            assert_eq!(rewrite(answer, 4096, &mut readable), answer.len());
            assert_eq!(readable, answer);
        }
    }
}
