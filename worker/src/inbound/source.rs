//! What every inbound source does with a message: read it, check it, and append its events.

use reqwest::header::HeaderMap;

use super::{
    Origin, compression,
    plain::PlainJson,
    reading::{self, Parsed},
    signature::Rejection,
};
use crate::{
    Error, Failure, NewEvent, Result,
    db::Conn,
    log::{Draft, Numbering, append},
    rule::Rules,
    runtime::Engine,
    transport::Incoming,
};

/// An inbound source whose settings have been checked, as a program holds it.
pub(crate) struct InboundSource {
    pub(crate) name: String,
    pub(crate) sequence: String,
    pub(super) origin: Origin,
    /// How plain JSON is read, or `None` if the source takes only CloudEvents.
    pub(super) plain: Option<PlainJson>,
    pub(super) rules: Rules,
    pub(super) takes_tombstones: bool,
}

impl InboundSource {
    pub(crate) fn is_route(&self) -> bool {
        matches!(self.origin, Origin::Http(_))
    }

    /// Unpacks a broker's message, checks its signature if the source has a secret, and admits it. The message may have
    /// waited in the broker for any time, so the signature's age is not checked.
    pub(super) fn admit_signed(&self, message: &Incoming, engine: &Engine) -> Result<Vec<Draft>, Failure> {
        let most = engine.settings.max_event_size.body_bytes();
        let encoding = message.header(Incoming::ENCODING).unwrap_or_default();
        let unpacked = compression::unpack_message(encoding, &message.body, most).map_err(Failure::decode)?;
        let unpacked = unpacked.map(|body| Incoming { headers: message.headers.clone(), body });
        let readable = unpacked.as_ref().unwrap_or(message);
        if let Origin::Broker(_, Some(verifier)) = &self.origin {
            // A client library may compress a body before it is signed, or after.
            let verify =
                |body: &[u8]| match verifier.verify(|name| message.header(name).map(str::as_bytes), body) {
                    Err(Rejection::Stale(_)) => Ok(()),
                    outcome => outcome,
                };
            verify(&message.body).or_else(|_| verify(&readable.body)).map_err(Failure::invalid)?;
        }
        self.admit(readable, &HeaderMap::new(), engine)
    }

    /// Reads a message, and checks its events against the limits and the source's rules. Returns all of the events, or
    /// fails if any one of them is refused. `headers` are all those of the request, if the message came over HTTP.
    pub(super) fn admit(
        &self,
        message: &Incoming,
        headers: &HeaderMap,
        engine: &Engine,
    ) -> Result<Vec<Draft>, Failure> {
        // These causes lie in the source's settings, so the operator must see them and not only the sender. They have no
        // value from the message in them.
        let report = |failure: &Failure| engine.errors.report_refusal(&self.name, failure);
        let read = reading::read(message, &self.name, self.plain.as_ref()).map_err(Failure::decode)?;
        let (events, stream) = match (read, &self.plain) {
            (Parsed::CloudEvents(events), _) => (events, None),
            (Parsed::Plain(event), None) => (vec![*event], None),
            (Parsed::Plain(event), Some(plain)) => {
                let is_tombstone = message.header(Incoming::TOMBSTONE).is_some();
                let event = if is_tombstone {
                    *event
                } else {
                    plain.describe(*event, headers).inspect_err(report)?
                };
                (vec![event], plain.stream_fields.as_ref())
            }
        };
        let is_batch = events.len() > 1;
        let admit = |(event, number)| {
            let place = if is_batch { format!("event {number}: ") } else { String::new() };
            let refusal = |error| match error {
                Error::InvalidEvent(cause) => Failure::decode(format!("{place}{cause}")),
                other => Failure::decode(other),
            };
            let most = engine.settings.max_event_size;
            NewEvent::check_limits(&event, most)
                .map_err(|cause| Failure::decode(format!("{place}{cause}")))
                .inspect_err(report)?;
            let mut draft = Draft::new(event, &self.sequence, &self.name, most)
                .map_err(refusal)?
                .published_by(&self.name);
            if let Some(stream) = stream
                && let Some(found) =
                    stream(&draft.event).map_err(|failure| Failure::invalid(failure.to_string()))?
            {
                draft.event.meta.move_to_stream(&found);
            }
            engine.store.encoding().check_event(&draft.event).map_err(refusal)?;
            // Rules are about data, and a tombstone has none.
            if message.header(Incoming::TOMBSTONE).is_some()
                && draft.event.meta.event_type().ends_with(".deleted")
            {
                return Ok(draft);
            }
            match self.rules.check(&draft.event) {
                Err(failure) if is_batch => Err(Failure::invalid(format!("{place}{failure}"))),
                outcome => outcome.map(|()| draft),
            }
        };
        events.into_iter().zip(1..).map(admit).collect()
    }
}

/// Appends the drafts to the log, and returns how many of them are new.
pub(super) async fn store(conn: &mut Conn<'_>, drafts: &mut [Draft]) -> Result<u64> {
    append(conn, drafts, None, Numbering::AfterCommit).await?;
    Ok(drafts.iter().filter(|draft| !draft.duplicate).count() as u64)
}
