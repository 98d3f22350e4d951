"""Helpers for an application's own tests.

In Django, leave out `connection`. Elsewhere, call `set_up` once, and pass the test's connection to each helper.
"""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from . import _drivers, _engine, _json
from ._connections import PlainDatabase
from ._database import Database
from ._definitions import handlers
from ._errors import Error, Later, SetupError
from ._events import Event, time_of
from ._inline import new_guard, run_in_open_transaction, run_sync_handlers
from ._plain import PlainTransactions
from ._runs import Run, database_for

__all__ = [
    "NeedsCommit",
    "Timer",
    "advance",
    "assert_not_published",
    "assert_not_scheduled",
    "assert_published",
    "assert_scheduled",
    "drain",
    "published",
    "reset",
    "scheduled",
    "set_up",
]

_MAX_LISTED = 20
_MAX_STEPS = 10_000


class NeedsCommit(UserWarning):
    """`drain` has left work that only the engine can do, and the engine cannot see the test's data."""


@dataclass(frozen=True)
class Timer:
    """An event that has yet to be published."""

    type: str
    stream: str | None
    data: Any
    name: str | None
    sequence: str
    due_at: datetime


Found = TypeVar("Found", Event, Timer)


def set_up(connection: Any = None) -> None:
    """Gives a test database Ensue's tables with no events, and registers the handlers and reducers."""
    database = database_for(connection)
    if _drivers.in_transaction(database.driver()):
        raise SetupError("set_up changes tables, so commit or roll back first")
    if not database.is_sqlite:
        _run_engine(_application(database), "test-set-up")
        reset(connection)
        if not database.driver().autocommit:
            database.driver().commit()
        return
    # The engine cannot open a database that is in memory, so it makes the tables in a file, from which they are copied.
    with tempfile.TemporaryDirectory() as folder:
        template = str(Path(folder) / "template.db")
        _run_engine(replace(_application(database), address={"sqlite": template}), "test-set-up")
        _copy_tables(template, database.driver())


def reset(connection: Any = None) -> None:
    """Deletes all events, timers and models from a test database, after a test that has committed some."""
    _call(database_for(connection), "reset")


def published(type: str | None = None, *, connection: Any = None, **fields: object) -> list[Event]:
    """Returns the events that have this type and these fields, oldest first. `data` need only be a part of theirs."""
    _check_fields(Event, fields)
    return _matching([Event._read(one) for one in _call(database_for(connection), "events")], type, fields)


def scheduled(type: str | None = None, *, connection: Any = None, **fields: object) -> list[Timer]:
    """Returns the timers that have yet to fire, as `published` does events, the earliest first."""
    _check_fields(Timer, fields)
    timers = _call(database_for(connection), "timers")
    found = [Timer(**one | {"data": _json.loads(one["data"]), "due_at": time_of(one["due_at"])}) for one in timers]
    return _matching(found, type, fields)


def assert_published(type: str, *, connection: Any = None, **fields: object) -> Event:
    """Returns the first event that matches, or fails and lists what was published."""
    return _first(published(connection=connection), type, fields, "published")


def assert_scheduled(type: str, *, connection: Any = None, **fields: object) -> Timer:
    """Returns the first timer that matches, or fails and lists what is scheduled."""
    return _first(scheduled(connection=connection), type, fields, "scheduled")


def assert_not_published(type: str, *, connection: Any = None, **fields: object) -> None:
    if found := published(type, connection=connection, **fields):
        raise AssertionError(f"a {type} that matches was published:{_listing(found)}")


def assert_not_scheduled(type: str, *, connection: Any = None, **fields: object) -> None:
    if found := scheduled(type, connection=connection, **fields):
        raise AssertionError(f"a {type} that matches is scheduled:{_listing(found)}")


def advance(by: timedelta | float, *, connection: Any = None) -> None:
    """Lets time pass for Ensue, by bringing every timer and every wait nearer. Call `drain` to run what is then due."""
    _call(database_for(connection), "advance", seconds=_json.seconds(by))


def drain(*, engine: bool = True, connection: Any = None) -> None:
    """Runs the handlers and the timers that are due, in the log's order, and raises the first failure.

    If the test has committed, the engine then runs all the rest: reducers, projections, destinations and timer rules.
    Otherwise a `NeedsCommit` warning names those that are left. With `engine=False`, neither happens.
    """
    database = database_for(connection)
    is_in_transaction = _drivers.in_transaction(database.driver())
    if unregistered := _call(database, "left")["unregistered"]:
        raise SetupError(f"{', '.join(unregistered)} was declared after the test database was set up")
    if not any(_step(database) is False for _ in range(_MAX_STEPS)):
        raise Error(f"there is still work after {_MAX_STEPS} runs; the handlers may publish in a loop")

    if not engine or not (left := _call(database, "left")["observers"]):
        return
    if database.address().get("sqlite") == "":
        warnings.warn(NeedsCommit(_left_over(left, "commits to a file, not to a database in memory")), stacklevel=2)
    elif is_in_transaction:
        warnings.warn(NeedsCommit(_left_over(left, "commits")), stacklevel=2)
    else:
        if _drivers.in_transaction(database.driver()):
            database.driver().commit()
        _run_engine(_application(database), "test-drain")


