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
    /// Returns the events as the source would store them.
    ///
    /// If the source cannot read the message, this tries it as plain data, and then as CloudEvents with faulty attributes.
    /// Such a guess lacks the real type, stream and id, so it counts only if one of its events `is_chosen`.
    pub(super) fn find(
        message: &Incoming,
        name: &str,
        source: Option<&InboundSource>,
        is_chosen: impl Fn(&RecordedEvent) -> bool,
    ) -> Option<Self> {
        let plain = source.and_then(|source| source.plain.as_ref());
        let of = |events, is_structured| Self::of(events, is_structured, name, source);
        let (found, undescribed) = match reading::read(message, name, plain) {
            Ok(Parsed::CloudEvents(events)) => {
                let is_structured = !message.is_binary()
                    || message.header("content-type").is_some_and(|own| own.contains("cloudevents"));
                (of(events, is_structured), None)
            }
            Ok(Parsed::Plain(event)) => {
                let described =
                    plain.and_then(|plain| plain.describe((*event).clone(), &HeaderMap::new()).ok());
                (described.and_then(|event| of(vec![event], false)), Some(*event))
            }
            Err(_) => (None, None),
        };
        if found.is_some() {
            return found;
        }

        let (text, with_data) =
            (String::from_utf8_lossy(&message.body), |json: &str| NewEvent::new(name).json(json));
        let as_plain = of(vec![undescribed.unwrap_or_else(|| with_data(&text))], false);
        let enveloped = items(&text).0.into_iter().map(|item| {
            let event = with_data(Fields::parse(item).ok()?.get("data")?);
            Some(cloudevent::read(item).unwrap_or(event))
        });
        let as_enveloped = enveloped.collect::<Option<_>>().and_then(|events| of(events, true));
        as_plain.into_iter().chain(as_enveloped).find(|guess| guess.events.iter().any(&is_chosen))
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
