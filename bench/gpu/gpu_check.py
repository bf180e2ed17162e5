"""Checks every byte that chunkfeed delivers to a GPU, and times the delivery.

The exit status is 1 if any byte is wrong. With `--device cpu` the same steps run in host memory,
which tests this script and says nothing about a GPU.
"""

import argparse
import contextlib
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import chunkfeed
import chunkfeed.torch

WORDS = 400_000  # in a sample: 1.6 MB


class Device:
    """The GPU's streams and waits, which are nothing in host memory."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.gpu = name != "cpu"
        self.title = torch.cuda.get_device_name(name) if self.gpu else "host memory (a rehearsal)"
        if self.gpu:
            torch.cuda.set_device(torch.empty(0, device=name).device)

    def wait(self) -> None:
        if self.gpu:
            torch.cuda.synchronize()

    def stream(self) -> Any:
        return torch.cuda.Stream() if self.gpu else None  # type: ignore[no-untyped-call]

    def on(self, stream: Any) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if stream is None else torch.cuda.stream(stream)

    def dawdle(self) -> None:
        """Queues a kernel of some 20 ms, so that the host runs far ahead of this stream."""
        if self.gpu:
            torch.cuda._sleep(30_000_000)  # type: ignore[no-untyped-call]


class Rows(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, path: Path) -> None:
        self.rows = np.load(path, mmap_mode="r")

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(np.array(self.rows[index]))


def write_rows(path: Path, count: int, words: int) -> Path:
    """Word j of the whole file is j, so a wrong one cannot be another right one."""
    np.save(path, np.arange(count * words, dtype=np.int32).reshape(count, words))
    return path


@contextlib.contextmanager
def tcp_daemon(root: Path) -> Iterator[str]:
    program = Path(chunkfeed.__file__).parent / "bin/chunkfeedd"
    command = [str(program), "--root", str(root), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"listening on (\S+)", line) for line in process.stderr or [])
            yield next(match[1] for match in found if match)
        finally:
            process.terminate()


def tensor_of(array: Any) -> torch.Tensor:
    """A tensor must not go through DLPack, after which `record_stream` would ignore it."""
    return array if isinstance(array, torch.Tensor) else torch.utils.dlpack.from_dlpack(array)


def wrong_words(device: Device, loader: chunkfeed.Loader, use: str) -> int:
    """Compares on the device, behind a slow kernel, and never waits before the end."""
    first, second = device.stream(), device.stream()
    wrong, seen = [], []
    with device.on(None if use == "default stream" else first):
        for batch in list(loader) if use == "all kept" else loader:
            data, indices = tensor_of(batch["data"]), tensor_of(batch["_indices"])
            other = second if use == "second stream" else None
            if other is not None:
                other.wait_stream(first)
                data.record_stream(other)
                indices.record_stream(other)
            with device.on(other):
                if use != "no delay":
                    device.dawdle()
                words = torch.arange(data.shape[1], device=data.device)
                wrong.append((data != indices[:, None] * len(words) + words).sum())
                seen.append(indices.clone())
    device.wait()
    complete = sorted(torch.cat(seen).tolist()) == list(range(loader.num_samples))
    return int(sum(wrong)) + (not complete)


def check(device: Device, folder: Path, server: str) -> dict[str, int]:
    results = {}
    files = [write_rows(folder / "wide.npy", 61, WORDS), write_rows(folder / "narrow.npy", 61, 99)]
    uses = ["no delay", "default stream", "own stream", "second stream", "all kept"]
    kinds = {"tensors": chunkfeed.torch.Loader, "DLPack": chunkfeed.Loader}
    for file, address, kind in itertools.product(files, [None, server], kinds):
        with kinds[kind](
            file if address is None else file.name,
            server=address,
            batch_size=4,
            shuffle=True,
            device=device.name,
            prefetch=2,
        ) as loader:
            for use in uses:
                next(iter(loader))  # an abandoned pass comes before each
                wrong = wrong_words(device, loader, use)
                way = f"{'TCP' if address else 'local'} {loader.stats()['transport']}"
                results[f"{file.stem}, {way}, {kind}, {use}"] = wrong
    return results


def rate(device: Device, epoch: Callable[[], Iterable[torch.Tensor]], rounds: int) -> list[float]:
    """GB/s of each epoch after the first, until its last byte is on the device."""
    rates = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        total = sum(tensor.nbytes for tensor in epoch())
        device.wait()
        rates.append(total / (time.perf_counter() - start) / 1e9)
    return rates[1:]


def measure(device: Device, folder: Path, server: str, quick: bool) -> dict[str, list[float]]:
    batch_size, steps, rounds = (4, 4, 1) if quick else (64, 64, 5)
    file = write_rows(folder / "timed.npy", batch_size * steps, WORDS)
    source = torch.zeros(batch_size, WORDS, dtype=torch.int32, pin_memory=device.gpu)
    target = torch.empty_like(source, device=device.name)

    def copies() -> Iterator[torch.Tensor]:
        return (target.copy_(source, non_blocking=True) for _ in range(steps))

    def timed(loader: Iterable[Any], take: Callable[[Any], torch.Tensor]) -> list[float]:
        return rate(device, lambda: map(take, loader), rounds)

    results = {"page-locked copy": rate(device, copies, rounds)}
    for name, address, where in [
        ("chunkfeed", None, device.name),
        ("chunkfeed, to host memory only", None, "cpu"),
        ("chunkfeed, over loopback TCP", server, device.name),
    ]:
        path = file if address is None else file.name
        with chunkfeed.torch.Loader(
            path, server=address, batch_size=batch_size, shuffle=True, device=where
        ) as loader:
            results[name] = timed(loader, lambda batch: batch["data"])
    for workers in [0, 2] if quick else [0, 4, 8, 16]:
        peer = torch.utils.data.DataLoader(
            Rows(file),
            batch_size,
            shuffle=True,
            num_workers=workers,
            pin_memory=device.gpu,
            persistent_workers=workers > 0,
        )
        try:
            results[f"DataLoader, {workers} workers"] = timed(
                peer, lambda batch: batch.to(device.name, non_blocking=True)
            )
        except RuntimeError as error:  # as where /dev/shm is small
            print(f"DataLoader with {workers} workers failed: {error}", file=sys.stderr)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="time 26 MB instead of 6.6 GB")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    if arguments.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch sees no GPU here; to rehearse without one, give --device cpu")
    device = Device(arguments.device)
    print(f"{device.title}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as name, tcp_daemon(Path(name)) as server:
        wrong = check(device, Path(name), server)
        for case, count in wrong.items():
            if count:
                print(f"WRONG: {count} words in: {case}")
        print(f"{list(wrong.values()).count(0)} of {len(wrong)} cases had every byte right")
        print(f"{sum('shared_memory' in case for case in wrong)} used shared memory; 10 should")
        rates = measure(device, Path(name), server, arguments.quick)
    limit = statistics.median(rates["page-locked copy"])
    for row, each in rates.items():
        middle, spread = statistics.median(each), f"({min(each):.2f} to {max(each):.2f})"
        print(f"{row:32} {middle:6.2f} GB/s {spread:18} {middle / limit:5.0%} of the copy")
    print("The goal is 90% of the copy, where the rate to host memory is above that.")
    if arguments.json:
        results = {"device": device.title, "wrong_words": wrong, "gigabytes_per_second": rates}
        arguments.json.write_text(json.dumps(results, indent=2))
    return int(any(wrong.values()))


if __name__ == "__main__":
    sys.exit(main())
