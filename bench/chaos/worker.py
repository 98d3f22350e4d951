"""The Python worker of the run under faults. It is called as `worker.py DATABASE_URL ARGS`, with `ensue` on PATH."""

import logging
import sys
import time
import zlib

import ensue

URL = sys.argv[1]
INSERT = "INSERT INTO copied (id, data) VALUES (%s, %s)".replace("%s", "?" if URL.startswith("sqlite") else "%s")
TIMEOUT = 1.0
PUBLISHERS_TYPES = ["account.changed", "account.adjusted", "account.noted.*"]


@ensue.handler(
    "copy", events=PUBLISHERS_TYPES, start="beginning", lanes=2, timeout=TIMEOUT, backoff=[0.05, 0.5], retries=50
)
def copy(event: ensue.Event) -> None:
    """Writes a row for each of the publishers' events. A few first attempts fail, or write only after their retry."""
    run, lot = ensue.current_run(), zlib.crc32(event.id.encode()) % 1000
    is_first = run is not None and run.attempt == 1
    if is_first and lot == 0:
        time.sleep(3 * TIMEOUT)
    ensue.connection().execute(INSERT, (event.id, event.json))
    if is_first and lot >= 990:
        raise RuntimeError("a first attempt that is meant to fail")


logging.getLogger("ensue").disabled = True
ensue.main(URL, sys.argv[2:])
