"""Plain psycopg and sqlite3 connections."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from . import _drivers
from ._database import Address, Database
from ._errors import TransactionEnded
from ._guard import Guard


class PlainDatabase(Database):
    def __init__(self, connection: Any) -> None:
        is_psycopg = hasattr(connection, "pgconn") and not hasattr(connection, "__aenter__")
        if not (is_psycopg or _drivers.is_sqlite(connection)):
            kind = type(connection)
            raise TypeError(
                f"expected a connection of psycopg 3 or sqlite3, not {kind.__module__}.{kind.__name__}; "
                "in Django, leave the connection out"
            )
        self.connection = connection

    @property
    def is_sqlite(self) -> bool:
        return _drivers.is_sqlite(self.connection)

    def driver(self) -> Any:
        return self.connection

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        # The application may have given the connection another kind of row or cursor.
        if self.is_sqlite:
            cursor = self.connection.cursor()
            cursor.row_factory = None
            row = cursor.execute(sql.replace("%s", "?"), parameters).fetchone()
        else:
            import psycopg

            cursor = psycopg.Cursor(self.connection, row_factory=psycopg.rows.tuple_row)
            row = cursor.fetchone() if cursor.execute(sql, parameters).description else None
        cursor.close()
        return row[0] if row else None

    @contextmanager
    def atomic(self) -> Iterator[None]:
        connection = self.connection
        if not self.is_sqlite and (connection.autocommit or _drivers.in_transaction(connection)):
            with connection.transaction():
                yield
            return
        # A connection that does not commit each statement begins its transaction here, as it would for an insert.
        # The application commits it.
        if self.is_sqlite and not connection.in_transaction and _begins_implicitly(connection):
            self.execute(f"BEGIN {connection.isolation_level}")
        self.execute("SAVEPOINT ensue")
        with self._undoing_on_error():
            yield
        self.execute("RELEASE ensue")

    @contextmanager
    def _savepoint_with_cursor(self, guard: Guard) -> Iterator[None]:
        _drivers.send(self.connection, f"SAVEPOINT ensue; {guard.declare}")
        with self._undoing_on_error():
            yield
            with guard.closing():
                _drivers.send(self.connection, f"{guard.close}; RELEASE ensue")

    @contextmanager
    def watched(self, guard: Guard) -> Iterator[None]:
        with guard:
            guard.watch(self.connection, may_cache_commit=True)
            yield

    @contextmanager
    def _undoing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # If a handler has ended the transaction, the savepoint has gone with it.
            with suppress(Exception) if isinstance(error, TransactionEnded) else nullcontext():
                if _drivers.in_transaction(self.connection):
                    self.execute("ROLLBACK TO ensue")
                    self.execute("RELEASE ensue")
            raise

    def address(self) -> Address:
        if self.is_sqlite:
            return {"sqlite": self.execute("SELECT file FROM pragma_database_list WHERE name = 'main'")}
        info = self.connection.info
        used = {"host": info.host, "port": str(info.port), "dbname": info.dbname, "user": info.user}
        parameters = {**info.get_parameters(), **used, "password": info.password}
        return {"postgres": {name: value for name, value in parameters.items() if name not in ("service", "hostaddr")}}


def _begins_implicitly(connection: sqlite3.Connection) -> bool:
    return connection.isolation_level is not None and getattr(connection, "autocommit", None) is not True
