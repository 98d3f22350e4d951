//! An event as it is read back from the log.

use serde::de::DeserializeOwned;

use super::{EventSet, Metadata, cloudevent};
use crate::{Error, Failure, Result, json::Fields};

/// An event in the log.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordedEvent {
    /// Everything about the event except its data.
    pub meta: Metadata,
    pub(crate) data: Option<String>,
    /// The event's place in the order of inserts. An event has a serial before it has a position.
    pub(crate) serial: i64,
}

impl RecordedEvent {
    /// The event's data, exactly as it was published unless an [upcast](crate::Upcast) has changed it.
    pub fn json(&self) -> Option<&str> {
        self.data.as_deref()
    }

    /// Decodes the event's data as a Rust value. If the event has no data, the value is decoded from `null`. For an enum
    /// of events, use [`decode_event`](Self::decode_event).
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.json().unwrap_or("null")).map_err(|error| self.misfit::<T>(error))
    }

    /// Decodes the event as the struct or the enum's variant that has its type. It fails if `E` has no such type.
    pub fn decode_event<E: EventSet>(&self) -> Result<E> {
        let event_type = self.meta.event_type();
        let index = E::TYPES.iter().position(|own| *own == event_type).ok_or_else(|| {
            Error::Decode(format!(
                "`{event_type}` is not one of the event types of {}",
                std::any::type_name::<E>()
            ))
        })?;
        E::from_json(index, self.json().unwrap_or("null")).map_err(|error| self.misfit::<E>(error))
    }

    /// Returns the event as one line of CloudEvents JSON.
    pub fn to_cloudevent(&self) -> String {
        cloudevent::write(self)
    }

    /// Decodes the data for a user's function. Data that does not fit is a permanent failure.
    pub(crate) fn decode_for_run<E: EventSet>(&self) -> Result<E, Failure> {
        self.decode_event().map_err(Failure::decode)
    }

    fn misfit<T>(&self, error: serde_json::Error) -> Error {
        let (event_type, rust_type) = (self.meta.event_type(), std::any::type_name::<T>());
        Error::Decode(format!("the data of `{event_type}` does not fit {rust_type}: {error}"))
    }

    /// Replaces the event's data with JSON from an operator or an upcast. Any binary data is removed, along with its
    /// content type, since it would otherwise be sent in place of the JSON.
    pub(crate) fn replace_data(&mut self, json: String) {
        let attributes =
            self.meta.attributes.as_deref().and_then(|attributes| Fields::parse(attributes).ok());
        if let Some(attributes) = attributes.filter(|attributes| attributes.get("data_base64").is_some()) {
            let rest =
                attributes.iter().filter(|(name, _)| !matches!(*name, "data_base64" | "datacontenttype"));
            self.meta.attributes = Some(cloudevent::object(rest));
        }
        (self.data, self.meta.is_unreadable) = (Some(json), false);
    }

    /// Whether two events have the same type, and data that differs at most in its layout.
    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        self.meta.event_type() == other.meta.event_type()
            && crate::json::alike(self.json().unwrap_or("null"), other.json().unwrap_or("null"))
    }

    /// Returns the position of an event that is known to have one, because it was read by position.
    pub(crate) fn position(&self) -> i64 {
        self.meta.position.unwrap_or_default()
    }

    /// Estimates how many bytes of memory the event takes.
    pub(crate) fn weight(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        512 + length(&self.data) + length(&self.meta.attributes)
    }
}
