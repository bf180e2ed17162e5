"""Each way of loading a workload, and the settings to try.

A contender is opened once, and then gives a shuffled epoch for each call.
"""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from workloads import DENSE, FEATURES, GRID, PATCH, ROW, SPARSE, TILE, Arrays, Workload

Epochs: TypeAlias = Callable[[], Iterable[Arrays]]
CORES = len(os.sched_getaffinity(0))
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "weather": [(2, *GRID)] * 3,
    "rows": [ROW],
    "patches": [PATCH],
    "tiles": [TILE],
    "files": [FEATURES],
}
rng = np.random.default_rng(0)
loaders: list[Any] = []  # chunkfeed's, in this process


def batches(work: Workload) -> NDArray[Any]:
    return rng.permutation(work.samples).reshape(-1, work.batch_size)


def ahead(start: Callable[[Any], Any], jobs: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    """What `start` gives for each job, once `depth` later ones have been started too."""
    started: collections.deque[Any] = collections.deque()
    for job in jobs:
        started.append(start(job))
        if len(started) > depth:
            yield started.popleft()
    yield from started


def reused_batches(work: Workload) -> Callable[[], Arrays]:
    ring: collections.deque[Arrays] = collections.deque(
        [np.empty((work.batch_size, *shape), "f4") for shape in SHAPES[work.kind]] for _ in range(3)
    )

    def take() -> Arrays:
        ring.rotate()
        return ring[0]

    return take


def pooled(work: Workload, threads: int, fill: Callable[[int, Arrays], object]) -> Epochs:
    """Threads that each `fill` their share of a batch's samples, in memory that is reused."""
    pool, take = ThreadPoolExecutor(threads), reused_batches(work)

    def start(numbers: NDArray[Any]) -> tuple[Arrays, list[Any]]:
        out = take()

        def share(first: int) -> None:
            for row in range(first, len(numbers), threads):
                fill(int(numbers[row]), [each[row] for each in out])

        return out, [pool.submit(share, first) for first in range(threads)]

    def epoch() -> Iterator[Arrays]:
        for out, futures in ahead(start, batches(work), 1):
            for future in futures:
                future.result()
            yield out

    return epoch


def chunkfeed_loader(path: Path, work: Workload, **options: Any) -> Epochs:
    import chunkfeed

    options = {"batch_size": work.batch_size, "shuffle": True} | work.options | options
    loaders.append(
        loader := chunkfeed.Loader(path.name if "server" in options else path, **options)
    )
    return lambda: (list(batch.values())[:-2] for batch in loader)


def open_zarr(path: Path, work: Workload) -> list[Any]:
    import zarr

    return [zarr.open_array(path / name, mode="r") for name in work.options.get("fields", [""])]


def torch_dataset(work: Workload, sample: Callable[[int], Arrays]) -> Any:
    members = {"__len__": lambda _: work.samples, "__getitem__": lambda _, i: sample(i)}
    return type("Samples", (), members)()


def torch_loader(work: Workload, workers: int, sample: Callable[[int], Arrays]) -> Epochs:
    import torch

    loader = torch.utils.data.DataLoader(
        torch_dataset(work, sample),
        work.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )
    return lambda: ([each.numpy() for each in batch] for batch in loader)


def sample_reader(path: Path, work: Workload) -> Callable[[int], Arrays]:
    if work.kind == "files":
        return lambda i: [np.load(f"{path}/{i}.npy")]
    arrays = [np.load(path, "c")] if work.kind == "tiles" else open_zarr(path, work)
    if work.kind == "weather":
        return lambda i: [each[2 * i : 2 * i + 2] for each in arrays]
    return lambda i: [arrays[0][i]]


def dataloader(path: Path, work: Workload, workers: int) -> Epochs:
    return torch_loader(work, workers, sample_reader(path, work))


def xbatcher_loader(path: Path, work: Workload, workers: int) -> Epochs:
    import xarray
    import xbatcher

    dataset = xarray.open_zarr(path, chunks=None, consolidated=False, mask_and_scale=False)
    windows = xbatcher.BatchGenerator(dataset, {"time": 2, "lat": GRID[0], "lon": GRID[1]})
    return torch_loader(
        work, workers, lambda i: [each.values for each in map(windows[i].get, "zuv")]
    )


def zarr_batches(path: Path, work: Workload, threads: int, rust: bool) -> Epochs:
    import zarr
    from zarr.core.buffer.cpu import NDBuffer

    if rust:
        zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    arrays = open_zarr(path, work)

    def fill(number: int, out: Arrays) -> None:
        for array, into in zip(arrays, out, strict=True):
            array.get_basic_selection(
                slice(2 * number, 2 * number + 2), out=NDBuffer.from_numpy_array(into)
            )

    if work.kind == "weather":
        return pooled(work, threads, fill)
    pool = ThreadPoolExecutor(threads)

    def start(numbers: NDArray[Any]) -> Any:
        return pool.submit(arrays[0].get_orthogonal_selection, np.sort(numbers))

    return lambda: ([future.result()] for future in ahead(start, batches(work), threads))


def tensorstore_batches(path: Path, work: Workload, reuse: bool, files: int) -> Epochs:
    import tensorstore as ts

    context = ts.Context({"file_io_concurrency": {"limit": files}})
    specs = [
        {"driver": "zarr3", "kvstore": f"file://{path / name}/"}
        for name in work.options.get("fields", [""])
    ]
    stores = [ts.open(spec, context=context).result() for spec in specs]
    take = reused_batches(work)

    def start(numbers: NDArray[Any]) -> list[tuple[Any, Any]]:
        places = np.stack([2 * numbers, 2 * numbers + 1], 1) if work.kind == "weather" else numbers
        if not reuse:
            return [(None, store[places].read()) for store in stores]
        return [
            (out, ts.array(out, copy=False, write=True).write(store[places]))
            for store, out in zip(stores, take(), strict=True)
        ]

    def finish(out: Any, future: Any) -> Any:
        result = future.result()
        return result if out is None else out

    return lambda: ([finish(*each) for each in jobs] for jobs in ahead(start, batches(work), 1))


def pyarrow_batches(path: Path, work: Workload, threads: int) -> Epochs:
    """It shuffles only within a row group."""
    import pyarrow.parquet as pq

    groups = [
        (file, i) for file in path.iterdir() for i in range(pq.read_metadata(file).num_row_groups)
    ]
    pool = ThreadPoolExecutor(threads)

    def load(file: Path, group: int) -> list[Arrays]:
        table = pq.ParquetFile(file, memory_map=True).read_row_group(group, use_threads=False)
        arrays = [table["label"].to_numpy()]
        for names in (DENSE, SPARSE):
            columns = [table[name].to_numpy() for name in names]
            arrays.append(matrix := np.empty((len(table), len(names)), columns[0].dtype))
            for start in range(0, len(table), 4096):  # which keeps the scattered writes in cache
                part = slice(start, start + 4096)
                np.stack([column[part] for column in columns], 1, out=matrix[part])
        order = np.random.default_rng().permutation(len(table)).reshape(-1, work.batch_size)
        return [[each.take(rows, 0) for each in arrays] for rows in order]

    def epoch() -> Iterator[Arrays]:
        for future in ahead(
            lambda i: pool.submit(load, *groups[i]), rng.permutation(len(groups)), threads
        ):
            yield from future.result()

    return epoch


def preadv_pool(path: Path, work: Workload, threads: int) -> Epochs:
    """It trusts every header to take 128 bytes, and checks nothing."""
    if work.kind == "tiles":
        whole = os.open(path, os.O_RDONLY)
        return pooled(
            work, threads, lambda i, out: os.preadv(whole, [out[0].data], 128 + i * out[0].nbytes)
        )

    def fill(number: int, out: Arrays) -> None:
        file = os.open(f"{path}/{number}.npy", os.O_RDONLY)
        os.preadv(file, [out[0].data], 128)
        os.close(file)

    return pooled(work, threads, fill)


def dali_reader(path: Path, work: Workload, mmap: bool) -> Epochs:
    from nvidia import dali

    pipeline = dali.Pipeline(work.batch_size, CORES, device_id=None)
    with pipeline:
        pipeline.set_outputs(
            dali.fn.readers.numpy(
                file_root=str(path),
                shuffle_after_epoch=True,
                dont_use_mmap=not mmap,
                cache_header_information=True,
            )
        )
    pipeline.build()
    return lambda: (
        [np.asarray(pipeline.run()[0].as_tensor())] for _ in range(work.samples // work.batch_size)
    )


def each(name: str, *choices: object, **fixed: object) -> list[dict[str, Any]]:
    return [{name: choice} | fixed for choice in choices]


# By name: how to open it, the settings to try, and its workloads.
WEATHERS = ["weather", "weather-raw", "weather-zstd"]
CONTENDERS: dict[str, tuple[Callable[..., Epochs], list[dict[str, Any]], list[str]]] = {
    "chunkfeed": (chunkfeed_loader, [{}], [*WEATHERS, "rows", "table", "tiles", "files"]),
    "chunkfeed, cached": (chunkfeed_loader, [{}], ["weather", "rows", "table"]),
    "DataLoader": (
        dataloader,
        each("workers", 0, CORES, 2 * CORES),
        ["weather", "rows", "tiles", "files"],
    ),
    "xbatcher": (xbatcher_loader, each("workers", 0, CORES), ["weather"]),
    "zarr-python": (
        zarr_batches,
        each("threads", CORES, 2 * CORES, rust=False),
        ["weather", "rows"],
    ),
    "zarrs": (zarr_batches, each("threads", CORES, 2 * CORES, rust=True), [*WEATHERS, "rows"]),
    "TensorStore": (
        tensorstore_batches,
        each("reuse", False, True, files=CORES) + each("reuse", True, files=4 * CORES),
        [*WEATHERS, "rows"],
    ),
    "pyarrow": (pyarrow_batches, each("threads", CORES, CORES + 1), ["table"]),
    "preadv pool": (preadv_pool, each("threads", 1, CORES, 4 * CORES), ["tiles", "files"]),
    "DALI": (dali_reader, each("mmap", False, True), ["files"]),
}
