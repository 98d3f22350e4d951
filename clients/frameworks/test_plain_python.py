"""What the Python client does with no framework, beyond the conformance suite."""

import dataclasses
import enum
import os
import re
import sqlite3
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest
from support import PROJECT, Deployment, administer, postgres_url, scripted

import ensue
from ensue import testing


@pytest.fixture(params=["sqlite", "postgres"])
def connection(request):
    """A connection with its driver's defaults, but with rows that are no tuples."""
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
        connection.row_factory = lambda cursor, row: {"row": row}
    else:
        name = f"shop_{uuid.uuid4().hex}"
        administer(f"CREATE DATABASE {name}")
        connection = psycopg.connect(postgres_url(database=name), row_factory=psycopg.rows.dict_row)
    testing.set_up(connection)
    yield connection
    connection.close()


def test_a_publish_begins_the_transaction_that_the_application_ends(connection):
    for name, end in (("undone", connection.rollback), ("kept", connection.commit)):
        ensue.publish("a", id=name, connection=connection)
        end()
    connection.rollback()
    assert [event.id for event in testing.published(connection=connection)] == ["kept"]


def test_data_is_written_as_python_has_it(connection):
    @dataclasses.dataclass
    class Line:
        price: Decimal
        on: date

    size = enum.Enum("Size", {"LARGE": "large"}).LARGE
    data = {
        1: Line(Decimal("1.10"), date(2026, 1, 2)),
        "at": datetime(2026, 1, 2, tzinfo=UTC),
        "rest": (size, 0.1, uuid.UUID(int=1)),
    }
    ensue.publish("a", data=data, connection=connection)
    assert testing.published(connection=connection)[0].json == (
        '{"1":{"price":1.10,"on":"2026-01-02"},"at":"2026-01-02T00:00:00+00:00",'
        '"rest":["large",0.1,"00000000-0000-0000-0000-000000000001"]}'
    )
    for fields, cause in [
        ({"data": {1}}, "a set cannot"),
        ({"data": "\ud800"}, "surrogates"),
        ({"stream": True}, "not bool"),
    ]:
        with pytest.raises(ensue.InvalidEvent, match=cause):
            ensue.publish("a", connection=connection, **fields)
    with pytest.raises(ensue.InvalidEvent, match="with a time zone"):
        ensue.schedule("a", at=datetime(2026, 1, 2), connection=connection)


def test_code_that_would_never_run_is_refused(connection):
    async def awaited(event):
        pass

    for code, cause in [(awaited, "nothing would await it"), (type("Empty", (), {}), "a method handle")]:
        with pytest.raises(ensue.SetupError, match=cause):
            ensue.handler("never", events="a")(code)
    try:
        ensue.handler("hidden", events="a")(lambda event: (one for one in [event]))
        with pytest.raises(ensue.SetupError, match="declared twice"):
            ensue.handler("hidden", events="b")(print)
        connection.rollback()
        testing.set_up(connection)
        with pytest.raises(ensue.HandlerFailed, match="returned a generator"):
            ensue.publish("a", mode="sync", connection=connection)
    finally:
        ensue._definitions.handlers.clear()


def test_a_handler_cannot_commit_its_receipt_early_on_sqlite(tmp_path):
    shop = Deployment("python", "sqlite", tmp_path, {"one": {"events": ["a"], "retries": 0}})
    try:
        shop.migrate().worker()
        shop.publisher()(scripted("a", ["effect"], ["sql", "COMMIT"], id="commits"))
        assert "not authorized" in shop.failure("commits")["attempts"][0]["message"]
        assert shop.effects("one") == []
    finally:
        shop.close()


def test_the_manuals_example_runs_on_a_package_from_the_folder(tmp_path):
    example = re.search(r"^```python\n(# shop.py\n.*?)^```", (PROJECT / "docs/clients.md").read_text(), re.S | re.M)[1]
    (tmp_path / "shop.py").write_text(example)
    environment = os.environ | {"PYTHONPATH": "installed"}
    run = lambda *arguments: subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
    run("-m", "pip", "install", "--quiet", "--no-build-isolation", "--target", "installed", PROJECT / "clients/python")
    assert (tmp_path / "installed/ensue/py.typed").exists()

    database = sqlite3.connect(tmp_path / "shop.db")
    database.executescript("CREATE TABLE orders (product); CREATE TABLE reservations (product)")
    run("shop.py", "migrate")
    run("-c", "import shop, sqlite3; shop.place_order(sqlite3.connect('shop.db'), 'mug')")
    run("shop.py", "test-drain")
    assert database.execute("SELECT product FROM reservations").fetchall() == [("mug",)]
