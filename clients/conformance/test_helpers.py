"""The helpers for an application's own tests."""

import pytest
from support import PROJECT, Deployment, publish, scripted

HANDLERS = {"one": {"events": ["a", "b"]}, "inline": {"events": ["c"], "mode": "sync"}}
CONFIG = """
migrate = false

[projections.counts]
[[projections.counts.on]]
events = ["counted"]
add = { count = "1" }

[timers.idle]
events = ["touched"]
after = "1h"
type = "b"
"""
# With these, Ruby checks each call of the gem against its RBS signature.
CHECKING_SIGNATURES = {
    "RUBYOPT": "-r rbs/test/setup",
    "RBS_TEST_TARGET": "Ensue,Ensue::*",
    "RBS_TEST_OPT": f"-I {PROJECT}/clients/ruby/sig",
    "RBS_TEST_LOGLEVEL": "error",
}
EFFECT, DRAIN = ["effect"], ["call", "drain"]


def call(function, first=None, **options):
    return ["call", function, first, options]


@pytest.fixture(scope="module")
def shop(target, tmp_path_factory):
    deployment = Deployment(*target, tmp_path_factory.mktemp("shop"), HANDLERS, config=CONFIG, is_owner=True)
    yield deployment
    deployment.close()


@pytest.fixture(scope="module")
def app(shop):
    # No helper may touch the database that the environment names.
    app = shop.publisher(ENSUE_DATABASE="sqlite://no/such/folder/production.db", **CHECKING_SIGNATURES)
    app(call("set_up"))
    return app


def in_a_test(app, *steps):
    return app(["roll_back", steps])


def ids(events):
    return [event["id"] for event in events]


def test_drain_runs_handlers_and_due_timers_in_the_order_of_the_log(app):
    first = scripted(
        "a",
        publish("noted", id="of-first"),
        call("schedule", "a", after=3600, data={"steps": [publish("noted", id="of-timer")]}),
    )
    second = scripted("b", scripted("c", publish("noted", id="of-inline")), publish("noted", id="of-second"))
    noted = call("published", "noted")
    results = in_a_test(
        app, first, second, noted, DRAIN, call("advance", 3599), DRAIN, noted, call("advance", 1), DRAIN, DRAIN, noted
    )
    assert (results[2], results[3]) == ([], "")
    assert ids(results[6]) == ["of-first", "of-second", "of-inline"]
    assert ids(results[-1]) == ["of-first", "of-second", "of-inline", "of-timer"]
    assert app(call("published")) == []


def test_drain_raises_a_failure_and_honours_later(app):
    failing = scripted("a", publish("noted"), ["fail", "error", "out of stock"])
    _, caught, noted = in_a_test(app, failing, ["catch", [DRAIN]], call("published", "noted"))
    assert (caught, noted) == ({"error": "RuntimeError", "message": "out of stock"}, [])

    waits = scripted(
        "a", ["if_missing", "asked", [["touch", "asked"], ["later", 60]]], publish("noted", id="waited"), stream="s"
    )
    behind, free = scripted("a", publish("noted", id="behind"), stream="s"), scripted("a", publish("noted", id="free"))
    results = in_a_test(app, waits, behind, free, DRAIN, call("advance", 60), DRAIN, call("published", "noted"))
    assert ids(results[-1]) == ["free", "waited", "behind"]


def test_an_assertion_matches_a_part_of_the_data_and_lists_what_there_is(app):
    steps = [
        publish("paid", stream=7, data={"total": "#1.50#", "by": "ada"}),
        call("schedule", "due", after=60, timer="t", data={"n": 1}),
    ]
    fails = lambda *step, **options: ["catch", [call(*step, **options)]]
    _, _, event, timer, _, _, *caught = in_a_test(
        app,
        *steps,
        call("assert_published", "paid", stream=7, data={"total": {"$float": "1.5"}}),
        call("assert_scheduled", "due", name="t"),
        call("assert_not_published", "paid", data={"by": "bo"}),
        call("assert_not_scheduled", "paid"),
        fails("assert_published", "paid", stream=8),
        fails("assert_not_published", "paid"),
        fails("assert_scheduled", "due", data={"n": 2}),
        fails("assert_not_scheduled", "due"),
    )
    assert "has no field steam" in app.error(call("assert_not_published", "paid", steam=7))
    assert (event["data"]["by"], timer["data"]) == ("ada", {"n": 1})
    assert ['\n  paid 7 {"total":1.5' in one["message"] for one in caught[:2]] == [True] * 2
    assert ['\n  due - {"n":1}' in one["message"] for one in caught[2:]] == [True] * 2


def test_projections_and_timer_rules_need_a_test_that_commits(shop, app):
    steps = [publish("counted", stream="s"), publish("touched", stream="s"), DRAIN]
    assert (
        "did not run counts, idle: only the engine can, so that takes a test that commits" in in_a_test(app, *steps)[-1]
    )
    assert in_a_test(app, steps[0], call("drain", engine=False))[-1] == ""
    for _ in range(2):
        assert app(*steps) == ""
        assert shop.sql("SELECT key, CAST(model AS text) FROM ensue.counts") == [("s", '{"count":1}')]
        assert app(call("published", "b")) == []
        app(call("advance", 3600), DRAIN)
        assert shop.effects_of(*ids(app(call("published", "b"))))
        app(call("reset"))
        assert (app(call("published")), shop.sql("SELECT key FROM ensue.counts")) == ([], [])
