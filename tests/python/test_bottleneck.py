"""The verdict, with each stage made far slower than the others. The GPU's is in cuda_test.

A stage that is slowed takes seconds, so that a busy machine's pauses cannot outweigh it.
"""

import json
import socket
import threading
import time

import numcodecs
import numpy as np
import pytest
import zarr
from conftest import BUILD, SANITIZED, run

import chunkfeed

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer slows some stages and not others")
VALUES = np.random.default_rng(0).integers(256, size=(64, 2**18), dtype="u1")


def probe(*arguments):
    report = json.loads(run("probe", *arguments, "--json").stdout)
    return report["bottleneck"], report["advice"]


def test_decode(tmp_path):
    zarr.create_array(
        tmp_path, data=VALUES[:16], chunks=(1, 2**18), zarr_format=2, compressors=numcodecs.BZ2(1)
    )
    verdict, advice = probe(tmp_path, "--batch-size", 4)
    assert verdict == "decode"
    assert "more cores" in advice


def test_decode_for_want_of_memory(tmp_path, serve):
    zarr.create_array(tmp_path / "a", data=np.tile(VALUES % 4, (2, 1)), chunks=(4, 2**18))
    server = serve(tmp_path, "--memory", "16MiB").address
    assert "raise the daemon's --memory" in probe("a", "--shuffle", "--server", server)[1]


def test_disk(tmp_path, serve):
    np.save(tmp_path / "a", VALUES)
    flags = ["--io", "pread", "--direct", "on", "--listen", f"unix:{tmp_path}/socket"]
    daemon = serve(tmp_path, *flags, prefix=["env", f"LD_PRELOAD={BUILD}/lib/libslow_disk.so"])
    assert probe("a.npy", "--server", daemon.address, "--batch-size", 4)[0] == "disk"


def relay(source, sink, pause):
    with source, sink:
        try:
            while data := source.recv(2**16):
                sink.sendall(data)
                time.sleep(pause)
        except OSError:
            return


def test_network(tmp_path, serve):
    np.save(tmp_path / "a", VALUES)
    host, port = serve(tmp_path).address.split(":")

    def link():
        near, far = door.accept()[0], socket.create_connection((host, int(port)))
        threading.Thread(target=relay, args=(near.dup(), far.dup(), 0), daemon=True).start()
        relay(far, near, 0.01)

    with socket.create_server(("127.0.0.1", 0)) as door:
        threading.Thread(target=link, daemon=True).start()
        verdict, advice = probe(
            "a.npy", "--server", f"127.0.0.1:{door.getsockname()[1]}", "--batch-size", 4
        )
    assert verdict == "network"
    assert "fewer bytes" in advice


def test_consumer(tmp_path):
    np.save(tmp_path / "a", VALUES[:, :100])
    loader = chunkfeed.Loader(tmp_path / "a.npy", batch_size=4)
    for _ in loader:
        time.sleep(0.25)
    assert loader.stats()["bottleneck"] == "consumer"
