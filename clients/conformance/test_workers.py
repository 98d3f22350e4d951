"""How a worker starts, stops and dies, and what holds meanwhile."""

import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict

import pytest
from support import PATIENCE, is_alive, publish, scripted, until

ONE = {"one": {"events": ["a"], "backoff": 0.05}}
EFFECT = ["effect"]


def running(shop, app, name, *steps):
    """Publishes an event whose first run waits for a file, and waits until it does."""
    app(
        scripted("a", *steps, ["if_missing", name, [["touch", name], ["wait_for", f"{name}-may-end"]]], EFFECT, id=name)
    )
    until((shop.folder / name).exists)


def test_a_worker_drains_on_a_signal_and_neither_half_outlives_the_other(deploy):
    shop = deploy(ONE).migrate()
    app = shop.publisher()
    # systemd and a terminal signal both halves.
    for name, send in (("alone", os.kill), ("group", os.killpg)):
        worker = shop.worker()
        engine = shop.engine_of(worker)
        running(shop, app, name)
        reloads = shop.log().count("reloaded")
        send(worker.pid, signal.SIGHUP)
        until(lambda reloads=reloads: shop.log().count("reloaded") > reloads)
        stops = shop.log().count("Stopping.")
        send(worker.pid, signal.SIGTERM)
        until(lambda stops=stops: shop.log().count("Stopping.") > stops)
        (shop.folder / f"{name}-may-end").touch()
        assert worker.wait(PATIENCE) == 0
        assert (len(shop.effects_of(name)), is_alive(engine), shop.sql("SELECT 1 FROM ensue._workers")) == (
            1,
            False,
            [],
        )

    for half in ("client", "engine"):
        worker = shop.worker()
        engine = shop.engine_of(worker)
        running(shop, app, half, ["if_missing", half, [EFFECT]])
        os.kill(worker.pid if half == "client" else engine, signal.SIGKILL)
        assert worker.wait(PATIENCE) in (-9, 137)
        until(lambda engine=engine: not is_alive(engine))
    shop.worker()
    assert [shop.handled(half)["run"]["attempt"] for half in ("client", "engine")] == [1, 1]


def test_promise_8_a_client_whose_engine_has_lost_its_lease_can_commit_nothing(deploy):
    shop = deploy(ONE).migrate()
    app, old = shop.publisher(), shop.worker()
    engine = shop.engine_of(old)
    stale = ["ensure", [["wait_for", "may-end"], ["catch", [EFFECT]], ["catch", [EFFECT]]], [["touch", "ended"]]]
    app(scripted("a", ["if_missing", "began", [["touch", "began"], stale]], EFFECT, id="late"))
    until((shop.folder / "began").exists)
    # With SQLite's write lock held here, the engine cannot be suspended while it holds that.
    shop.sql("BEGIN IMMEDIATE" if shop.is_sqlite else "BEGIN")
    os.kill(engine, signal.SIGSTOP)
    shop.sql("COMMIT")
    shop.worker()
    shop.handled("late")
    until(lambda: not shop.sql("SELECT 1 FROM ensue._receipts"))

    (shop.folder / "may-end").touch()
    # On SQLite the run needs its engine for its turn. On PostgreSQL only the database can refuse it.
    if shop.is_sqlite:
        os.kill(engine, signal.SIGCONT)
    until((shop.folder / "ended").exists)
    assert len(shop.effects_of("late")) == 1


def test_a_worker_that_cannot_end_a_run_exits(deploy, target):
    if target not in (("django", "postgres"), ("rails", "sqlite")):
        pytest.skip("it waits for ten seconds, and the engine does the work, so each language has it once")
    shop = deploy({"one": ONE["one"] | {"timeout": 1}}).migrate()
    endless = ["sql", "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"]
    frozen = endless if shop.is_sqlite else ["signal", "STOP"]
    shop.publisher()(scripted("a", EFFECT, ["if_missing", "began", [["touch", "began"], frozen]], id="frozen"))
    assert shop.worker().wait(PATIENCE) == -9
    assert "`one` has outlived its timeout" in shop.log()
    shop.worker()
    shop.handled("frozen")


def test_slow_runs_on_sqlite_starve_neither_leases_nor_publishers(deploy, target):
    if target[1] != "sqlite":
        pytest.skip("only SQLite has one writer")
    shop = deploy({"one": {"events": ["a"], "lanes": 2}}).migrate()
    app = shop.publisher()
    for worker in [shop.worker(), shop.worker()]:
        shop.engine_of(worker)
    leases = until(
        lambda: (
            len(found := shop.sql("SELECT worker, lease FROM ensue._lanes WHERE worker IS NOT NULL")) == 2
            and found[0][0] != found[1][0]
            and found
        )
    )
    app(["call", "publish_all", [{"type": "a", "data": {"steps": [EFFECT, ["sleep", 0.1]]}}] * 60])
    until(lambda: shop.effects("one"))
    app(publish("b"))
    assert len(shop.effects("one")) < 60
    until(lambda: len(shop.effects("one")) == 60)
    assert shop.sql("SELECT worker, lease FROM ensue._lanes") == leases


