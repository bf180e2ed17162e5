"""Streams a cached .npy file over loopback TCP, taking turns with iperf3."""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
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


def one_round(address: str, daemon_pid: int, seconds: int, batch_size: int) -> dict[str, float]:
    limit = iperf3_rate(seconds)
    before = cpu_seconds(daemon_pid)
    probe = [str(BIN / "chunkfeed"), "probe", "tiles.npy", "--server", address, "--shuffle"]
    probe += ["--batch-size", str(batch_size), "--seconds", str(seconds), "--json"]
    stats = json.loads(subprocess.check_output(probe))
    gigabytes = stats["bytes"] / 1e9
    return {
        "iperf3, GB/s": limit,
        "chunkfeed, GB/s": stats["bytes_per_second"] / 1e9,
        "share of iperf3": stats["bytes_per_second"] / 1e9 / limit,
        "client CPU, s/GB": stats["client_cpu_seconds"] / gigabytes,
        "daemon CPU, s/GB": (cpu_seconds(daemon_pid) - before) / gigabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        write_tiles(Path(root, "tiles.npy"))
        command = [str(BIN / "chunkfeedd"), "--root", root, "--listen", "127.0.0.1:0", "--cache=0"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as daemon:
            try:
                address = wait_for(r"listening on (\S+)", daemon)
                rounds = [
                    one_round(address, daemon.pid, options.seconds, options.batch_size)
                    for _ in range(options.rounds)
                ]
            finally:
                daemon.terminate()
    print(f"{'':18} median  least   most")
    for name in rounds[0]:
        values = [each[name] for each in rounds]
        print(f"{name:18} {statistics.median(values):6.2f} {min(values):6.2f} {max(values):6.2f}")


if __name__ == "__main__":
    main()
