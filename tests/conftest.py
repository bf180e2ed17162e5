"""Runs the built programs. Daemons listen only on loopback or on a Unix socket."""

import importlib
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("CHUNKFEED_BUILD", REPOSITORY / "build"))
DATA = BUILD / "tests/data"
CHUNKFEED, CHUNKFEEDD = BUILD / "bin/chunkfeed", BUILD / "bin/chunkfeedd"
SANITIZED = bool(os.environ.get("CHUNKFEED_SANITIZE"))

os.environ["PYTHONPATH"] = str(BUILD / "python")
sys.path.insert(0, os.environ["PYTHONPATH"])


def run(*arguments, status=0, program=CHUNKFEED, env=None, **options):
    result = subprocess.run(
        [program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=options.pop("timeout", 120),
        env=os.environ | (env or {}),
        check=False,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def freeze(pid):
    """SIGSTOP goes to one thread, and the others run on until that one gets a core."""
    os.kill(pid, signal.SIGSTOP)

    def has_stopped():
        try:
            stats = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
        except OSError:  # a thread has ended
            return False
        return all(stat.rpartition(") ")[2][0] == "T" for stat in stats)

    eventually(has_stopped)


def private_daemons(job):
    """Those of the processes that were given `job` as SLURM_JOB_ID."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "exe").readlink() == CHUNKFEEDD.resolve():
                ours = f"SLURM_JOB_ID={job}\0".encode() in (process / "environ").read_bytes()
                found += [process] if ours else []
        except OSError:
            continue
    return found


def python(code, *arguments, **options):
    return run("-c", textwrap.dedent(code), *arguments, program=sys.executable, **options)


class Daemon:
    def __init__(self, root, log, flags, prefix=(), program=CHUNKFEEDD, listen=True, **options):
        self.log, self.options = log, options
        self.command = [*prefix, program, *(["--root", root] if root else []), *flags]
        listen = listen and "--listen" not in flags
        self.start(*(["--listen", "127.0.0.1:0"] if listen else []))
        if listen:
            self.command += ["--listen", self.address]

    def start(self, *flags):
        with self.log.open("w") as output:
            self.process = subprocess.Popen([*self.command, *flags], stderr=output, **self.options)
        self.address = self.logged(r'listening on ([^\s"]+)["\n]')[1]

    def send(self, how):
        if how == signal.SIGSTOP:
            freeze(self.process.pid)
        else:
            self.process.send_signal(how)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def logged(self, pattern):
        return eventually(lambda: re.search(pattern, self.log.read_text()))

    def status(self, *flags):
        result = run("status", "--json", "--server", self.address, *flags)
        return json.loads(result.stdout)["daemons"][0]

    def metrics(self):
        """Each series with its value, from a daemon that was given --metrics."""
        url = self.logged(r"metrics at (\S+/metrics)")[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            lines = [line for line in reply.read().decode().splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def wait_for_early_reads(self, epoch):
        eventually(
            lambda: any(s["epoch"] == epoch and s["rows_done"] for s in self.status()["streams"])
        )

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
            daemon.process.send_signal(signal.SIGCONT)
            daemon.process.terminate()
            assert daemon.process.wait(30) == 0, daemon.log.read_text()


@pytest.fixture
def get(tmp_path_factory):
    def fetch(*arguments, **options):
        output = tmp_path_factory.mktemp("get") / "out.npy"
        run("get", *arguments, "-o", output, **options)
        return np.load(output)

    return fetch


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    """The protocol's messages, generated from proto/ alone."""
    out, source = tmp_path_factory.mktemp("generated"), REPOSITORY / "proto/chunkfeed/v1"
    flags = ["-m", "grpc_tools.protoc", f"-I{source}", f"--python_out={out}", "feed.proto"]
    run(*flags, program=sys.executable)
    sys.path.append(str(out))
    return importlib.import_module("feed_pb2")


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """A folder with NAME.pem and NAME.key for two authorities and for those that they vouch for."""
    folder = tmp_path_factory.mktemp("pki")
    names = "subjectAltName=DNS:localhost,DNS:feed.test,IP:127.0.0.1"
    signers = {"ca": None, "other-ca": None, "daemon": "ca", "client": "ca", "stranger": "other-ca"}
    for name, signer in signers.items():
        flags = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        flags += f" -days 2 -keyout {name}.key -out {name}.pem"
        if signer:
            flags += f" -CA {signer}.pem -CAkey {signer}.key -addext {names}"
        run(*flags.split(), program="openssl", cwd=folder, env={"LD_PRELOAD": ""})
    flags = "x509 -new -subj /CN=old -key daemon.key -days -1 -out expired.pem"
    run(*flags.split(), program="openssl", cwd=folder, env={"LD_PRELOAD": ""})
    return folder


def epoch(dataset, batch_size=7, **options):
    """One epoch's arrays, put back in the samples' order."""
    import chunkfeed

    with chunkfeed.Loader(dataset, batch_size=batch_size, **options) as loader:
        batches = list(loader)
    order = np.argsort(np.concatenate([batch["_indices"] for batch in batches]))
    names = [name for name in batches[0] if name not in ("_indices", "_valid")]
    return {name: np.concatenate([batch[name] for batch in batches])[order] for name in names}


def assert_same(got, wanted):
    assert list(got) == list(wanted)
    for name, values in wanted.items():
        native = np.asarray(values)
        native = native.astype(native.dtype.newbyteorder("="))
        np.testing.assert_array_equal(got[name], native, err_msg=name, strict=True)


def let_file_clock_tick(folder):
    """Returns once files get stamps later than now. The kernel's clock for them is coarse."""
    now, marker = time.time_ns(), folder / ".tick"
    eventually(lambda: marker.touch() or marker.stat().st_ctime_ns > now)


def let_files_settle():
    """A daemon keeps nothing that it has worked out from a file less than 50 ms old."""
    time.sleep(0.07)


def preloading(name):
    """An environment with one of tests/support's stand-ins for a part of the system."""
    preload = f"{os.environ.get('LD_PRELOAD', '')} {BUILD}/lib/lib{name}.so"
    return os.environ | {"LD_PRELOAD": preload}


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    path.write_bytes(data)
