"""The first release's datasets and options. Change none."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr


def values(dtype, *shape, start=0):
    """By arithmetic, since NumPy does not promise that a seed's numbers stay the same."""
    numbers = (np.arange(start, start + np.prod(shape, dtype=int)) * 7919) % 251
    return numbers.reshape(shape).astype(dtype)


def write_weather(path, times, start=0, chunk=4, **options):
    group = zarr.open_group(path, mode="w", **options)

    def add(name, data, dimensions, chunks, **attributes):
        named = {"dimension_names": dimensions}
        if group.metadata.zarr_format == 2:
            named, attributes = {}, attributes | {"_ARRAY_DIMENSIONS": dimensions}
        group.create_array(name, data=data, chunks=chunks, attributes=attributes, **named)

    add("time", np.arange(start, start + times), ["time"], (times,))
    add("t", values("f4", times, 6, 8, start=start), ["time", "y", "x"], (chunk, 6, 8))
    levels = values("f4", times, 3, 6, 8, start=start + 1)
    add("z", levels, ["time", "level", "y", "x"], (chunk, 1, 3, 8))
    packed = values("i2", times, 6, 8, start=start + 2)
    packing = {"scale_factor": 0.5, "add_offset": 3.0, "missing_value": 7}
    add("p", packed, ["time", "y", "x"], (2 * chunk, 6, 8), **packing)
    add("land", values("u1", 6, 8), ["y", "x"], (6, 8))


