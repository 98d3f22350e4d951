"""Starts subjects and engines, and looks into their databases."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

HERE = Path(__file__).parent
PROJECT = HERE.parent.parent
RUBY = ["ruby", "-I", str(PROJECT / "clients/ruby/lib")]
SUBJECTS = {
    "python": [sys.executable, str(HERE / "subjects/python/plain.py")],
    "django": [sys.executable, str(HERE / "subjects/python/manage.py")],
    "rails": [*RUBY, str(HERE / "subjects/rails/app.rb")],
}
PATIENCE = int(os.environ.get("ENSUE_TEST_PATIENCE", "120"))


def until(probe, what=""):
    """Returns the first true value that `probe` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain for {what or probe.__code__}"
        time.sleep(0.02)
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def postgres_url(role=None, database="postgres"):
    server = urlsplit(os.environ["ENSUE_TEST_POSTGRES"])
    return f"postgres://{role or server.username}@{server.hostname}:{server.port}/{database}"


def administer(sql, database="postgres"):
    with psycopg.connect(postgres_url(database=database), autocommit=True) as admin:
        admin.execute(sql)


def publish(event_type, **options):
    return ["call", "publish", event_type, options]


def scripted(event_type, *steps, **options):
    """Publishes an event whose handlers do these steps."""
    return publish(event_type, data={"steps": steps}, **options)


