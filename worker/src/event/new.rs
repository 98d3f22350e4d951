//! Builds and checks an event before it is published.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{EventSet, Metadata};
use crate::{
    limits::{EventSize, MAX_ATTRIBUTE_BYTES, MAX_ATTRIBUTES, MAX_NESTING, is_too_deep},
    names::check_text,
};

/// The names of the W3C trace context's two fields, which are the same as attributes and as headers.
pub(crate) const TRACE_CONTEXT: [&str; 2] = ["traceparent", "tracestate"];

/// An event that is yet to be published.
///
/// Any [`Event`](super::Event) or [`EventSet`] converts into one. Build it by hand where there is no Rust type, or to set an id:
///
/// ```
/// # use ensue::NewEvent;
/// let event = NewEvent::new("payment.received").stream("order-42").json(r#"{"amount": 12.50}"#).id("pay-7");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct NewEvent {
    pub(crate) event_type: String,
    pub(crate) id: Option<String>,
    pub(crate) source: Option<String>,
    pub(crate) stream: Option<String>,
    pub(crate) time: Option<DateTime<Utc>>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) causation_id: Option<String>,
    /// The source of the event that `causation_id` names, if that is known.
    pub(crate) causation_source: Option<String>,
    /// The further attributes, each as its name and its value in JSON.
    pub(crate) attributes: Vec<(String, String)>,
    /// Whether the trace context is that of the event's cause, in which case the span of the publish may replace it.
    pub(crate) inherits_trace: bool,
    pub(crate) data: Option<String>,
    /// A mistake in what a setter was given. `publish` reports it, so that the setters never fail.
    mistake: Option<String>,
}

impl NewEvent {
    /// Makes an event of this type, with no stream and no data.
    pub fn new(event_type: impl Into<String>) -> Self {
        Self { event_type: event_type.into(), ..Self::default() }
    }

    /// Sets the event's stream, which is the thing that the event is about.
    pub fn stream(self, stream: impl Into<String>) -> Self {
        Self { stream: Some(stream.into()), ..self }
    }

    /// Sets the event's data to this value, written as JSON.
    pub fn data(self, data: &impl Serialize) -> Self {
        match serde_json::to_string(data) {
            Ok(json) => Self { data: Some(json), ..self },
            Err(error) => self.with_mistake(format!("data cannot be written as JSON: {error}")),
        }
    }

    /// Sets the event's data to this JSON text, which is stored as it is.
    pub fn json(self, json: impl Into<String>) -> Self {
        let json = json.into();
        match serde_json::from_str::<&RawValue>(&json) {
            Ok(_) => Self { data: Some(json), ..self },
            Err(error) => self.with_mistake(format!("data is not JSON: {error}")),
        }
    }

    /// Sets the event's id, in place of a new UUID. A sequence stores only one event with the same source and id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets where the event comes from, in place of the builder's source.
    pub fn source(self, source: impl Into<String>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Sets when the event happened, to the microsecond. The default is the time when it is stored.
    pub fn time(self, time: DateTime<Utc>) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Sets the id that the event shares with all the events that follow from it. The default is the event's own id.
    pub fn correlation_id(self, id: impl Into<String>) -> Self {
        Self { correlation_id: Some(id.into()), ..self }
    }

    /// Sets the id of what caused the event.
    pub fn causation_id(self, id: impl Into<String>) -> Self {
        Self { causation_id: Some(id.into()), ..self }
    }

    /// Sets a further CloudEvents attribute. Its name must be in lower case, and its value must be a string, an integer
    /// or a boolean.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        let name = name.into();
        let json = serde_json::to_string(&value).map_err(|error| error.to_string());
        match json.and_then(|json| super::cloudevent::check_attribute(&name, &json).map(|()| json)) {
            Ok(json) => {
                self.attributes.retain(|(other, _)| *other != name);
                self.attributes.push((name, json));
                self
            }
            Err(mistake) => self.with_mistake(mistake),
        }
    }

