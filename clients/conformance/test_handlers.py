"""Publishing, timers, and handlers in both modes, with a worker running."""

import json
from datetime import datetime

import pytest
from support import publish, scripted, until

QUICKLY = {"backoff": 0.05}
DECLARATIONS = {
    "handlers": {
        "later": {"events": ["async.*"], "retries": 1, **QUICKLY},
        "inline": {"events": ["sync.*"], "mode": "sync", "retries": 0},
        "switched": {"events": ["switched"], "lanes": 3},
        "first": {"events": ["shared"], "mode": "sync"},
        "also": {"events": ["shared"], "mode": "sync"},
        "keyed": {"events": ["keyed"], "key": ["customer"], "retries": 0},
        "upcast": {"events": ["old"]},
        "outage": {"events": ["outage"], "retries": 50, **QUICKLY},
        "audit": {"events": ["*"], "sequence": "audit"},
    },
    "config": '[[upcasts]]\nevents = ["old"]\nrename = { customer = "customer_id" }\n',
}
EFFECT = ["effect"]
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
UUID = "5f0c3a1e-8b7d-4c2a-9e6f-1d2c3b4a5f60"


def call(function, first, **options):
    return ["call", function, first, options]


def reasons(published):
    return [one["reason"] for one in published["deferred"]]


def test_promise_1_an_event_and_a_timer_exist_only_if_their_transaction_commits(shop, app):
    steps = lambda name: [publish("async.a", id=name), call("schedule", "async.a", id=f"{name}-timer", after=0), EFFECT]
    app(["roll_back", steps("undone")], ["commit", steps("kept")])
    assert [shop.handled(name)["run"]["mode"] for name in ("kept", "kept-timer")] == ["async"] * 2
    assert not shop.is_stored("undone")
    assert not shop.is_stored("undone-timer")
    assert len(shop.effects("publisher")) == 1


def test_promise_5_a_handler_sees_the_same_event_in_both_modes(shop, app):
    data = {
        "z": "#1.10#",
        "big": 2**70,
        "text": "O'Zoë ?%s \\ \0 😀",
        "list": [None, True, "#0.1234567890123456789012#"],
    }
    fields = {"data": data, "source": "till", "correlation_id": 7, "causation_id": "click", "attributes": {"till": 3}}
    seen = []
    for mode in ("sync", "async"):
        stream = {"$uuid": UUID} if mode == "sync" else 42
        app(publish("async.same", id=f"same-{mode}", stream=stream, mode=mode, **fields))
        seen.append(shop.handled(f"same-{mode}"))
        assert seen[-1]["run"] == {"mode": mode, "attempt": 1, "backfill": False}
    inline, later = (one["event"] for one in seen)
    assert (inline["stream"], later["stream"]) == (UUID, "42")
    assert (inline["position"], later["position"] > 0) == (None, True)
    assert abs(datetime.fromisoformat(inline["time"]) - datetime.now().astimezone()).total_seconds() < 600
    for event in (inline, later):
        assert list(json.loads(event["json"])) == list(data)
        assert event["data"]["z"] in ("1.10", "1.1")
        assert event["data"] | {"z": 0} == data | {"z": 0, "list": [None, True, "0.1234567890123456789012"]}
        wanted = {"source": "till", "sequence": "main", "version": 1, "correlation_id": "7", "causation_id": "click"}
        assert event.items() >= (wanted | {"attributes": {"till": 3}}).items()


