//! A timer rule's `after`, and a schedule's `grace`.

use std::{fmt, time::Duration};

use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};

use crate::delay::{self, AMBIGUOUS_UNIT, DelayError};

const EXPECTED: &str = r#"a duration with its unit, in quotes, like "90s", "30m" or "2h""#;

/// A duration in which a bare `M` is refused. The other keys with a duration still read it as months, since configs
/// that are in use may rely on that.
pub(super) struct Delay(pub(super) Duration);

impl<'de> Deserialize<'de> for Delay {
    /// Asks for a value of any type, so that a number is told of the quotes and the unit in one message.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DelayVisitor)
    }
}

struct DelayVisitor;

impl Visitor<'_> for DelayVisitor {
    type Value = Delay;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Delay, E> {
        delay::parse(text).map(Delay).map_err(|error| match error {
            DelayError::AmbiguousUnit => E::custom(AMBIGUOUS_UNIT),
            DelayError::Unreadable(_) => E::custom(format!("expected {EXPECTED}")),
        })
    }
}
