"""Keeps a handler from ending its transaction, since a commit would store the receipt with only a part of the work.

PostgreSQL runs the query of a cursor `WITH HOLD` at the commit. So a run declares one whose query fails, and closes it
when the handler has returned. A rollback cannot be refused there, so the statements that follow it are made to fail.

SQLite asks an authorizer about each statement that it compiles, and that can refuse both a commit and a rollback.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from . import _drivers
from ._errors import TransactionEnded, database_code

# The planner would evaluate a plainer failure, such as a division by zero, as soon as the cursor was declared.
_FAILING_QUERY = "SELECT pg_catalog.current_setting('Ensue: a handler must not end its transaction')"
_NO_SUCH_CURSOR = "34000"


class Guard:
    """One run's guard. Its `with` block surrounds the handler, and fails if that has tried to end the transaction."""

    def __init__(self, handler: str, cursor: str) -> None:
        self._handler = handler
        #: These two statements share their round trips with those that begin and end the run.
        self.declare = f"DECLARE {cursor} NO SCROLL CURSOR WITH HOLD FOR {_FAILING_QUERY}"
        self.close = f"CLOSE {cursor}"
        self.was_ended = False
        #: The handler's thread, while the handler runs.
        self.thread: int | None = None
        self._driver: Any = None
        self._may_cache_commit = False
        self._hooks = ExitStack()

    def __enter__(self) -> None:
        self.thread = threading.get_ident()
        if self._driver:
            self._hook()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.thread = None
        self._hooks.close()
        if not _drivers.is_sqlite(self._driver):
            self.check()
        # An interrupt or an exit of the publisher's process must go on.
        if self.was_ended and not isinstance(error, KeyboardInterrupt | SystemExit):
            raise TransactionEnded(self._handler, error) from error

    def watch(self, driver: Any, *, may_cache_commit: bool = False) -> None:
        """Names the connection, once its transaction has begun. That may be before the handler's call, or during it."""
        if self._driver is None:
            self._driver, self._may_cache_commit = driver, may_cache_commit
            if self.thread:
                self._hook()

    def _hook(self) -> None:
        if _drivers.is_sqlite(self._driver):
            self._hooks.enter_context(_authorizing(self._driver, self, self._may_cache_commit))
        else:
            for method, hook in (("wait", self.check), ("commit", self._refuse), ("rollback", self._refuse)):
                self._hooks.enter_context(_drivers.hooked(self._driver, method, hook))

    def _refuse(self) -> None:
        self.was_ended = True
        raise TransactionEnded(self._handler)

    def check(self) -> None:
        """Keeps the next statement from committing by itself, if the transaction has ended."""
        if self._driver is None or _drivers.in_transaction(self._driver):
            return
        self.was_ended = True
        if _drivers.is_sqlite(self._driver):
            raise TransactionEnded(self._handler)
        # In a failed transaction, the server refuses whatever the handler or its publisher goes on to write.
        with suppress(Exception):
            _drivers.send(self._driver, f"BEGIN; {_FAILING_QUERY}")

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Surrounds the statement `close`, which finds no cursor if the handler has begun another transaction."""
        try:
            yield
        except Exception as error:
            if database_code(error) == _NO_SUCH_CURSOR:
                raise TransactionEnded(self._handler) from error
            raise


class _Authorizer:
    guard: Guard | None = None

    def __call__(self, action: int, *_: object) -> int:
        # Another thread rolls back a run that has timed out.
        if action == sqlite3.SQLITE_TRANSACTION and self.guard and self.guard.thread == threading.get_ident():
            self.guard.was_ended = True
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK


#: A connection takes no attributes and no weak references. But it alone holds its authorizer, so the two end together.
_authorizers: WeakValueDictionary[int, _Authorizer] = WeakValueDictionary()


def expire_statements(driver: sqlite3.Connection) -> None:
    """Has SQLite compile its cached statements again. It would not ask about a `COMMIT` that it has compiled before."""
    if authorizer := _authorizers.get(id(driver)):
        driver.set_authorizer(authorizer)


@contextmanager
def _authorizing(driver: sqlite3.Connection, guard: Guard, may_cache_commit: bool) -> Iterator[None]:
    """Leaves the authorizer on the connection, since to set one expires every cached statement."""
    authorizer = _authorizers.get(id(driver))
    if authorizer is None:
        authorizer = _authorizers[id(driver)] = _Authorizer()
        driver.set_authorizer(authorizer)
    elif may_cache_commit:
        expire_statements(driver)
    outer, authorizer.guard = authorizer.guard, guard
    try:
        yield
    finally:
        authorizer.guard = outer
