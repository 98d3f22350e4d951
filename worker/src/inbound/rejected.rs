//! Keeps a broker's rejected messages for the journal.
//!
//! A message that cannot be admitted is stored as an event, in a sequence that belongs to its source. The source
//! follows that sequence as an observer, whose work is to admit the message. So the message fails into the journal, and
//! a retry tries to admit it again.

use std::{sync::Arc, time::Duration};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use futures_util::{FutureExt, future::BoxFuture};
use reqwest::header::HeaderMap;
use uuid::Uuid;

use super::{Origin, admitted::Admitted, source::InboundSource};
use crate::{
    Error, Failure, NewEvent, RecordedEvent, Result,
    event::cloudevent,
    json::{self, quote},
    key::Key,
    log::Draft,
    names::DEFAULT_SEQUENCE,
    runtime::{BatchResult, Engine, LaneContext, Message, Policy, RunOutcome, Work, queue::receipts},
    transport::{Gap, Incoming},
};

/// The type of a rejected message whose bytes are kept as text, in a JSON string.
const TEXT_TYPE: &str = "ensue.rejected";
/// The type of a rejected message whose bytes are kept in Base64, in a JSON string.
pub(super) const BASE64_TYPE: &str = "ensue.rejected.base64";
/// The type of an event whose data says which messages the source could not read. The event stays in the journal until
/// it is discarded.
pub(super) const GAP_TYPE: &str = "ensue.gap";

pub(super) const SEQUENCE_SUFFIX: &str = ".rejected";

/// Returns the name of the sequence for a source's rejected messages. It cannot clash with a user's sequence, because
/// their names cannot have a dot.
pub(super) fn sequence(inbound: &str) -> String {
    format!("{inbound}{SEQUENCE_SUFFIX}")
}

/// Returns the event that keeps a rejected message. Its id starts with a digest of the headers and the data, by
/// which a repeat is known.
pub(super) fn message_draft(inbound: &str, message: &Incoming, engine: &Engine) -> Result<Draft> {
    let most = engine.settings.max_event_size;
    let body = &message.body[..message.body.len().min(2 * most.body_bytes())];
    let (event_type, data) = match str::from_utf8(body) {
        // Text that the database's encoding cannot store would be escaped. It would then no longer match its
        // signature.
        Ok(text) if engine.store.encoding().check("it", text).is_ok() => (TEXT_TYPE, quote(text)),
        _ => (BASE64_TYPE, quote(&STANDARD.encode(body))),
    };
    let headers = serde_json::json!(message.headers).to_string();
    // Two equal messages are known to be repeats only if they have an id. Any other message gets a unique tag, so that
    // it is not dropped as a duplicate.
    let tag = if ["webhook-id", "idempotency-key", "ce-id"].iter().any(|id| message.header(id).is_some()) {
        Uuid::nil()
    } else {
        Uuid::now_v7()
    };
    let id = format!("{}-{}", digest(&headers, &data), tag.simple());
    let mut draft = Draft::new(NewEvent::new(event_type).id(id), DEFAULT_SEQUENCE, inbound, most)?;
    // The message is added after the draft's checks, because it may have been rejected for being too large.
    draft.event.meta.move_to_sequence(&sequence(inbound));
    draft.event.meta.attributes = Some(cloudevent::object([("headers", &*headers)].into_iter()));
    draft.event.data = Some(data);
    Ok(draft)
}

pub(super) fn gap_draft(inbound: &str, gap: &Gap, engine: &Engine) -> Result<Draft> {
    let event = NewEvent::new(GAP_TYPE).id(digest(GAP_TYPE, &gap.id));
    let mut draft = Draft::new(event, DEFAULT_SEQUENCE, inbound, engine.settings.max_event_size)?;
    draft.event.meta.move_to_sequence(&sequence(inbound));
    draft.event.data = Some(quote(&gap.cause));
    Ok(draft)
}

fn digest(headers: &str, data: &str) -> String {
    format!("{:016x}", json::hash_parts([headers, data].into_iter()))
}

/// Rebuilds the message that an event keeps. An operator's edit may give the body as JSON, in place of a string.
pub(super) fn restore(event: &RecordedEvent) -> Incoming {
    let text = json::text(event.json().unwrap_or_default());
    let bytes = (event.meta.event_type() == BASE64_TYPE).then(|| STANDARD.decode(&text).ok()).flatten();
    Incoming {
        headers: event.meta.attribute("headers").unwrap_or_default(),
        body: bytes.unwrap_or(text.into()),
    }
}

impl Work for InboundSource {
    fn policy(&self) -> Policy {
        // The lane's trouble shows the errors of the broker's consumer, so a run's error must not replace it.
        Policy { shows_run_errors: false, ..Policy::default() }
    }

    fn key(&self, _: &RecordedEvent) -> Result<Option<Key>, Failure> {
        Ok(None)
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        Box::pin(async move {
            let mut outcomes = Vec::new();
            for &Message { ref event, is_edited, .. } in batch.iter().map(|message| &**message) {
                if event.meta.event_type() == GAP_TYPE {
                    let cause = json::text(event.json().unwrap_or_default());
                    outcomes.push(RunOutcome::Failed(Failure::permanent(cause), Duration::ZERO));
                    continue;
                }
                let mut message = restore(event);
                // An edited message no longer matches its signature. An operator made the edit, so the signature is not
                // checked. An erasure changes the body too, and is no such approval.
                if is_edited {
                    // An edit removes these marks. The new body is not a tombstone's, a header that was not text is
                    // accepted in hex, and headers that were too large stay left out.
                    let marks = [Incoming::TOMBSTONE, Incoming::NOT_TEXT, Incoming::TOO_LARGE];
                    message.headers.retain(|(name, _)| !marks.contains(&&**name));
                }
                outcomes.push(
                    match if is_edited {
                        self.admit(&message, &HeaderMap::new(), &context.engine)
                    } else {
                        self.admit_signed(&message, &context.engine)
                    } {
                        Ok(drafts) => {
                            let mut admitted = Admitted::default();
                            admitted.add(self, &message, drafts);
                            let mut transaction =
                                context.engine.store.begin_under_lease(context.lease).await?;
                            if receipts::add(
                                &mut transaction,
                                context.track.id,
                                &[event.serial],
                                ensue_model::Mode::Async,
                            )
                            .await?
                            {
                                match admitted.store(&mut transaction, context.track.id).await {
                                    Err(error @ Error::Unguarded { .. }) => {
                                        outcomes.push(RunOutcome::Failed(
                                            Failure::invalid(error),
                                            Duration::ZERO,
                                        ));
                                        continue;
                                    }
                                    outcome => outcome?,
                                };
                            }
                            transaction.commit().await?;
                            RunOutcome::Receipted
                        }
                        Err(failure) => RunOutcome::Failed(failure, Duration::ZERO),
                    },
                );
            }
            Ok(outcomes.into())
        })
    }

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        let Origin::Broker(source, _) = &self.origin else { return None };
        Some(source.probe().map(|outcome| outcome.map_err(Error::unavailable)).boxed())
    }
}
