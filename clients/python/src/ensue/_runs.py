"""The run of a handler that is under way, and the connection that a call belongs on."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from . import _database
from ._connections import PlainDatabase
from ._database import Database
from ._definitions import Handler
from ._errors import Error, SetupError
from ._events import Event, Mode


@dataclass(frozen=True)
class Stored:
    """An event of the open transaction, and the handlers that are to be sync for it."""

    identity: dict[str, str]
    stream: str | None
    sync: list[str]


@dataclass(slots=True)
class Run:
    """One call of a handler."""

    handler: str
    event: Event
    mode: Mode
    #: Which attempt this is, from 1.
    attempt: int
    is_backfill: bool
    #: Returns the run's connection, and first opens its transaction if it has none yet.
    _open: Callable[[], Database] = field(repr=False)
    #: The connection, once the handler has asked for it.
    _database: Database | None = field(default=None, repr=False)
    #: What the run has published. The sync handlers of these run when it has returned, so that events stay in order.
    _follow_ups: list[Stored] = field(default_factory=list, repr=False)

    _thread: int = field(default_factory=threading.get_ident, repr=False)
    _depth: int = field(default_factory=lambda: depth_of_runs() + 1, repr=False)

    def _call(self, handler: Handler) -> list[Stored]:
        token = _current.set(self)
        try:
            handler(self.event)
        finally:
            _current.reset(token)
        return self._follow_ups

    def _opened(self) -> Database:
        if threading.get_ident() != self._thread:
            raise Error("a run's transaction belongs to the handler's own thread, so call Ensue from there")
        self._database = self._open()
        return self._database


_current: ContextVar[Run | None] = ContextVar("ensue_run", default=None)


def current_run() -> Run | None:
    """Returns the run of the handler that is calling, or `None` outside a handler."""
    return _current.get()


def depth_of_runs() -> int:
    """Returns how many runs the caller is in. They nest if a handler names a connection to publish on."""
    return run._depth if (run := _current.get()) else 0


def connection() -> Any:
    """Returns the connection of the run's transaction, which is Django's, psycopg's or sqlite3's.

    Writes through it take effect exactly once. An async run opens its transaction here, so do slow work first.
    """
    if (run := _current.get()) is None:
        raise Error("ensue.connection() is only for use in a handler")
    return run._opened().for_handlers()


def database_for(given: Any) -> Database:
    """Returns the connection that a call has named, or else the run's, or else the framework's."""
    run = _current.get()
    if run and (given is None or (run._database and run._database.for_handlers() is given)):
        return run._opened()
    if given is not None:
        return PlainDatabase(given)
    if _database.default is None:
        raise SetupError('pass connection=…, or in Django add "ensue.django" to INSTALLED_APPS')
    return _database.default()
