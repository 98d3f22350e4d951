"""A run's transaction: when it opens, and that it commits whole or not at all."""

import pytest
from support import publish, scripted, until

QUICKLY = {"backoff": 0.05}
DECLARATIONS = {
    "handlers": {
        "later": {"events": ["async.*"], "retries": 1, **QUICKLY},
        "inline": {"events": ["sync.*"], "mode": "sync", "retries": 0},
        "brief": {"events": ["brief"], "timeout": 1, **QUICKLY},
    },
}
EFFECT = ["effect"]
ENDED = "tried to commit or roll back its transaction"
FAILED = """SELECT 1 FROM ensue._queue q JOIN ensue._events e ON e.position = q.position
    WHERE q.state = 'failed' AND e.id = '{}'"""
COMMIT, ROLLBACK = ["sql", "COMMIT"], ["sql", "ROLLBACK"]
ENDINGS = {
    "commit_and_fail": [EFFECT, COMMIT, ["fail", "error", "no"]],
    "commit_first": [COMMIT, EFFECT],
    "commit_in_a_savepoint": [["commit", [EFFECT, COMMIT]]],
    "commit_ignored": [EFFECT, ["catch", [COMMIT]], ["catch", [EFFECT]]],
    "commit_and_ask_for_later": [EFFECT, ["catch", [COMMIT]], ["later", 0]],
    "end": [EFFECT, ["sql", "/* done */ end"]],
    "rollback_and_write": [EFFECT, ROLLBACK, EFFECT],
    "rollback_and_begin": [EFFECT, ROLLBACK, ["sql", "BEGIN"], EFFECT, COMMIT],
    "rollback_and_chain": [EFFECT, ["sql", "ROLLBACK AND CHAIN"], EFFECT],
    "drivers_commit": [EFFECT, ["driver", "commit"], ["fail", "error", "no"]],
    "drivers_commit_first": [["driver", "commit"], EFFECT],
    "drivers_rollback": [EFFECT, ["driver", "rollback"], EFFECT],
    "adapters_commit": [EFFECT, ["adapter", "commit_db_transaction"], ["fail", "error", "no"]],
    "adapters_commit_of_its_block": [EFFECT, ["adapter", "commit_transaction"]],
}


@pytest.fixture(params=ENDINGS)
def ending(request, shop):
    """The name and the steps of one way in which a handler may try to end its transaction."""
    if shop.is_sqlite and request.param == "rollback_and_chain":
        pytest.skip("SQLite has no such statement")
    if shop.subject != "rails" and request.param.startswith("adapters"):
        pytest.skip("only ActiveRecord has these methods")
    return request.param, ENDINGS[request.param]


def test_an_async_handler_that_ends_its_transaction_commits_nothing_and_is_retried(shop, app, ending):
    name, steps = ending
    app(scripted("async.a", ["if_missing", name, steps], EFFECT, id=name))
    until(lambda: shop.effects_of(name) or shop.sql(FAILED.format(name)))
    assert shop.effects_of(name) == []
    failure = shop.failure(name)
    assert [f"the handler later {ENDED}" in one["message"] for one in failure["attempts"]] == [True, True]

    (shop.folder / name).touch()
    shop.operate("retry", "later", "--id", failure["id"])
    shop.handled(name)


@pytest.mark.parametrize("is_in_transaction", [False, True], ids=["alone", "in_a_transaction"])
def test_a_sync_handler_that_ends_its_transaction_commits_nothing(shop, app, ending, is_in_transaction):
    name = f"sync-{ending[0]}-{is_in_transaction}"
    step = scripted("sync.a", *ending[1], id=name)
    error = app.error(["commit", [EFFECT, step]] if is_in_transaction else step)
    assert error.startswith(f"TransactionEnded: the handler inline {ENDED}")
    assert (shop.is_stored(name), shop.effects_of(name), shop.effects("publisher")) == (False, [], [])
    app(publish("sync.a", id=f"after-{name}"))
    assert shop.handled(f"after-{name}")["run"]["mode"] == "sync"


def test_drain_refuses_a_handler_that_ends_the_tests_transaction(deploy):
    shop = deploy({"one": {"events": ["a"]}}, is_owner=True)
    app = shop.publisher()
    app(["call", "set_up"])
    assert ENDED in app.error(["roll_back", [scripted("a", EFFECT, COMMIT, id="drained"), ["call", "drain"]]])
    assert (shop.is_stored("drained"), shop.effects("one")) == (False, [])


def test_a_publisher_that_has_lost_its_transaction_writes_nothing_more(shop, app):
    if shop.is_sqlite:
        pytest.skip("SQLite refuses the rollback, so the transaction is not lost")
    steps = [["catch", [scripted("sync.a", ROLLBACK)]], ["catch", [publish("async.a", id="without-transaction")]]]
    app(["catch", [["commit", steps]]])
    assert not shop.is_stored("without-transaction")


def test_a_sync_handler_cannot_repeat_its_publishers_commit(shop, app):
    for name in ("repeats-1", "repeats-2"):
        app(["sql", "BEGIN"], COMMIT)
        assert ENDED in app.error(scripted("sync.a", EFFECT, COMMIT, id=name))
        assert shop.effects_of(name) == []


def test_a_sync_handler_cannot_commit_the_async_run_that_has_published_its_event(shop, app):
    app(scripted("async.a", EFFECT, scripted("sync.b", EFFECT, COMMIT, id="inner"), id="outer"))
    until(lambda: shop.effects_of("outer") or shop.sql(FAILED.format("outer")))
    assert shop.effects_of("outer", "inner") == []
    assert f"the handler inline {ENDED}" in shop.failure("outer")["attempts"][-1]["message"]


