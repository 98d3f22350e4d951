//! Finds the events in a rejected message, without checking any of its source's rules.

use reqwest::header::HeaderMap;
use serde_json::value::RawValue;

use crate::{
    NewEvent, RecordedEvent,
    event::cloudevent,
    inbound::{
        reading::{self, Parsed},
        source::InboundSource,
    },
    json::Fields,
    limits::EventSize,
    log::Draft,
    names::DEFAULT_SEQUENCE,
    transport::Incoming,
};

/// A message may have been rejected for its size, so it is read under a limit that none reaches.
pub(super) const ANY_SIZE: EventSize = EventSize(64 << 20);

#[derive(Default)]
pub(super) struct MessageEvents {
    pub(super) events: Vec<RecordedEvent>,
    /// Whether the body has the events as CloudEvents, and is not itself the data.
    pub(super) is_structured: bool,
}

impl MessageEvents {
    /// Returns the events as the source would store them, if it can read the message.
    pub(super) fn read(message: &Incoming, name: &str, source: Option<&InboundSource>) -> Option<Self> {
        let plain = source.and_then(|source| source.plain.as_ref());
        match reading::read(message, name, plain).ok()? {
            Parsed::CloudEvents(events) => {
                let is_structured = !message.is_binary()
                    || message.header("content-type").is_some_and(|own| own.contains("cloudevents"));
                Self::of(events, is_structured, name, source)
            }
            Parsed::Plain(event) => {
                Self::of(vec![plain?.describe(*event, &HeaderMap::new()).ok()?], false, name, source)
            }
        }
    }

    /// Returns what an unreadable message may have been meant as: plain data, or CloudEvents with faulty attributes.
    pub(super) fn guess(
        message: &Incoming,
        name: &str,
        source: Option<&InboundSource>,
    ) -> impl Iterator<Item = Self> {
        let (text, with_data) =
            (String::from_utf8_lossy(&message.body), |json: &str| NewEvent::new(name).json(json));
        let plain = match reading::read(message, name, source.and_then(|source| source.plain.as_ref())) {
            Ok(Parsed::Plain(event)) => *event,
            _ => with_data(&text),
        };
        let enveloped = items(&text).0.into_iter().map(|item| {
            let event = with_data(Fields::parse(item).ok()?.get("data")?);
            Some(cloudevent::read(item).unwrap_or(event))
        });
        let enveloped =
            enveloped.collect::<Option<_>>().and_then(|events| Self::of(events, true, name, source));
        Self::of(vec![plain], false, name, source).into_iter().chain(enveloped)
    }

    fn of(
        events: Vec<NewEvent>,
        is_structured: bool,
        name: &str,
        source: Option<&InboundSource>,
    ) -> Option<Self> {
        let stream_fields = source
            .and_then(|source| source.plain.as_ref()?.stream_fields.as_ref())
            .filter(|_| !is_structured);
        let recorded = events.into_iter().map(|event| {
            let mut event = Draft::new(event, DEFAULT_SEQUENCE, name, ANY_SIZE).ok()?.event;
            if let Some(stream) = stream_fields.and_then(|find| find(&event).ok().flatten()) {
                event.meta.move_to_stream(&stream);
            }
            Some(event)
        });
        Some(Self { events: recorded.collect::<Option<_>>()?, is_structured })
    }
}

/// Returns the JSON of each CloudEvent in a body, and whether the body is a batch.
pub(super) fn items(body: &str) -> (Vec<&str>, bool) {
    let body = body.trim_start_matches('\u{feff}').trim();
    match serde_json::from_str::<Vec<&RawValue>>(body) {
        Ok(items) => (items.into_iter().map(RawValue::get).collect(), true),
        Err(_) => (vec![body], false),
    }
}
