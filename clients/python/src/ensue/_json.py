"""Turns values into JSON and back, and rounds no decimal either way."""

import dataclasses
import json
import math
import sys
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring
from typing import Any
from uuid import UUID

MAX_NESTING = 64

_decoder = json.JSONDecoder(parse_float=Decimal)


def loads(text: str | None) -> Any:
    """Parses data or a model. A number with a fraction or an exponent becomes a `Decimal`."""
    return None if text is None else _decoder.decode(text)


def dumps(value: object) -> str:
    """Writes data or a model. The standard encoder cannot write a `Decimal` as a number."""
    text = _write(value, MAX_NESTING)
    # This refuses a lone surrogate, which no database or pipe can carry.
    text.encode()
    return text


def name(value: object) -> str:
    """Returns the text of a stream, an id, a timer's name or an object's key."""
    if isinstance(value, Enum):
        return name(value.value)
    if isinstance(value, str | int | UUID) and not isinstance(value, bool):
        return str(value)
    raise TypeError(f"expected a string, an integer or a UUID, not {type(value).__name__}")


def seconds(duration: timedelta | float) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if isinstance(duration, int | float) and not isinstance(duration, bool) and math.isfinite(duration):
        return duration
    raise TypeError(f"expected a timedelta or a number of seconds, not {duration!r}")


def _write(value: object, depth: int) -> str:
    match value:
        case Enum():
            return _write(value.value, depth)
        case str():
            return encode_basestring(value)
        case None | int() | float():
            return json.dumps(value, allow_nan=False)
        case Decimal() if value.is_finite():
            return str(value)
        case Decimal():
            raise ValueError(f"JSON has no number {value}")
        case Mapping() | list() | tuple() if depth == 0:
            raise ValueError(f"it may be nested at most {MAX_NESTING} levels deep")
        case Mapping():
            fields = {name(key): _write(item, depth - 1) for key, item in value.items()}
            return "{" + ",".join(f"{encode_basestring(key)}:{text}" for key, text in fields.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(_write(item, depth - 1) for item in value) + "]"
        case datetime() | date() | time():
            return f'"{value.isoformat()}"'
        case UUID():
            return f'"{value}"'
    if isinstance(value, getattr(sys.modules.get("django.utils.functional"), "Promise", ())):
        return encode_basestring(str(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _write({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
