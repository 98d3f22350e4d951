"""One run that the engine has asked for, from its first line to its reply."""

import logging
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from . import _drivers, _tracing
from ._database import Database
from ._definitions import handlers
from ._errors import Error, Later, Permanent, RunEnded, Unreachable, database_code, describe
from ._events import Event
from ._guard import Guard
from ._inline import IGNORED_ERROR, run_sync_handlers
from ._runs import Run

Message = dict[str, Any]

logger = logging.getLogger("ensue")


class Transactions(ABC):
    """Gives a worker's threads their connections, and their runs their transactions."""

    @abstractmethod
    def around(self, run: "AsyncRun") -> AbstractContextManager[Callable[[], Database]]:
        """Surrounds a run, and commits unless it raises. The function opens the transaction, with `run.open`."""

    @abstractmethod
    def close(self) -> None:
        """Closes the calling thread's connection, if it has one."""


class AsyncRun:
    def __init__(self, request: Message, send: Callable[[Message], None]) -> None:
        self.request, self.send = request, send
        self.is_open = False
        self.is_cancelled = False
        self.has_committed = False
        #: The error of the connection or of the opening statement. It ends the run even if the handler catches it.
        self.refusal: Exception | None = None
        #: The exception with which the handler has failed.
        self.error: BaseException | None = None
        self.guard = Guard(request["handler"], "ensue_async_run")
        #: The connection that a cancel must end.
        self._driver: Any = None
        self._lock = threading.Lock()
        #: This is held until the engine gives the turn, or cancels the run.
        self._turn = threading.Lock()
        self._turn.acquire()

    def perform(self, transactions: Transactions) -> Message:
        """Runs the handler, and returns the reply."""
        name, kind = self.request["handler"], "decode"
        try:
            event, kind = Event._read(self.request["event"]), "error"
            with transactions.around(self) as open_database, _tracing.continuing(event.attributes):
                run = Run(name, event, "async", self.request["attempt"], self.request["backfill"], open_database)
                with self.guard:
                    follow_ups = run._call(handlers[name])
                self.check()
                if self.is_open and not open_database().can_commit():
                    raise Error(IGNORED_ERROR)
                if follow_ups:
                    run_sync_handlers(open_database(), follow_ups)
            return {"op": "done", "opened": self.is_open}
        except BaseException as error:
            if isinstance(error, Later) and not self.has_committed:
                return {"op": "later", "seconds": error.seconds}
            if self.refusal or self.is_cancelled:
                return {"op": "unopened", "message": describe(self.refusal or error)}
            logger.error("the handler %s failed on the event %s", name, self.request["event"]["id"], exc_info=True)
            self.error = error
            # What fails after the commit is a callback. The event is done all the same.
            if self.has_committed:
                return {"op": "done", "opened": self.is_open}
            if isinstance(error, Permanent | Unreachable):
                kind = "permanent" if isinstance(error, Permanent) else "unreachable"
            return {
                "op": "failed",
                "kind": kind,
                "message": describe(error),
                "backtrace": traceback.format_exc(),
                "code": database_code(error),
            }
        finally:
            with self._lock:
                self._driver = None
            if self.refusal or self.is_cancelled:
                transactions.close()

    def open(self, driver: Any) -> None:
        """Runs the engine's opening statement, which must be the first of the transaction, unless it has run."""
        self.check()
        if self.is_open:
            # After a reconnect or a rollback, what the handler wrote would commit by itself.
            if driver is not self._driver or not _drivers.in_transaction(driver):
                raise RunEnded("the handler has lost or ended its run's transaction")
            return
        if _drivers.is_sqlite(driver):
            self.send({"op": "turn", "id": self.request["id"]})
            self._turn.acquire()
        with self._lock:
            self.check()
            self._driver = driver
        sql = self.request["open"] if _drivers.is_sqlite(driver) else f"{self.request['open']}; {self.guard.declare}"
        try:
            _drivers.open_run(driver, sql, self.request["values"])
        except Exception as error:
            raise self.refuse(error) from error
        self.is_open = True
        self.guard.watch(driver)

    def commit_on_postgres(self, driver: Any) -> None:
        with self.guard.closing():
            _drivers.send(driver, f"{self.guard.close}; COMMIT")

    def refuse(self, error: Exception) -> RunEnded:
        """Notes that the run cannot have a transaction, and returns the exception to end it with."""
        self.refusal = error
        return RunEnded(f"the run's transaction cannot be opened: {error}")

    def check(self) -> None:
        if self.is_cancelled or self.refusal:
            raise RunEnded("the run has been ended, and may no longer use the database")

    def give_turn(self) -> None:
        if self._turn.locked():
            self._turn.release()

    def mark_cancelled(self) -> None:
        self.is_cancelled = True
        self.give_turn()

    def end_connection(self) -> None:
        """Ends the connection of a cancelled run. Another thread than the run's calls this."""
        with self._lock:
            if self._driver is not None:
                _drivers.end(self._driver)
