"""New projects outside the checkout, which have only the built wheel or gem, and follow a page of the manual."""

import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.request
import uuid
from pathlib import Path

import pytest
from support import PATIENCE, PROJECT, administer, until


class Project:
    def __init__(self, folder, kind):
        self.folder, self.worker = folder, None
        self.database = None if kind == "sqlite" else f"shop_{uuid.uuid4().hex}"
        if self.database:
            administer(f"CREATE ROLE {self.database} LOGIN CREATEDB PASSWORD 'p@ss/&= word'")
            administer(f"CREATE DATABASE {self.database} OWNER {self.database}")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        # The engine must come from the package, and the database from the project's own settings.
        path = [one for one in os.get_exec_path() if not Path(one, "ensue").exists()]
        self.environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
        self.environment |= {"PATH": os.pathsep.join(path), "ENSUE_LISTEN": self.address, "XDG_STATE_HOME": str(folder)}

    def attempt(self, script):
        return subprocess.run(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=5 * PATIENCE,
        )

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    def write(self, name, text, mode="w"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open(mode) as file:
            file.write(text)

    def follow(self, page, appended, after):
        """Runs a page's commands and writes its files. `after` has what to do once a line or a file is done."""
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", (PROJECT / "docs" / page).read_text(), re.S | re.M):
            steps = block.splitlines() if language == "sh" else [block.partition("\n")[0].removeprefix("# ")]
            for step in steps:
                if language != "sh":
                    self.write(step, block, "a" if step == appended else "w")
                elif step.endswith("ensue run"):
                    self.start_worker(step)
                else:
                    self.run(step)
                after.pop(step, lambda: None)()
        assert not after, "the page no longer has these steps"

    def start_worker(self, command):
        self.worker = subprocess.Popen(
            ["bash", "-c", f"exec {command}"], cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        assert self.worker.stdout.readline() == f"Dashboard: http://{self.address}\n"

    def dashboard(self, command):
        """Signs in as the command says, and returns the Overview."""
        address = re.search(r"http://\S+", self.run(f"{command} dashboard"))[0]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        return browser.open(address).read().decode()

    def until_output(self, script, wanted):
        until(lambda: wanted in self.run(script), wanted)

    def stop_worker(self):
        self.worker.send_signal(signal.SIGTERM)
        assert self.worker.wait(PATIENCE) == 0


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([PROJECT / "scripts/package", shutil.which("ensue"), folder], check=True)
    return folder


@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.xdist_group("pages")) for kind in ("sqlite", "postgres")])
def project(request, tmp_path, packages):
    for package in packages.iterdir():
        (tmp_path / package.name).symlink_to(package)
    project = Project(tmp_path, request.param)
    yield project
    if project.worker:
        project.worker.kill()
        project.worker.wait()