def _step(database: Database) -> bool:
    """Runs one handler or fires one timer, and returns whether there was any."""
    try:
        with database.atomic():
            due = database.call("next", {"handlers": list(handlers)}, "test_call")
            if "event" in due:
                run = Run(due["handler"], Event._read(due["event"]), "async", 1, False, lambda: database)
                with database.guarded(guard := new_guard(run.handler)):
                    follow_ups = run_in_open_transaction(database, run, handlers[run.handler], guard)
                run_sync_handlers(database, follow_ups)
    except Later as later:
        _call(database, "wait", handler=due["handler"], serial=due["serial"], seconds=later.seconds)
    return bool(due)


def _call(database: Database, verb: str, **request: object) -> Any:
    with database.atomic():
        return database.call(verb, request, "test_call")


def _left_over(names: list[str], needed: str) -> str:
    return (
        f"drain did not run {', '.join(names)}: only the engine can, so that takes a test that {needed}; "
        "if this test can do without, pass engine=False"
    )


def _application(database: Database) -> _engine.Application:
    if isinstance(database, PlainDatabase):
        return _engine.Application(database.address(), PlainTransactions(database.address()))
    from .django.settings import application

    return application()


def _run_engine(application: _engine.Application, command: str) -> None:
    outcome = _engine.command(application, [command], quiet=True)
    if isinstance(outcome.first_failure, BaseException):
        raise outcome.first_failure
    if outcome.first_failure:
        raise Error(outcome.first_failure)
    if outcome.status != 0:
        raise SetupError(f"the engine's {command} has failed, and has printed why")


def _copy_tables(template: str, driver: Any) -> None:
    cursor = driver.cursor()
    cursor.row_factory = None
    cursor.execute("ATTACH ? AS template", [template])
    objects = cursor.execute(
        "SELECT type, name, sql FROM template.sqlite_master WHERE name NOT LIKE 'sqlite%' "
        "ORDER BY type = 'trigger', rowid"
    ).fetchall()
    with driver:
        cursor.execute("BEGIN")
        for kind, name, sql in objects:
            cursor.execute(f'DROP {kind} IF EXISTS main."{name}"')
            cursor.execute(sql)
            if kind == "table":
                cursor.execute(f'INSERT INTO main."{name}" SELECT * FROM template."{name}"')
    cursor.execute("DETACH template")


def _check_fields(kind: Any, fields: Mapping[str, object]) -> None:
    """Refuses a misspelt field, with which an assertion that nothing matches would always hold."""
    if unknown := fields.keys() - kind.__dataclass_fields__.keys():
        raise TypeError(f"{kind.__name__} has no field {min(unknown)}")


def _matching(found: list[Found], type: str | None, fields: Mapping[str, object]) -> list[Found]:
    def fits(actual: object, wanted: object) -> bool:
        if isinstance(actual, dict) and isinstance(wanted, dict):
            return all(key in actual and fits(actual[key], part) for key, part in wanted.items())
        return actual == wanted

    def as_stored(field: str, value: object) -> object:
        if field == "data":
            return _json.loads(_json.dumps(value))
        is_name = field in ("stream", "id", "correlation_id", "causation_id", "name") and value is not None
        return _json.name(value) if is_name else value

    wanted = {field: as_stored(field, value) for field, value in fields.items()}
    of_type = (one for one in found if type in (None, one.type))
    return [one for one in of_type if all(fits(getattr(one, field), value) for field, value in wanted.items())]


def _first(found: list[Found], type: str, fields: Mapping[str, object], done: str) -> Found:
    if matches := _matching(found, type, fields):
        return matches[0]
    raise AssertionError(f"no {type}{f' with {fields}' if fields else ''} was {done}. There is:{_listing(found)}")


def _listing(found: Sequence[Event | Timer]) -> str:
    lines = [f"\n  {one.type} {one.stream or '-'} {_json.dumps(one.data)[:200]}" for one in found[:_MAX_LISTED]]
    more = f"\n  and {len(found) - _MAX_LISTED} more" if len(found) > _MAX_LISTED else ""
    return "".join(lines) + more or " nothing"
