"""The errors that Ensue raises, and those by which a handler says how it has failed."""

from datetime import timedelta

from ._json import seconds


class Error(Exception):
    """Any error of Ensue's own."""


class SetupError(Error):
    """The engine, the tables or the declarations are missing, or do not fit."""


class InvalidEvent(Error, ValueError):
    """An event or a timer was refused. Nothing was stored, and the transaction stays usable."""


class WrongVersion(Error):
    """The stream is not at the expected version. Nothing was stored, and the transaction stays usable."""

    sqlstate = "EN001"


class Deferred(Error):
    """A sync handler could not run inline, and the call had refused deferrals. Nothing was stored."""

    def __init__(self, handler: str, reason: str) -> None:
        super().__init__(handler, reason)
        self.handler, self.reason = handler, reason

    def __str__(self) -> str:
        return f"the handler {self.handler} cannot run inline: {self.reason}"


class HandlerFailed(Error):
    """A sync handler has failed, and the whole publish was undone. `__cause__` is the handler's own exception."""

    def __init__(self, handler: str) -> None:
        super().__init__(handler)
        self.handler = handler

    def __str__(self) -> str:
        return f"the handler {self.handler} failed: {describe(self.__cause__ or Error())}"


class TransactionEnded(Error):
    """A handler has tried to commit or roll back the transaction that it runs in. A publisher must roll back."""

    def __init__(self, handler: str, error: BaseException | None = None) -> None:
        super().__init__(handler)
        self.handler = handler
        self._detail = f" ({describe(error)})" if isinstance(error, Exception) and not isinstance(error, Error) else ""

    def __str__(self) -> str:
        return (
            f"the handler {self.handler} tried to commit or roll back its transaction{self._detail}; "
            "return to commit, or raise an exception to roll back"
        )


class Permanent(Exception):
    """Raise this in a handler if no retry can help. The event goes to the journal at once."""


class Unreachable(Exception):
    """Raise this in a handler when a service that it needs is down. A few in a row make its events wait."""


class Later(Exception):
    """Raise this in a handler to be called again after a delay, without using up an attempt."""

    def __init__(self, delay: timedelta | float) -> None:
        super().__init__(delay)
        self.seconds = min(max(0.0, seconds(delay)), timedelta(days=36500).total_seconds())


class RunEnded(BaseException):
    """Ends a run that may not use the database. It is no `Exception`, so that a handler's `except` lets it pass."""


def describe(error: BaseException) -> str:
    """Returns the text by which the journal shows and groups a failure."""
    if isinstance(error, Permanent | Unreachable | Error) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def database_code(error: BaseException | None) -> str | None:
    """Returns the SQLSTATE or SQLite's result code of an error, or of the error that it was raised from."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        for attribute in ("sqlstate", "pgcode", "sqlite_errorname"):
            if isinstance(code := getattr(error, attribute, None), str):
                return code
        error = error.__cause__
    return None
