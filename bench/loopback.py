"""Streams a cached .npy file over loopback TCP, taking turns with iperf3."""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

BIN = Path(__file__).resolve().parents[1] / "build/bin"
SAMPLES, SAMPLE_SHAPE = 1024, (224, 224, 8)


def write_tiles(path: Path) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (SAMPLES, *SAMPLE_SHAPE)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(SAMPLES // 32):
            rng.random((32, *SAMPLE_SHAPE), np.float32).tofile(file)
        os.fsync(file.fileno())  # so that no writeback runs while timing


def wait_for(pattern: str, process: subprocess.Popen[str]) -> str:
    for line in process.stdout or []:
        if match := re.search(pattern, line):
            return match[1]
    raise RuntimeError(f"{process.args!r} did not start")


def iperf3_rate(seconds: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    listen = ["iperf3", "--server", "--one-off", "--forceflush", "-B", "127.0.0.1", "-p", port]
    with subprocess.Popen(listen, stdout=subprocess.PIPE, text=True) as server:
        try:
            wait_for("(listening)", server)
            send = ["iperf3", "-c", "127.0.0.1", "-p", port, "-t", str(seconds), "--json"]
            report = json.loads(subprocess.check_output(send))
        finally:
            server.kill()
    return float(report["end"]["sum_received"]["bits_per_second"]) / 8e9


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def daemon(root: str, cache: str) -> Iterator[tuple[str, int]]:
    """Gives its address and process id."""
    command = [str(BIN / "chunkfeedd"), "--root", root, "--listen", "127.0.0.1:0"]
    command += ["--memory", "4GiB", "--cache", cache]
    with subprocess.Popen(
        command, stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield wait_for(r"listening on (\S+)", process), process.pid
        finally:
            process.terminate()


def measure(server: tuple[str, int], limit: float, *flags: str) -> dict[str, float]:
    address, pid = server
    before = cpu_seconds(pid)
    probe = [str(BIN / "chunkfeed"), "probe", "tiles.npy", "--server", address, "--shuffle"]
    stats = json.loads(subprocess.check_output([*probe, "--json", *flags]))
    gigabytes = stats["bytes"] / 1e9
    return {
        "GB/s": stats["bytes_per_second"] / 1e9,
        "of iperf3": stats["bytes_per_second"] / 1e9 / limit,
        "client s/GB": stats["client_cpu_seconds"] / gigabytes,
        "daemon s/GB": (cpu_seconds(pid) - before) / gigabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--batch-size", default="32")
    options = parser.parse_args()
    batch = ["--batch-size", options.batch_size]
    timed = [*batch, "--seconds", str(options.seconds)]
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        write_tiles(Path(root, "tiles.npy"))
        for _ in range(options.rounds):
            limit = iperf3_rate(options.seconds)
            results["iperf3"].append({"GB/s": limit})
            with daemon(root, "2GiB") as server:
                results["first epoch"].append(measure(server, limit, *batch))
                results["daemon's cache"].append(measure(server, limit, *timed))
            with daemon(root, "0") as server:
                results["page cache"].append(measure(server, limit, *timed))
    for name, rounds in results.items():
        print(name)
        for figure in rounds[0]:
            values = [each[figure] for each in rounds]
            spread = f"{min(values):.2f} to {max(values):.2f}"
            print(f"  {figure:12} {statistics.median(values):.2f} ({spread})")


if __name__ == "__main__":
    main()
