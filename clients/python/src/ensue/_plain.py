"""The command line of an application that uses psycopg or sqlite3 with no framework."""

import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from typing import Any, NoReturn

from . import _drivers, _engine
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
        self._local = threading.local()

    @contextmanager
    def around(self, run: AsyncRun) -> Iterator[Callable[[], Database]]:
        def open_database() -> Database:
            run.check()
            if not run.is_open:
                try:
                    driver = self._database().connection
                    begun.enter_context(self._in_sqlite(driver) if _drivers.is_sqlite(driver) else driver.transaction())
                except Exception as error:
                    raise run.refuse(error) from error
                run.open(driver)
            return self._database()

        with ExitStack() as begun:
            yield open_database

    def close(self) -> None:
        if database := vars(self._local).pop("database", None):
            database.connection.close()

    def _database(self) -> PlainDatabase:
        database: PlainDatabase | None = getattr(self._local, "database", None)
        if database is None:
            driver = self._connect()
            if self._configure:
                self._configure(driver)
            database = self._local.database = PlainDatabase(driver)
        return database

    def _connect(self) -> Any:
        if "postgres" in self._address:
            import psycopg

            return psycopg.connect(**self._address["postgres"], autocommit=True)
        driver = sqlite3.connect(self._address["sqlite"], timeout=30, isolation_level=None, check_same_thread=False)
        local = self._local

        # A handler that committed, as `with connection:` does, would store its receipt before the rest of its work.
        def authorize(action: int, *_: object) -> int:
            is_refused = action == sqlite3.SQLITE_TRANSACTION and getattr(local, "is_in_run", False)
            return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK

        driver.set_authorizer(authorize)
        return driver

    @contextmanager
    def _in_sqlite(self, driver: sqlite3.Connection) -> Iterator[None]:
        # This takes no lock. The opening statement does, when the run has its turn.
        driver.execute("BEGIN")
        with driver:
            self._local.is_in_run = True
            try:
                yield
            finally:
                self._local.is_in_run = False
