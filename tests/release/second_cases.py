"""The datasets and options that the second release added. Change none."""

import h5py
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import tifffile
import zarr
from release_cases import WEATHER, in_each_order, values


def write_netcdf(path, hours, kind):
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for name, length in {"time": len(hours), "level": 2, "lon": 12}.items():
            file.createDimension(name, length)
        file.createVariable("time", "i4", ["time"])[:] = hours
        file["time"].units = "hours since 2020-01-01"
        file.createVariable("level", "i4", ["level"])[:] = [500, 850]
        file.createVariable("lon", "f4", ["lon"])[:] = np.arange(0, 360, 30)
        chunks = {"chunksizes": (4, 1, 12), "zlib": True} if kind == "NETCDF4" else {}
        field = values("f4", len(hours), 2, 12, start=hours[0])
        file.createVariable("z", "f4", ["time", "level", "lon"], **chunks)[:] = field


def write_lists(root):
    numbers = values("i8", 200)
    table = pa.table(
        {
            "id": np.arange(200),
            "name": [f"n{number % 7}" for number in numbers],
            "tokens": [values("i4", 1 + number % 6, start=number) for number in numbers],
            "pair": [{"a": number, "b": number / 2} for number in numbers.tolist()],
        }
    )
    pq.write_table(table, root / "lists.parquet", row_group_size=16)
    with pa.ipc.new_stream(root / "lists.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=16)


def write(root):
    """After release_cases.write."""
    for folder in ("months", "scenes", "classes/cat", "classes/dog"):
        (root / folder).mkdir(parents=True)
    write_netcdf(root / "classic.nc", np.arange(40), "NETCDF3_CLASSIC")
    write_netcdf(root / "months/b.nc", np.arange(0, 180, 6), "NETCDF4")
    write_netcdf(root / "months/a.nc", np.arange(240, 480, 6), "NETCDF4")
    with h5py.File(root / "demos.h5", "w") as file:
        file.create_dataset("chunked", data=values("u2", 90, 5), chunks=(4, 5), compression="gzip")
        file["contiguous"] = values("f4", 3000, 64)
        for n in range(12):
            file[f"data/demo_{n}/actions"] = values("f4", 5 + n, 3, start=n)
    for n, height in enumerate([48, 64, 35]):
        scene = values("u2", height, 50, start=n)
        tifffile.imwrite(root / f"scenes/{n}.tif", scene, tile=(16, 16), compression="zlib")
    tifffile.imwrite(root / "pages.tif", values("u1", 30, 8, 8))
    for n in range(20):
        np.save(root / f"classes/{'cat' if n % 3 else 'dog'}/{n}.npy", values("u1", 4, start=n))
    safetensors.numpy.save_file({"x": values("f4", 60, 3)}, root / "x.safetensors")
    values("u2", 5000).tofile(root / "tokens.bin")
    write_lists(root)

    holes = values("f4", 32, 32)
    holes[holes < 100] = np.nan
    group = zarr.create_group(root / "scales.zarr")
    for name, data in {"coarse": holes, "fine": values("f4", 64, 64)}.items():
        group.create_array(name, data=data, chunks=(8, 8), dimension_names=["y", "x"])


MONTHS = {"concat": "time", "fields": ["z"]}
CROPS = {"window": {0: 5, 1: 5, 2: 8}, "origins": True}
COARSE = {"fields": ["coarse"], "window": {"y": 4, "x": 4}}
ADDED = {
    "hdf5 in chunks": ("demos.h5", {"fields": ["chunked"]}),
    "contiguous hdf5": ("demos.h5", {"fields": ["contiguous"]}),
    "groups": ("demos.h5", {"groups": "data/demo_*", "ragged": "pad"}),
    "netcdf3": ("classic.nc", {"decode_times": True, "fields": ["z", "time"]}),
    "joined by time": ("months", MONTHS),
    "tiff pages": ("pages.tif", {}),
    "tiff windows": ("scenes", {"ragged": "window", "window": {"y": 16, "x": 16}, "origins": True}),
    "safetensors": ("x.safetensors", {}),
    "raw": ("tokens.bin", {"raw": "uint16", "window": {0: 33}, "stride": 32}),
    "arrow": ("lists.arrow", {"fields": ["id", "pair/b"]}),
    "padded lists": ("lists.parquet", {"fields": ["tokens"], "ragged": "pad"}),
    "joined lists": ("lists.parquet", {"ragged": "join", "window": {0: 9}}),
    "categories": ("lists.parquet", {"fields": ["name"], "categories": {"name": "auto"}}),
    "hashed categories": ("lists.parquet", {"fields": ["name"], "categories": {"name": 1000}}),
    "filters": (
        "parts",
        {"fields": ["id", "day"], "filters": [("day", ">", 0), ("flag", "==", True)]},
    ),
    "sel": ("months", MONTHS | {"sel": {"time": slice("2020-01-03", "2020-01-15"), "level": 850}}),
    "periodic": ("months", MONTHS | {"sel": {"lon": slice(-60, 60)}, "periodic": {"lon": 360}}),
    "gaps": ("months", MONTHS | {"window": {"time": 4}, "boundaries": {"time": "gaps"}}),
    "shifted edges": ("volume.zarr", CROPS | {"edges": "shift"}),
    "padded edges": ("volume.zarr", CROPS | {"edges": "pad"}),
    "scale": ("scales.zarr", {"window": {"y": 4, "x": 4}, "scale": {"fine": {"y": 2, "x": 2}}}),
    "min_valid": ("scales.zarr", COARSE | {"min_valid": {"coarse": 0.6}, "fill_nan": -1}),
    "random crops": ("volume.zarr", CROPS | {"stride": 1, "epoch_size": 100}),
    "a long epoch": ("rows.zarr", {"epoch_size": 330}),
    "weights": (
        ["years/0.zarr", "years/1.zarr"],
        WEATHER | {"concat": True, "weights": [3, 1], "epoch_size": 60},
    ),
    "origins": ("scales.zarr", COARSE | {"indices": {"y": range(20), "x": range(28, 8, -1)}}),
    "flip": ("volume.zarr", CROPS | {"flip": [1, 2]}),
    "labels": ("classes", {"labels": "folder"}),
    "outputs": (
        "v3.zarr",
        {
            "outputs": {
                "x": {
                    "fields": ["t", "z", "land"],
                    "channels": ["level"],
                    "window": {"time": [-1, 0]},
                },
                "y": {"fields": "t", "window": {"time": [2]}},
            }
        },
    ),
    "wrap on rank 2": ("rows.zarr", {"rank": 2, "world_size": 3, "last_batch": "wrap"}),
}
BLOCKS = {"shuffle": True, "seed": 7, "shuffle_buffer": "256KiB"}
CASES = in_each_order(ADDED) | {
    "shuffle_block as a size": ("c.npy", BLOCKS | {"shuffle_block": "32KiB"}),
    "shuffle_block by dimension": ("volume.zarr", BLOCKS | CROPS | {"shuffle_block": {0: 12}}),
}
