"""The datasets, and what each of their samples must hold.

A sample is a list of arrays, and the very first value of its last one is its number.
"""

import functools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = list[NDArray[Any]]

GRID, TILE, FEATURES, ROW = (721, 1440), (224, 224, 8), (20, 700), (4096,)
PATCH, SHORT_ROW = (128, 128), (1024,)
GROUP_ROWS, GROUPS = 2**20, 24
DENSE, SPARSE = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 24)]


@dataclass(frozen=True)
class Workload:
    kind: str
    samples: int
    batch_size: int
    write: Callable[[Path], None]
    truth: Callable[[int], Arrays]
    options: dict[str, Any] = field(default_factory=dict)  # chunkfeed's
    codec: str | None = None  # as the bare loop knows it


@functools.cache
def noise() -> NDArray[np.float32]:
    """Like temperatures in kelvins, which Blosc's LZ4 packs about 1.3 to 1."""
    return np.random.default_rng(0).normal(280, 25, 2**22).astype(np.float32)


def values(shape: tuple[int, ...], number: int, salt: int = 0) -> NDArray[np.float32]:
    start = (number * 7919 + salt * 104_729) % 2**21
    result = noise()[start : start + np.prod(shape)].copy()
    result[0] = number
    return result.reshape(shape)


def weather_step(step: int, name: str, rounded: bool) -> NDArray[np.float32]:
    """Rounded to 16 bits, as published data often is, it packs about 4 to 1."""
    field = values(GRID, step // 2, 1 + step % 2 + 2 * "zuv".index(name))
    return (field.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32) if rounded else field


def weather_sample(rounded: bool, number: int) -> Arrays:
    return [
        np.stack([weather_step(2 * number + i, name, rounded) for i in (0, 1)]) for name in "zuv"
    ]


def compressor(codec: str) -> Any:
    from zarr import codecs

    lz4 = codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    return {"raw": None, "blosc": lz4, "zstd": codecs.ZstdCodec()}[codec]


def write_weather(codec: str, rounded: bool, steps: int, path: Path) -> None:
    import zarr

    group = zarr.create_group(path)
    for name in "zuv":
        array = group.create_array(
            name,
            shape=(steps, *GRID),
            chunks=(1, *GRID),
            dtype="f4",
            compressors=compressor(codec),
            dimension_names=["time", "lat", "lon"],
        )
        for start in range(0, steps, 8):
            array[start : start + 8] = np.stack(
                [weather_step(start + i, name, rounded) for i in range(8)]
            )


def write_rows(rows: int, chunk: int, shard: int | None, path: Path) -> None:
    import zarr

    array = zarr.create_array(
        path,
        shape=(rows, *ROW),
        chunks=(chunk, *ROW),
        shards=(shard, *ROW) if shard else None,
        dtype="f4",
        compressors=compressor("blosc"),
    )
    for start in range(0, rows, 6400):
        numbers = range(start, min(start + 6400, rows))
        array[start : start + 6400] = np.stack([values(ROW, i) for i in numbers])


def write_patches(path: Path) -> None:
    import zarr

    array = zarr.create_group(path).create_array(
        "x", shape=(20_480, *PATCH), chunks=(1, *PATCH), dtype="f4", compressors=compressor("blosc")
    )
    for start in range(0, array.shape[0], 2048):
        array[start : start + 2048] = np.stack([values(PATCH, start + i) for i in range(2048)])


def write_many_arrays(path: Path) -> None:
    import zarr

    group = zarr.create_group(path)
    data = np.stack([values(PATCH, i) for i in range(64)])
    for number in range(300):
        array = group.create_array(f"a{number}", shape=data.shape, chunks=(1, *PATCH), dtype="f4")
        if number % 100 == 0:
            array[:] = data
    zarr.consolidate_metadata(path)


def write_tiles(count: int, path: Path) -> None:
    tiles = np.lib.format.open_memmap(path, "w+", "f4", (count, *TILE))
    for number in range(len(tiles)):
        tiles[number] = values(TILE, number)


def write_files(count: int, path: Path) -> None:
    path.mkdir()
    for number in range(count):
        np.save(path / f"{number}.npy", values(FEATURES, number))


def write_fortran(path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.stack([values(SHORT_ROW, i) for i in range(2**18)], axis=1).T)


def narrow_rows(numbers: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.add.outer(numbers, np.arange(16, dtype=np.int32))


def write_narrow(path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, narrow_rows(np.arange(2**25, dtype=np.int32)))


@functools.cache
def click_columns() -> dict[str, NDArray[Any]]:
    """Logarithms of counts, and skewed categories of which there are from ten to ten million."""
    rng = np.random.default_rng(0)
    columns = {"label": (rng.random(GROUP_ROWS) < 0.03).astype("i4")}
    for i, name in enumerate(DENSE):
        columns[name] = np.log1p(rng.geometric(1 / (2 + 2**i), GROUP_ROWS)).astype("f4")
    for i, name in enumerate(SPARSE):
        columns[name] = (10 ** ((1 + i % 7) * rng.random(GROUP_ROWS))).astype("i4")
    return columns


def click_rows(numbers: NDArray[Any]) -> dict[str, NDArray[Any]]:
    places = (numbers + numbers // GROUP_ROWS * 7919) % GROUP_ROWS
    return {name: each[places] for name, each in click_columns().items()} | {
        "C1": numbers.astype("i4")
    }


def click_sample(number: int) -> Arrays:
    row = click_rows(np.array(number))
    return [row["label"], *(np.stack([row[name] for name in each]) for each in (DENSE, SPARSE))]


def write_table(path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.mkdir()
    for part in range(GROUPS // 2):
        numbers = np.arange(2 * GROUP_ROWS) + part * 2 * GROUP_ROWS
        pq.write_table(pa.table(click_rows(numbers)), path / f"part-{part}.parquet")


def weather(codec: str, rounded: bool = False, samples: int = 128) -> Workload:
    options = {"window": {"time": 2}, "fields": list("zuv")}
    write = functools.partial(write_weather, codec, rounded, 2 * samples)
    return Workload(
        "weather", samples, 32, write, functools.partial(weather_sample, rounded), options, codec
    )


def rows(count: int, chunk: int, shard: int | None = None) -> Workload:
    write = functools.partial(write_rows, count, chunk, shard)
    return Workload("rows", count, 512, write, lambda i: [values(ROW, i)], codec="blosc")


def tiles(count: int) -> Workload:
    write = functools.partial(write_tiles, count)
    return Workload("tiles", count, 128, write, lambda i: [values(TILE, i)], codec="raw")


def files(count: int) -> Workload:
    write = functools.partial(write_files, count)
    return Workload("files", count, 1024, write, lambda i: [values(FEATURES, i)], codec="raw")


STACKS = {"fields": ["label"], "stack": {"dense": DENSE, "sparse": SPARSE}}
WORKLOADS = {
    "weather": weather("blosc"),
    "weather-raw": weather("raw"),
    "weather-zstd": weather("zstd"),
    "weather-rounded": weather("blosc", rounded=True),
    "weather-rounded-zstd": weather("zstd", rounded=True),
    "rows": rows(65_536, 1),
    "table": Workload("table", GROUPS * GROUP_ROWS, 65_536, write_table, click_sample, STACKS),
    "tiles": tiles(2048),
    "files": files(32_768),
    "patches": Workload(
        "patches", 20_480, 256, write_patches, lambda i: [values(PATCH, i)], {"fields": ["x"]}
    ),
    "many-arrays": Workload(
        "patches",
        64,
        32,
        write_many_arrays,
        lambda i: [values(PATCH, i)] * 3,
        {"fields": ["a0", "a100", "a200"]},
    ),
    "large-chunks": rows(204_800, 6400),
    "shards": rows(204_800, 16, 6400),
    "fortran": Workload("rows", 2**18, 1024, write_fortran, lambda i: [values(SHORT_ROW, i)]),
    "narrow": Workload(
        "narrow", 2**25, 512, write_narrow, lambda i: [narrow_rows(np.array([i], "i4"))[0]]
    ),
}


def prepare(data: Path, name: str) -> Path:
    """Writes the dataset unless it is there."""
    path, partial = data / name, data / f"{name}.partial"
    if not path.exists():
        data.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(partial, ignore_errors=True)
        WORKLOADS[name].write(partial)
        partial.rename(path)
        os.sync()
    return path


def files_of(path: Path) -> list[Path]:
    """Those with data in them."""
    found = [path] if path.is_file() else path.rglob("*")
    return [each for each in found if each.is_file() and each.suffix != ".json"]
