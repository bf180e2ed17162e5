"""Reading from a bucket. Each scenario gives named figures."""

import functools
import importlib.util
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import bucket
import link
import machine
import trial
from bucket_contenders import FROM_BUCKET, ZARRS, url_of
from machine import warmed
from trial import Figures
from workloads import WORKLOADS, files_of

OURS = "chunkfeed on S3"


@functools.cache
def best_settings(path: Path, name: str) -> dict[str, Any]:
    tries = FROM_BUCKET[name][1]
    if len(tries) == 1:
        return tries[0]
    return max(tries, key=lambda each: trial.run(path, name, each)["GB/s"])


def bucket_peers(data: Path) -> Figures:
    figures: Figures = {}
    for workload in FROM_BUCKET[OURS][2]:
        with bucket.served(path := warmed(data, workload)):
            for name, (_, _, workloads) in FROM_BUCKET.items():
                if workload not in workloads or (
                    name == "insitubatch" and not importlib.util.find_spec(name)
                ):
                    continue
                settings = best_settings(path, name)
                found = trial.run(path, name, settings)
                label = ", ".join([workload, name, *(f"{v} {k}" for k, v in settings.items())])
                keys = ("GB/s", "CPU s/GB", "server CPU s/GB")
                figures |= {f"{label}: {key}": found[key] for key in keys}
    return figures


def bucket_tail(data: Path) -> Figures:
    figures: Figures = {}
    for workload in ZARRS:
        rates = []
        for tail in (False, True):
            with bucket.served(path := warmed(data, workload), tail):
                rates.append(trial.run(path, OURS, {})["GB/s"])
        label = f"One request in a hundred takes a second, {workload}: % of the rate"
        figures[label] = 100 * rates[1] / rates[0]
    return figures


def rate_of_long_epochs(path: Path, dataset: str, *flags: str) -> float:
    """Of three that each take the dataset ten times."""
    work = WORKLOADS[path.name]
    flags += ("--batch-size", str(work.batch_size), "--epoch-size", str(10 * work.samples))
    flags += ("--epochs", "3", *["--window", "time=2"] * (work.kind == "weather"))
    report = machine.probe(dataset, *flags, inside=["env", "CHUNKFEED_CACHE=0"])
    return float(report["bytes_per_second"])


def bucket_cache(data: Path) -> Figures:
    figures: Figures = {}
    for workload in ZARRS:
        path = warmed(data, workload)
        # The cache goes last, since a private daemon may still write to it for a moment.
        with tempfile.TemporaryDirectory(dir=data) as cache:
            with bucket.served(path):
                trial.run(path, OURS, {"disk_cache": cache}, ["whole"])
                os.sync()
                cached = trial.run(path, OURS, {"disk_cache": cache})["GB/s"]
                long = rate_of_long_epochs(path, url_of(path), "--disk-cache", cache)
            on_disk = trial.run(path, "chunkfeed", {})["GB/s"]
        figures[f"From the disk cache, {workload}: GB/s"] = cached
        figures[f"From the disk cache, {workload}: % of the same files on disk"] = (
            100 * cached / on_disk
        )
        figures[f"From the disk cache, {workload}: the same % in epochs ten times as long"] = (
            100 * long / rate_of_long_epochs(path, str(path))
        )
    return figures


def bucket_link(data: Path) -> Figures:
    """With no cache."""
    path, epochs = warmed(data, "weather-rounded"), 4
    with (
        link.link(0, gigabits=2) as (server, client),
        bucket.served(path, host=link.SERVER, inside=server),
    ):
        limit = link.iperf3(server, client, 3)
        flags = ["--window", "time=2", "--epochs", str(epochs)]
        uncached = [*client, "env", "CHUNKFEED_CACHE=0"]
        report = machine.probe("s3://data/weather-rounded", *flags, inside=uncached)
        warm = trial.run(path, OURS, {}, ["warm", "long"], inside=client)["GB/s"]
    stored = epochs * sum(each.stat().st_size for each in files_of(path))
    percent = 100 * stored / report["bytes"] / limit  # for each GB/s that is delivered
    label = "A bucket over 2 Gbit/s: % of iperf3, in stored bytes"
    return {
        label: percent * warm,
        f"{label}, over a new daemon's first four epochs": (
            percent * report["bytes"] / report["seconds"] / 1e9
        ),
    }


def bucket_start(data: Path) -> Figures:
    with bucket.served(path := warmed(data, "many-arrays")):
        seconds = trial.run(path, OURS, {}, [])["first batch, s"]
    return {"Three of a bucket's 300 arrays: seconds to the first batch": seconds}


def bucket_memory(data: Path) -> Figures:
    figures: Figures = {}
    flags = ["--listen", "127.0.0.1:0", "--memory", "256MiB"]
    for label, select in [("a tenth of weather", "time=:26"), ("all of it", "time=:")]:
        with (
            bucket.served(warmed(data, "weather-rounded")),
            machine.daemon("s3://data", *flags) as (address, pid),
        ):
            machine.probe(
                "weather-rounded", "--server", address, "--select", select, "--epochs", "2"
            )
            (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        figures[f"Peak resident memory under `--memory 256MiB`, {label}: MiB"] = int(peak) / 1024
    return figures


BUCKET_SCENARIOS = (
    bucket_peers,
    bucket_tail,
    bucket_cache,
    bucket_link,
    bucket_start,
    bucket_memory,
)