def test_promise_2_a_publisher_that_is_deployed_before_its_worker_loses_nothing(deploy):
    shop = deploy(ONE).migrate()
    old = shop.worker()
    shop.publisher()(publish("b", id="before-the-release"))
    shop.declarations["handlers"] = {"one": {"events": ["a", "b"]}, "new": {"events": ["c"], "mode": "sync"}}
    app = shop.publisher()
    app(publish("a", id="first"))
    shop.handled("first")
    app(publish("b", id="of-a-new-type"))
    assert [one["reason"] for one in app(publish("c", id="of-a-new-handler"))["deferred"]] == ["not_registered"]
    app(publish("a", id="last"))
    shop.handled("last")
    old.terminate()
    old.wait(PATIENCE)

    shop.worker()
    shop.handled("of-a-new-type")
    shop.handled("of-a-new-handler")
    assert shop.effects_of("before-the-release") == []


def test_a_start_that_cannot_work_says_why(deploy, tmp_path):
    shop = deploy({"one": {"events": ["a"], "lanes": "two"}})
    refusal = lambda *arguments, **environment: (
        (done := shop.attempt(*arguments, environment=environment))[0] and done[1]
    )
    assert "handler `one`: lanes: invalid type" in refusal("migrate")
    shop.declarations["handlers"] = ONE
    if shop.is_sqlite:
        assert "run Ensue's migrate" in shop.publisher().error(publish("a"))
    else:
        shop.command("migrate")
        assert "USAGE on the schema ensue" in shop.publisher().error(publish("a"))
    assert "names another database" in refusal("status", "--database", "sqlite://other.db")

    engine = tmp_path / "engine"
    engine.write_text("""#!/bin/sh\necho '{"op": "hello", "protocol": 99}' > "$3"\nexec cat "$2"\n""")
    engine.chmod(0o755)
    assert f"speaks protocol 1, and the engine {engine} speaks protocol 99" in refusal(
        "status", ENSUE_BINARY=str(engine)
    )


def test_promise_9_a_run_that_cannot_open_its_transaction_shows_and_uses_no_attempt(deploy, target):
    if target[1] != "postgres":
        pytest.skip("only PostgreSQL has grants")
    shop = deploy(ONE).migrate()
    shop.sql(f"REVOKE EXECUTE ON ROUTINE ensue.open_run FROM {shop.name}")
    shop.worker()
    shop.publisher()(scripted("a", ["catch", [EFFECT]], id="waits"))
    until(lambda: "permission denied for procedure open_run" in str(shop.operate("status")))
    shop.sql(f"GRANT EXECUTE ON ROUTINE ensue.open_run TO {shop.name}")
    assert shop.handled("waits")["run"]["attempt"] == 1


def test_each_event_has_one_effect_in_order_under_publishers_switches_and_kills(deploy):
    shop = deploy({"book": {"events": ["changed"], "lanes": 2, "backoff": 0.05}}).migrate()
    publishers, workers = [shop.publisher() for _ in range(8)], [shop.worker(), shop.worker()]
    chance, stop, committed, errors = random.Random(20), threading.Event(), [], []

    def keep_publishing(number, app):
        own = random.Random(number)
        try:
            for count in range(2000):
                name = f"{number}-{count}"
                steps = [EFFECT, publish("booked", id=f"booked-{name}"), ["sleep", own.choice([0] * 9 + [0.02])]]
                event = scripted(
                    "changed", *steps, id=name, stream=f"account-{own.randrange(100)}", correlation_id=f"request-{name}"
                )
                is_kept = own.random() < 0.9
                app(["commit" if is_kept else "roll_back", [event]])
                committed.extend([name] * is_kept)
                if stop.wait(own.uniform(0, 0.2)):
                    return
        except AssertionError as error:
            errors.append(error)

    threads = [threading.Thread(target=keep_publishing, args=pair, daemon=True) for pair in enumerate(publishers)]
    for thread in threads:
        thread.start()
    until(lambda: len({name.split("-")[0] for name in committed}) == 8)
    for switch in range(50):
        shop.operate("mode", "book", "async" if switch % 2 else "sync")
        time.sleep(chance.uniform(0, 0.1))
        if switch % 10 == 5:
            victim = workers.pop(0)
            engine = shop.engine_of(victim)
            os.kill(chance.choice([victim.pid, engine]), signal.SIGKILL)
            workers.append(shop.worker())
    stop.set()
    for thread in threads:
        thread.join()
    assert errors == []

    # An event that was running at two kills in a row is taken for their cause.
    while shop.settle("book")["failed"]:
        assert shop.sql("SELECT DISTINCT class FROM ensue._attempts") == [("crash",)]
        shop.operate("retry", "book")
    effects, versions = shop.effects("book"), defaultdict(list)
    assert Counter(one["event"]["id"] for one in effects) == Counter(committed)
    for event in (one["event"] for one in effects):
        versions[event["stream"]].append(event["version"])
    assert all(seen == list(range(1, len(seen) + 1)) for seen in versions.values())
    booked = shop.sql("SELECT id, correlation_id, causation_id FROM ensue._events WHERE type = 'booked'")
    assert sorted(booked) == sorted((f"booked-{name}", f"request-{name}", name) for name in committed)
    modes = Counter(one["run"]["mode"] for one in effects)
    print(modes)
    assert min(modes["sync"], modes["async"]) >= 20, modes
