"""Django's `flush`, with which a `TransactionTestCase` ends. On a test database it empties Ensue's tables too."""

from typing import Any, cast

from django.apps import apps
from django.core.management.commands import flush

from .... import testing
from ...apps import EnsueConfig
from ...settings import setting


class Command(flush.Command):
    def handle(self, **options: Any) -> None:
        super().handle(**options)
        # A test's `available_apps` may leave this app out.
        is_on_test_database = apps.is_installed("ensue.django") and cast(
            EnsueConfig, apps.get_app_config("ensue")
        ).is_on_test_database()
        if options["database"] == setting("DATABASE") and is_on_test_database:
            testing.reset()
