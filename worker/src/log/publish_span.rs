//! The span of a publish, which the runs and deliveries of its events then follow.

use tracing::{Span, field::Empty};

use super::Draft;
use crate::trace::{self, SpanKind};

/// Starts the span of a publish. If the span is exported, each event that has no valid trace context of its own gets
/// the span's.
pub(crate) fn trace_publish(drafts: &mut [Draft]) -> Span {
    let Some(first) = drafts.first().map(|draft| &draft.event.meta) else { return Span::none() };
    let span = tracing::info_span!(
        "publish",
        sequence = first.sequence(),
        event = first.id(),
        event_type = first.event_type(),
        events = drafts.len(),
        otel.name = Empty,
        otel.kind = Empty,
    );
    if span.is_disabled() {
        return span;
    }
    // The events of one request share its trace context, so they count as one, and the span continues that trace.
    let own = drafts.iter().filter(|draft| draft.has_own_trace).map(|draft| &draft.event.meta);
    let mut own = Vec::from_iter(own);
    own.dedup_by(|a, b| a.attributes == b.attributes);
    let name = format_args!("publish {}", first.event_type());
    if trace::start(&span, name, SpanKind::Producer, own.into_iter(), false) {
        for draft in
            drafts.iter_mut().filter(|draft| !draft.has_own_trace || !trace::is_traced(&draft.event.meta))
        {
            trace::put_in(&mut draft.event.meta, &span);
        }
    }
    span
}
