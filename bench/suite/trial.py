"""Times one contender in a process of its own, and checks what it delivers."""

import dataclasses
import importlib
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import bucket_contenders  # noqa: F401 (it adds to CONTENDERS)
import crop_contenders  # noqa: F401 (likewise)
import format_contenders  # noqa: F401 (likewise)
import machine
import numpy as np
from contenders import CONTENDERS, Epochs, loaders
from workloads import WORKLOADS, Arrays, Workload

Figures: TypeAlias = dict[str, float]
MOST_EPOCH_SECONDS = 5  # of a cold one; the slowest contenders would take minutes
LIBRARIES = {
    "DataLoader": ["torch", "zarr"],
    "xbatcher": ["torch", "xbatcher", "zarr"],
    "zarr-python": ["zarr"],
    "zarrs": ["zarrs"],
    "TensorStore": ["tensorstore"],
    "TensorStore on S3": ["tensorstore"],
    "obstore": ["obstore", "zarr"],
    "insitubatch": ["insitubatch"],
    "pyarrow": ["pyarrow.parquet"],
    "DALI": ["nvidia.dali"],
    "h5py": ["h5py"],
    "DataLoader with h5py": ["torch", "h5py"],
    "DataLoader with memmap": ["torch"],
    "DataLoader with rasterio": ["torch", "rasterio"],
    "DataLoader with tifffile": ["torch", "tifffile"],
    "rasterio": ["rasterio"],
    "pyarrow on lists": ["pyarrow.parquet"],
    "datasets": ["datasets"],
    "open_mfdataset": ["xarray", "netCDF4", "dask.array"],
}


