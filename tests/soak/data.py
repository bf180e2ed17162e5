"""The soak's datasets. Each process makes the same values from a seed, to check batches by."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec

SHAPES = {
    "frames.zarr": (700, 256, 1024),  # more than the daemon's memory
    "rows.zarr": (20_000, 256),
    "shards.zarr": (4000, 1024),
    "tiles.npy": (600, 128, 128),
    "files": (1500, 2000),
    "ragged": (300, 40, 50),
    "table.parquet": (200_000, 6),
    "broken.zarr": (2000, 512),  # one chunk is always damaged
    "flaky.zarr": (2000, 512),  # chunks are damaged and mended while it is read
}
COLUMNS = [f"c{i}" for i in range(6)]
NOISE = np.random.default_rng(0).integers(0, 256, 2**18, "i4")


def samples(name, numbers):
    """No two are alike, within a dataset or between them."""
    shape = SHAPES[name][1:]
    noise = NOISE[: np.prod(shape)].reshape(shape)
    marks = (np.asarray(numbers, "i4") * 16 + list(SHAPES).index(name)) * 256
    values = noise + marks.reshape(-1, *[1] * len(shape))
    if name == "ragged":
        heights = np.asarray(numbers) % 40 + 1
        values = (values * (np.arange(40) < heights[:, None])[..., None])[:, : heights.max()]
    return values


def replace(path, content):
    spare = path.with_name(f".{path.name}")
    spare.write_bytes(content)
    spare.replace(path)


def damaged(content, rng):
    at = int(rng.integers(len(content)))
    flipped = content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]
    return flipped if rng.integers(2) else content[: max(at, 1)]


def write(root):
    def whole(name):
        return samples(name, range(SHAPES[name][0]))

    lz4, checked = [BloscCodec(cname="lz4")], [ZstdCodec(), Crc32cCodec()]
    for name, rows, options in [
        ("frames.zarr", 2, {"compressors": lz4}),
        ("rows.zarr", 500, {}),
        ("shards.zarr", 10, {"compressors": lz4, "shards": (500, 1024)}),
        ("broken.zarr", 50, {"compressors": checked}),
        ("flaky.zarr", 50, {"compressors": checked}),
    ]:
        zarr.create_array(
            root / name, data=whole(name), chunks=(rows, *SHAPES[name][1:]), **options
        )
    np.save(root / "tiles.npy", whole("tiles.npy"))
    for name in ["files", "ragged"]:
        (root / name).mkdir()
        for number in range(SHAPES[name][0]):
            np.save(root / name / str(number), samples(name, [number])[0])
    table = pa.table(dict(zip(COLUMNS, whole("table.parquet").T, strict=True)))
    pq.write_table(table, root / "table.parquet", row_group_size=20_000)
    chunk = root / "broken.zarr/c/17/0"
    replace(chunk, damaged(chunk.read_bytes(), np.random.default_rng(0)))