def test_a_bulk_publish_is_in_order_and_knows_duplicates_and_versions(shop, app):
    events = [{"type": "sync.bulk", "stream": "bulk", "id": f"bulk-{n}"} for n in (1, 2, 1, 3)]
    app(call("publish_all", events[:1], expected_version=0))
    published = app(call("publish_all", events, expected_version=1))
    assert [(one["version"], one["duplicate"]) for one in published["events"]] == [
        (1, True),
        (2, False),
        (1, True),
        (3, False),
    ]
    assert [one["event_id"] for one in published["ran"]] == ["bulk-2", "bulk-3"]
    assert [one["event"]["version"] for one in shop.effects_of("bulk-1", "bulk-2", "bulk-3")] == [1, 2, 3]
    assert app(call("publish_all", events, expected_version=0))["ran"] == []
    assert app(call("publish_all", []))["events"] == []

    mixed = [{"type": "a", "stream": "one"}, {"type": "a", "stream": "other"}]
    assert "all on one stream" in app.error(call("publish_all", mixed, expected_version=0))
    assert app.error(call("publish_all", [{"type": "a", "id": "before-a-bad-one"}, {"type": ""}]))
    assert not shop.is_stored("before-a-bad-one")
    app(publish("anything", id="audited", sequence="audit"))
    assert shop.handled("audited")["event"]["sequence"] == "audit"


def nested(depth):
    return [nested(depth - 1)] if depth else 1


REFUSALS = [
    (publish("a", stream="new", expected_version=3), "WrongVersion: ", "expected"),
    (publish("a", expected_version=0), "InvalidEvent: ", "needs a stream"),
    (publish("a", stream="s", expected_version="1"), "InvalidEvent: ", "must be an integer"),
    (publish(""), "InvalidEvent: ", "type must be 1 to 1000 bytes"),
    (publish("a", stream="x" * 1001), "InvalidEvent: ", "stream must be 1 to 1000 bytes"),
    (publish("a", stream="a\0b"), "InvalidEvent: ", ""),
    (publish("a", id="a\nb"), "InvalidEvent: ", "control characters"),
    (publish("a", stream=[1]), "InvalidEvent: stream: ", "expected a string"),
    (publish("a", data={"$float": "nan"}), "InvalidEvent: data: ", ""),
    (publish("a", data=nested(65)), "InvalidEvent: ", "at most 64 levels"),
    (publish("a", data="x" * 2**20), "InvalidEvent: ", "1 MiB"),
    (publish("a", sequence="No"), "InvalidEvent: ", "sequence must start"),
    (publish("a", attributes={"Trace-Id": "1"}), "InvalidEvent: ", "only a-z and 0-9"),
    (publish("a", attributes={"n": [1]}), "InvalidEvent: ", "a string, a boolean or a 32-bit integer"),
    (publish("a", mode="fast"), "InvalidEvent: ", "a mode is"),
    (publish("a", mode={"inlnie": "sync"}), "InvalidEvent: ", "no handler is registered"),
    (call("schedule", "a"), "InvalidEvent: ", "give either at or after"),
    (call("schedule", "a", at="tomorrow"), "InvalidEvent: at: ", "expected a"),
    (call("schedule", "a", after=1, attributes={"id": "1"}), "InvalidEvent: ", "among the attributes"),
    (call("cancel", ""), "InvalidEvent: ", "timer must be"),
]


def test_bad_input_names_its_cause_and_leaves_the_transaction_usable(shop, app):
    caught = app(["commit", [*(["catch", [step]] for step, *_ in REFUSALS), publish("a", id="after-refusals")]])
    for (step, start, cause), error in zip(REFUSALS, caught, strict=False):
        assert error, step
        text = f"{error['error']}: {error['message']}"
        assert text.startswith(start), text
        assert cause in text
    assert shop.sql("SELECT id FROM ensue._events WHERE type = 'a'") == [("after-refusals",)]


