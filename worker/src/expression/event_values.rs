//! What an expression can read of an event.

use std::sync::OnceLock;

use chrono::{DateTime, FixedOffset};

use super::{
    errors::ValueFlaw,
    operand::Operand,
    split::{RawChild, field, split},
};
use crate::{Metadata, RecordedEvent};

/// An event, with its data and its further attributes split into fields when they are first read. All the expressions
/// for one event should share one of these.
pub(crate) struct EventValues<'a> {
    event: &'a RecordedEvent,
    data: OnceLock<Option<Vec<RawChild<'a>>>>,
    attributes: OnceLock<Vec<RawChild<'a>>>,
}

impl<'a> EventValues<'a> {
    pub(crate) fn new(event: &'a RecordedEvent) -> Self {
        Self { event, data: OnceLock::new(), attributes: OnceLock::new() }
    }

    /// Returns the JSON text of a top-level field of the data.
    pub(crate) fn data_field(&self, name: &str) -> Option<&'a str> {
        field(self.data_fields()?, name)
    }

    /// Returns the fields of the data, if it is an object.
    pub(super) fn data_fields(&self) -> Option<&[RawChild<'a>]> {
        let object = || self.event.json().map(str::trim_ascii).filter(|json| json.starts_with('{'));
        self.data.get_or_init(|| split(object()?).ok()).as_deref()
    }

    pub(super) fn data(&self) -> Result<Option<Operand<'a>>, ValueFlaw> {
        self.event.json().map(|json| Operand::from_json(json.trim_ascii())).transpose()
    }

    pub(super) fn meta(&self) -> &'a Metadata {
        &self.event.meta
    }

    pub(super) fn attribute(&self, name: &str) -> Result<Option<Operand<'a>>, ValueFlaw> {
        let Some(json) = self.event.meta.attributes.as_deref() else { return Ok(None) };
        let attributes = self.attributes.get_or_init(|| split(json.trim_ascii()).unwrap_or_default());
        field(attributes, name).map(Operand::from_json).transpose()
    }

    /// Returns the time as a template sees it. One that was published with an offset or with nanoseconds is kept in
    /// that form as an attribute.
    pub(super) fn time(&self) -> DateTime<FixedOffset> {
        let published = self.attribute("time").ok().flatten().and_then(|time| time.time().ok());
        published.unwrap_or_else(|| self.event.meta.time().fixed_offset())
    }
}