    pub(crate) fn of(event: &impl EventSet) -> Self {
        let new = Self { stream: event.to_stream(), ..Self::new(event.event_type()) };
        match event.to_json() {
            Ok(data) => Self { data, ..new },
            Err(error) => new.with_mistake(format!("data cannot be written as JSON: {error}")),
        }
    }

    pub(crate) fn caused_by(mut self, cause: &Metadata) -> Self {
        self.correlation_id.get_or_insert_with(|| cause.correlation_id().to_owned());
        if self.causation_id.get_or_insert_with(|| cause.id().to_owned()) == cause.id() {
            self.causation_source = Some(cause.source().to_owned());
        }
        self.inherits_trace = !self.is_traced();
        self.traced(|name| cause.attribute(name))
    }

    fn is_traced(&self) -> bool {
        self.attributes.iter().any(|(name, _)| name == TRACE_CONTEXT[0])
    }

    /// Adds the W3C trace context that `find` gives, unless the event has one of its own.
    pub(crate) fn traced(self, find: impl Fn(&str) -> Option<String>) -> Self {
        if self.is_traced() {
            return self;
        }
        let found = TRACE_CONTEXT.into_iter().map_while(|name| Some((name, find(name)?)));
        found.fold(self, |event, (name, value)| event.attribute(name, value))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        check_text("the type", &self.event_type)?;
        for (what, text) in [
            ("the id", &self.id),
            ("the source", &self.source),
            ("the stream", &self.stream),
            ("the correlation id", &self.correlation_id),
            ("the causation id", &self.causation_id),
        ] {
            text.as_deref().map_or(Ok(()), |text| check_text(what, text))?;
        }
        self.check_attributes()
    }

    pub(super) fn check_attributes(&self) -> Result<(), String> {
        let further = self.attributes.iter().filter(|(name, _)| !matches!(&**name, "time" | "data_base64"));
        let bytes: usize = further.clone().map(|(name, json)| name.len() + json.len()).sum();
        match further.count() > MAX_ATTRIBUTES || bytes > MAX_ATTRIBUTE_BYTES {
            true => Err(format!(
                "an event may have at most {MAX_ATTRIBUTES} further attributes, of {MAX_ATTRIBUTE_BYTES} bytes in \
                 all; your own fields go inside `data`"
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn check_limits(&self, most: EventSize) -> Result<(), String> {
        let attributes: usize = self.attributes.iter().map(|(name, json)| name.len() + json.len()).sum();
        match attributes + self.data.as_ref().map_or(0, String::len) {
            size if size > most.0 => Err(format!(
                "data and attributes are {size} bytes, and may be at most {most}; raise `max_event_size`, or send less"
            )),
            _ if self.data.as_deref().is_some_and(is_too_deep) => {
                Err(format!("data may be nested at most {MAX_NESTING} levels deep"))
            }
            _ => Ok(()),
        }
    }

    fn with_mistake(self, mistake: String) -> Self {
        Self { mistake: Some(mistake), ..self }
    }
}

impl<E: EventSet> From<E> for NewEvent {
    fn from(event: E) -> Self {
        Self::of(&event)
    }
}

/// What can be published: an [`Event`](super::Event), an [`EventSet`], or a [`NewEvent`]. It holds for every type that
/// converts into a `NewEvent`, and exists so that the compiler can say what to write.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be published",
    label = "not an event",
    note = "add `#[derive(Serialize, Deserialize, ensue::Event)]` and `#[event(type = \"…\")]`, and pass it by value",
    note = "or publish `NewEvent::new(\"its.type\").data(&value)`"
)]
pub trait IntoEvent {
    #[doc(hidden)]
    fn into_event(self) -> NewEvent;
}

#[diagnostic::do_not_recommend]
impl<T: Into<NewEvent>> IntoEvent for T {
    fn into_event(self) -> NewEvent {
        self.into()
    }
}
