//! Reads the times and delays in a request.

use std::time::Duration;

use axum::http::StatusCode;
use chrono::{DateTime, Utc, format::ParseErrorKind};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Problem, Result};
use crate::delay::{self, AMBIGUOUS_UNIT, DelayError};

/// Reads a time in RFC 3339. A `+` that was not escaped arrives as a space. Before an offset a space can mean nothing
/// else, so the `+` is put back.
pub(super) fn read_time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<DateTime<Utc>>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let time = text.parse::<DateTime<Utc>>().or_else(|error| match text.rsplit_once(' ') {
        Some((time, offset)) if offset.len() == "01:00".len() => format!("{time}+{offset}").parse(),
        _ => Err(error),
    });
    time.map(Some).map_err(|error| {
        let fault = if format!("{text}Z").parse::<DateTime<Utc>>().is_ok() {
            "needs a zone; write it like 2026-01-31T09:30:00Z for UTC, or like 2026-01-31T10:30:00+01:00"
        } else if error.kind() == ParseErrorKind::OutOfRange {
            "is not a time, since a part of it is out of range"
        } else {
            "is not a time; write it like 2026-01-31T09:30:00Z, with seconds and a zone"
        };
        D::Error::custom(format!("`{text:.60}` {fault}"))
    })
}

/// Reads the delay that a parameter has, if it was given.
pub(super) fn read_delay(parameter: &str, text: Option<String>) -> Result<Option<Duration>> {
    let Some(text) = text else { return Ok(None) };
    delay::parse(&text).map(Some).map_err(|error| {
        let fault = match error {
            DelayError::AmbiguousUnit => AMBIGUOUS_UNIT.to_owned(),
            DelayError::Unreadable(cause) => {
                format!("`{text:.60}` is not a delay ({cause}); write it like 90s, 15min or 2h")
            }
        };
        Problem::new(StatusCode::BAD_REQUEST, format!("{parameter}: {fault}"))
    })
}
