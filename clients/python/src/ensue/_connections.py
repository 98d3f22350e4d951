"""Plain psycopg and sqlite3 connections."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import _drivers
from ._database import Address, Database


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
        try:
            yield
        except BaseException:
            if _drivers.in_transaction(connection):
                self.execute("ROLLBACK TO ensue")
                self.execute("RELEASE ensue")
            raise
        self.execute("RELEASE ensue")

    def address(self) -> Address:
        if self.is_sqlite:
            return {"sqlite": self.execute("SELECT file FROM pragma_database_list WHERE name = 'main'")}
        info = self.connection.info
        used = {"host": info.host, "port": str(info.port), "dbname": info.dbname, "user": info.user}
        parameters = {**info.get_parameters(), **used, "password": info.password}
        return {"postgres": {name: value for name, value in parameters.items() if name not in ("service", "hostaddr")}}


def _begins_implicitly(connection: sqlite3.Connection) -> bool:
    return connection.isolation_level is not None and getattr(connection, "autocommit", None) is not True