def write_table(path, rows, start, group_rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    numbers = values("i8", rows, start=start)
    columns = {
        "id": np.arange(start, start + rows),
        "price": pa.array(numbers.astype("f4"), mask=numbers % 9 == 0),
        "count": pa.array(numbers.astype("i4"), mask=numbers % 11 == 0),
        "flag": numbers % 2 == 0,
        "when": numbers.astype("M8[s]").astype("M8[ms]"),
    }
    pq.write_table(pa.table(columns), path, row_group_size=group_rows)


def write(root):
    write_weather(root / "v2.zarr", 80, zarr_format=2)
    write_weather(root / "v3.zarr", 80)
    shutil.make_archive(root / "zipped", "zip", root / "v3.zarr")
    for n, (times, chunk) in enumerate([(30, 4), (21, 5), (44, 4)]):
        write_weather(root / f"years/{n}.zarr", times, start=100 * n, chunk=chunk)
    zarr.create_array(root / "rows.zarr", data=values("u2", 200, 5), chunks=(7, 5))
    zarr.create_array(root / "shards.zarr", data=values("f8", 96, 4), chunks=(3, 4), shards=(24, 4))
    zarr.create_array(root / "volume.zarr", data=values("u1", 24, 24, 24), chunks=(4, 4, 6))
    zarr.create_array(root / "sparse.zarr", shape=(40,), chunks=(4,), dtype="i4", fill_value=9)[
        8:20
    ] = 1

    np.save(root / "c.npy", values("f4", 3000, 256))
    np.save(root / "wide.npy", values("f4", 40, 2048))
    np.save(root / "fortran.npy", np.asfortranarray(values(">i4", 3000, 256)))
    np.save(root / "labels.npy", values("i8", 23))
    np.save(root / "times.npy", values("i8", 23).astype("M8[h]"))
    np.save(root / "records.npy", np.rec.fromarrays([values("i2", 50), values("f8", 50)]))
    np.savez(root / "stored.npz", x=values("f2", 60, 3), y=values("?", 60))
    np.savez_compressed(root / "deflated.npz", x=values("c8", 60, 3), y=values("u8", 60))
    for folder in ("images", "masks", "others", "pairs", "ragged"):
        (root / folder).mkdir()
    for n in range(23):
        np.save(root / f"images/img_{n}.npy", values("u1", 4, 6, 3, start=n))
        np.save(root / f"masks/mask_{n}.npy", values("u1", 4, 6, start=n))
        np.save(root / f"others/{chr(97 + n)}.npy", values("i2", 2, start=n))
        np.savez(root / f"pairs/{n}.npz", x=values("f4", 5, start=n), y=n)
        np.save(root / f"ragged/{n}.npy", values("i4", 1 + n % 5, 2, start=n))

    write_table(root / "table.parquet", 300, 0, 16)
    for n, (rows, group_rows) in enumerate([(100, 16), (37, 10), (150, 25)]):
        write_table(root / f"parts/day={n}/part.parquet", rows, 1000 * n, group_rows)


SHUFFLED = {"shuffle": True, "seed": 7}
BY_BLOCKS = SHUFFLED | {"shuffle_buffer": 256}
WEATHER = {"fields": ["t", "z"]}
COLUMNS = {"fill_nulls": {"count": -1}}

FORMATS = {
    "zarr2 group": ("v2.zarr", WEATHER),
    "zarr3 group": ("v3.zarr", WEATHER),
    "zipped zarr": ("zipped.zip", WEATHER),
    "zarr array": ("rows.zarr", {}),
    "shards": ("shards.zarr", {}),
    "missing chunks": ("sparse.zarr", {}),
    "joined stores": ("years", WEATHER | {"concat": True}),
    "npy": ("c.npy", {}),
    "npy of long rows": ("wide.npy", {}),
    "npy in Fortran order": ("fortran.npy", {}),
    "npy of times": ("times.npy", {}),
    "npy of records": ("records.npy", {}),
    "stored npz": ("stored.npz", {}),
    "deflated npz": ("deflated.npz", {}),
    "npy folder": ("images", {}),
    "npz folder": ("pairs", {}),
    "glob": ("images/img_1*.npy", {}),
    "list": (["images/img_9.npy", "images/img_2.npy", "images/img_11.npy"], {}),
    "joined npy": ("ragged", {"concat": True}),
    "ragged folder": ("ragged", {"ragged": "pad"}),
    "parquet": ("table.parquet", COLUMNS),
    "parquet folder": ("parts", COLUMNS),
    "dict": ({"x": "images", "mask": "masks", "y": "labels.npy"}, {}),
    "dict of unlike names": ({"x": "images", "y": "others"}, {}),
    "dict of stores": ({"t": "v2.zarr", "z": "v3.zarr"}, {}),
}
OPTIONS = {
    "every field": ("v3.zarr", {"mask_and_scale": False, "window": {"time": 1}}),
    "select a slice": ("v3.zarr", WEATHER | {"select": {"time": slice(3, 70, 2), "level": 1}}),
    "select a list": ("v3.zarr", WEATHER | {"select": {"level": [2, 0], -1: slice(None, 4)}}),
    "window": ("v3.zarr", WEATHER | {"window": {"time": 3}}),
    "offsets": ("v2.zarr", {"fields": ["t", "land", "time"], "window": {"time": [-1, 0, 4]}}),
    "stride": ("v3.zarr", WEATHER | {"window": {"time": 4, "x": 3}, "stride": {"time": 1}}),
    "patches": ("volume.zarr", {"window": {0: 5, 1: 5, 2: 8}, "stride": {0: 3}}),
    "window over joins": ("years", WEATHER | {"concat": True, "window": {"time": [0, 2]}}),
    "static field": ("v3.zarr", {"fields": ["t", "land"]}),
    "mask_and_scale": ("v2.zarr", {"fields": ["p"], "mask_and_scale": True}),
    "stack": ("v3.zarr", {"stack": {"x": ["t", "z"]}}),
    "stack of columns": ("parts", {"stack": {"x": ["id", "count"]}, "dtype": "i8"} | COLUMNS),
    "normalize": ("images", {"normalize": {"data": ([[[1, 2, 3]]], 4)}}),
    "dtype": ("v3.zarr", WEATHER | {"dtype": {"t": "int16", "z": "bfloat16"}}),
    "transpose": ("images", {"transpose": {"data": [2, 0, 1]}}),
    "indices": ("rows.zarr", {"indices": [5, 199, 5, *range(20, 180, 3)]}),
    "mask": ("rows.zarr", {"indices": np.arange(200) % 3 > 0}),
    "indices by epoch": ("rows.zarr", {"indices": lambda epoch: range(epoch, 200, 2)}),
    "no missing chunks": ("rows.zarr", {"missing_chunks": "error"}),
    **{
        f"{last} on rank 2": ("rows.zarr", {"rank": 2, "world_size": 3, "last_batch": last})
        for last in ("keep", "pad", "drop")
    },
}


def in_each_order(cases):
    return {
        f"{name}, {order}": (dataset, options | more)
        for name, (dataset, options) in cases.items()
        for order, more in {"in order": {}, "uniform": SHUFFLED, "by blocks": BY_BLOCKS}.items()
    }


CASES = in_each_order(FORMATS | OPTIONS)
