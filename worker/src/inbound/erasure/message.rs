//! Erases one rejected message.
//!
//! The message is read as far as it can be, and its events are then chosen as any others are. One that cannot be told to
//! be anyone's is searched for the erased values, which are replaced in it.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use reqwest::header::HeaderMap;
use serde_json::value::RawValue;

use crate::{
    NewEvent, RecordedEvent, Result,
    erasing::{ErasedForm, ErasureScope, Match, replace_field},
    inbound::{
        InboundSources, compression,
        reading::{self, Parsed},
        rejected::{self, BASE64_TYPE, GAP_TYPE, SEQUENCE_SUFFIX},
        source::InboundSource,
    },
    json::quote,
    limits::EventSize,
    log::Draft,
    names::DEFAULT_SEQUENCE,
    transport::Incoming,
};

/// A message may have been rejected for its size, so it is read under a limit that none reaches.
const ANY_SIZE: EventSize = EventSize(64 << 20);

pub(super) struct RejectedMessage<'a> {
    kept: &'a RecordedEvent,
    /// The message, unpacked if it could be.
    message: Incoming,
    /// The message's events, if it can be read.
    events: Vec<RecordedEvent>,
    /// What the selection makes of each of those.
    matches: Vec<Match>,
    /// Whether the body has the events as CloudEvents, and is not itself the data.
    is_structured: bool,
}

impl<'a> RejectedMessage<'a> {
    pub(super) fn read(scope: &ErasureScope, kept: &'a RecordedEvent) -> Option<Self> {
        let name = kept
            .meta
            .sequence()
            .strip_suffix(SEQUENCE_SUFFIX)
            .filter(|_| kept.meta.event_type() != GAP_TYPE)?;
        let (source, selection) =
            (InboundSources::of(&scope.engine).get(name).map(|source| &**source), &scope.order.selection);
        if kept.is_wholly_erased() || source.is_some_and(|source| !selection.covers(&source.sequence)) {
            return None;
        }
        let mut message = rejected::restore(kept);
        let encoding = message.header(Incoming::ENCODING).unwrap_or_default();
        if let Ok(Some(body)) = compression::unpack_message(encoding, &message.body, ANY_SIZE.0) {
            message.body = body;
            message.headers.retain(|(name, _)| name != Incoming::ENCODING);
        }
        let (events, is_structured) = read_events(&message, name, source);
        let test = |event: &RecordedEvent| match selection.test(event) {
            _ if scope.cutoff.is_some_and(|cutoff| kept.meta.recorded_at() > cutoff) => Match::No,
            Match::No if event.meta.stream().is_none() && !selection.given.streams.is_empty() => {
                Match::Undecided
            }
            other => other,
        };
        Some(Self { kept, matches: events.iter().map(test).collect(), message, events, is_structured })
    }

    /// Whether the selection chooses any of the message's events.
    pub(super) fn is_selected(&self) -> bool {
        self.matches.contains(&Match::Yes)
    }

    pub(super) fn erase(self, scope: &ErasureScope) -> Result<Option<ErasedForm>> {
        if !self.is_selected() {
            let is_anothers = !self.matches.is_empty() && self.matches.iter().all(|one| *one == Match::No);
            let body = scope.values.scrub_bytes(&self.message.body).filter(|_| !is_anothers);
            return Ok(body.map(|body| ErasedForm {
                event: Some(self.with_body(scope, &body)),
                ..ErasedForm::default()
            }));
        }
        let (mut whole, mut erased) = (ErasedForm::default(), Vec::new());
        for (event, found) in self.events.iter().zip(&self.matches) {
            let form = if *found == Match::Yes { scope.order.apply(event)? } else { ErasedForm::default() };
            whole.values.extend(form.values);
            whole.fields.extend(form.fields);
            erased.push(form.event);
        }
        whole.event = match &erased[..] {
            all if all.iter().all(Option::is_none) => None,
            all if all.iter().all(|one| one.as_ref().is_some_and(RecordedEvent::is_wholly_erased)) => {
                Some(self.kept.wholly_erased())
            }
            [Some(only)] if !self.is_structured => {
                Some(self.with_body(scope, only.json().unwrap_or_default().as_bytes()))
            }
            all => Some(self.with_body(scope, self.structured_body(all).as_bytes())),
        };
        Ok(Some(whole))
    }

    /// Writes the body's CloudEvents again, each with its erased data if it has any. One that is wholly erased is left out.
    fn structured_body(&self, erased: &[Option<RecordedEvent>]) -> String {
        let text = String::from_utf8_lossy(&self.message.body);
        let text = text.trim_start_matches('\u{feff}').trim();
        let batch = serde_json::from_str::<Vec<&RawValue>>(text).ok();
        let items = batch.as_ref().map_or(vec![text], |items| items.iter().map(|item| item.get()).collect());
        let after = items.into_iter().zip(erased).filter_map(|(item, erased)| match erased {
            None => Some(item.to_owned()),
            Some(event) => replace_field(item, &["data".to_owned()], Some(event.json()?), &mut Vec::new()),
        });
        let after = Vec::from_iter(after).join(",");
        if batch.is_some() { format!("[{after}]") } else { after }
    }

    /// Returns the kept event with another body, and with no erased value in its headers.
    fn with_body(&self, scope: &ErasureScope, body: &[u8]) -> RecordedEvent {
        let text = match self.kept.meta.event_type() {
            BASE64_TYPE => STANDARD.encode(body),
            _ => String::from_utf8_lossy(body).into_owned(),
        };
        let scrub = |(name, value): &(String, String)| {
            (name.clone(), scope.values.scrub(value).unwrap_or_else(|| value.clone()))
        };
        let headers = Vec::from_iter(self.message.headers.iter().map(scrub));
        let mut erased = self.kept.with_erased_fields(Some(quote(&text)));
        erased.meta.set_attribute("headers", Some(&serde_json::json!(headers).to_string()));
        erased
    }
}

/// Returns a message's events as they would be stored, and whether its body has them as CloudEvents. It checks no rule. A
/// message that the source cannot read still counts as plain data if its body is JSON.
fn read_events(message: &Incoming, name: &str, source: Option<&InboundSource>) -> (Vec<RecordedEvent>, bool) {
    let plain = source.and_then(|source| source.plain.as_ref());
    let (events, is_structured) = match reading::read(message, name, plain) {
        Ok(Parsed::CloudEvents(events)) => (
            events,
            !message.is_binary()
                || message.header("content-type").is_some_and(|own| own.contains("cloudevents")),
        ),
        Ok(Parsed::Plain(event)) => {
            let described = plain.and_then(|plain| plain.describe((*event).clone(), &HeaderMap::new()).ok());
            (vec![described.unwrap_or(*event)], false)
        }
        Err(_) => (vec![NewEvent::new(name).json(String::from_utf8_lossy(&message.body))], false),
    };
    let stream_fields = plain.and_then(|plain| plain.stream_fields.as_ref()).filter(|_| !is_structured);
    let recorded = events.into_iter().map(|event| {
        let mut event = Draft::new(event, DEFAULT_SEQUENCE, name, ANY_SIZE).ok()?.event;
        if let Some(stream) = stream_fields.and_then(|find| find(&event).ok().flatten()) {
            event.meta.move_to_stream(&stream);
        }
        Some(event)
    });
    (recorded.collect::<Option<_>>().unwrap_or_default(), is_structured)
}