def test_a_timer_is_replaced_and_cancelled_and_keeps_its_trace(shop, app):
    hold = lambda **when: call("schedule", "async.hold", timer=7, stream="hold", **when)
    assert app(hold(at={"$time": "2999-01-01T10:00:00+01:00"})) is False
    assert shop.sql("SELECT due_at FROM ensue._timers WHERE name = '7'") == [(32472176400 * 10**6,)]
    assert [app(call("cancel", 7)), app(call("cancel", 7)), app(hold(after=3600))] == [True, False, False]
    assert app(["traced", TRACE, [hold(after=0, id="hold", data={"seat": 12})]]) == [True]
    event = shop.handled("hold")["event"]
    assert (event["data"], event["attributes"]) == ({"seat": 12}, {"traceparent": TRACE})


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_ids_and_the_trace_pass_on_by_themselves(shop, app, mode):
    first, second, third, timer = (f"chain-{mode}-{n}" for n in range(4))
    chain = scripted("sync.b", publish("async.c", id=third), EFFECT, id=second)
    steps = [chain, call("schedule", "async.d", id=timer, after=0), ["note_trace", first], EFFECT]
    app(["traced", TRACE, [scripted(f"{mode}.a", *steps, id=first, source="till")]])
    links = lambda event: (event["correlation_id"], event["causation_id"], event["attributes"])
    from_till = {"traceparent": TRACE, "causationsource": "till"}
    assert links(shop.handled(third)["event"]) == (first, second, {"traceparent": TRACE})
    assert links(shop.handled(second)["event"]) == links(shop.handled(timer)["event"]) == (first, first, from_till)
    publishers = {one["name"]: one["publishers"] for one in json.loads(shop.command("types", "--json"))["types"]}
    handlers = [one["name"] for one in publishers["sync.b"] if one["kind"] == "handler"]
    assert {"sync": "inline", "async": "later"}[mode] in handlers
    assert (shop.folder / first).read_text() == TRACE.split("-")[1]
    # The second event's handler is sync, and runs only once the first's has returned.
    assert [(one["event"]["id"], one["run"]["mode"]) for one in shop.effects_of(first, second)] == [
        (first, mode),
        (second, "sync"),
    ]


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("kind", ["fiber", "enumerator"])
def test_ids_pass_on_from_a_fiber(shop, app, target, mode, kind):
    if target[0] != "rails":
        pytest.skip("only Ruby has fibers")
    first, second = (f"{kind}-{mode}-{n}" for n in range(2))
    inner = [kind, [["fiber", [publish("sync.b", id=second)]]]]
    app(["commit", [scripted(f"{mode}.a", inner, EFFECT, id=first, correlation_id="basket")]])
    assert links_of(shop, second) == ("basket", first)
    assert [one["event"]["id"] for one in shop.effects_of(first, second)] == [first, second]


def links_of(shop, event_id):
    event = shop.handled(event_id)["event"]
    return event["correlation_id"], event["causation_id"]


def test_fibers_of_concurrent_runs_keep_their_own_ids(shop, app, target):
    if target[0] != "rails":
        pytest.skip("only Ruby has fibers")
    for own, other in ("ab", "ba"):
        steps = [["touch", f"fiber-{own}"], ["wait_for", f"fiber-{other}"], publish("async.b", id=f"from-{own}")]
        app(scripted("async.a", ["fiber", steps], id=f"run-{own}"))
    assert [links_of(shop, f"from-{own}") for own in "ab"] == [("run-a", "run-a"), ("run-b", "run-b")]

    # A sync run is suspended in one fiber while others of its thread publish, as in a server with a fiber per request.
    from_fiber = lambda name: ["fiber", [publish("async.b", id=name)]]
    suspended = scripted("sync.a", ["suspend"], from_fiber("after-suspending"), id="suspended")
    app(["fiber", [suspended], [from_fiber("meanwhile"), scripted("sync.a", from_fiber("from-other"), id="other")]])
    assert links_of(shop, "meanwhile") == ("meanwhile", None)
    assert links_of(shop, "from-other") == ("other", "other")
    assert links_of(shop, "after-suspending") == ("suspended", "suspended")


def test_promise_3_only_the_attempt_that_succeeds_has_effects(shop, app):
    steps = [EFFECT, publish("after.attempt"), ["on_attempt", 1, [["fail", "error", "not yet"]]]]
    app(scripted("async.flaky", *steps, id="flaky"))
    assert shop.handled("flaky")["run"]["attempt"] == 2
    assert len(shop.sql("SELECT 1 FROM ensue._events WHERE type = 'after.attempt'")) == 1


