"""`manage.py ensue ARGS`, which is Ensue's whole command line."""

import sys
from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from .... import _engine
from ...._errors import SetupError
from ...settings import application


class Command(BaseCommand):
    help = "Runs one of Ensue's commands, with this project's handlers, reducers and database."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        # Django has applied these two already. Every other flag is the engine's, including `--help`.
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")
        parser.add_argument("--pythonpath")
        try:
            sys.exit(_engine.command(application(), parser.parse_known_args(argv[2:])[1]).status)
        except SetupError as error:
            sys.exit(f"error: {error}")

    def handle(self, *arguments: str, **options: Any) -> None:
        if status := _engine.command(application(), arguments).status:
            raise CommandError(f"ensue {arguments[0] if arguments else ''} has failed", returncode=status)
