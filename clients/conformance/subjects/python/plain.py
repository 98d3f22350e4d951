"""The subject that uses psycopg or sqlite3 with no framework."""

import contextlib
import os
import sqlite3
import sys

from steps import Steps

import ensue

URL = os.environ["SUBJECT_DATABASE"]
IS_SQLITE = URL.startswith("sqlite")


class PlainSteps(Steps):
    def connect(self):
        if IS_SQLITE:
            self.own = sqlite3.connect(URL.removeprefix("sqlite://"), timeout=60, isolation_level=None)
        else:
            import psycopg

            self.own = psycopg.connect(URL, autocommit=True)

    def connection(self):
        return ensue.connection() if ensue.current_run() else self.own

    def extra(self):
        return {} if ensue.current_run() else {"connection": self.own}

    @contextlib.contextmanager
    def transaction(self):
        connection = self.connection()
        if not IS_SQLITE:
            with connection.transaction():
                yield
            return
        connection.execute("SAVEPOINT step")
        try:
            yield
        except BaseException:
            connection.execute("ROLLBACK TO step")
            raise
        finally:
            connection.execute("RELEASE step")

    def sql(self, text):
        self.connection().execute(text)

    def driver(self, method):
        getattr(self.connection(), method)()

    def effect(self):
        insert = "INSERT INTO effects (handler, event, seen) VALUES (%s, %s, %s)"
        self.connection().execute(insert.replace("%s", "?") if IS_SQLITE else insert, self.row())


steps = PlainSteps()
steps.declare()
if sys.argv[1] == "serve":
    steps.connect()
    steps.serve()
else:
    ensue.main(URL, sys.argv[2:], threads=4)
