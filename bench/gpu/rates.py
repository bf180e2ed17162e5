"""GB/s of shuffled batches, until their last byte is on the device. No decoded chunk is cached."""

import contextlib
import ctypes
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import contenders
import machine
import torch
from gpu_check import WAITED, Figures, Job
from workloads import WORKLOADS, files_of

import chunkfeed.torch


def batch_size(name: str) -> int:
    """Weather's usual 800 MB would leave an epoch too few batches for a DataLoader's workers."""
    return min(WORKLOADS[name].batch_size, 4 if name == "weather" else 1024)


def rate(job: Job, sizes: Iterator[int], group: int = 1) -> float:
    """Each item is the bytes of a batch that has been queued. They come in groups of so many."""
    for seconds in (0, 0.1) if job.quick else (1, 3):
        start, total = time.perf_counter(), 0
        while total == 0 or time.perf_counter() - start < seconds:
            total += sum(itertools.islice(sizes, group))
            if job.on_gpu:
                torch.cuda.current_stream().synchronize()
    return total / (time.perf_counter() - start) / 1e9


@contextlib.contextmanager
def loaded(job: Job, name: str, *flags: str, **options: Any) -> Iterator[Iterator[int]]:
    """The sizes of endless batches, from a daemon with those flags."""
    work, address = WORKLOADS[name], f"unix-abstract:chunkfeed-gpu-{os.getpid()}"
    options = work.options | {"server": address, "device": job.device} | options
    with (
        machine.daemon(job.data, "--listen", address, "--cache", "0", *flags),
        chunkfeed.torch.Loader(
            name, batch_size=batch_size(name), shuffle=True, **options
        ) as loader,
    ):
        yield (
            sum(each.nbytes for key, each in batch.items() if key[0] != "_")
            for _ in itertools.count()
            for batch in loader
        )
        if options.get("decode") == "client":
            stats = loader.stats()
            stored = stats["bytes_received"] / stats["seconds"] / 1e9
            print(f"{stored:.2f} GB/s came as stored, and were decoded on {stats['decoded_on']}")
            if job.on_gpu and "gpu" not in stats["decoded_on"].values():
                raise RuntimeError("the GPU has not decoded them")


def ours(job: Job, name: str, *flags: str, **options: Any) -> float:
    machine.warm(job.data / name)
    with loaded(job, name, *flags, **options) as sizes:
        return rate(job, sizes, 4)


def share_waited(job: Job) -> float:
    """By a loop that takes half the loader's rate at most, and waits for each step's result."""
    waited, steps = 0.0, 4 if job.quick else 64
    with loaded(job, "weather") as sizes:
        step_seconds = max(2 * next(sizes) / rate(job, sizes) / 1e9, 0.05)
        for step in range(-2, steps):
            if step == 0:
                start, waited = time.perf_counter(), 0.0
            asked = time.perf_counter()
            next(sizes)
            if job.on_gpu:
                torch.cuda.current_stream().synchronize()  # for the batch's copy
            waited += time.perf_counter() - asked
            time.sleep(step_seconds)
        return 100 * waited / (time.perf_counter() - start)


def delivery(job: Job) -> Figures:
    size = batch_size("tiles") * WORKLOADS["tiles"].truth(0)[0].nbytes
    source = torch.zeros(size, dtype=torch.uint8, pin_memory=job.on_gpu)
    target = torch.empty_like(source, device=job.device)
    copies = (target.copy_(source, non_blocking=True).nbytes for _ in itertools.count())
    yield "page-locked copy", rate(job, copies, 8)
    yield "tiles", ours(job, "tiles")
    yield "tiles, to host memory only", ours(job, "tiles", device="cpu")
    yield WAITED, share_waited(job)


def client_decoding(job: Job) -> Figures:
    two_cores = ["weather-rounded-zstd", "--threads", "2"]
    yield "zstd, decoded on two cores", ours(job, *two_cores)
    yield "zstd, decoded by the client", ours(job, *two_cores, decode="client")


def dataloader_rate(job: Job, name: str, workers: int) -> float:
    work = WORKLOADS[name]
    dataset = contenders.torch_dataset(work, contenders.sample_reader(job.data / name, work))
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_size(name),
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=10**9),  # no epoch ends
        num_workers=workers,
        pin_memory=job.on_gpu,
        multiprocessing_context="fork",
    )
    sizes = (sum(each.to(job.device, non_blocking=True).nbytes for each in b) for b in loader)
    return rate(job, sizes, workers)


def against_dataloader(job: Job) -> Figures:
    counts = [2] if job.quick else {max(contenders.CORES // 2, 1), contenders.CORES}
    for name in ("files", "weather"):
        yield name, ours(job, name)
        yield f"{name} by DataLoader", max(dataloader_rate(job, name, n) for n in counts)


def cufile_reader() -> Callable[[int, torch.Tensor], int]:
    """Through ctypes, which lets go of the GIL. It raises OSError if the host cannot use cuFile."""
    library = ctypes.CDLL("libcufile.so.0")
    library.cuFileRead.restype = ctypes.c_ssize_t
    library.cuFileRead.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 3
    if error := library.cuFileDriverOpen():
        raise OSError(f"cuFileDriverOpen gives {error}")

    def read(descriptor: int, into: torch.Tensor) -> int:
        handle, by_descriptor = ctypes.c_void_p(), (ctypes.c_int64 * 3)(1, descriptor, 0)
        if error := library.cuFileHandleRegister(ctypes.byref(handle), by_descriptor):
            raise OSError(f"cuFileHandleRegister gives {error}")
        size: int = library.cuFileRead(handle, into.data_ptr(), into.nbytes, 0, 0)
        library.cuFileHandleDeregister(handle)
        return size

    return read


def direct_rate(job: Job, files: Sequence[Path], decoded_bytes: int) -> float:
    """Whole files, on two threads for each core. Each counts as if decoding it cost nothing."""
    read = cufile_reader() if job.on_gpu else lambda file, into: os.readv(file, [into.numpy()])
    own, threads = threading.local(), 2 * contenders.CORES

    def read_some(numbers: Sequence[int]) -> int:
        if not hasattr(own, "room"):
            own.room = torch.zeros(2**23, dtype=torch.uint8, device=job.device)
        for number in numbers:
            file = os.open(files[number], os.O_RDONLY | (os.O_DIRECT if job.on_gpu else 0))
            size = os.fstat(file).st_size
            whole = read(file, own.room[:size]) == size
            os.close(file)
            if not whole:
                raise OSError(f"cannot read {files[number]}")
        return len(numbers) * decoded_bytes

    with ThreadPoolExecutor(threads) as pool:
        draws = (contenders.rng.integers(len(files), size=4) for _ in itertools.count())
        futures = contenders.ahead(lambda each: pool.submit(read_some, each), draws, 2 * threads)
        return rate(job, (future.result() for future in futures), threads)


def against_cufile(job: Job) -> Figures:
    """Both bypass the page cache."""
    if job.on_gpu and not Path("/proc/driver/nvidia-fs").exists():
        print("There is no nvidia-fs driver, so cuFile may be reading through host memory.")
    for name in ("weather", "files"):
        work, files = WORKLOADS[name], files_of(job.data / name)
        decoded_bytes = work.samples * sum(each.nbytes for each in work.truth(0)) // len(files)
        try:
            yield f"{name} by cuFile, not decoded", direct_rate(job, files, decoded_bytes)
        except OSError as error:
            print(f"This host has no direct cuFile reads: {error}")
            return
        yield f"{name}, direct", ours(job, name, "--direct", "on")
