//! Reads the times and delays in a query.

use std::time::Duration;

use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Problem, Result};

/// Reads a time in RFC 3339. A `+` that was not escaped arrives as a space. Before an offset a space can mean nothing
/// else, so the `+` is put back.
pub(super) fn read_time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<DateTime<Utc>>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let restored = match text.rsplit_once(' ') {
        Some((time, offset)) if offset.len() == "01:00".len() => format!("{time}+{offset}"),
        _ => text.clone(),
    };
    match DateTime::parse_from_rfc3339(&restored) {
        Ok(time) => Ok(Some(time.to_utc())),
        Err(cause) => Err(D::Error::custom(format!(
            "`{text:.60}` is not a time ({cause}); write it like 2026-01-31T09:30:00Z, with seconds and a zone"
        ))),
    }
}

/// Reads the delay that a parameter has, if it was given.
pub(super) fn read_delay(parameter: &str, text: Option<String>) -> Result<Option<Duration>> {
    let Some(text) = text else { return Ok(None) };
    humantime::parse_duration(&text).map(Some).map_err(|cause| {
        let detail =
            format!("{parameter}: `{text:.60}` is not a delay ({cause}); write it like 90s, 15min or 2h");
        Problem::new(StatusCode::BAD_REQUEST, detail)
    })
}
