"""A three-rank torchrun job and two daemons, each on its own host, while things go wrong."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rank
import zarr
from conftest import CHUNKFEED, REPOSITORY, eventually, run
from hosts import hosts

import chunkfeed.torch


@pytest.fixture
def cluster():
    with hosts(5) as made:
        yield made


@contextlib.contextmanager
def job(nodes, *arguments):
    first = f"{nodes[0].address}:{nodes[0].free_port()}"
    env = {"PROCESSES": "1", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    env |= {"GLOO_SOCKET_IFNAME": nodes[0].interface, "TORCH_CPP_LOG_LEVEL": "ERROR"}
    command = [REPOSITORY / "deploy/jobs/torchrun"]
    launchers = [
        subprocess.Popen(
            [*node.prefix, *command, str(number), str(len(nodes)), first, *arguments],
            env=os.environ | env,
        )
        for number, node in enumerate(nodes)
    ]
    try:
        yield launchers
    finally:
        for launcher in launchers:
            launcher.terminate()
            launcher.wait(60)


def test_no_rank_notices_what_happens_to_the_daemons(cluster, serve, tmp_path):
    rng = np.random.default_rng(0)
    group = zarr.create_group(tmp_path / "a.zarr")
    group.create_array("x", data=rng.integers(0, 99, (2000, 2048), "i4"), chunks=(25, 2048))
    group.create_array("y", data=rng.random(2000), chunks=(700,))
    flags = ["--insecure", "--listen"]
    daemons = [
        serve(tmp_path, *flags, f"{host.address}:{host.free_port()}", prefix=host.prefix)
        for host in cluster[:2]
    ]
    records = [tmp_path / f"{number}.txt" for number in range(3)]

    def steps():
        return min(record.read_text().count("\n") if record.exists() else 0 for record in records)

    def go_on(count=50):  # an epoch is 42
        wanted = steps() + count
        eventually(lambda: steps() >= wanted, seconds=120)

    def await_use(index):
        def ranks():
            command = [*cluster[index].prefix, CHUNKFEED, "status", "--json", "--server"]
            status = run(*command[1:], daemons[index].address, program=command[0]).stdout
            return {stream["rank"] for stream in json.loads(status)["daemons"][0]["streams"]}

        eventually(lambda: ranks() == {0, 1, 2})

    server = ",".join(daemon.address for daemon in daemons)
    with job(cluster[2:], rank.__file__, tmp_path, server) as launchers:
        go_on(10)
        for index, how in [(0, signal.SIGKILL), (1, signal.SIGTERM)]:
            daemons[index].process.send_signal(how)
            go_on()
            daemons[index].process.wait()
            daemons[index].start()
            await_use(index)

        daemons[0].send(signal.SIGSTOP)
        go_on()
        daemons[0].send(signal.SIGCONT)
        await_use(0)

        cluster[1].connect(daemons[1], False)
        go_on()
        daemons[0].kill()  # so that for a moment there is none
        daemons[0].start()
        go_on()
        cluster[1].connect(daemons[1], True)
        await_use(1)
        go_on()

        daemons[0].kill()
        cluster[1].connect(daemons[1], False)
        assert [launcher.wait(120) for launcher in launchers] == [0, 0, 0]
        daemons[1].kill()

    for number, record in enumerate(records):
        got = record.read_text().split()
        calm = chunkfeed.torch.Loader(
            tmp_path / "a.zarr", rank=number, world_size=3, **rank.OPTIONS
        )
        assert got == list(itertools.islice(rank.digests(calm), len(got)))
        end = json.loads(record.with_suffix(".json").read_text())
        assert all(daemon.address in end["error"] for daemon in daemons)
        assert end["seconds"] < rank.OPTIONS["timeout"] + 2  # the margin is for a busy machine
