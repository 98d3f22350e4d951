//! Erases one rejected message.
//!
//! The message is read as far as it can be, and its events are then chosen as any others are. One that cannot be told to
//! be anyone's is searched for the erased values, which are replaced in it.

use base64::{Engine as _, engine::general_purpose::STANDARD};

use super::events::{self, ANY_SIZE, MessageEvents};
use crate::{
    RecordedEvent, Result,
    erasing::{ErasedForm, ErasureScope, Match, replace_field},
    inbound::{
        InboundSources, compression,
        rejected::{self, BASE64_TYPE, GAP_TYPE, SEQUENCE_SUFFIX},
    },
    json::quote,
    transport::Incoming,
};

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
        let is_late = scope.cutoff.is_some_and(|cutoff| kept.meta.recorded_at() > cutoff);
        if is_late
            || kept.is_wholly_erased()
            || source.is_some_and(|source| !selection.covers(&source.sequence))
        {
            return None;
        }
        let mut message = rejected::restore(kept);
        let encoding = message.header(Incoming::ENCODING).unwrap_or_default();
        if let Ok(Some(body)) = compression::unpack_message(encoding, &message.body, ANY_SIZE.0) {
            message.body = body;
            message.headers.retain(|(name, _)| name != Incoming::ENCODING);
        }
        let test = |event: &RecordedEvent| match selection.test(event) {
            Match::No if event.meta.stream().is_none() && !selection.given.streams.is_empty() => {
                Match::Undecided
            }
            other => other,
        };
        let MessageEvents { events, is_structured } =
            MessageEvents::find(&message, name, source, |event| test(event) == Match::Yes)
                .unwrap_or_default();
        Some(Self { kept, matches: events.iter().map(test).collect(), message, events, is_structured })
    }

    /// Whether the selection chooses any of the message's events.
    pub(super) fn is_selected(&self) -> bool {
        self.matches.contains(&Match::Yes)
    }

    /// Whether the message has an erased value anywhere in its body.
    pub(super) fn has_erased_value(&self, scope: &ErasureScope) -> bool {
        scope.values.scrub_bytes(&self.message.body).is_some()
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
        let (items, is_batch) = events::items(&text);
        let after = items.into_iter().zip(erased).filter_map(|(item, erased)| match erased {
            None => Some(item.to_owned()),
            Some(event) => replace_field(item, &["data".to_owned()], Some(event.json()?), &mut Vec::new()),
        });
        let after = Vec::from_iter(after).join(",");
        if is_batch { format!("[{after}]") } else { after }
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