def test_an_ignored_error_of_the_database_is_never_taken_for_success(shop, app):
    ignored = [EFFECT, ["catch", [["sql", "SELECT no_such_column FROM effects"]]]]
    app(scripted("async.a", ["catch", [["commit", ignored[1][1]]]], EFFECT, id="in-a-savepoint"))
    shop.handled("in-a-savepoint")
    app(scripted("async.a", *ignored, id="ignored"))
    if shop.is_sqlite:
        shop.handled("ignored")
        return
    assert "cannot commit" in shop.failure("ignored")["attempts"][-1]["message"]
    assert "cannot commit" in app.error(scripted("sync.a", *ignored, id="ignored-inline"))
    assert shop.effects_of("ignored", "ignored-inline") == []


def test_a_sync_run_that_is_left_midway_stores_nothing(shop, app):
    halfway = lambda name: ["abandon", [scripted("sync.a", EFFECT, ["leave"], EFFECT, id=name)]]
    app(halfway("left"), ["commit", [halfway("left-within"), publish("sync.a", id="after-leaving")]])
    assert [shop.is_stored(name) for name in ("left", "left-within", "after-leaving")] == [False, False, True]
    assert shop.effects_of("left", "left-within") == []


@pytest.mark.parametrize("has_opened", [False, True], ids=["unopened", "opened"])
def test_a_handler_that_loses_its_transaction_writes_nothing_more(shop, app, target, has_opened):
    if target[0] == "python":
        pytest.skip("only a framework reconnects")
    name = f"reconnects-{has_opened}"
    app(
        scripted(
            "async.a", ["on_attempt", 1, [*[EFFECT] * has_opened, ["catch", [["reconnect"]]], EFFECT]], EFFECT, id=name
        )
    )
    assert shop.handled(name)["run"]["attempt"] == 2


def test_what_a_framework_does_around_a_run_does_not_fail_it(shop, app, target):
    if target[0] == "python":
        pytest.skip("only a framework has callbacks and a pool")
    before = shop.settle("later")["done"]
    app(scripted("async.a", ["after_commit", [["fail", "permanent", "too late"]]], ["release"], EFFECT, id="callback"))
    until(lambda: shop.observer("later")["done"] > before)
    assert shop.handled("callback")["run"]["attempt"] == 1


def test_an_async_run_has_read_committed_whatever_the_default(shop, app):
    if shop.is_sqlite:
        pytest.skip("SQLite has one level")
    insert = "INSERT INTO effects (event, seen) VALUES ('level', to_json(current_setting('transaction_isolation')))"
    app(scripted("async.a", ["sql", insert]))
    assert shop.handled("level") == "read committed"


def test_a_deadlock_in_a_sync_handler_is_the_frameworks_own_error(shop, app):
    if shop.is_sqlite:
        pytest.skip("SQLite has no deadlocks")
    deadlock = ["sql", "DO $$ BEGIN RAISE deadlock_detected; END $$"]
    assert app.error(scripted("sync.a", deadlock)).split(":")[0] in (
        "DeadlockDetected",
        "OperationalError",
        "Deadlocked",
    )
    app(scripted("async.a", ["if_missing", "deadlocked", [["touch", "deadlocked"], deadlock]], EFFECT, id="deadlocked"))
    assert shop.handled("deadlocked")["run"]["attempt"] == 1


def test_slow_work_before_the_first_query_holds_no_lock(shop, app):
    app(scripted("async.a", ["touch", "slow-began"], ["wait_for", "slow-may-end"], EFFECT, id="slow"))
    until((shop.folder / "slow-began").exists)
    app(publish("async.a", id="beside-slow"))
    shop.handled("beside-slow")
    if not shop.is_sqlite:
        assert (
            shop.sql(f"SELECT query FROM pg_stat_activity WHERE usename = '{shop.name}' AND state ~ '^idle in'") == []
        )
    (shop.folder / "slow-may-end").touch()
    shop.handled("slow")


@pytest.mark.parametrize("has_opened", [False, True], ids=["unopened", "opened"])
def test_a_run_that_outlives_its_timeout_and_its_retry_commits_nothing(shop, app, has_opened):
    name = f"outlives-{has_opened}"
    # The run swallows every error, and tries again to write, in and out of a savepoint.
    stubborn = [["catch", [["commit", [EFFECT]]]], ["catch", [EFFECT]], ["catch", [publish("from.stale")]]]
    stale = [
        "ensure",
        [*([EFFECT] * has_opened), ["wait_for", f"{name}-may-end"], *stubborn],
        [["touch", f"{name}-ended"]],
    ]
    app(scripted("brief", ["if_missing", name, [["touch", name], stale]], EFFECT, id=name))
    assert shop.handled(name)["run"]["attempt"] > 1
    shop.settle("brief")
    until(
        lambda: (
            not shop.sql("SELECT 1 FROM ensue._receipts r JOIN ensue._handlers h USING (track) WHERE name = 'brief'")
        )
    )

    (shop.folder / f"{name}-may-end").touch()
    until((shop.folder / f"{name}-ended").exists)
    app(publish("brief", id=f"after-{name}"))
    shop.handled(f"after-{name}")
    assert len(shop.effects_of(name)) == 1
    assert not shop.sql("SELECT 1 FROM ensue._events WHERE type = 'from.stale'")


def test_a_statement_that_outlives_the_timeout_is_ended(shop, app, target):
    if target == ("rails", "sqlite"):
        pytest.skip("the gem sqlite3 stops every thread during a statement, so the worker exits; see test_workers.py")
    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    statement = ["sql", endless if shop.is_sqlite else "SELECT pg_sleep(600)"]
    app(scripted("brief", EFFECT, ["if_missing", "endless", [["touch", "endless"], statement]], id="endless"))
    assert shop.handled("endless")["run"]["attempt"] > 1
