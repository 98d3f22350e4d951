//! The delivery id, by which a receiver tells a repeat from a new event.

use sha2::{Digest, Sha256};

use crate::{Metadata, names::DEFAULT_SOURCE};

const PREFIX: &str = "ensue-";
const HEX_DIGITS: usize = 32;

/// Returns an event's delivery id. For the default source, that is the event's id. An id is unique only within its
/// source, so for any other source the id is hashed together with the source. A hash, unlike the two texts joined, fits
/// the 255 bytes that AMQP and many APIs allow.
///
/// An id of the default source that looks like such a hash is hashed too, so that no id can pass for another event's.
pub(super) fn of(meta: &Metadata) -> String {
    let (source, id) = (meta.source(), meta.id());
    if source == DEFAULT_SOURCE && !looks_hashed(id) {
        return id.to_owned();
    }
    // A line feed separates the source from the id, since neither can contain one.
    let digest: [u8; 32] =
        Sha256::new().chain_update(source).chain_update("\n").chain_update(id).finalize().into();
    format!("{PREFIX}{:0HEX_DIGITS$x}", u128::from_be_bytes(std::array::from_fn(|index| digest[index])))
}

fn looks_hashed(id: &str) -> bool {
    id.strip_prefix(PREFIX).is_some_and(|digits| {
        digits.len() == HEX_DIGITS && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    })
}
