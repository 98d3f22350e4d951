"""Events before and after they are stored, and what a publish reports."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self
from uuid import UUID

from . import _json

Mode = Literal["sync", "async"]
Name = str | int | UUID
Attributes = Mapping[str, str | int | bool | None]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def time_of(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


@dataclass(slots=True)
class Event:
    """An event in the log. `data` is its parsed JSON, and `json` is that JSON as it was published."""

    type: str
    stream: str | None
    data: Any
    id: str
    source: str
    sequence: str
    version: int | None
    position: int | None
    time: datetime
    recorded_at: datetime
    correlation_id: str
    causation_id: str | None
    attributes: dict[str, str | int | bool]
    json: str | None = field(repr=False)

    @classmethod
    def _read(cls, sent: dict[str, Any]) -> Self:
        return cls(
            sent["type"],
            sent["stream"],
            _json.loads(sent["data"]),
            sent["id"],
            sent["source"],
            sent["sequence"],
            sent["version"],
            sent["position"],
            time_of(sent["time"]),
            time_of(sent["recorded_at"]),
            sent["correlation_id"],
            sent["causation_id"],
            sent["attributes"] or {},
            sent["data"],
        )


@dataclass(frozen=True)
class NewEvent:
    """One of the events that `publish_all` stores. The fields are the arguments of `publish`."""

    type: str
    _: KW_ONLY
    stream: Name | None = None
    data: object = None
    id: Name | None = None
    source: str | None = None
    correlation_id: Name | None = None
    causation_id: Name | None = None
    attributes: Attributes | None = None


@dataclass(frozen=True)
class PublishedEvent:
    """What became of one event. A duplicate has the version of the event that was stored before."""

    id: str
    source: str
    version: int | None
    duplicate: bool


@dataclass(frozen=True)
class InlineRun:
    """A sync handler's run on one event."""

    handler: str
    event_id: str


@dataclass(frozen=True)
class Deferral:
    """A sync handler that has left an event to the worker."""

    handler: str
    event_id: str
    reason: str


@dataclass(frozen=True)
class Published:
    """The result of a publish."""

    events: list[PublishedEvent]
    ran: list[InlineRun] = field(default_factory=list)
    deferred: list[Deferral] = field(default_factory=list)
