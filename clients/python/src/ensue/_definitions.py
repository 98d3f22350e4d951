"""The decorators that declare handlers and reducers, and the lists of those that this process has.

The engine checks the options, so that every client has the same rules and messages.
"""

import enum
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from . import _json
from ._errors import SetupError
from ._events import Event, Mode

Code = TypeVar("Code", bound=Callable[..., object])


class _Delete(enum.Enum):
    DELETE = enum.auto()


#: A reducer returns this to delete the model.
DELETE = _Delete.DELETE


class HandlerOptions(TypedDict, total=False):
    mode: Mode
    sequence: str
    start: Literal["now", "beginning"]
    key: str | Sequence[str]
    ordered: bool
    upcasts: bool
    lanes: int
    concurrency: int
    timeout: timedelta | float
    retries: int
    backoff: timedelta | float | Sequence[timedelta | float]


class ReducerOptions(TypedDict, total=False):
    version: int
    key: str | Sequence[str]
    skip_missing_key: bool
    hot_at_first: bool
    auto_swap: bool
    sequence: str
    timeout: timedelta | float
    batch: int
    replay_rate: int
    keep_retired: int
    columns: Mapping[str, str | Mapping[str, str]]
    indexes: str | Sequence[str]
    number_indexes: str | Sequence[str]


@dataclass(frozen=True)
class Handler:
    name: str
    code: Callable[..., Any]
    declared: dict[str, Any]

    def follows(self, sequence: str, event_type: str) -> bool:
        return self.declared.get("sequence", "main") == sequence and any(
            event_type.startswith(pattern[:-1]) if pattern.endswith("*") else event_type == pattern
            for pattern in self.declared["events"]
        )

    def __call__(self, event: Event) -> None:
        result = self.code().handle(event) if isinstance(self.code, type) else self.code(event)
        # A decorator can hide that the function is async. Its work would then never be done.
        if result is not None and (inspect.isawaitable(result) or inspect.isgenerator(result)):
            raise SetupError(f"the handler {self.name} returned a {type(result).__name__}, which nothing will run")


@dataclass(frozen=True)
class Reducer:
    code: Callable[..., Any]
    declared: dict[str, Any]
    #: The JSON of the model that a key starts with.
    initial: str


handlers: dict[str, Handler] = {}
reducers: dict[tuple[str, int], Reducer] = {}


def handler(name: str, *, events: str | Iterable[str], **options: Unpack[HandlerOptions]) -> Callable[[Code], Code]:
    """Declares a function of one event, or a class with the method `handle(event)`, as a handler.

    `events` are types, or patterns such as `order.*`. The handler's place in the log is stored under `name`.
    """
    declared = _declaration(name, events, options)

    def register(code: Code) -> Code:
        _check(f"the handler {name}", code, getattr(code, "handle", None), handlers.get(name))
        handlers[name] = Handler(name, code, declared)
        return code

    return register


def reducer(
    name: str, *, events: str | Iterable[str], initial: object = None, **options: Unpack[ReducerOptions]
) -> Callable[[Code], Code]:
    """Declares a function of a model and an event as one version of a reducer.

    The function returns the next model, or `DELETE`. A key that has no model gets a copy of `initial`.
    """
    declared, key = _declaration(name, events, options), (name, options.get("version", 1))

    def register(code: Code) -> Code:
        _check(f"version {key[1]} of the reducer {name}", code, None, reducers.get(key))
        reducers[key] = Reducer(code, declared, _json.dumps(initial))
        return code

    return register


def _declaration(name: str, events: object, options: Mapping[str, object]) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, timedelta):
            return value.total_seconds()
        is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return [plain(item) for item in value] if is_list and isinstance(value, Iterable) else value

    declared: dict[str, Any] = {"name": name}
    for option, value in {"events": events, **options}.items():
        is_one_of_a_list = isinstance(value, str) and option in ("events", "key", "indexes", "number_indexes")
        declared[option] = [value] if is_one_of_a_list else plain(value)
    if not isinstance(declared["events"], list) or not all(isinstance(one, str) for one in declared["events"]):
        raise SetupError(f"the events of {name} must be types or patterns, such as ['order.*']")
    return {option: value for option, value in declared.items() if value is not None}


def _check(what: str, code: Callable[..., object], method: object, earlier: Handler | Reducer | None) -> None:
    function = method if isinstance(code, type) else code
    if not callable(function):
        raise SetupError(f"{what} must be a function; only a handler may be a class, with a method handle(event)")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise SetupError(f"{what} must be a plain function, since it runs on a thread, and nothing would await it")
    # A module that is loaded again declares its code again.
    if earlier and _place(earlier.code) != _place(code):
        raise SetupError(f"{what} is declared twice, as {_place(earlier.code)} and as {_place(code)}")


def _place(code: Callable[..., object]) -> str:
    line = getattr(getattr(inspect.unwrap(code), "__code__", None), "co_firstlineno", None)
    return f"{code.__module__}.{getattr(code, '__qualname__', code)}" + (f" on line {line}" if line else "")
