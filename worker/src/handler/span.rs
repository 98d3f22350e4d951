//! The span of one run of a handler.

use ensue_model::Mode;
use tracing::{Span, field::Empty};

use crate::{
    RecordedEvent,
    trace::{self, SpanKind},
};

pub(super) struct RunSpan<'a> {
    pub(super) handler: &'a str,
    pub(super) mode: Mode,
    pub(super) attempt: u32,
    pub(super) is_backfill: bool,
    pub(super) takes_batches: bool,
}

impl RunSpan<'_> {
    /// Starts the span, and returns it with whether it is exported.
    pub(super) fn start(self, events: &[&RecordedEvent]) -> (Span, bool) {
        let Self { handler, mode, attempt, is_backfill, takes_batches } = self;
        let Some(RecordedEvent { meta, .. }) = events.first() else { return (Span::none(), false) };
        let span = tracing::info_span!(
            "handler",
            handler,
            mode = mode.as_str(),
            event = meta.id(),
            correlation_id = meta.correlation_id(),
            causation_id = meta.causation_id(),
            events = takes_batches.then_some(events.len()),
            attempt = (attempt > 1).then_some(attempt),
            otel.name = Empty,
            otel.kind = Empty,
        );
        let (name, events) = (format_args!("run {handler}"), events.iter().map(|event| &event.meta));
        let is_exported = trace::start(&span, name, SpanKind::Consumer, events, attempt > 1 || is_backfill);
        (span, is_exported)
    }
}
