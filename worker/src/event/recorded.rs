use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;

use super::cloudevent;
use crate::{Error, Failure, Result, json::Fields};

/// All that is known of an event besides its data.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Metadata {
    /// With the source, names the event for good. Use it to make effects outside the database idempotent.
    pub id: String,
    /// Where it comes from.
    pub source: String,
    /// Its type.
    pub event_type: String,
    /// The sequence that it is in.
    pub sequence: String,
    /// Its place in that sequence, from 1. A sync handler sees none, since positions are given after commit.
    pub position: Option<i64>,
    /// The thing that it is about.
    pub stream: Option<String>,
    /// Its place in that stream, from 1.
    pub version: Option<i64>,
    /// When it happened, by the publisher's word.
    pub time: DateTime<Utc>,
    /// When it was stored, by the database's clock.
    pub recorded_at: DateTime<Utc>,
    /// Shared by a chain of events. One that starts a chain has its own id here.
    pub correlation_id: String,
    /// The id of what caused it.
    pub causation_id: Option<String>,
    /// A JSON object.
    pub(crate) attributes: Option<String>,
}

impl Metadata {
    /// A further CloudEvents attribute, such as `traceparent`, if it is there and has that type.
    pub fn attribute<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let fields = Fields::parse(self.attributes.as_deref()?).ok()?;
        serde_json::from_str(fields.get(name)?).ok()
    }
}

/// An event in the log.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordedEvent {
    /// All but its data.
    pub meta: Metadata,
    pub(crate) data: Option<String>,
    pub(crate) serial: i64,
}

impl RecordedEvent {
    /// Its data, exactly as published.
    pub fn json(&self) -> Option<&str> {
        self.data.as_deref()
    }

    /// Its data as a Rust value. No data reads as `null`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.json().unwrap_or("null")).map_err(|error| {
            let rust_type = std::any::type_name::<T>();
            Error::Decode(format!("the data of `{}` does not fit {rust_type}: {error}", self.meta.event_type))
        })
    }

    /// The event as one line of CloudEvents JSON.
    pub fn to_cloudevent(&self) -> String {
        cloudevent::write(self)
    }

    pub(crate) fn for_run<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        self.decode().map_err(Failure::decode)
    }

    /// For events that were read by position, and so have one.
    pub(crate) fn position(&self) -> i64 {
        self.meta.position.unwrap_or_default()
    }

    /// Roughly the memory that it takes.
    pub(crate) fn weight(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        512 + length(&self.data) + length(&self.meta.attributes)
    }
}
