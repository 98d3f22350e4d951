//! Joins `tracing` spans to the traces that events belong to, by the W3C trace context in their attributes.
//!
//! A span is always a plain span of `tracing`. It gets a parent and links only if the program's subscriber has the layer
//! of `tracing-opentelemetry`, and without that layer events keep the context that they came with.

use std::fmt::{self, Display};

use opentelemetry::{
    Context,
    trace::{SpanContext, SpanId, Status, TraceContextExt, TraceFlags, TraceId},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{Metadata, event::TRACE_CONTEXT, json::quote, names::excerpt};

/// The most links of one span. OpenTelemetry drops any more by default.
const MAX_LINKS: usize = 128;
const MAX_ERROR_BYTES: usize = 500;

#[derive(Clone, Copy)]
pub(crate) enum SpanKind {
    Producer,
    Consumer,
    Client,
}

/// Places a new span of work on these events, and returns whether it is exported. The span must have the empty fields
/// `otel.name` and `otel.kind`. They are filled only for an export, so that they do not clutter the log.
///
/// The first attempt at one event continues that event's trace. Any other span is linked to its events instead: a batch
/// belongs to no one trace, and a repeat may come days after its trace has ended.
pub(crate) fn start<'a>(
    span: &Span,
    name: fmt::Arguments<'_>,
    kind: SpanKind,
    events: impl ExactSizeIterator<Item = &'a Metadata>,
    is_repeat: bool,
) -> bool {
    if span.is_disabled() || span.set_parent(surrounding()).is_err() {
        return false;
    }
    let kind = match kind {
        SpanKind::Producer => "producer",
        SpanKind::Consumer => "consumer",
        SpanKind::Client => "client",
    };
    span.record("otel.name", name).record("otel.kind", kind);
    span.set_attribute("messaging.system", "ensue");

    let (continues, mut linked) = (events.len() == 1 && !is_repeat, Vec::new());
    for context in events.filter_map(read) {
        if continues {
            return span.set_parent(Context::new().with_remote_span_context(context)).is_ok();
        }
        if linked.len() == MAX_LINKS {
            break;
        }
        if !linked.contains(&context) {
            linked.push(context);
        }
    }
    linked.into_iter().for_each(|context| span.add_link(context));
    true
}

/// Ends a span, and marks it as failed if there is an error.
pub(crate) fn end(span: Span, error: Option<&impl Display>) {
    if let Some(error) = error {
        span.set_status(Status::error(excerpt(&error.to_string(), MAX_ERROR_BYTES)));
    }
}

/// Returns the fields that make a span the parent of work elsewhere. There are none unless the span is exported.
pub(crate) fn context_of(span: &Span) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let context = span.context().span().span_context().clone();
    let parent = format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags());
    let fields = TRACE_CONTEXT.into_iter().zip([parent, context.trace_state().header()]);
    fields.filter(move |(_, value)| context.is_valid() && !value.is_empty())
}

/// Makes an exported span the parent of whatever follows from an event.
pub(crate) fn put_in(meta: &mut Metadata, span: &Span) {
    let mut fields = context_of(span).peekable();
    if fields.peek().is_some() {
        meta.set_attribute(TRACE_CONTEXT[1], None);
        fields.for_each(|(name, value)| meta.set_attribute(name, Some(&quote(&value))));
    }
}

pub(crate) fn is_traced(meta: &Metadata) -> bool {
    read(meta).is_some()
}

/// Returns the context of the span that this code runs in, whether that is one of `tracing` or of OpenTelemetry itself.
fn surrounding() -> Context {
    Some(Span::current().context()).filter(Context::has_active_span).unwrap_or_else(Context::current)
}

/// Reads an event's trace context. One that is not well formed is ignored, as the standard asks.
fn read(meta: &Metadata) -> Option<SpanContext> {
    let [parent, state] = TRACE_CONTEXT.map(|name| meta.attribute::<String>(name));
    let parent = parent?;
    let [version, trace, span, flags, ..] = Vec::from_iter(parent.trim().split('-'))[..] else { return None };
    let context = SpanContext::new(
        TraceId::from_hex(trace).ok()?,
        SpanId::from_hex(span).ok()?,
        TraceFlags::new(u8::from_str_radix(flags, 16).ok()?),
        true,
        state.and_then(|state| state.parse().ok()).unwrap_or_default(),
    );
    let has_lengths = [version, trace, span, flags].map(str::len) == [2, 32, 16, 2];
    (has_lengths && version != "ff" && context.is_valid()).then_some(context)
}
