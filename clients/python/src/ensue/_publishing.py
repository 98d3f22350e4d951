"""Publishes events, and sets and cancels timers, in the application's own transaction."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict, TypeVar, Unpack

from . import _json, _tracing
from ._definitions import handlers
from ._errors import InvalidEvent
from ._events import Attributes, Event, Mode, Name, NewEvent, Published, PublishedEvent
from ._inline import run_sync_handlers
from ._runs import Stored, current_run, database_for

Given = TypeVar("Given")
Sent = TypeVar("Sent")


class EventFields(TypedDict, total=False):
    stream: Name | None
    data: object
    id: Name | None
    source: str | None
    correlation_id: Name | None
    causation_id: Name | None
    attributes: Attributes | None


def publish(
    type: str,
    *,
    sequence: str = "main",
    expected_version: int | None = None,
    mode: Mode | Mapping[str, Mode] | None = None,
    refuse_deferral: bool = False,
    connection: Any = None,
    **fields: Unpack[EventFields],
) -> Published:
    """Stores an event in the current transaction, and runs its sync handlers there.

    `mode` overrides the mode of every handler, or of those that it names. In Django or in a handler, leave out
    `connection`.
    """
    return publish_all(
        [NewEvent(type, **fields)],
        sequence=sequence,
        expected_version=expected_version,
        mode=mode,
        refuse_deferral=refuse_deferral,
        connection=connection,
    )


def publish_all(
    events: Iterable[NewEvent],
    *,
    sequence: str = "main",
    expected_version: int | None = None,
    mode: Mode | Mapping[str, Mode] | None = None,
    refuse_deferral: bool = False,
    connection: Any = None,
) -> Published:
    """Stores several events as `publish` does, with one statement: in order, and all or none."""
    sent = [_encode(event) for event in events]
    if not sent:
        return Published([])
    if any(one not in ("sync", "async", None) for one in (mode.values() if isinstance(mode, Mapping) else [mode])):
        raise InvalidEvent(f'a mode is "sync" or "async", not {mode!r}')
    if expected_version is not None and type(expected_version) is not int:
        raise InvalidEvent(f"expected_version must be an integer, not {expected_version!r}")
    sequence = "main" if sequence is None else _field("sequence", sequence, _json.name) or ""
    request = {
        "events": sent,
        "sequence": sequence,
        "expected_version": expected_version,
        "mode": None if isinstance(mode, Mapping) else mode,
        "modes": dict(mode) if isinstance(mode, Mapping) else {},
        "types": {event_type: _own_modes(sequence, event_type) for event_type in {one["type"] for one in sent}},
    }
    database, run = database_for(connection), current_run()
    request["handler"] = run.handler if run else None
    run = run if run and run._database is database else None
    if run and (mode or refuse_deferral):
        raise InvalidEvent("a handler's events get their sync handlers when it has returned, so give them no mode")

    with database.atomic():
        answer = database.call("publish", request)
        result = Published([PublishedEvent(**one) for one in answer["events"]])
        with_sync_handlers = [
            Stored({"id": one.id, "source": one.source, "sequence": sequence, "type": new["type"]}, new["stream"], sync)
            for new, one in zip(sent, result.events, strict=True)
            if (sync := answer["sync"][new["type"]]) and not one.duplicate
        ]
        if run:
            run._follow_ups += with_sync_handlers
        else:
            run_sync_handlers(database, with_sync_handlers, result, refuse_deferral=refuse_deferral)
    return result


def schedule(
    type: str,
    *,
    at: datetime | None = None,
    after: timedelta | float | None = None,
    timer: Name | None = None,
    keep_earlier: bool = False,
    latest: datetime | None = None,
    sequence: str = "main",
    connection: Any = None,
    **fields: Unpack[EventFields],
) -> bool:
    """Sets a timer in the current transaction, which publishes the event `at` a time or `after` a delay.

    Returns whether it has replaced a timer of the name `timer` that had yet to fire.
    """
    request = {
        **_encode(NewEvent(type, **fields)),
        "at": _field("at", at, _instant),
        "after": _field("after", after, _json.seconds),
        "timer": _field("timer", timer, _json.name),
        "keep_earlier": bool(keep_earlier),
        "latest": _field("latest", latest, _instant),
        "sequence": _field("sequence", sequence, _json.name),
    }
    database = database_for(connection)
    with database.atomic():
        return bool(database.call("schedule", request)["replaced"])


def cancel(timer: Name, *, connection: Any = None) -> bool:
    """Cancels a timer in the current transaction, and returns whether it had yet to fire."""
    request, database = {"timer": _field("timer", timer, _json.name)}, database_for(connection)
    with database.atomic():
        return bool(database.call("cancel", request)["cancelled"])


def _own_modes(sequence: str, event_type: str) -> dict[str, str]:
    followers = (one for one in handlers.values() if one.follows(sequence, event_type))
    return {one.name: one.declared.get("mode", "async") for one in followers}


def _encode(event: NewEvent) -> dict[str, Any]:
    if not isinstance(event, NewEvent):
        raise InvalidEvent(f"expected an ensue.NewEvent, not {type(event).__name__}")
    if event.type is None:
        raise InvalidEvent("type is required")
    names = ("type", "stream", "id", "source", "correlation_id", "causation_id")
    sent: dict[str, Any] = {field: _field(field, getattr(event, field), _json.name) for field in names}
    sent["data"] = _field("data", event.data, _json.dumps)
    sent["attributes"] = _field("attributes", event.attributes, dict) or {}
    if "traceparent" not in sent["attributes"]:
        sent["attributes"] |= _tracing.current()
    if run := current_run():
        _link_to_cause(sent, run.event)
    return sent


def _link_to_cause(sent: dict[str, Any], cause: Event) -> None:
    attributes = sent["attributes"]
    if sent["correlation_id"] is None:
        sent["correlation_id"] = cause.correlation_id
    if sent["causation_id"] is None:
        sent["causation_id"] = cause.id
    if sent["causation_id"] == cause.id and cause.source != (sent["source"] or "ensue"):
        attributes.setdefault("causationsource", cause.source)
    if "traceparent" not in attributes and "traceparent" in cause.attributes:
        attributes |= {name: cause.attributes[name] for name in _tracing.FIELDS if name in cause.attributes}


def _field(name: str, value: Given | None, convert: Callable[[Given], Sent]) -> Sent | None:
    try:
        return None if value is None else convert(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidEvent(f"{name}: {error}") from error


def _instant(time: datetime) -> str:
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise ValueError(f"expected a datetime with a time zone, not {time!r}")
    return time.astimezone(UTC).isoformat()
