"""Django's connections and transactions."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from django.db import Error, connections, reset_queries, transaction

from .. import _drivers
from .._async_run import AsyncRun, Transactions
from .._database import Address, Database
from .._errors import RunEnded, SetupError
from .._guard import Guard, expire_statements

_ENDS_TRANSACTION = re.compile(r"\s*(COMMIT|END|ROLLBACK(?! TO))\b", re.IGNORECASE)


class DjangoDatabase(Database):
    """The calling thread's connection under one alias."""

    def __init__(self, alias: str) -> None:
        self.alias = alias
        self.wrapper: Any = connections[alias]
        if self.wrapper.vendor not in ("postgresql", "sqlite"):
            raise SetupError(f"Ensue needs PostgreSQL or SQLite, and the database {alias!r} is {self.wrapper.vendor}")

    @property
    def is_sqlite(self) -> bool:
        return bool(self.wrapper.vendor == "sqlite")

    def driver(self) -> Any:
        self.wrapper.ensure_connection()
        return self.wrapper.connection

    def for_handlers(self) -> Any:
        """Django's own connection refuses to commit or roll back inside a run, and the driver's would not."""
        return self.wrapper

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        with self.wrapper.cursor() as cursor:
            cursor.execute(sql, parameters)
            return cursor.fetchone()[0] if cursor.description else None

    def atomic(self) -> AbstractContextManager[object]:
        return transaction.atomic(self.alias)

    @contextmanager
    def _savepoint_with_cursor(self, guard: Guard) -> Iterator[None]:
        def add_cursor(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
            if sql.startswith("SAVEPOINT"):
                return execute(f"{sql}; {guard.declare}", *rest)
            return execute(f"{guard.close}; {sql}" if sql.startswith("RELEASE") else sql, *rest)

        with ExitStack() as block:
            with self.wrapper.execute_wrapper(add_cursor):
                block.enter_context(self.atomic())
            yield
            with guard.closing(), self.wrapper.execute_wrapper(add_cursor):
                block.close()

    @contextmanager
    def watched(self, guard: Guard) -> Iterator[None]:
        def check_first(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
            guard.check()
            self.expire_if_ending(sql)
            return execute(sql, *rest)

        with guard, self.wrapper.execute_wrapper(check_first):
            guard.watch(self.driver())
            yield

    def expire_if_ending(self, sql: str) -> None:
        """Has SQLite's authorizer see a `COMMIT` even if the application has run the same one outside a handler."""
        if self.is_sqlite and _ENDS_TRANSACTION.match(sql):
            expire_statements(self.driver())

    def can_commit(self) -> bool:
        return not self.wrapper.needs_rollback and super().can_commit()

    def address(self) -> Address:
        if self.is_sqlite:
            return {"sqlite": "" if self.wrapper.is_in_memory_db() else str(self.wrapper.settings_dict["NAME"])}
        given = self.wrapper.get_connection_params()
        if role := self.wrapper.settings_dict["OPTIONS"].get("assume_role"):
            given["options"] = f"{given.get('options', '')} -c role=" + re.sub(r"([\\ ])", r"\\\1", role)
        return {"postgres": {name: str(value) for name, value in given.items() if value is not None}}


class DjangoTransactions(Transactions):
    """A run is one `atomic` block, so that the ORM's own blocks are savepoints in it. It begins at the first query."""

    def __init__(self, alias: str) -> None:
        self._alias = alias

    @contextmanager
    def around(self, run: AsyncRun) -> Iterator[Callable[[], Database]]:
        database = DjangoDatabase(self._alias)
        _leave_pool(database.wrapper)

        def open_database() -> Database:
            if not database.wrapper.in_atomic_block or database.wrapper.connection is not driver:
                raise RunEnded("the handler has lost or ended its run's transaction")
            run.open(driver)
            return database

        def open_first(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
            open_database()
            database.expire_if_ending(sql)
            return execute(sql, *rest)

        try:
            with ExitStack() as block:
                try:
                    driver = database.driver()
                    with database.wrapper.execute_wrapper(_begin_with_no_lock):
                        block.enter_context(database.atomic())
                except Error as error:
                    raise run.refuse(error) from error
                transaction.on_commit(lambda: setattr(run, "has_committed", True), self._alias)
                changes = driver.total_changes if database.is_sqlite else None
                if database.is_sqlite:
                    run.guard.watch(driver)
                with database.wrapper.execute_wrapper(open_first), _drivers.hooked(driver, "wait", open_database):
                    try:
                        yield open_database
                    finally:
                        if database.wrapper.closed_in_transaction:
                            raise RunEnded("the run's connection was closed, as by a call of close_old_connections")
                    # Direct calls of sqlite3 or psycopg2 get past the wrapper. The opening statement makes
                    # the same checks at the end of a transaction as at its start.
                    if driver.total_changes != changes if database.is_sqlite else _drivers.in_transaction(driver):
                        run.open(driver)
                if database.wrapper.needs_rollback:
                    raise transaction.TransactionManagementError("the handler has marked its transaction for rollback")
                if run.is_open and not database.is_sqlite:
                    # Django's own commit then finds no transaction, and only runs the callbacks.
                    with database.wrapper.wrap_database_errors:
                        run.commit_on_postgres(driver)
        finally:
            self._clean_up(database.wrapper)

    def close(self) -> None:
        for wrapper in connections.all(initialized_only=True):
            with suppress(Error):
                wrapper.close()

    def _clean_up(self, own: Any) -> None:
        """Does what Django does after a request, but keeps the thread's connection to Ensue's database."""
        reset_queries()
        for wrapper in connections.all(initialized_only=True):
            if wrapper is own:
                own.close_at = None
            with suppress(Error):
                wrapper.close_if_unusable_or_obsolete()


def _leave_pool(wrapper: Any) -> None:
    """Gives this thread a connection of its own. A run would otherwise spend its time-out waiting for the pool."""
    options = wrapper.settings_dict["OPTIONS"]
    if options.get("pool"):
        wrapper.close()
        wrapper.settings_dict = {**wrapper.settings_dict, "OPTIONS": {**options, "pool": None}}


def _begin_with_no_lock(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
    """Undoes SQLite's option `transaction_mode`, which would take the write lock before the handler needs it."""
    return execute("BEGIN" if sql.startswith("BEGIN ") else sql, *rest)
