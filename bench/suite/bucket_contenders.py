"""The ways of loading a workload from the bucket that bucket.py serves."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from contenders import CONTENDERS, Epochs, ahead, batches, each, loaders, reused_batches
from numpy.typing import NDArray
from workloads import FEATURES, Arrays, Workload


def url_of(path: Path) -> str:
    return f"s3://data/{path.name}"


def fields_of(work: Workload) -> list[str]:
    return list(work.options.get("fields", [""]))


def places_of(work: Workload, numbers: NDArray[Any]) -> NDArray[Any]:
    return np.stack([2 * numbers, 2 * numbers + 1], 1) if work.kind == "weather" else numbers


def chunkfeed_loader(path: Path, work: Workload, **options: Any) -> Epochs:
    import chunkfeed

    options = {"batch_size": work.batch_size, "shuffle": True} | work.options | options
    loaders.append(loader := chunkfeed.Loader(url_of(path), **options))
    return lambda: (list(batch.values())[:-2] for batch in loader)


def from_npy(contents: list[Any], out: Arrays) -> Arrays:
    """It trusts every header to take 128 bytes."""
    for row, content in zip(out[0], contents, strict=True):
        row[:] = np.frombuffer(content, "f4", offset=128).reshape(FEATURES)
    return out


def tensorstore_batches(path: Path, work: Workload, requests: int) -> Epochs:
    import tensorstore as ts

    context = ts.Context({"s3_request_concurrency": {"limit": requests}})
    take = reused_batches(work)

    def kvstore(name: str) -> dict[str, Any]:
        place = {"bucket": "data", "path": f"{path.name}/{name}".rstrip("/") + "/"}
        return {
            "driver": "s3",
            "endpoint": os.environ["AWS_ENDPOINT_URL"],
            "aws_region": "us-east-1",
        } | place

    if work.kind == "files":
        files = ts.KvStore.open(kvstore(""), context=context).result()
        return lambda: (
            from_npy([read.result().value for read in reads], take())
            for reads in ahead(
                lambda numbers: [files.read(f"{i}.npy") for i in numbers], batches(work), 1
            )
        )
    specs = [{"driver": "zarr3", "kvstore": kvstore(name)} for name in fields_of(work)]
    stores = [opening.result() for opening in [ts.open(spec, context=context) for spec in specs]]

    def start(numbers: NDArray[Any]) -> list[tuple[Any, Any]]:
        return [
            (out, ts.array(out, copy=False, write=True).write(store[places_of(work, numbers)]))
            for store, out in zip(stores, take(), strict=True)
        ]

    def epoch() -> Iterator[Arrays]:
        for jobs in ahead(start, batches(work), 1):
            for _, future in jobs:
                future.result()
            yield [out for out, _ in jobs]

    return epoch


def obstore_batches(path: Path, work: Workload, requests: int) -> Epochs:
    import obstore
    import zarr

    store = obstore.store.from_url(url_of(path))
    take = reused_batches(work)
    if work.kind != "files":
        zarr.config.set({"async.concurrency": requests})
        keys = zarr.storage.ObjectStore(store, read_only=True)
        arrays = [
            zarr.open_array(keys, path=name, mode="r").async_array for name in fields_of(work)
        ]
    threading.Thread(target=(loop := asyncio.new_event_loop()).run_forever, daemon=True).start()
    room = asyncio.Semaphore(requests)

    async def read_file(number: int) -> Any:
        async with room:
            return await (await obstore.get_async(store, f"{number}.npy")).bytes_async()

    async def read(numbers: NDArray[Any]) -> Arrays:
        if work.kind == "files":
            return from_npy(await asyncio.gather(*map(read_file, numbers)), take())
        places = places_of(work, np.sort(numbers))
        read = await asyncio.gather(
            *(each.get_orthogonal_selection(places.ravel()) for each in arrays)
        )
        return [np.reshape(each, places.shape + np.shape(each)[1:]) for each in read]

    def start(numbers: NDArray[Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(read(numbers), loop)

    return lambda: (future.result() for future in ahead(start, batches(work), 1))


def insitubatch_batches(path: Path, work: Workload, requests: int) -> Epochs:
    """For weather it gets single steps, twice as many, which are the same bytes."""
    import insitubatch

    store = insitubatch.obstore_store(url_of(path))
    geometries = insitubatch.open_geometries(store, variables=fields_of(work))
    steps = 2 if work.kind == "weather" else 1
    dataset = insitubatch.InSituDataset(
        store,
        insitubatch.split_by_chunk(geometries[fields_of(work)[0]], fractions=(1, 0, 0)),
        geometries=geometries,
        batch_size=steps * work.batch_size,
        block_chunks=steps * work.batch_size,
        max_inflight=requests,
    )
    epochs = iter(range(10**6))

    def epoch() -> Iterator[Arrays]:
        dataset.set_epoch(next(epochs))
        return ([batch.arrays[name] for name in fields_of(work)] for batch in dataset.train)

    return epoch


# As in CONTENDERS, to which they are added with no workloads on disk.
ZARRS = ["weather-rounded", "patches"]
FROM_BUCKET: dict[str, tuple[Callable[..., Epochs], list[dict[str, Any]], list[str]]] = {
    "chunkfeed on S3": (chunkfeed_loader, [{}], [*ZARRS, "files"]),
    "TensorStore on S3": (
        tensorstore_batches,
        each("requests", 64, 128, 192, 256, 384),
        [*ZARRS, "files"],
    ),
    "obstore": (obstore_batches, each("requests", 16, 64, 256), [*ZARRS, "files"]),
    "insitubatch": (insitubatch_batches, each("requests", 32, 128), ZARRS),
}
CONTENDERS.update({name: (start, tries, []) for name, (start, tries, _) in FROM_BUCKET.items()})
