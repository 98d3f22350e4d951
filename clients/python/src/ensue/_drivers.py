"""What Ensue needs of a psycopg or sqlite3 connection, beyond running a statement."""

import os
import socket
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

# These are libpq's numbers, which psycopg 2 and 3 share.
_IDLE, _IN_TRANSACTION = 0, 2
_COMMAND_OK = 1


def is_sqlite(driver: Any) -> bool:
    return isinstance(driver, sqlite3.Connection)


def in_transaction(driver: Any) -> bool:
    return bool(driver.in_transaction if is_sqlite(driver) else _status(driver) != _IDLE)


def can_commit(driver: Any) -> bool:
    """Whether a commit would store the transaction. After an error, PostgreSQL's only seems to work."""
    return bool(driver.in_transaction if is_sqlite(driver) else _status(driver) == _IN_TRANSACTION)


def open_run(driver: Any, sql: str, values: list[int]) -> None:
    """Runs a run's opening statement. On psycopg 3, a transaction that has not begun begins in the same round trip."""
    if not hasattr(driver, "pgconn"):
        driver.cursor().execute(sql, values)
    else:
        send(driver, f"BEGIN; {sql}" if _status(driver) == _IDLE else sql)


def send(driver: Any, sql: str) -> None:
    """Runs SQL through psycopg's layer for libpq, which takes a third of the processor time that a cursor does."""
    if not hasattr(driver, "pgconn"):
        driver.cursor().execute(sql)
        return
    result = driver.pgconn.exec_(sql.encode())
    if result.status != _COMMAND_OK:
        from psycopg.errors import error_from_result

        raise error_from_result(result, driver.info.encoding)


@contextmanager
def hooked(driver: Any, method: str, hook: Callable[[], object]) -> Iterator[None]:
    """Calls a hook before a method of a connection of psycopg 3. The other drivers have no place for one.

    Every statement goes through the method `wait`, even from a copy or from a cursor that was made earlier.
    """
    if not hasattr(driver, "pgconn"):
        yield
        return
    original, was_hooked = getattr(driver, method), method in vars(driver)

    def hook_and_call(*arguments: Any, **options: Any) -> Any:
        hook()
        return original(*arguments, **options)

    setattr(driver, method, hook_and_call)
    try:
        yield
    finally:
        if was_hooked:
            setattr(driver, method, original)
        else:
            delattr(driver, method)


def end(driver: Any) -> None:
    """Ends a connection that another thread is using, so that it rolls back and can write nothing more.

    To close it would free memory that the other thread may still be reading.
    """
    if not is_sqlite(driver):
        if not driver.closed:
            with socket.socket(fileno=os.dup(driver.fileno())) as stream, suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
            # The server would not notice the end of the socket until its statement had finished.
            with suppress(Exception):
                driver.cancel()
        return
    # An interrupt stays in force for as long as a cursor is open, so it is only for a statement that is in the way.
    interrupt = threading.Timer(0.1, driver.interrupt)
    interrupt.start()
    try:
        try:
            driver.execute("PRAGMA query_only = ON")
        except sqlite3.OperationalError:
            driver.execute("PRAGMA query_only = ON")
    finally:
        interrupt.cancel()
    driver.rollback()


def _status(driver: Any) -> Any:
    return (driver.pgconn if hasattr(driver, "pgconn") else driver.info).transaction_status
