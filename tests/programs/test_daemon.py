"""chunkfeedd's flags, bounds and life, and those of a private daemon."""

import ctypes
import json
import os
import platform
import re
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr
from conftest import CHUNKFEED, CHUNKFEEDD, DATA, SANITIZED, eventually, private_daemons, run


@pytest.fixture
def background():
    """Starts probes that would run for a minute."""
    processes = []

    def start(*arguments, **options):
        command = [CHUNKFEED, "probe", *arguments, "--seconds", "60"]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def refuse_io_uring():
    """Makes io_uring_setup fail with EPERM, as Docker's default profile does."""
    load_number, if_equal, give = 0x20, 0x15, 0x06
    program = [(load_number, 0, 0, 0), (if_equal, 0, 1, 425), (give, 0, 0, 0x50001)]
    program.append((give, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    libc = ctypes.CDLL(None)
    assert libc.prctl(38, 1, 0, 0, 0) == 0  # NO_NEW_PRIVS
    assert libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code))) == 0


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="a system call number")
def test_pread_takes_over_where_io_uring_is_refused(serve):
    daemon = serve(preexec_fn=refuse_io_uring)
    assert re.search("pread pool.*Operation not permitted.*seccomp", daemon.log.read_text())
    stats = json.loads(run("probe", "rows.zarr", "--server", daemon.address, "--json").stdout)
    assert (stats["reader"], stats["samples"]) == ("pread", 2048)
    flags = ["--root", DATA, "--io", "uring", "--listen", "127.0.0.1:0"]
    result = run(*flags, program=CHUNKFEEDD, preexec_fn=refuse_io_uring, status=1)
    assert "io_uring is refused" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--listen", "0.0.0.0:0"], "--insecure"),
        (["--listen", "7411"], "HOST:PORT"),
        (["--memory", "lots"], "not a size"),
        (["--memory", "1MiB"], "at least"),
        (["--memory", "1g", "--cache", "2g"], "part of --memory"),
    ],
)
def test_wrong_flags_exit_with_2(tmp_path, flags, message):
    # With a root that does not exist, a guard that failed would still not listen.
    assert message in run("--root", tmp_path / "no", *flags, program=CHUNKFEEDD, status=2).stderr


def test_an_address_in_use_is_not_taken_over(serve, tmp_path):
    for daemon in [serve(), serve(DATA, "--listen", f"unix:{tmp_path}/socket")]:
        run("--root", tmp_path, "--listen", daemon.address, program=CHUNKFEEDD, status=1)
        assert "rows.zarr" in run("ls", "--server", daemon.address).stdout


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
def test_the_daemon_stays_inside_its_memory(serve, tmp_path):
    block = np.random.default_rng(0).integers(0, 9, (2048, 1024), "i4")
    array = zarr.create_array(tmp_path / "big", shape=(49152, 1024), chunks=(512, 1024), dtype="i4")
    for start in range(0, 49152, 2048):
        array[start : start + 2048] = block
    daemon = serve(tmp_path, "--memory", "48MiB", "--threads", "4")
    flags = ["--server", daemon.address, "--shuffle", "--shuffle-buffer", "16MiB", "--json"]
    stats = json.loads(run("probe", "big", *flags, "--batch-size", 30_000).stdout)
    assert stats["bytes"] == 192 * 2**20
    assert stats["decode_amplification"] < 1.2
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", daemon.proc("status").read_text())[1])
    assert peak_kib < (48 + 40) * 1024  # the libraries take about 20 MiB


def test_a_killed_client_frees_all_that_it_held(serve, background):
    daemon = serve(DATA, "--memory", "16MiB")
    arguments = ["wide.npy", "--server", daemon.address]
    idle = len(list(daemon.proc("fd").iterdir()))
    for _ in range(6):  # between them they would hold all the room for frames
        client = background(*arguments)
        eventually(daemon.streams)
        client.send_signal(signal.SIGSTOP)
        client.kill()
        eventually(lambda: daemon.streams() == 0)
    eventually(lambda: len(list(daemon.proc("fd").iterdir())) <= idle)
    run("probe", *arguments)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        (signal.SIGKILL, "cannot reach"),
        (signal.SIGTERM, "cannot reach"),
        (signal.SIGSTOP, "no progress for 2 s|does not answer"),  # a ping's time is up then too
    ],
)
def test_a_lost_daemon_is_an_error_that_names_it(serve, background, how, message):
    daemon = serve()
    client = background("wide.npy", "--server", daemon.address, "--timeout", "2")
    eventually(daemon.streams)
    daemon.send(how)
    try:
        error = client.communicate(timeout=30)[1]
    finally:
        if how == signal.SIGSTOP:
            daemon.process.kill()
    assert daemon.process.wait(30) == (0 if how == signal.SIGTERM else -signal.SIGKILL)
    assert client.returncode == 1
    assert re.search(message, error)
    assert daemon.address in error


def test_a_job_shares_a_private_daemon_that_ends_with_it(background, tmp_path):
    environment = os.environ | {"SLURM_JOB_ID": str(tmp_path)}
    clients = [background(DATA / "rows.zarr", env=environment) for _ in range(3)]
    for client in clients:
        tasks = Path(f"/proc/{client.pid}/task")
        command = f"cat {tasks}/*/comm"
        eventually(lambda command=command: "cf-receiver" in subprocess.getoutput(command))
    (daemon,) = private_daemons(tmp_path)
    for client in clients[:2]:
        client.kill()
        client.wait()
    run("probe", DATA / "rows.zarr", env=environment)
    assert private_daemons(tmp_path) == [daemon]
    assert clients[2].poll() is None
    clients[2].kill()
    eventually(lambda: not private_daemons(tmp_path))


def test_a_private_daemon_that_cannot_start_says_why():
    assert "not a size" in run("ls", DATA, env={"CHUNKFEED_MEMORY": "lots"}, status=1).stderr
    assert "cannot start /no" in run("ls", DATA, env={"CHUNKFEED_DAEMON": "/no"}, status=1).stderr
