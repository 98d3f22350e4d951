"""Does the suite's steps with the Python client. `README.md` lists them."""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import signal
import sys
import time
import uuid
import warnings
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

import ensue
from ensue import testing


class Abandoned(BaseException):
    pass


class Rollback(Exception):
    pass


class Steps:
    """A subclass has `transaction`, `sql`, `driver` and `effect`, and `extra` for the calls of the client."""

    def run(self, steps):
        return [getattr(self, name)(*arguments) for name, *arguments in steps]

    def call(self, function, first=None, options=None):
        options = {name: value_of(value) for name, value in (options or {}).items()}
        if function == "publish_all":
            first = [ensue.NewEvent(**value_of(one)) for one in first]
        module = ensue if hasattr(ensue, function) else testing
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            result = getattr(module, function)(*([] if first is None else [value_of(first)]), **options, **self.extra())
        return "".join(str(one.message) for one in warned) if function == "drain" else result

    def catch(self, steps):
        try:
            self.run(steps)
        except Exception as error:
            return {"error": type(error).__name__, "message": str(error)}
        return None

    def commit(self, steps):
        with self.transaction():
            return self.run(steps)

    def roll_back(self, steps):
        with contextlib.suppress(Rollback), self.transaction():
            results = self.run(steps)
            raise Rollback
        return results

    def fail(self, kind, argument):
        raise {"error": RuntimeError, "permanent": ensue.Permanent, "unreachable": ensue.Unreachable}[kind](argument)

    def later(self, seconds):
        raise ensue.Later(float(seconds))

    def on_attempt(self, attempt, steps):
        return self.run(steps) if ensue.current_run().attempt == attempt else None

    def if_missing(self, file, steps):
        return None if Path(file).exists() else self.run(steps)

    def traced(self, traceparent, steps):
        token = context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
        try:
            return self.run(steps)
        finally:
            context.detach(token)

    def note_trace(self, file):
        Path(file).write_text(f"{trace.get_current_span().get_span_context().trace_id:032x}")

    def touch(self, file):
        Path(file).touch()

    def wait_for(self, file):
        while not Path(file).exists():
            time.sleep(0.01)

    def sleep(self, seconds):
        time.sleep(float(seconds))

    def ensure(self, steps, last):
        try:
            return self.run(steps)
        finally:
            self.run(last)

    def print(self, text):
        print(text, flush=True)
        print(text, file=sys.stderr, flush=True)

    def abandon(self, steps):
        with contextlib.suppress(Abandoned):
            self.run(steps)

    def leave(self):
        raise Abandoned

    def end_a_fork(self):
        child = multiprocessing.get_context("fork").Process(target=lambda: (self.touch("forked"), time.sleep(600)))
        child.start()
        self.wait_for("forked")
        child.terminate()
        child.join()

    def signal(self, name):
        os.kill(os.getpid(), getattr(signal, f"SIG{name}"))

    def row(self):
        run = ensue.current_run()
        event = run.event if run else None
        seen = (
            {"run": {"mode": run.mode, "attempt": run.attempt, "backfill": run.is_backfill}, "event": event}
            if run
            else {}
        )
        return (run.handler, event.id, dumps(seen)) if run else ("publisher", "", "{}")

    def declare(self):
        declared = json.loads(os.environ["SUBJECT_DECLARATIONS"])
        for name, options in declared["handlers"].items():
            ensue.handler(name, **options)(self.handler())
        for options in declared["reducers"]:
            ensue.reducer(**options, initial={"total": 0})(totals(options.get("version", 1)))

    def handler(self):
        steps = self

        class Scripted:
            def handle(self, event):
                steps.run(
                    event.data["steps"] if isinstance(event.data, dict) and "steps" in event.data else [["effect"]]
                )

        return Scripted

    def serve(self):
        for line in sys.stdin:
            print(dumps(self.run(json.loads(line, parse_float=Decimal))), flush=True)


def totals(version):
    def fold(model, event):
        if event.data.get("closed"):
            return ensue.DELETE
        model["seen"] = event.id
        model["total"] += event.data["amount"] * version
        return model

    return fold


def value_of(value):
    match value:
        case {"$uuid": text}:
            return uuid.UUID(text)
        case {"$time": text}:
            return datetime.fromisoformat(text)
        case {"$float": text}:
            return float(text)
        case dict():
            return {name: value_of(item) for name, item in value.items()}
    return value


def dumps(value):
    def plain(one):
        return (
            dataclasses.asdict(one)
            if dataclasses.is_dataclass(one)
            else one.isoformat()
            if isinstance(one, datetime)
            else str(one)
        )

    return json.dumps(value, default=plain)