class Publisher:
    """A process of the subject that does the steps which it is sent."""

    def __init__(self, process):
        self.process = process

    def send(self, *steps):
        self.process.stdin.write(json.dumps(steps).replace('"#', "").replace('#"', "") + "\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, "the publisher has ended"
        return json.loads(line)

    def __call__(self, *steps):
        """Returns the last step's result. A text like "#1.10#" is sent as that number."""
        self.send(*steps)
        return self.receive()[-1]

    def error(self, *steps):
        caught = self(["catch", steps])
        assert caught, f"{steps} did not fail"
        return f"{caught['error']}: {caught['message']}"


class Deployment:
    """A subject with its database. On PostgreSQL it has only the documented grants, and the engine has another role."""

    def __init__(self, subject, kind, folder, handlers, reducers=(), config="", *, is_owner=False):
        self.subject, self.is_sqlite, self.folder = subject, kind == "sqlite", folder
        self.declarations = {"handlers": handlers, "reducers": list(reducers)}
        self.processes = []
        (folder / "ensue.toml").write_text(f'lease = "2s"\n{config}')
        if self.is_sqlite:
            self.url = self.engine_url = f"sqlite://{folder}/shop.db"
            self.connection = sqlite3.connect(folder / "shop.db", timeout=PATIENCE, isolation_level=None)
            self.sql("CREATE TABLE effects (n INTEGER PRIMARY KEY, handler text, event text, seen text)")
            return
        self.name = f"shop_{uuid.uuid4().hex}"
        administer(f"CREATE ROLE {self.name} LOGIN; CREATE ROLE {self.name}_engine LOGIN")
        administer(f"CREATE DATABASE {self.name} OWNER {self.name}")
        self.url = postgres_url(self.name, self.name)
        self.engine_url = self.url if is_owner else postgres_url(f"{self.name}_engine", self.name)
        self.connection = psycopg.connect(postgres_url(database=self.name), autocommit=True)
        self.sql("CREATE TABLE effects (n serial PRIMARY KEY, handler text, event text, seen text)")
        self.sql(f"ALTER TABLE effects OWNER TO {self.name}")
        if not is_owner:
            self.sql(f"CREATE SCHEMA ensue AUTHORIZATION {self.name}_engine")

    def migrate(self):
        self.command("migrate")
        if not self.is_sqlite:
            self.sql(f"GRANT USAGE ON SCHEMA ensue TO {self.name}")
            self.sql(f"GRANT EXECUTE ON ROUTINE ensue.client_call, ensue.open_run TO {self.name}")
        return self

    def start(self, *arguments, environment=(), **pipes):
        variables = {"SUBJECT_DATABASE": self.url, "SUBJECT_DECLARATIONS": json.dumps(self.declarations)}
        variables |= {"ENSUE_DATABASE": self.engine_url} if self.engine_url != self.url else {}
        variables |= {"PYTHONPATH": str(PROJECT / "clients/python/src"), "XDG_STATE_HOME": str(self.folder)}
        process = subprocess.Popen(
            [*SUBJECTS[self.subject], *arguments],
            cwd=self.folder,
            env=os.environ | variables | dict(environment),
            text=True,
            start_new_session=True,
            **pipes,
        )
        self.processes.append(process)
        return process

    def attempt(self, *arguments, environment=()):
        """Runs a command of the subject's, and returns its status and all that it has printed."""
        process = self.start(
            "ensue", *arguments, environment=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = process.communicate(timeout=PATIENCE)[0]
        return process.returncode, output

    def command(self, *arguments):
        status, output = self.attempt(*arguments)
        assert status == 0, output
        return output

    def operate(self, *arguments):
        """Runs a command of the bare engine's, which starts sooner, and returns its JSON."""
        command = ["ensue", "--database", self.engine_url, "--json", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def publisher(self, **environment):
        return Publisher(self.start("serve", environment=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def worker(self):
        # An application's own default must not weaken the checks of a run's opening statement.
        environment = {"PGOPTIONS": "-c default_transaction_isolation=serializable"}
        with (self.folder / "workers.log").open("a") as log:
            return self.start("ensue", "run", "--only", "worker", environment=environment, stdout=log, stderr=log)

    def engine_of(self, worker):
        """Waits until a worker's engine has sent a heartbeat, and returns its process id."""
        children = Path(f"/proc/{worker.pid}/task/{worker.pid}/children")
        beating = lambda: [pid for (pid,) in self.sql("SELECT process FROM ensue._workers")]
        return until(lambda: next((pid for pid in beating() if str(pid) in children.read_text().split()), None))

    def log(self):
        return (self.folder / "workers.log").read_text()

    def sql(self, text):
        cursor = self.connection.execute(
            text.replace("ensue._", "ensue__").replace("ensue.", "ensue_") if self.is_sqlite else text
        )
        return cursor.fetchall() if cursor.description else None

    def effects(self, handler):
        rows = self.sql(f"SELECT seen FROM effects WHERE handler = '{handler}' ORDER BY n")
        return [json.loads(seen) for (seen,) in rows]

    def effects_of(self, *ids):
        rows = self.sql(f"SELECT seen FROM effects WHERE event IN ({', '.join(map(repr, ids))}) ORDER BY n")
        return [json.loads(seen) for (seen,) in rows]

    def handled(self, event_id):
        """Waits for an event's effect, and returns what its handler saw."""
        (seen,) = until(lambda: self.effects_of(event_id), f"the effect of {event_id}")
        return seen

    def is_stored(self, event_id):
        return bool(self.sql(f"SELECT 1 FROM ensue._events WHERE id = '{event_id}'"))

    def observer(self, name):
        return next(one for one in self.operate("status")["observers"] if one["name"] == name)

    def settle(self, name):
        """Waits until an observer has nothing left to run."""
        return until(lambda: (one := self.observer(name))["waiting"] + one["running"] + one["retrying"] == 0 and one)

    def failure(self, event_id):
        """Waits until an event is in the journal, and returns its message there."""
        query = f"""SELECT q.id FROM ensue._queue q JOIN ensue._events e ON e.position = q.position
            WHERE q.state = 'failed' AND e.id = '{event_id}'"""
        ((message,),) = until(lambda: self.sql(query), f"the failure of {event_id}")
        return self.operate("failed", "--id", message)["messages"][0]

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                # Each has a group of its own, which has only it and its engine.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.connection.close()
        if (self.folder / "workers.log").exists():
            print(self.log()[-5000:])
