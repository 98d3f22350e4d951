"""Folds a reducer's events for the engine, which stores the models."""

import traceback
from typing import Any

from . import _json
from ._definitions import DELETE, Reducer
from ._errors import describe
from ._events import Event


def fold(reducer: Reducer, model: str | None, events: list[dict[str, Any]]) -> dict[str, Any]:
    """Folds one key's events, up to the first that fails.

    The model passes through JSON after each event. So the result does not depend on where a batch ends, and an event
    that fails leaves no half-changed model.
    """
    for applied, event in enumerate(events):
        try:
            result = reducer.code(_json.loads(model or reducer.initial), Event._read(event))
            if result is None:
                raise TypeError("the reducer returned None; return the next model, or ensue.DELETE")
            model = None if result is DELETE else _json.dumps(result)
        except BaseException as error:
            failure = {"kind": "error", "message": describe(error), "backtrace": traceback.format_exc()}
            return {"model": model, "applied": applied, "failure": failure}
    return {"model": model, "applied": len(events)}
