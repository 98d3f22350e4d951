"""Does what the engine asks for, on as many threads as it has calls under way."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO

from ._async_run import AsyncRun, Message, Transactions
from ._definitions import reducers
from ._folding import fold

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Worker:
    def __init__(self, output: BinaryIO, transactions: Transactions) -> None:
        #: The first exception that a handler has failed with, or the failure of a reducer, for the test helpers.
        self.first_failure: BaseException | str | None = None
        self._output, self._transactions = output, transactions
        self._writing = threading.Lock()
        self._calls: SimpleQueue[AsyncRun | Message | None] = SimpleQueue()
        self._runs: dict[int, AsyncRun] = {}
        self._threads: list[threading.Thread] = []
        #: This has an item for each thread that no call is waiting for.
        self._idle: list[None] = []

    def send(self, message: Message) -> None:
        line = _encode(message).encode(errors="replace") + b"\n"
        # A broken or closed pipe means that the engine has ended, which the reader sees too.
        with self._writing, suppress(BrokenPipeError, ValueError):
            while line:
                line = line[self._output.write(line) :]

    def serve(self, lines: Iterable[bytes]) -> None:
        """Works until the engine closes its pipe."""
        try:
            for line in lines:
                if line.endswith(b"\n"):
                    self._receive(json.loads(line.decode()))
        finally:
            self._stop()

    def _receive(self, message: Message) -> None:
        match message["op"], self._runs.get(message["id"]):
            case "run", _:
                run = self._runs[message["id"]] = AsyncRun(message, self.send)
                self._start(run)
            case "fold", _:
                self._start(message)
            case "turn", AsyncRun() as run:
                run.give_turn()
            case "cancel", run:
                if run:
                    run.mark_cancelled()
                threading.Thread(target=self._confirm_cancel, args=(message["id"], run), daemon=True).start()

    def _start(self, call: AsyncRun | Message) -> None:
        self._calls.put(call)
        if self._idle:
            self._idle.pop()
        else:
            self._threads.append(threading.Thread(target=self._work, name=f"ensue-{len(self._threads)}", daemon=True))
            self._threads[-1].start()

    def _work(self) -> None:
        while call := self._calls.get():
            if isinstance(call, AsyncRun):
                reply = call.perform(self._transactions) | {"id": call.request["id"]}
                del self._runs[reply["id"]]
                self.first_failure = self.first_failure or call.error
            else:
                reply = self._fold(call)
            self._idle.append(None)
            self.send(reply)
        self._transactions.close()

    def _fold(self, call: Message) -> Message:
        reducer = reducers[call["reducer"], call["version"]]
        items = [fold(reducer, item["model"], item["events"]) for item in call["items"]]
        for failure in (item["failure"] for item in items if "failure" in item):
            self.first_failure = self.first_failure or f"the reducer {call['reducer']} failed\n{failure['backtrace']}"
        return {"op": "folded", "id": call["id"], "items": items}

    def _confirm_cancel(self, call: int, run: AsyncRun | None) -> None:
        # If the connection cannot be ended, the engine gets no answer, and so ends this process.
        if run:
            run.end_connection()
        self.send({"op": "cancelled", "id": call})

    def _stop(self) -> None:
        for run in list(self._runs.values()):
            run.mark_cancelled()
        is_idle = len(self._idle) == len(self._threads)
        for _ in self._threads:
            self._calls.put(None)
        # A thread that is still at work has had its time to drain, and is not waited for.
        for thread in self._threads if is_idle else []:
            thread.join()
