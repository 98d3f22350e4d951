"""Passes the W3C trace context between events and OpenTelemetry, if the application has loaded that."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

FIELDS = ("traceparent", "tracestate")


def current() -> dict[str, str]:
    """Returns the attributes that put an event in the current trace."""
    carrier: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier


def continuing(attributes: Mapping[str, object]) -> AbstractContextManager[None]:
    """Makes an event's trace the current one, so that a handler's spans belong to it."""
    is_traced = "traceparent" in attributes and "opentelemetry.trace" in sys.modules
    return (
        _attached({name: str(attributes[name]) for name in FIELDS if name in attributes})
        if is_traced
        else nullcontext()
    )


@contextmanager
def _attached(carrier: dict[str, str]) -> Iterator[None]:
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    token = context.attach(TraceContextTextMapPropagator().extract(carrier))
    try:
        yield
    finally:
        context.detach(token)
