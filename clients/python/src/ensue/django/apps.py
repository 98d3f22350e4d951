"""Finds each app's `handlers.py`, sets the schema up after `migrate`, and empties it after a test."""

from typing import Any

from django.apps import AppConfig
from django.core.management import CommandError
from django.db import connections
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules

from .. import _database, _engine, testing
from .._errors import SetupError
from .settings import application, database, setting


class EnsueConfig(AppConfig):
    name = "ensue.django"
    label = "ensue"

    def ready(self) -> None:
        _database.default = database
        self._configured_name, self._has_test_runner = self._database_name(), False
        for method in ("create_test_db", "setup_worker_connection"):
            self._note_test_runner_in(method)
        post_migrate.connect(self._migrate, sender=self)
        connection_created.connect(self._join_flush)
        autodiscover_modules("handlers", "reducers")

    def _note_test_runner_in(self, method: str) -> None:
        creation = connections[setting("DATABASE")].creation
        original = getattr(creation, method)

        def noting(*arguments: Any, **options: Any) -> Any:
            self._has_test_runner = True
            return original(*arguments, **options)

        setattr(creation, method, noting)

    def _is_on_test_database(self) -> bool:
        """A test database gets emptied, so another name is not proof enough. A script may loop over its tenants."""
        return self._has_test_runner and self._database_name() != self._configured_name

    def _database_name(self) -> object:
        return connections[setting("DATABASE")].settings_dict["NAME"]

    def _join_flush(self, connection: Any, **_: Any) -> None:
        """Has the flush at the end of a `TransactionTestCase` empty Ensue's tables too.

        Neither a signal nor a command of this app's would do, since a test's options can turn both off.
        """
        if connection.alias == setting("DATABASE") and self._is_on_test_database():
            operations = connection.ops

            def flush(statements: list[str]) -> None:
                type(operations).execute_sql_flush(operations, statements)
                testing.reset()

            operations.execute_sql_flush = flush

    def _migrate(self, using: str, verbosity: int, **details: Any) -> None:
        # `flush` sends the signal too, with no plan.
        if using != setting("DATABASE") or "plan" not in details:
            return
        try:
            if self._is_on_test_database():
                # A test that migrates inside its transaction has the tables already.
                if not connections[using].in_atomic_block:
                    testing.set_up()
            elif _engine.command(application(), ["migrate"], quiet=verbosity == 0).status != 0:
                raise CommandError("Ensue's migrate has failed, for the reason above")
        except SetupError as error:
            raise CommandError(error) from error
