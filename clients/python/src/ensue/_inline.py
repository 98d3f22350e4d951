"""Runs sync handlers, each in a savepoint of the publisher's transaction, where it also writes its receipt.

The worker follows the log in either mode, and skips what has a receipt. So whatever is not run here is run there.
"""

import zlib
from collections import deque
from collections.abc import Iterable

from ._database import Database
from ._definitions import Handler, handlers
from ._errors import Deferred, Error, HandlerFailed, Later, TransactionEnded, WrongVersion, database_code
from ._events import Deferral, Event, InlineRun, Published
from ._guard import Guard
from ._runs import Run, Stored, depth_of_runs

MAX_DEPTH = 10
#: How many times a run may lose a race for a stream's version before that counts as a failure.
FREE_RACES = 10

IGNORED_ERROR = (
    "the handler's transaction cannot commit, since the handler has ended it or has ignored an error of the database; "
    "put a statement that may fail in a savepoint"
)


def run_sync_handlers(
    database: Database, events: Iterable[Stored], result: Published | None = None, *, refuse_deferral: bool = False
) -> None:
    """Runs the sync handlers of some events, and of the events that those publish, oldest event first."""
    result = result or Published([])
    waiting = deque((stored, 0) for stored in events)
    while waiting:
        stored, depth = waiting.popleft()
        own = [name for name in handlers if name in stored.sync]
        for name in own + sorted(set(stored.sync).difference(own)):
            if depth > MAX_DEPTH:
                raise Error(f"a chain of sync handlers is over {MAX_DEPTH} events deep at {name}; it may be a loop")
            outcome = _try_inline(database, handlers[name], stored) if name in own else "not_in_this_process"
            if isinstance(outcome, list):
                waiting.extend((follow_up, depth + 1) for follow_up in outcome)
                result.ran.append(InlineRun(name, stored.identity["id"]))
            elif outcome and refuse_deferral:
                raise Deferred(name, outcome)
            elif outcome:
                result.deferred.append(Deferral(name, stored.identity["id"], outcome))


def new_guard(handler: str) -> Guard:
    """Returns a guard whose cursor has another name than those of the runs around it."""
    return Guard(handler, f"ensue_sync_run_{depth_of_runs()}")


def run_in_open_transaction(database: Database, run: Run, handler: Handler, guard: Guard) -> list[Stored]:
    """Calls a handler whose receipt has been written, and returns what it has published."""
    with database.watched(guard):
        follow_ups = run._call(handler)
    if not database.can_commit():
        raise Error(IGNORED_ERROR)
    return follow_ups


def _try_inline(database: Database, handler: Handler, stored: Stored) -> list[Stored] | str | None:
    """Returns what the run has published, or the reason to defer it, or `None` if the event is no longer there."""
    declared, free_races = handler.declared, FREE_RACES
    order = None if declared.get("ordered") is False else "key" if declared.get("key") else "stream"
    request = {**stored.identity, "handler": handler.name, "order": order}
    while True:
        try:
            with database.guarded(guard := new_guard(handler.name)):
                claim = database.call("claim", {**request, "hash": zlib.crc32((stored.stream or "").encode())})
                if "event" not in claim:
                    reason: str | None = claim.get("deferred")
                    return reason
                run = Run(handler.name, Event._read(claim["event"]), "sync", 1, False, lambda: database)
                return run_in_open_transaction(database, run, handler, guard)
        except Later:
            return "asked_for_later"
        except TransactionEnded:
            # A publisher may go on after `HandlerFailed`, which it cannot do without its transaction.
            raise
        except Exception as error:
            # An application that tries again after a deadlock or a serialization failure must get to see it.
            if database_code(error) in ("40001", "40P01"):
                raise
            if not isinstance(error, WrongVersion) or free_races == 0:
                raise HandlerFailed(handler.name) from error
            free_races -= 1
