"""Runs the built programs. Daemons listen only on loopback or on a Unix socket."""

import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CHUNKFEED_BUILD", REPOSITORY / "build"))
DATA = BUILD / "tests/data"
CHUNKFEED, CHUNKFEEDD = BUILD / "bin/chunkfeed", BUILD / "bin/chunkfeedd"
SANITIZED = bool(os.environ.get("CHUNKFEED_SANITIZE"))


def run(*arguments, status=0, program=CHUNKFEED, env=None, **options):
    result = subprocess.run(
        [program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | (env or {}),
        check=False,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


class Daemon:
    def __init__(self, root, log, flags, **options):
        self.log = log
        command = [CHUNKFEEDD, "--root", root, *flags]
        if "--listen" not in flags:
            command += ["--listen", "127.0.0.1:0"]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stderr=output, **options)
        self.address = eventually(lambda: re.search(r"listening on (\S+)\n", log.read_text()))[1]

    def proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}")

    def streams(self):
        names = subprocess.run(
            ["cat", *self.proc("task").glob("*/comm")], capture_output=True, check=False
        )
        return names.stdout.count(b"cf-stream")


@pytest.fixture
def serve(tmp_path_factory):
    """Starts daemons, each of which must then stop cleanly unless the test has ended it."""
    daemons = []

    def start(root=DATA, *flags, **options):
        daemons.append(Daemon(root, tmp_path_factory.mktemp("daemon") / "log", flags, **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        if daemon.process.returncode is None:
            daemon.process.terminate()
            assert daemon.process.wait(30) == 0, daemon.log.read_text()


@pytest.fixture
def get(tmp_path_factory):
    def fetch(*arguments, **options):
        output = tmp_path_factory.mktemp("get") / "out.npy"
        run("get", *arguments, "-o", output, **options)
        return np.load(output)

    return fetch