class Consumer:
    """Takes a contender's batches, epoch after epoch."""

    def __init__(self, epochs: Epochs, work: Workload) -> None:
        self.work, self.steps, self.done = work, work.samples // work.batch_size, 0
        self._batches: Iterator[Arrays] = itertools.chain.from_iterable(iter(epochs, None))

    def take(self) -> Arrays:
        self.done += 1
        return next(self._batches)

    def check(self, batch: Arrays) -> None:
        if (
            len(batch[-1]) == 2 * self.work.batch_size
        ):  # single steps, from a loader with no windows
            truth = self.work.truth(int(batch[-1][0, 0, 0]))
            for got, steps in zip(batch, truth, strict=True):
                assert any(np.array_equal(got[0], step) for step in steps)
            return
        numbers = batch[-1].reshape(len(batch[-1]), -1)[:, 0]
        assert len(np.unique(numbers)) == self.work.batch_size
        for row in np.linspace(0, len(numbers) - 1, 4, dtype=int):
            for got, wanted in zip(batch, self.work.truth(int(numbers[row])), strict=True):
                np.testing.assert_array_equal(got[row], wanted, strict=True)

    def time(self, seconds: float) -> Figures:
        """For so long, and on to an epoch's end unless that is slow in coming."""
        longest = 12 if self.work.kind == "table" else 2.5  # a table's rows come in bursts
        start, cpu, size = time.perf_counter(), machine.busy_seconds(), 0
        served = machine.server_seconds()
        for count in itertools.count(1):
            size += sum(each.nbytes for each in self.take())
            taken = time.perf_counter() - start
            if taken >= seconds and (
                self.done % self.steps == 0 or (taken > longest and count > 3)
            ):
                break
        costs = {"CPU s/GB": machine.busy_seconds() - cpu}
        if "BENCH_SERVER_PID" in os.environ:
            costs["server CPU s/GB"] = machine.server_seconds() - served
        return {"GB/s": size / taken / 1e9} | {key: costs[key] / size * 1e9 for key in costs}

    def time_epochs(self, start: float, epochs: int) -> Figures:
        """From `start` to the last batch of so many epochs, unless they are very slow."""
        size = 0
        while self.done < epochs * self.steps and (
            self.done == 0 or time.perf_counter() - start < epochs * MOST_EPOCH_SECONDS
        ):
            batch = self.take()
            size += sum(each.nbytes for each in batch)
        rate = size / (time.perf_counter() - start) / 1e9
        self.check(batch)
        return {"cold GB/s": rate}

    def time_paced(self, step_seconds: float) -> Figures:
        """Whole epochs, with their boundaries, after half of one to settle."""
        for _ in range(self.steps // 2):
            self.take()
            time.sleep(step_seconds)
        start, waited = time.perf_counter(), 0.0
        for _ in range(self.steps * max(round(3 / step_seconds / self.steps), 1)):
            asked = time.perf_counter()
            self.take()
            waited += time.perf_counter() - asked
            time.sleep(step_seconds)
        return {"waited, %": 100 * waited / (time.perf_counter() - start)}


def measure(path: Path, name: str, settings: dict[str, Any], parts: Sequence[str]) -> Figures:
    work = WORKLOADS[path.name]
    if tenth := settings.pop("tenth", False) and work.samples // 10 // work.batch_size:
        work = dataclasses.replace(work, samples=tenth * work.batch_size)
        settings["select"] = {0: slice(work.samples)}
    work = dataclasses.replace(work, batch_size=settings.get("batch_size", work.batch_size))
    for library in LIBRARIES.get(name.partition(",")[0], ["chunkfeed"]):
        importlib.import_module(library)
    cold_epochs = parts.count("cold")
    if cold_epochs:
        machine.evict(path)
    start = time.perf_counter()
    consumer = Consumer(CONTENDERS[name][0](path, work, **settings), work)
    if cold_epochs:
        return consumer.time_epochs(start, cold_epochs)
    first = consumer.take()
    figures = {"first batch, s": time.perf_counter() - start}
    consumer.check(first)
    del first
    from_bucket = "BENCH_SERVER_PID" in os.environ
    consumer.time(3 if from_bucket else 0.3)  # connections take longer
    # At a bucket's pace, that may be too few batches to have touched all their buffers.
    while from_bucket and consumer.done < 8:
        consumer.take()
    while "whole" in parts and consumer.done < 2 * consumer.steps:
        consumer.take()
    if "settled" in parts:
        consumer.time(2)
    if "warm" in parts:
        figures |= consumer.time(10 if "long" in parts else 1.5)
    if "paced" in parts:
        size = work.batch_size * sum(each.nbytes for each in work.truth(0))
        figures |= consumer.time_paced(2 * size / figures["GB/s"] / 1e9)
    consumer.check(consumer.take())
    if work.kind == "crops" and loaders:
        figures["decode amplification"] = loaders[0].stats()["decode_amplification"]
    return figures


def run(
    path: Path,
    name: str,
    settings: dict[str, Any],
    parts: Sequence[str] = ("warm",),
    group: Path | None = None,
    inside: Sequence[str] = (),
    **daemon: str,
) -> Figures:
    """`group` is a control group to run in, and `inside` a command to run under.

    `daemon` has a private daemon's settings.
    `parts` says what to time. Each "cold" is an epoch from opening on, and goes with no other part.
    """
    defaults = {"cache": "8GiB", "memory": "12GiB"} if "cached" in name else {"cache": "0"}
    variables = {f"CHUNKFEED_{key.upper()}": value for key, value in (defaults | daemon).items()}
    job = json.dumps([str(path), name, settings, parts])
    command = [*inside, sys.executable, "-W", "ignore", __file__, job, str(group or "")]
    with machine.MemoryWatch() as memory:
        output = subprocess.check_output(command, env=os.environ | variables)
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures | {"memory, GB": memory.peak / 1e9}


if __name__ == "__main__":
    if sys.argv[2]:
        Path(sys.argv[2], "cgroup.procs").write_text(str(os.getpid()))
    dataset, *rest = json.loads(sys.argv[1])
    print(json.dumps(measure(Path(dataset), *rest)), flush=True)
    # Some peers are still prefetching, and would be slow or noisy to end.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(0)
