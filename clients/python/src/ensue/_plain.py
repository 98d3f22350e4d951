"""The command line of an application that uses psycopg or sqlite3 with no framework."""

import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, NoReturn

from . import _engine
from ._async_run import AsyncRun, Transactions
from ._connections import PlainDatabase
from ._database import Address, Database
from ._errors import SetupError


def main(
    database: str | PathLike[str],
    arguments: Sequence[str] | None = None,
    *,
    threads: int = _engine.DEFAULT_THREADS,
    configure: Callable[[Any], object] | None = None,
) -> NoReturn:
    """Runs Ensue's command line with the handlers and reducers that have been declared, and exits.

    `database` is a URL like `postgres://user@host/name` or `sqlite://shop.db`, or the path of a SQLite file.
    `configure` is called with each connection that the worker opens for handlers.
    """
    try:
        address = _address(database)
        application = _engine.Application(address, PlainTransactions(address, configure), threads)
        sys.exit(_engine.command(application, sys.argv[1:] if arguments is None else arguments).status)
    except SetupError as error:
        sys.exit(f"error: {error}")


def _address(database: str | PathLike[str]) -> Address:
    if isinstance(database, PathLike) or database.startswith("sqlite:"):
        file = str(database).removeprefix("sqlite:").removeprefix("//")
        return {"sqlite": "" if file == ":memory:" else file}
    if not database.startswith(("postgres://", "postgresql://")):
        raise SetupError("the database must be a URL like sqlite://shop.db or postgres://user@host/name, or a Path")
    import psycopg

    try:
        return {"postgres": psycopg.conninfo.conninfo_to_dict(database)}
    except psycopg.ProgrammingError:
        # The driver's message may quote the password.
        raise SetupError("the database's URL cannot be read; write special characters in a password as %XX") from None


class PlainTransactions(Transactions):
    """Each thread opens a connection when a run first needs one, and keeps it."""

    def __init__(self, address: Address, configure: Callable[[Any], object] | None = None) -> None:
        self._address, self._configure = address, configure
        self._local = _ThreadState()

    @contextmanager
    def around(self, run: AsyncRun) -> Iterator[Callable[[], Database]]:
        local = self._local

        def open_database() -> Database:
            database = local.database
            if database is None or not local.is_in_run:
                database = self._begin(run)
            run.open(database.connection)
            return database

        try:
            yield open_database
            if local.is_in_run and local.database:
                local.is_in_run = False
                if local.database.is_sqlite:
                    local.database.connection.commit()
                else:
                    run.commit_on_postgres(local.database.connection)
        except BaseException:
            local.is_in_run = False
            try:
                if local.database:
                    local.database.connection.rollback()
            except Exception:
                self.close()
            raise

    def close(self) -> None:
        database, self._local.database = self._local.database, None
        if database:
            database.connection.close()

    def _begin(self, run: AsyncRun) -> PlainDatabase:
        run.check()
        try:
            database = self._local.database = self._local.database or PlainDatabase(self._connect())
            if database.is_sqlite:
                # This takes no lock. The opening statement does, when the run has its turn.
                database.connection.execute("BEGIN")
        except Exception as error:
            raise run.refuse(error) from error
        self._local.is_in_run = True
        return database

    def _connect(self) -> Any:
        driver: Any
        if "postgres" in self._address:
            import psycopg

            driver = psycopg.connect(**self._address["postgres"], autocommit=True)
        else:
            driver = sqlite3.connect(self._address["sqlite"], timeout=30, isolation_level=None, check_same_thread=False)
        if self._configure:
            self._configure(driver)
        return driver


class _ThreadState(threading.local):
    database: PlainDatabase | None = None
    #: Whether a run's transaction has begun, and its handler has not returned.
    is_in_run = False