def test_promise_4_a_failure_holds_only_its_key_and_the_journal_has_its_backtrace(shop, app):
    broken = ["if_missing", "mended", [["fail", "error", "out of <b>stock</b>"]]]
    app(scripted("async.a", EFFECT, broken, id="broken", stream="held"), publish("async.a", id="behind", stream="held"))
    app(
        scripted("async.a", EFFECT, ["fail", "permanent", "no such product"], id="hopeless"),
        publish("async.a", id="free"),
    )
    shop.handled("free")
    message = shop.failure("broken")
    assert [one["message"] for one in message["attempts"]] == ["RuntimeError: out of <b>stock</b>"] * 2
    assert "steps." in message["attempts"][-1]["backtrace"]
    assert [one["message"] for one in shop.failure("hopeless")["attempts"]] == ["no such product"]
    assert shop.effects_of("broken", "behind", "hopeless") == []
    assert "The last attempt's backtrace:\n" in shop.command("failed", "--id", str(message["id"]))

    (shop.folder / "mended").touch()
    shop.operate("retry", "later", "--id", message["id"])
    shop.handled("behind")
    assert [one["event"]["id"] for one in shop.effects_of("broken", "behind")] == ["broken", "behind"]


def test_a_handler_can_ask_for_later_in_either_mode(shop, app):
    for mode in ("async", "sync"):
        steps = [EFFECT, ["if_missing", f"asked-{mode}", [["touch", f"asked-{mode}"], ["later", 0.1]]]]
        published = app(scripted(f"{mode}.a", *steps, id=f"later-{mode}"))
        assert reasons(published) == (["asked_for_later"] if mode == "sync" else [])
        assert shop.handled(f"later-{mode}")["run"] == {"mode": "async", "attempt": 1, "backfill": False}


def test_a_dependency_that_is_down_opens_the_breaker(shop, app):
    down = ["if_missing", "up", [["fail", "unreachable", "the warehouse is down"]]]
    app(*(scripted("outage", down, EFFECT, id=f"outage-{n}") for n in range(4)))
    until(lambda: "so messages wait" in json.dumps(shop.observer("outage")))
    assert "the warehouse is down" in json.dumps(shop.observer("outage"))
    (shop.folder / "up").touch()
    until(lambda: len(shop.effects("outage")) == 4)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_lost_race_for_a_version_uses_no_attempt(shop, app, mode):
    race = [
        "if_missing",
        f"raced-{mode}",
        [["touch", f"raced-{mode}"], publish("b", stream="raced", expected_version=9)],
    ]
    app(scripted(f"{mode}.a", EFFECT, race, id=f"raced-{mode}"))
    assert shop.handled(f"raced-{mode}")["run"] == {"mode": mode, "attempt": 1, "backfill": False}


def test_what_a_handler_prints_cannot_upset_the_protocol(shop, app):
    app(scripted("async.a", ["print", '{"op": "done", "id": 1'], EFFECT, id="noisy"))
    shop.handled("noisy")
    assert shop.log().count('{"op": "done", "id": 1\n') == 2


def test_a_process_that_a_handler_forks_ends_on_a_signal(shop, app):
    app(scripted("async.a", ["end_a_fork"], EFFECT, id="forks"))
    assert shop.handled("forks")["run"]["attempt"] == 1


def test_a_sync_failure_undoes_the_whole_publish_and_no_more(shop, app):
    events = [
        {"type": "sync.a", "id": "fine"},
        {"type": "sync.a", "data": {"steps": [EFFECT, ["fail", "error", "no"]]}},
    ]
    caught, _ = app(["commit", [["catch", [call("publish_all", events)]], publish("sync.a", id="after-failure")]])
    assert caught == {"error": "HandlerFailed", "message": "the handler inline failed: RuntimeError: no"}
    assert (shop.is_stored("fine"), shop.effects_of("fine")) == (False, [])
    assert shop.handled("after-failure")["run"]["mode"] == "sync"
    app(["roll_back", [publish("sync.a", id="rolled-back")]])
    assert shop.effects_of("rolled-back") == []


