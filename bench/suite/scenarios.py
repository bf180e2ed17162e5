"""What is asked of chunkfeed besides its rate on the workloads. Each gives named figures."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bucket
import link
import machine
import trial
from bucket_scenarios import BUCKET_SCENARIOS
from contenders import CORES
from machine import warmed
from sample_scenarios import SAMPLE_SCENARIOS
from trial import Figures
from workloads import WORKLOADS, prepare

# The daemon's threads that are more on a larger machine.
POOLS = ["cf-worker", "cf-uring", "cf-io"]
SCALED = ("weather", "rows", "table", "tiles", "files")


def layouts(data: Path) -> Figures:
    figures: Figures = {}
    for name, label in [
        ("large-chunks", "Rows in 100 MB chunks"),
        ("shards", "Rows in shards"),
        ("fortran", "Rows in Fortran order"),
    ]:
        path = warmed(data, name)
        mixed, plain = (
            trial.run(path, "chunkfeed", {"shuffle": shuffle}, ["whole", "warm"])["GB/s"]
            for shuffle in (True, False)
        )
        figures |= {
            f"{label}, shuffled: GB/s": mixed,
            f"{label}, shuffled: % of unshuffled": 100 * mixed / plain,
        }
    rate = trial.run(warmed(data, "narrow"), "chunkfeed", {})["GB/s"]
    return figures | {
        "Batches of 512 rows of 64 bytes, shuffled: thousands a second": rate * 1e6 / 512 / 64
    }


def pacing(data: Path) -> Figures:
    return {
        f"A consumer at half the rate, {name}: % of the time waited": trial.run(
            warmed(data, name), "chunkfeed", {}, ["warm", "paced"]
        )["waited, %"]
        for name in ["weather", "rows", "table", "tiles", "files", "large-chunks"]
    }


def decoded_by(data: Path, clients: list[list[str]]) -> int:
    with (
        machine.daemon(data, "--listen", "127.0.0.1:0", "--memory", "4GiB") as (address, _),
        ThreadPoolExecutor(4) as pool,
    ):
        flags = ["--server", address, "--batch-size", "512"]
        return sum(
            pool.map(
                lambda own: machine.probe("large-chunks", *flags, *own)["chunks_decoded"], clients
            )
        )


def sharing(data: Path) -> Figures:
    warmed(data, "large-chunks")
    one = decoded_by(data, [[]])
    ranks = [["--rank", str(rank), "--world-size", "4"] for rank in range(4)]
    return {
        "Four ranks at once: decodes for each of one's": decoded_by(data, ranks) / one,
        "Four jobs with one seed at once: decodes for each of one's": decoded_by(data, [[]] * 4)
        / one,
    }


def scale(data: Path) -> Figures:
    figures: Figures = {}
    for name in ["rows", "files"]:
        path = warmed(data, name)
        small, large = (trial.run(path, "chunkfeed", {"tenth": tenth}) for tenth in (True, False))
        for key, label in [("GB/s", "rate"), ("memory, GB", "peak memory")]:
            figures[f"Ten times the dataset, {name}: % of the {label}"] = (
                100 * large[key] / small[key]
            )
    warmed(data, "shards")
    with machine.daemon(data, "--listen", "127.0.0.1:0", "--memory", "1GiB") as (address, pid):
        machine.probe(
            "shards",
            "--server",
            address,
            "--batch-size",
            "512",
            "--shuffle-buffer",
            "384MiB",
            "--epochs",
            "2",
        )
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return figures | {"Peak resident memory under `--memory 1GiB`: MiB": int(peak) / 1024}


def disk(data: Path) -> Figures:
    path = prepare(data, "tiles")
    figures = {
        "Tiles by fio, direct: GB/s": max(
            machine.fio(path, 224 * 224 * 8 * 4, depth) for depth in (4, 16, 64)
        )
    }
    for mode in ["off", "on", "auto"]:
        for epochs, label in [(1, "one epoch"), (3, "three epochs")]:
            rate = trial.run(path, "chunkfeed", {}, ["cold"] * epochs, direct=mode)["cold GB/s"]
            figures[f"Tiles from dropped caches, {label}, `--direct {mode}`: GB/s"] = rate
    for mode in ["off", "on", "auto"]:
        machine.evict(path)
        with machine.memory_limit(800 * 2**20) as group:
            rate = trial.run(path, "chunkfeed", {"batch_size": 32}, group=group, direct=mode)[
                "GB/s"
            ]
        figures[f"Tiles at four times the memory allowed, `--direct {mode}`: GB/s"] = rate
    return figures


def network(data: Path) -> Figures:
    warmed(data, "tiles")
    figures: Figures = {}
    for delay, label in [(0, "5 Gbit/s"), (10, "5 Gbit/s with a round trip of 10 ms")]:
        flags = ["--listen", f"{link.SERVER}:7411", "--insecure", "--cache", "0"]
        with (
            link.link(delay) as (server, client),
            machine.daemon(data, *flags, inside=server) as (address, _),
        ):
            one, several = (link.iperf3(server, client, 3, count) for count in (1, 8))
            report = machine.probe("tiles", "--server", address, "--seconds", "10", inside=client)
        figures |= {
            f"{label}: iperf3's Gbit/s on one connection": 8 * one,
            f"{label}: iperf3's Gbit/s on eight": 8 * several,
            f"{label}: % of the better": report["bytes_per_second"] / max(one, several) / 1e7,
        }
    return figures


def client_decode(data: Path) -> Figures:
    """On a link that is the limit."""
    warmed(data, "weather-rounded")
    listen = ["--listen", f"{link.SERVER}:7411", "--insecure", "--cache", "0"]
    with (
        link.link(0, gigabits=2) as (server, client),
        machine.daemon(data, *listen, inside=server) as (address, _),
    ):
        limit = link.iperf3(server, client, 3)
        flags = ["--server", address, "--window", "time=2", "--batch-size", "4", "--seconds", "15"]
        plain, stored = (
            machine.probe("weather-rounded", *flags, "--decode", place, inside=client)
            for place in ("daemon", "client")
        )
    return {
        "2 Gbit/s: iperf3's GB/s": limit,
        "2 Gbit/s, decoded by the daemon: GB/s": plain["bytes_per_second"] / 1e9,
        "2 Gbit/s, decoded by the client: GB/s": stored["bytes_per_second"] / 1e9,
        "2 Gbit/s, decoded by the client: % of iperf3, in stored bytes": (
            stored["bytes_received"] / stored["seconds"] / limit / 1e7
        ),
    }


def served_rate(data: Path, name: str, daemons: int, *flags: str, **options: str) -> float:
    """GB/s from daemons on loopback TCP."""
    path = warmed(data, name)
    with contextlib.ExitStack() as stack:
        common = ["--listen", "127.0.0.1:0", "--cache", "0", *flags]
        server = [stack.enter_context(machine.daemon(data, *common))[0] for _ in range(daemons)]
        return trial.run(path, "chunkfeed", {"server": server} | options)["GB/s"]


def service(data: Path) -> Figures:
    figures: Figures = {}
    for daemons, label in [(1, "one daemon"), (2, "two daemons")]:
        figures |= {
            f"weather-zstd from {label} of one thread: GB/s": served_rate(
                data, "weather-zstd", daemons, "--threads", "1"
            ),
            f"table from {label}: GB/s": served_rate(data, "table", daemons),
            f"tiles from {label}: GB/s": served_rate(data, "tiles", daemons),
        }
    with tempfile.TemporaryDirectory() as folder:
        cert, key = f"{folder}/cert", f"{folder}/key"
        request = "openssl req -x509 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
        )
        rate = served_rate(data, "tiles", 1, "--tls-cert", cert, "--tls-key", key, tls_ca=cert)
    with bucket.served(data / "tiles"):
        fetch = ["curl", "--silent", "--fail", "--output", os.devnull, "--write-out"]
        fetch += ["%{speed_download}", "--cacert", os.environ["SSL_CERT_FILE"]]
        bare = subprocess.check_output([*fetch, f"{os.environ['AWS_ENDPOINT_URL']}/data/tiles"])
    return figures | {
        "tiles from one daemon, with TLS: GB/s": rate,
        "tiles from nginx to curl, with TLS: GB/s": float(bare) / 1e9,
    }


def locks(data: Path) -> Figures:
    figures: Figures = {}
    for name in ["weather", "rows", "table", "tiles", "files", "shards"]:
        path = warmed(data, name)
        address = f"unix-abstract:chunkfeed-bench-{os.getpid()}"
        command = [
            "env",
            f"LD_PRELOAD={machine.BUILD}/bench/liblock_watch.so",
            f"{machine.BUILD}/bin/chunkfeedd",
        ]
        command += ["--root", str(data), "--cache", "0", "--listen", address]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                trial.run(path, "chunkfeed", {"server": address})
                serial = machine.share_of_other_threads(daemon.pid, POOLS)
            finally:
                daemon.terminate()
            _, held, _, busy = daemon.communicate()[1].splitlines()[-1].split()
        figures[f"The busiest lock, {name}: % of the CPU time that it is held"] = (
            100 * float(held) / float(busy)
        )
        figures[f"Threads outside the pools, {name}: % of the CPU time"] = 100 * serial
    return figures


def ranks_rate(data: Path, name: str, threads: int, ranks: int, seconds: float) -> float:
    """GB/s that one daemon gives all the ranks of a job."""
    flags = ["--batch-size", str(max(WORKLOADS[name].batch_size // ranks, 1))]
    flags += ["--seconds", str(seconds)]
    flags += ["--window", "time=2"] * (name == "weather")
    listen = ["--listen", f"unix-abstract:chunkfeed-bench-{os.getpid()}", "--cache", "0"]
    with (
        machine.daemon(data, *listen, "--threads", str(threads)) as (address, _),
        ThreadPoolExecutor(ranks) as pool,
    ):
        flags += ["--server", address, "--world-size", str(ranks), "--rank"]
        reports = pool.map(lambda rank: machine.probe(name, *flags, str(rank)), range(ranks))
        return sum(float(report["bytes_per_second"]) for report in reports) / 1e9


def scaling(data: Path, names: Sequence[str] = SCALED, seconds: float = 5) -> Figures:
    """One rank with 1 to all threads, and then all threads with up to eight ranks."""
    counts = sorted({*(2**power for power in range(CORES.bit_length())), CORES})
    jobs = [(threads, 1) for threads in counts] + [(CORES, n) for n in counts if 1 < n <= 8]
    figures: Figures = {}
    for name in names:
        warmed(data, name)
        # On a virtual machine, the first run would pay for the host's backing of fresh memory.
        ranks_rate(data, name, CORES, 1, seconds)
        for threads, ranks in jobs:
            label = f"{name}, threads {threads}, ranks {ranks}: GB/s"
            figures[label] = ranks_rate(data, name, threads, ranks, seconds)
    return figures


SCENARIOS: dict[str, Callable[[Path], Figures]] = {
    each.__name__: each
    for each in (
        layouts,
        pacing,
        sharing,
        scale,
        disk,
        network,
        client_decode,
        service,
        locks,
        scaling,
        *BUCKET_SCENARIOS,
        *SAMPLE_SCENARIOS,
    )
}
