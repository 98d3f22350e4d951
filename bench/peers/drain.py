"""Drains events through Python code that inserts a row for each, and prints one line of JSON.

It is called as `drain.py WORK DATABASE_URL EVENTS_FILE`, on an empty database, with `ensue` on PATH.
"""

import asyncio
import json
import os
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import procrastinate
import psycopg

import ensue

WORK, URL, FILE = sys.argv[1:]
IS_SQLITE = URL.startswith("sqlite")
INSERT = "INSERT INTO handled VALUES (?, ?)" if IS_SQLITE else "INSERT INTO handled VALUES (%s, %s)"
RECORD = "INSERT INTO done VALUES (?)" if IS_SQLITE else "INSERT INTO done VALUES (%s)"
EVENTS = [json.loads(line) for line in Path(FILE).read_text(encoding="utf-8").splitlines()]
#: This is as many as a worker of Ensue's has by default.
THREADS = 8


def connect() -> Any:
    if not IS_SQLITE:
        return psycopg.connect(URL, autocommit=True)
    connection = sqlite3.connect(URL.removeprefix("sqlite://"), isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA journal_mode = WAL")
    return connection


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def drain_with_ensue() -> float:
    """Times a worker from its start until it has committed its progress to the end of the log."""
    last_is_done = threading.Event()

    @ensue.handler("insert", events=["shop.*"])
    def insert(event: ensue.Event) -> None:
        ensue.connection().execute(INSERT, (event.id, event.data["quantity"]))
        if event.position == len(EVENTS):
            last_is_done.set()

    def command(*arguments: str) -> None:
        with suppress(SystemExit):
            ensue.main(URL, arguments)

    def wait_and_stop() -> float:
        last_is_done.wait()
        connection, lanes = connect(), "ensue__lanes" if IS_SQLITE else "ensue._lanes"
        while connection.execute(f"SELECT cursor FROM {lanes}").fetchone()[0] < len(EVENTS):
            time.sleep(0.005)
        ended = time.perf_counter()
        os.kill(os.getpid(), signal.SIGTERM)
        return ended

    command("import", FILE)
    ended, began = ThreadPoolExecutor().submit(wait_and_stop), time.perf_counter()
    command("run", "--only", "worker")
    return ended.result() - began


def drain_bare(threads: int, *, records: bool = False) -> float:
    """Times transactions of the insert, with the events in memory already.

    With `records`, each also inserts a record that it is done, which is the least that writing exactly once takes.
    """
    connect().execute("CREATE TABLE done (id text PRIMARY KEY)")

    def loop(events: list[Any]) -> None:
        connection = connect()
        for event in events:
            with connection if IS_SQLITE else connection.transaction():
                if IS_SQLITE:
                    connection.execute("BEGIN IMMEDIATE")
                connection.execute(INSERT, (event["id"], event["data"]["quantity"]))
                if records:
                    connection.execute(RECORD, (event["id"],))

    return timed(lambda: list(ThreadPoolExecutor(threads).map(loop, [EVENTS[n::threads] for n in range(threads)])))


def drain_with_procrastinate() -> float:
    """Times a worker with as many jobs at once as Ensue has threads. The jobs are unordered, which is its fastest."""
    connector = procrastinate.PsycopgConnector(conninfo=URL, min_size=THREADS, max_size=2 * THREADS)
    app = procrastinate.App(connector=connector)

    # An async task is its own way, and saves the thread that a plain function would be handed to.
    @app.task(name="insert")
    async def insert(event: Any) -> None:
        async with connector.pool.connection() as connection:
            await connection.execute(INSERT, (event["id"], event["data"]["quantity"]))

    async def run() -> float:
        async with app.open_async():
            await app.schema_manager.apply_schema_async()
            await insert.batch_defer_async(*({"event": event} for event in EVENTS))
            connect().execute("ANALYZE")
            began = time.perf_counter()
            await app.run_worker_async(concurrency=THREADS, wait=False)
            return time.perf_counter() - began

    return asyncio.run(run())


WORKS: dict[str, Callable[[], float]] = {
    "ensue": drain_with_ensue,
    "bare-loop": lambda: drain_bare(1),
    "bare-threads": lambda: drain_bare(THREADS),
    "bare-records": lambda: drain_bare(1 if IS_SQLITE else THREADS, records=True),
    "procrastinate": drain_with_procrastinate,
}

# The engine prints to this process's standard output, which must hold only the result.
with open(os.dup(1), "w") as result:
    os.dup2(2, 1)
    database = connect()
    database.execute("CREATE TABLE handled (id text NOT NULL, quantity bigint NOT NULL)")
    seconds = WORKS[WORK]()
    count, quantity = database.execute("SELECT count(*), sum(quantity) FROM handled").fetchone()
    json.dump({"seconds": seconds, "events": count, "quantity": int(quantity)}, result)