def test_sync_handlers_run_in_the_order_of_their_declarations(app):
    assert [one["handler"] for one in app(publish("shared"))["ran"]] == ["first", "also"]
    assert [one["handler"] for one in app(publish("shared", mode={"first": "async"}))["ran"]] == ["also"]


def test_a_cascade_skips_what_a_savepoint_has_undone_and_is_bounded(shop, app):
    published = app(
        scripted("sync.a", ["roll_back", [publish("sync.b", id="gone")]], publish("async.b", id="in-its-place"))
    )
    assert len(published["ran"]) == 1
    assert shop.handled("in-its-place")["run"]["mode"] == "async"
    chain = lambda depth: scripted("sync.deep", chain(depth - 1)) if depth else publish("sync.deep")
    assert len(app(chain(10))["ran"]) == 11
    assert "over 10 events deep" in app.error(chain(11))


def test_the_mode_comes_from_the_call_and_then_the_switch_and_then_the_code(shop, app):
    ran = lambda **options: len(app(publish("switched", **options))["ran"])
    assert (ran(), ran(mode="sync"), ran(mode={"switched": "sync"})) == (0, 1, 1)
    shop.operate("mode", "switched", "sync")
    assert (ran(), ran(mode="async")) == (1, 0)
    shop.operate("mode", "switched", "default")
    assert ran() == 0
    # Until the worker has seen the events, the handler seems to have nothing left to run.
    until(lambda: len(shop.effects("switched")) >= 6 and shop.observer("switched")["handler"]["inline"] >= 3)
    assert shop.settle("switched")["handler"]["inline"] == 3
    assert len(shop.effects("switched")) == 6


def test_a_sync_handler_defers_to_a_pause_and_to_a_backlog(shop, app):
    streams = [f"deferred-{n}" for n in range(6)]
    in_order = lambda stream, **options: publish("switched", stream=stream, mode="sync", **options)
    shop.operate("pause", "switched")
    assert reasons(app(in_order(streams[0]))) == ["paused"]
    assert app.error(in_order("refused", id="refused", refuse_deferral=True)).startswith("Deferred: ")
    assert not shop.is_stored("refused")
    shop.operate("resume", "switched")

    for stream in streams:
        assert reasons(app(["commit", [publish("switched", stream=stream), in_order(stream)]])[1]) == ["backlog"]
    shop.settle("switched")
    assert [reasons(app(in_order(stream))) for stream in streams] == [[]] * 6
    for stream in streams:
        versions = [one["event"]["version"] for one in shop.effects("switched") if one["event"]["stream"] == stream]
        assert versions == list(range(1, 5 if stream == streams[0] else 4))


def test_a_handler_that_a_publisher_cannot_run_is_deferred(shop, app):
    assert reasons(app(publish("keyed", id="keyed", data={"customer": 7}, mode="sync"))) == ["own_key"]
    assert reasons(app(publish("old", id="old", data={"customer": 7}, mode="sync"))) == ["upcasts"]
    assert shop.handled("old")["event"]["data"] == {"customer_id": 7}
    stranger = shop.publisher(SUBJECT_DECLARATIONS='{"handlers": {}, "reducers": []}')
    assert reasons(stranger(publish("sync.a", id="from-a-stranger"))) == ["not_in_this_process"]
    assert [shop.handled(name)["run"]["mode"] for name in ("keyed", "from-a-stranger")] == ["async"] * 2


def test_a_key_of_fields_orders_across_streams(shop, app):
    app(publish("keyed", id="key-1", stream="a", data={"customer": 8, "steps": [["fail", "error", "no"]]}))
    app(
        publish("keyed", id="key-2", stream="b", data={"customer": 8}),
        publish("keyed", id="key-3", stream="a", data={"customer": 9}),
    )
    shop.handled("key-3")
    until(lambda: shop.failure("key-1")["held"] == 1)
    assert shop.failure("key-1")["key"] == "8"
