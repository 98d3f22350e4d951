"""The application's connection, and the one SQL call through which this client does all its work on it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from . import _drivers
from ._errors import InvalidEvent, SetupError, WrongVersion, database_code
from ._guard import Guard

#: The version of the protocol, which covers the SQL and the messages to the engine.
PROTOCOL = 1

#: Where the database is, as the engine is told it.
Address = dict[str, Any]


class Database(ABC):
    """One connection, whether it is a plain one or a framework's."""

    @property
    @abstractmethod
    def is_sqlite(self) -> bool: ...

    @abstractmethod
    def driver(self) -> Any:
        """Returns the psycopg or sqlite3 connection."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Runs a statement whose placeholders are `%s`, and returns its first value, if it has one."""

    @abstractmethod
    def atomic(self) -> AbstractContextManager[object]:
        """Returns a savepoint, or a transaction if the connection commits each statement."""

    def guarded(self, guard: Guard) -> AbstractContextManager[object]:
        """Returns a savepoint of the open transaction. On PostgreSQL it has the guard's cursor."""
        return self.atomic() if self.is_sqlite else self._savepoint_with_cursor(guard)

    @abstractmethod
    def _savepoint_with_cursor(self, guard: Guard) -> AbstractContextManager[object]:
        """Returns a PostgreSQL savepoint that declares the guard's cursor as it begins, and closes it as it ends."""

    @abstractmethod
    def watched(self, guard: Guard) -> AbstractContextManager[object]:
        """Surrounds a handler that runs in a `guarded` savepoint."""

    @abstractmethod
    def address(self) -> Address: ...

    def for_handlers(self) -> Any:
        """Returns what `ensue.connection` gives."""
        return self.driver()

    def can_commit(self) -> bool:
        """Whether the open transaction is still sound."""
        return _drivers.can_commit(self.driver())

    def call(self, verb: str, request: object, function: str = "client_call") -> Any:
        """Does what `docs/protocol.md` says of the verb. On SQLite the caller must be in a transaction."""
        try:
            parameters = (PROTOCOL, verb, json.dumps(request, ensure_ascii=False, allow_nan=False))
            parameters[2].encode()
        except (TypeError, ValueError) as error:
            raise InvalidEvent(str(error)) from error
        try:
            if not self.is_sqlite:
                return json.loads(self.execute(f"SELECT ensue.{function}(%s, %s, %s)", parameters))
            self.execute(f"INSERT INTO ensue__{function} VALUES (%s, %s, %s)", parameters)
            return json.loads(self.execute("SELECT answer FROM ensue__client_answer"))
        except Exception as error:
            if own := _own_error(error, function):
                raise own from error
            raise


#: Returns the connection for a call that names none. A framework sets it.
default: Callable[[], Database] | None = None


def _own_error(error: Exception, function: str) -> Exception | None:
    code, text = database_code(error) or "", str(error).partition("\n")[0]
    cause = re.sub(r"^ensue[._]\w+: ", "", text)
    if code in ("3F000", "42883") or text.startswith("no such table: ensue__"):
        remedy = "run Ensue's migrate" if function == "client_call" else "call ensue.testing.set_up first"
        return SetupError(f"the database lacks Ensue's tables, or has those of an older release; {remedy}")
    if code == "42501":
        return SetupError(f"{text}; the role needs USAGE on the schema ensue, and EXECUTE on ensue.{function}")
    if re.match(r"ensue[._]client_call: ", text):
        return SetupError(cause)
    if code == "EN001" or text == "ensue_publish: the stream is not at the expected version":
        return WrongVersion(cause)
    if code == "22P05":
        return InvalidEvent(f"a text has a NUL, or a character that the database's encoding lacks: {cause}")
    if code.startswith("22") or cause != text:
        return InvalidEvent(cause)
    return None
