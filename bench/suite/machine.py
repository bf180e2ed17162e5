"""The machine: what is in use, its page cache, and its limits."""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from workloads import WORKLOADS, files_of, prepare

BUILD = Path(os.environ.get("CHUNKFEED_BUILD") or Path(__file__).resolve().parents[2] / "build")


def cpu_seconds(folder: Path) -> float:
    """Of the process or thread with this folder in /proc."""
    return sum(map(int, (folder / "stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def server_seconds() -> float:
    """The CPU time of the server that stands in for a bucket, if one does."""
    pid = os.environ.get("BENCH_SERVER_PID")
    return cpu_seconds(Path("/proc", pid)) if pid else 0


def busy_seconds() -> float:
    """Of all processes and the kernel, but for a server that stands in for a bucket."""
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK") - server_seconds()


def share_of_other_threads(pid: int, names: Sequence[str]) -> float:
    """Of a process's CPU time, that of threads which have another name or have ended."""
    process, named = Path(f"/proc/{pid}"), 0.0
    for thread in (process / "task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            named += cpu_seconds(thread) * ((thread / "comm").read_text().strip() in names)
    return 1 - named / cpu_seconds(process)


def memory_in_use() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return 1024 * sum(
        int(line.split()[1]) for line in lines if line.startswith(("AnonPages:", "Shmem:"))
    )


class MemoryWatch:
    """The most that anonymous and shared memory grow by, over all processes."""

    def __enter__(self) -> Self:
        # A private daemon outlives its client by a moment.
        while True:
            self._before = memory_in_use()
            time.sleep(0.1)
            if memory_in_use() > self._before - 2**20:
                break
        self.peak, self._over = 0, threading.Event()
        threading.Thread(target=self._watch).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def _watch(self) -> None:
        while not self._over.wait(0.1):
            self.peak = max(self.peak, memory_in_use() - self._before)


def evict(path: Path) -> None:
    for file in files_of(path):
        with file.open("rb", buffering=0) as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(path: Path) -> None:
    room = bytearray(2**20)
    for file in files_of(path):
        with file.open("rb", buffering=0) as opened:
            while opened.readinto(room):
                pass


def warmed(data: Path, name: str) -> Path:
    warm(path := prepare(data, name))
    return path


def bare_loop(path: Path, threads: int, passes: int = 1) -> dict[str, float]:
    work = WORKLOADS[path.name]
    size = sum(each.nbytes for each in work.truth(0)) // (6 if work.kind == "weather" else 1)
    if work.kind == "tiles":
        lines = [f"{128 + i * size} {size} {path}" for i in range(work.samples)]
    else:
        header = 128 if work.kind == "files" else 0
        lines = [f"{header} {file.stat().st_size - header} {file}" for file in files_of(path)]
    command = [str(BUILD / "bench/bare_loop"), str(threads), str(work.codec), str(size)]
    seconds = float(subprocess.check_output(command, input="\n".join(lines * passes), text=True))
    return {"GB/s": size * len(lines) * passes / seconds / 1e9}


def fio(path: Path, read_bytes: int, depth: int) -> float:
    """GB/s."""
    command = [
        "fio",
        "--name=read",
        f"--filename={path}",
        "--readonly",
        "--rw=randread",
        "--direct=1",
    ]
    command += [
        f"--bs={read_bytes}",
        "--ioengine=io_uring",
        f"--iodepth={depth}",
        "--output-format=json",
    ]
    return float(json.loads(subprocess.check_output(command))["jobs"][0]["read"]["bw_bytes"]) / 1e9


@contextlib.contextmanager
def memory_limit(size: int) -> Iterator[Path]:
    """A control group below this process's own. It raises OSError without the right to make one."""
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    v1 = "memory" in own
    group = Path(
        f"/sys/fs/cgroup/memory{own['memory']}" if v1 else f"/sys/fs/cgroup{own['']}",
        f"chunkfeed-bench-{os.getpid()}",
    )
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if v1 else "memory.max")).write_text(str(size))
        yield group
    finally:
        while (group / "cgroup.procs").read_text():
            time.sleep(0.1)
        group.rmdir()


@contextlib.contextmanager
def started(command: list[str], greeting: str) -> Iterator[tuple[str, int]]:
    """Runs a server until it prints `greeting`, and gives the rest of that line and its id."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            line = next(line for line in process.stdout or [] if greeting in line)
            yield line.partition(greeting)[2].strip(), process.pid
        finally:
            process.terminate()


def daemon(
    data: Path | str, *flags: str, inside: Sequence[str] = ()
) -> contextlib.AbstractContextManager[tuple[str, int]]:
    return started(
        [*inside, str(BUILD / "bin/chunkfeedd"), "--root", str(data), *flags], "listening on"
    )


def probe(name: str, *flags: str, inside: Sequence[str] = ()) -> dict[str, Any]:
    command = [*inside, str(BUILD / "bin/chunkfeed"), "probe", name, "--shuffle", "--json", *flags]
    report: dict[str, Any] = json.loads(subprocess.check_output(command))
    return report
