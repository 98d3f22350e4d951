"""Reducers, and the commands that work in the foreground with the application's code."""

import json
import os
import pty
import termios
from decimal import Decimal

from support import publish, until

TOTALS = {"name": "totals", "events": ["paid"], "key": ["customer"], "columns": {"total": "numeric"}, "batch": 3}


def paid(customer, **data):
    return publish("paid", data={"customer": customer, **data})


def totals(shop):
    rows = shop.sql("SELECT key, CAST(model AS text) FROM ensue.totals")
    return {key: json.loads(model, parse_float=Decimal)["total"] for key, model in rows}


def test_a_reducer_folds_exactly_and_replays_and_swaps(deploy):
    shop = deploy({}, [TOTALS]).migrate()
    app, worker = shop.publisher(), shop.worker()
    app(*[paid("ada", amount="#0.10#")] * 10, paid("bo", amount=5), paid("cy", amount=1), paid("cy", closed=True))
    app(paid("di", amount=1), publish("paid", id="lacks-amount", data={"customer": "di"}), paid("di", amount=2))
    failure = shop.failure("lacks-amount")
    assert failure["attempts"][0]["message"].startswith("KeyError: ")
    assert "amount" in failure["attempts"][0]["backtrace"]
    shop.settle("totals")
    assert totals(shop) == {"ada": 1, "bo": 5, "di": 1}
    assert shop.sql("SELECT total FROM ensue.totals WHERE key = 'bo'") == [(5,)]
    # The event that failed had changed the model before it did.
    assert "lacks-amount" not in str(shop.sql("SELECT CAST(model AS text) FROM ensue.totals"))
    shop.operate("discard", "totals", "--id", failure["id"])
    until(lambda: totals(shop)["di"] == 3)
    worker.terminate()
    assert worker.wait() == 0

    shop.declarations["reducers"].append(TOTALS | {"version": 2})
    shop.command("migrate")
    shop.command("replay", "totals")
    assert "bo" in shop.command("diff", "totals")
    assert totals(shop)["bo"] == 5
    shop.command("swap", "totals", "--yes")
    assert totals(shop).items() >= {"ada": 2, "bo": 10}.items()


def test_a_backfill_runs_in_the_foreground_with_a_progress_bar(deploy):
    shop = deploy({}).migrate()
    steps = {"steps": [["sleep", 0.02], ["effect"]]}
    shop.publisher()(["call", "publish_all", [{"type": "past", "stream": "one", "data": steps}] * 20])
    shop.declarations["handlers"]["new"] = {"events": ["past"]}

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    process = shop.start(
        "ensue", "backfill", "new", "--yes", environment={"TERM": "xterm"}, stdout=terminal, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    while b"Ran new on 20 of 20 events" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait() == 0
    os.close(screen)
    assert "█" in shown.decode()
    assert [(one["event"]["version"], one["run"]["backfill"]) for one in shop.effects("new")] == [
        (n, True) for n in range(1, 21)
    ]
