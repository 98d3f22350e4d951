"""Ensue runs everything that should follow a write, on the SQLite or PostgreSQL that you already have.

@ensue.handler("reserve-stock", events=["order.placed"])
def reserve_stock(event): ...

ensue.publish("order.placed", stream="order-42", data={"product": "mug"})
"""

from ._definitions import DELETE, handler, reducer
from ._errors import (
    Deferred,
    Error,
    HandlerFailed,
    InvalidEvent,
    Later,
    Permanent,
    SetupError,
    TransactionEnded,
    Unreachable,
    WrongVersion,
)
from ._events import Deferral, Event, InlineRun, Mode, NewEvent, Published, PublishedEvent
from ._plain import main
from ._publishing import cancel, publish, publish_all, schedule
from ._runs import Run, connection, current_run

__all__ = [
    "DELETE",
    "Deferral",
    "Deferred",
    "Error",
    "Event",
    "HandlerFailed",
    "InlineRun",
    "InvalidEvent",
    "Later",
    "Mode",
    "NewEvent",
    "Permanent",
    "Published",
    "PublishedEvent",
    "Run",
    "SetupError",
    "TransactionEnded",
    "Unreachable",
    "WrongVersion",
    "cancel",
    "connection",
    "current_run",
    "handler",
    "main",
    "publish",
    "publish_all",
    "reducer",
    "schedule",
]
