"""One daemon under 200 unruly streams. `scripts/soak` runs it for ten minutes."""

import itertools
import multiprocessing
import os
import re
import signal
import statistics
import time

import data
import numpy as np
import trainers
from conftest import eventually

SECONDS = float(os.environ.get("CHUNKFEED_SOAK_SECONDS", "20"))
PROCESSES, STREAMS_EACH = 8, 25
SPAWN = multiprocessing.get_context("spawn")


class Trainers:
    def __init__(self, number, addresses):
        self.seeds, self.addresses = ([number, life] for life in itertools.count()), addresses
        self.counts = SPAWN.RawArray("q", len(trainers.COUNTS))
        self.last_batch_at = SPAWN.RawArray("d", [time.monotonic()] * STREAMS_EACH)
        self.start()

    def start(self):
        shared = (self.addresses, self.counts, self.last_batch_at)
        self.process = SPAWN.Process(
            target=trainers.main, args=(next(self.seeds), STREAMS_EACH, *shared)
        )
        self.process.start()

    def kill(self):
        self.process.kill()
        self.process.join()


def footprint(daemon):
    """Its own memory in MiB, without what clients share with it, and its descriptors."""
    kilobytes = int(re.search(r"RssAnon:\s+(\d+)", daemon.proc("status").read_text())[1])
    return kilobytes // 1024, len(os.listdir(daemon.proc("fd")))


def disturb(rng, groups, root):
    """For about three seconds: damages a chunk, and freezes or kills a process now and then."""
    chunk = root / f"flaky.zarr/c/{rng.integers(40)}/0"
    sound, group, luck = chunk.read_bytes(), groups[rng.integers(PROCESSES)], rng.random()
    data.replace(chunk, data.damaged(sound, rng))
    os.kill(group.process.pid, signal.SIGSTOP if luck < 0.4 else 0)
    time.sleep(2.5)
    data.replace(chunk, sound)
    os.kill(group.process.pid, signal.SIGCONT)
    time.sleep(0.5)
    for each in groups:
        assert each.process.is_alive(), "a trainer has failed, and printed why"
        assert time.monotonic() - min(each.last_batch_at) < 60, "a stream stands still"
    if luck < 0.1:
        group.kill()
        group.start()


def test_no_wrong_byte_no_deadlock_and_no_leak(serve, tmp_path):
    (root := tmp_path / "data").mkdir()
    data.write(root)
    unix = f"unix:{tmp_path}/socket"
    daemon = serve(root, "--memory", "512MiB", "--listen", "127.0.0.1:0", "--listen", unix)
    _, idle_descriptors = footprint(daemon)
    rng, footprints, streams = np.random.default_rng(0), [], []
    groups = [Trainers(number, [daemon.address, unix]) for number in range(PROCESSES)]
    try:
        eventually(lambda: all(group.counts[0] for group in groups), seconds=120)
        end = time.monotonic() + SECONDS
        while time.monotonic() < end or len(footprints) < 4:
            disturb(rng, groups, root)
            footprints.append(footprint(daemon))
            streams.append(daemon.streams())
    finally:
        for group in groups:
            group.kill()

    totals = dict(zip(trainers.COUNTS, np.sum([g.counts for g in groups], 0).tolist(), strict=True))
    memory, descriptors = (np.array_split(series, 4) for series in np.transpose(footprints))
    print("\n" + ", ".join(f"{total:,} {what}" for what, total in totals.items()))
    print(f"streams open: a median of {statistics.median(streams)}, and at most {max(streams)}")
    print("MiB, the most in each quarter:", *map(max, memory))
    print("descriptors, the most in each quarter:", *map(max, descriptors))
    assert all(totals.values())
    assert max(map(max, memory)) < 512 + 100
    if SECONDS >= 120:  # or the cache is still filling
        assert max(memory[3]) < 1.05 * max(memory[1])
        assert np.mean(descriptors[3]) < 1.15 * np.mean(descriptors[1])
    eventually(lambda: footprint(daemon)[1] < idle_descriptors + 10)
    status = daemon.status()
    assert status["streams"] == []
    assert status["memory_bytes"] <= status["cache_limit_bytes"]
