use serde::de::DeserializeOwned;

use super::{Metadata, cloudevent};
use crate::{Error, Failure, Result, json::Fields};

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
            Error::Decode(format!(
                "the data of `{}` does not fit {rust_type}: {error}",
                self.meta.event_type()
            ))
        })
    }

    /// The event as one line of CloudEvents JSON.
    pub fn to_cloudevent(&self) -> String {
        cloudevent::write(self)
    }

    pub(crate) fn for_run<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        self.decode().map_err(Failure::decode)
    }

    /// Gives it an operator's JSON in place of its own data. Bytes go with their content type, or they would be sent instead.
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
