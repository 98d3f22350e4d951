"""Reads the setting ENSUE, and tells the engine about the project."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS

from .._engine import DEFAULT_THREADS, Application
from .database import DjangoDatabase, DjangoTransactions

_DEFAULTS = {"DATABASE": DEFAULT_DB_ALIAS, "THREADS": DEFAULT_THREADS}


def setting(name: str) -> Any:
    given = getattr(settings, "ENSUE", {})
    if unknown := given.keys() - _DEFAULTS.keys():
        raise ImproperlyConfigured(f"ENSUE has no key {min(unknown)!r}; its keys are {' and '.join(_DEFAULTS)}")
    value = given.get(name, _DEFAULTS[name])
    if not isinstance(value, kind := type(_DEFAULTS[name])):
        raise ImproperlyConfigured(f"ENSUE[{name!r}] must be of the type {kind.__name__}, and is {value!r}")
    return value


def database() -> DjangoDatabase:
    return DjangoDatabase(setting("DATABASE"))


def application() -> Application:
    config = Path(settings.BASE_DIR, "ensue.toml") if hasattr(settings, "BASE_DIR") else None
    return Application(database().address(), DjangoTransactions(setting("DATABASE")), setting("THREADS"), config)
