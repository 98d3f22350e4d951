"""The subject that uses Django."""

import os
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import execute_from_command_line

URL = os.environ["SUBJECT_DATABASE"]
if URL.startswith("sqlite"):
    options = {"timeout": 60, "transaction_mode": "IMMEDIATE"}
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": URL.removeprefix("sqlite://"), "OPTIONS": options}
else:
    url = urlsplit(URL)
    place = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}
    database = {"ENGINE": "django.db.backends.postgresql", **place}
settings.configure(INSTALLED_APPS=["ensue.django", "shop"], DATABASES={"default": database}, ENSUE={"THREADS": 4})

if sys.argv[1] == "serve":
    django.setup()
    from shop.handlers import steps

    steps.serve()
else:
    execute_from_command_line(sys.argv)
