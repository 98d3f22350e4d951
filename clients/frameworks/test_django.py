import sys
from urllib.parse import urlsplit

from support import administer, postgres_url

MORE_TESTS = """
import warnings

import ensue
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase
from ensue import testing

from .models import Reservation, place_order


def sales():
    with connection.cursor() as cursor:
        cursor.execute("SELECT key, orders FROM " + ("ensue_sales" if connection.vendor == "sqlite" else "ensue.sales"))
        return cursor.fetchall()


class InATransaction(TestCase):
    def test_the_helper_names_what_it_cannot_run(self):
        place_order("mug")
        with self.assertWarnsRegex(testing.NeedsCommit, "did not run sales"):
            testing.drain()

    def test_a_bulk_publish_is_one_statement(self):
        # The others are its savepoint's, and on SQLite the read of its answer.
        with self.assertNumQueries(4 if connection.vendor == "sqlite" else 3):
            ensue.publish_all(ensue.NewEvent("order.placed", stream=n % 7) for n in range(500))


class Committed(TransactionTestCase):
    def test_once(self):
        self.assertEqual((testing.published(), sales()), ([], []))
        place_order("mug")
        with warnings.catch_warnings(record=True) as warned:
            testing.drain()
        self.assertEqual(Reservation.objects.count(), 1)
        if connection.vendor == "sqlite" and connection.is_in_memory_db():
            self.assertIn("commits to a file", str(warned[0].message))
        else:
            self.assertEqual(sales(), [("mug", 1)])

    test_again = test_once


class WithFewApps(Committed):
    available_apps = ["shop"]
"""
# This is how a script migrates each of its tenants, which must not be taken for test databases.
ANOTHER_NAME = """
from django.apps import apps
from django.core.management import call_command

apps.get_app_config("ensue")._configured_name = "the first tenant"
call_command("migrate")
"""
COUNT = """python manage.py shell -c "from shop.models import *; print('reserved', Reservation.objects.count())" """


def test_the_page_leads_to_a_handled_event_and_a_dashboard(project):
    project.run(f"{sys.executable} -m venv venv")
    project.environment["PATH"] = f"{project.folder}/venv/bin:{project.environment['PATH']}"

    def use_postgres():
        if project.database:
            project.run("pip install 'psycopg[binary,pool]'")
            server, name = urlsplit(postgres_url()), project.database
            place = {
                "HOST": server.hostname,
                "PORT": server.port,
                "NAME": name,
                "USER": name,
                "PASSWORD": "p@ss/&= word",
            }
            options = {"pool": {"min_size": 1, "max_size": 1}}
            database = {"ENGINE": "django.db.backends.postgresql", "OPTIONS": options, **place}
            project.write("mysite/settings.py", f"DATABASES['default'] = {database}\n", "a")

    steps = {
        "mysite/settings.py": use_postgres,
        "python manage.py ensue status": lambda: project.until_output(COUNT, "reserved 1"),
    }
    project.follow("django.md", "mysite/settings.py", steps)
    assert "reserve-stock" in project.dashboard("python manage.py ensue")
    project.stop_worker()
    project.run("""python manage.py shell -c "from shop.models import place_order; place_order('pot')" """)
    assert "reserved 2" in project.run(COUNT), "the switch to sync needs no worker"

    if name := project.database:
        # The tests run as a role that the login role only assumes. Django cannot do that with its pool.
        administer(f"CREATE ROLE {name}_login LOGIN NOINHERIT IN ROLE {name}")
        login = {"USER": f"{name}_login", "OPTIONS": {"assume_role": name}}
        project.write("mysite/settings.py", f"DATABASES['default'] |= {login}\n", "a")
    project.write("shop/test_more.py", MORE_TESTS)
    project.environment["ENSUE_DATABASE"] = "sqlite://no/such/folder/production.db"
    assert "Ran 8 tests" in project.run("python manage.py test --parallel 2")
    if not project.database:
        project.write("mysite/settings.py", "DATABASES['default']['TEST'] = {'NAME': 'test.sqlite3'}\n", "a")
        assert "Ran 8 tests" in project.run("python manage.py test --parallel 2")
    del project.environment["ENSUE_DATABASE"]

    project.write("tenant.py", ANOTHER_NAME)
    project.run("python manage.py shell < tenant.py")
    project.run("python manage.py flush --no-input; python manage.py ensue init")
    assert project.run("python manage.py ensue export").count('"order.placed"') == 2, "only a test's log is emptied"
