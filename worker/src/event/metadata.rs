//! An event's id, type, place in the log and other attributes, stored compactly.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;

use crate::json::Fields;

/// All that is known of an event besides its data.
#[derive(Clone, PartialEq)]
pub struct Metadata {
    /// The [`Names`], joined into one string. A string for each would make allocation a quarter of an observer's work.
    names: String,
    /// The offset in `names` at which each name ends. A name that is absent has no length.
    ends: [u32; 7],
    pub(crate) position: Option<i64>,
    pub(crate) version: Option<i64>,
    pub(crate) time: DateTime<Utc>,
    pub(crate) recorded_at: DateTime<Utc>,
    /// The further attributes, as a JSON object.
    pub(crate) attributes: Option<String>,
    /// Whether some of the event's text could not be read from PostgreSQL, and was replaced with U+FFFD.
    pub(crate) is_unreadable: bool,
}

/// The texts that identify an event and relate it to others. No name is ever empty, so [`Metadata`] can store an absent
/// one as an empty text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Names<'a> {
    pub(crate) id: &'a str,
    pub(crate) source: &'a str,
    pub(crate) event_type: &'a str,
    pub(crate) sequence: &'a str,
    pub(crate) stream: Option<&'a str>,
    /// The correlation id, or `None` if that is the event's own id.
    pub(crate) correlation_id: Option<&'a str>,
    pub(crate) causation_id: Option<&'a str>,
}

impl Metadata {
    /// The event's id. Together with the source, it identifies the event for good. Use it to make effects outside the
    /// database idempotent.
    pub fn id(&self) -> &str {
        self.name(0)
    }

    /// Where the event comes from.
    pub fn source(&self) -> &str {
        self.name(1)
    }

    /// The event's type.
    pub fn event_type(&self) -> &str {
        self.name(2)
    }

    /// The sequence that the event is in.
    pub fn sequence(&self) -> &str {
        self.name(3)
    }

    /// The event's place in its sequence, from 1. A sync handler sees none, since positions are given after commit.
    pub fn position(&self) -> Option<i64> {
        self.position
    }

    /// The thing that the event is about.
    pub fn stream(&self) -> Option<&str> {
        self.optional_name(4)
    }

    /// The event's place in its stream, from 1.
    pub fn version(&self) -> Option<i64> {
        self.version
    }

    /// When the event happened, according to its publisher.
    pub fn time(&self) -> DateTime<Utc> {
        self.time
    }

    /// When the event was stored, by the database's clock.
    pub fn recorded_at(&self) -> DateTime<Utc> {
        self.recorded_at
    }

    /// The id that a chain of events shares. An event that starts a chain has its own id here.
    pub fn correlation_id(&self) -> &str {
        self.optional_name(5).unwrap_or(self.id())
    }

    /// The id of what caused the event.
    pub fn causation_id(&self) -> Option<&str> {
        self.optional_name(6)
    }

    /// A further CloudEvents attribute, such as `traceparent`, if the event has it and its value fits `T`.
    pub fn attribute<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let fields = Fields::parse(self.attributes.as_deref()?).ok()?;
        serde_json::from_str(fields.get(name)?).ok()
    }

    /// Makes metadata that has these names, and no position, version, times or attributes yet.
    pub(crate) fn new(names: Names<'_>) -> Self {
        let (names, ends) = names.joined();
        let (time, recorded_at) = Default::default();
        Self {
            names,
            ends,
            position: None,
            version: None,
            time,
            recorded_at,
            attributes: None,
            is_unreadable: false,
        }
    }

    pub(crate) fn names(&self) -> Names<'_> {
        Names {
            id: self.id(),
            source: self.source(),
            event_type: self.event_type(),
            sequence: self.sequence(),
            stream: self.stream(),
            correlation_id: self.optional_name(5),
            causation_id: self.causation_id(),
        }
    }

    /// Gives an attribute this value, which is JSON, or with `None` removes the attribute.
    pub(crate) fn set_attribute(&mut self, name: &str, json: Option<&str>) {
        let before = self.attributes.as_deref().and_then(|all| Fields::parse(all).ok()).unwrap_or_default();
        let mut after =
            before.iter().filter(|(other, _)| *other != name).chain(json.map(|json| (name, json))).peekable();
        let after = after.peek().is_some().then(move || super::cloudevent::object(after));
        self.attributes = after;
    }

    pub(crate) fn rename(&mut self, names: Names<'_>) {
        (self.names, self.ends) = names.joined();
    }

    pub(crate) fn move_to_sequence(&mut self, sequence: &str) {
        (self.names, self.ends) = Names { sequence, ..self.names() }.joined();
    }

    pub(crate) fn move_to_stream(&mut self, stream: &str) {
        (self.names, self.ends) = Names { stream: Some(stream), ..self.names() }.joined();
    }

    pub(crate) fn change_type(&mut self, event_type: &str) {
        (self.names, self.ends) = Names { event_type, ..self.names() }.joined();
    }

    /// Replaces a character in all of the names, and returns whether any name had it.
    pub(crate) fn replace_in_names(&mut self, old: char, new: &str) -> bool {
        if !self.names.contains(old) {
            return false;
        }
        let (names, mut end) =
            (std::array::from_fn::<_, 7, _>(|index| self.name(index).replace(old, new)), 0);
        self.ends = names.each_ref().map(|name| {
            end += name.len() as u32;
            end
        });
        self.names = names.concat();
        true
    }

    fn name(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.names[start as usize..self.ends[index] as usize]
    }

    fn optional_name(&self, index: usize) -> Option<&str> {
        Some(self.name(index)).filter(|name| !name.is_empty())
    }
}

impl Names<'_> {
    fn joined(self) -> (String, [u32; 7]) {
        let Self { id, source, event_type, sequence, stream, correlation_id, causation_id } = self;
        let [stream, correlation_id, causation_id] =
            [stream, correlation_id.filter(|other| *other != id), causation_id]
                .map(Option::unwrap_or_default);
        let (names, mut end) = ([id, source, event_type, sequence, stream, correlation_id, causation_id], 0);
        let ends = names.map(|name| {
            end += name.len() as u32;
            end
        });
        (names.concat(), ends)
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata")
            .field("id", &self.id())
            .field("source", &self.source())
            .field("event_type", &self.event_type())
            .field("sequence", &self.sequence())
            .field("position", &self.position)
            .field("stream", &self.stream())
            .field("version", &self.version)
            .field("time", &self.time)
            .field("recorded_at", &self.recorded_at)
            .field("correlation_id", &self.correlation_id())
            .field("causation_id", &self.causation_id())
            .field("attributes", &self.attributes)
            .finish()
    }
}
