//! The `ensue.erased` events, by which handlers and destinations learn to erase their own copies.

use ensue_model::{ERASURES_SEQUENCE, ErasurePlace};
use serde_json::json;

use crate::{
    NewEvent, Result,
    db::Conn,
    erasing::Turn,
    log::{Numbering, append},
};

const EVENT_TYPE: &str = "ensue.erased";
const EVENTS_PER_NOTICE: usize = 100;

pub(super) async fn publish(turn: &Turn<'_>, conn: &mut Conn<'_>) -> Result<()> {
    let (scope, erasure, fields) = (&turn.scope, turn.hold.erasure, &turn.hold.progress.fields);
    // Where all of the data goes, that has the ids which names are made of, and a receiver needs those to find its copies.
    let is_id = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_:/".contains(&byte));
    let public =
        |name: &str| (!scope.values.is_in(name) || fields.is_empty() && is_id(name)).then(|| name.to_owned());
    let events = scope.chosen.by_sequence().into_values().flatten().filter(|(_, one)| one.has_follow_ups());
    let events = Vec::from_iter(events.map(|(position, one)| {
        json!({
            "sequence": one.sequence,
            "position": position,
            "source": one.source,
            "id": public(&one.id),
            "type": one.event_type,
            "stream": one.stream.as_deref().and_then(public),
            "erased": if fields.is_empty() || one.place == ErasurePlace::SinkEvents { "all" } else { "fields" },
        })
    }));
    let parts = events.len().div_ceil(EVENTS_PER_NOTICE).max(1);
    let (mut chunks, mut drafts) = (events.chunks(EVENTS_PER_NOTICE), Vec::new());
    for part in 1..=parts {
        let events = chunks.next().unwrap_or_default();
        let data =
            json!({ "erasure": erasure, "fields": fields, "part": part, "parts": parts, "events": events });
        let event = NewEvent::new(EVENT_TYPE).stream(format!("erasure-{erasure}"));
        // The data is added after the draft's checks, so that a low limit on the size of events cannot stop an erasure.
        let mut draft = scope.engine.settings.draft(event, ERASURES_SEQUENCE)?;
        draft.event.data = Some(data.to_string());
        drafts.push(draft);
    }
    append(conn, &mut drafts, None, Numbering::AfterCommit).await
}
