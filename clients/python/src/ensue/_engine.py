"""Starts the `ensue` binary as a child, for one command, and serves it this process's handlers and reducers."""

import json
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ._async_run import Transactions
from ._database import PROTOCOL, Address
from ._definitions import handlers, reducers
from ._errors import SetupError
from ._worker import Worker

DEFAULT_THREADS = 8


@dataclass(frozen=True)
class Application:
    """What the engine needs of an application, besides its code."""

    address: Address
    transactions: Transactions
    threads: int = DEFAULT_THREADS
    #: The config file to use unless a flag or ENSUE_CONFIG names another, if it is not the one in the current folder.
    config: Path | None = None


@dataclass(frozen=True)
class Outcome:
    status: int
    first_failure: BaseException | str | None


def command(application: Application, arguments: Sequence[str], *, quiet: bool = False) -> Outcome:
    """Runs one of Ensue's commands on this process's terminal."""
    if application.address.get("sqlite") == "":
        raise SetupError("the engine is another process, and cannot open a SQLite database that is in memory")
    binary, environment = find_binary(), dict(os.environ)
    if application.config and application.config.exists():
        environment.setdefault("ENSUE_CONFIG", str(application.config))

    # The protocol has pipes of its own, so nothing that either process prints can get into it.
    (engine_reads, writes), (reads, engine_writes) = os.pipe(), os.pipe()
    with open(reads, "rb") as lines, open(writes, "wb", buffering=0) as output:
        try:
            engine = subprocess.Popen(
                [binary, "--client", f"/dev/fd/{engine_reads}", f"/dev/fd/{engine_writes}", *arguments],
                pass_fds=(engine_reads, engine_writes),
                env=environment,
                stdout=subprocess.DEVNULL if quiet else None,
            )
        finally:
            os.close(engine_reads)
            os.close(engine_writes)
        worker = Worker(output, application.transactions)
        try:
            with _passing_signals_to(engine, (reads, writes)):
                _check_greeting(binary, lines.readline())
                worker.send(_hello(application))
                worker.serve(lines)
                status = engine.wait()
        finally:
            engine.kill()
            engine.wait()
    return Outcome(status if status >= 0 else 128 - status, worker.first_failure)


def find_binary() -> str:
    shipped = Path(__file__).parent / "bin" / "ensue"
    binary = os.environ.get("ENSUE_BINARY") or (str(shipped) if shipped.exists() else "ensue")
    if found := shutil.which(binary):
        return found
    raise SetupError(f"cannot find the engine, {binary}; install Ensue's wheel, or put the ensue binary on PATH")


def _check_greeting(binary: str, line: bytes) -> None:
    greeting = json.loads(line or "{}")
    if greeting.get("protocol") != PROTOCOL:
        found = f"speaks protocol {greeting['protocol']}" if "protocol" in greeting else "has no support for clients"
        raise SetupError(
            f"this client speaks protocol {PROTOCOL}, and the engine {binary} {found}; "
            "install both from the same release"
        )


def _hello(application: Application) -> dict[str, object]:
    return {
        "op": "hello",
        "protocol": PROTOCOL,
        "database": application.address,
        "threads": application.threads,
        "handlers": [one.declared for one in handlers.values()],
        "reducers": [one.declared for one in reducers.values()],
    }


@contextmanager
def _passing_signals_to(engine: "subprocess.Popen[bytes]", pipes: Sequence[int]) -> Iterator[None]:
    """Leaves a stop or a reload to the engine. On a stop it drains, while this process finishes its runs."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    before = {number: signal.signal(number, lambda number, _: engine.send_signal(number)) for number in numbers}

    def restore() -> None:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)

    def leave_engine() -> None:
        restore()
        with open(os.devnull, "r+b") as nothing:
            for pipe in pipes:
                os.dup2(nothing.fileno(), pipe, inheritable=False)

    _after_fork.append(leave_engine)
    try:
        yield
    finally:
        _after_fork.remove(leave_engine)
        restore()


def _in_forked_child() -> None:
    """A process that a handler forks must end on a signal as usual, and must not keep the engine's pipes open."""
    while _after_fork:
        _after_fork.pop()()


_after_fork: list[Callable[[], None]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
