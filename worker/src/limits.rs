//! How large an event and a batch may be. The SQL entry points in the migrations check the same limits.

use std::{fmt, ops::RangeInclusive};

const MIB: usize = 1024 * 1024;

/// How deeply an event's data may be nested. Even with an envelope around the data, the JSON parsers of Ruby, Rust and
/// MongoDB accept this depth.
pub(crate) const MAX_NESTING: usize = 64;
/// How many further attributes an event may have. Each attribute can become an HTTP header, and common web servers
/// accept 100 headers, of 16 KiB in all.
pub(crate) const MAX_ATTRIBUTES: usize = 50;
pub(crate) const MAX_ATTRIBUTE_BYTES: usize = 8 * 1024;
/// The most events in a batch that comes as JSON. The batch is one transaction, and on SQLite every other writer waits
/// for it.
pub(crate) const MAX_JSON_BATCH: usize = 10_000;
/// The most events in one `publish_all`.
pub(crate) const MAX_PUBLISH_EVENTS: usize = 1_000_000;
/// The most bytes of data in one `publish_all`. PostgreSQL accepts no statement of over 1 GB.
pub(crate) const MAX_PUBLISH_BYTES: usize = 512 * MIB;

/// The most bytes of data and attributes in one event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct EventSize(pub(crate) usize);

impl EventSize {
    pub(crate) const DEFAULT: Self = Self(MIB);
    /// The range that the limit may be set in. The SQL entry points look the limit up only for data that is larger than
    /// the start of this range.
    pub(crate) const ALLOWED: RangeInclusive<usize> = 1024..=16 * MIB;

    /// Returns the limit on a line of an import, which has room for the largest event with its id, type and other
    /// names.
    pub(crate) fn line_bytes(self) -> usize {
        2 * self.0.max(MIB)
    }

    /// Returns the limit on a request's body, which has room for the largest event in any encoding, or for a batch of
    /// smaller ones.
    pub(crate) fn body_bytes(self) -> usize {
        8 * self.0.max(MIB)
    }
}

impl fmt::Display for EventSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % MIB {
            0 => write!(f, "{} MiB", self.0 / MIB),
            _ => write!(f, "{} bytes", self.0),
        }
    }
}

/// Returns whether valid JSON has arrays and objects more than `MAX_NESTING` deep.
pub(crate) fn is_too_deep(json: &str) -> bool {
    if json.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() <= MAX_NESTING {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0usize, false, json.bytes());
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_NESTING) {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_NESTING
}
