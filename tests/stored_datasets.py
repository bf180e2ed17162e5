"""Seeded datasets whose samples are whole chunks, for decode="client"."""

import h5py
import numcodecs
import numpy as np
import zarr
from zarr import codecs


def blosc(cname, shuffle, **options):
    return {"compressors": codecs.BloscCodec(cname=cname, shuffle=shuffle, **options)}


def version_2(compressor, *filters):
    return {"zarr_format": 2, "compressors": compressor, "filters": filters}


# zarr-python's options, or h5py's if they have no "compressors". nvCOMP has the first kind.
GPU_CODECS = {
    "zstd": {"compressors": codecs.ZstdCodec()},
    "zstd, crc32c": {"compressors": [codecs.ZstdCodec(), codecs.Crc32cCodec()]},
    "gzip": {"compressors": codecs.GzipCodec()},
    "zlib": version_2(numcodecs.Zlib()),
    "lz4": version_2(numcodecs.LZ4()),
    "shuffle, zstd": version_2(numcodecs.Zstd(), numcodecs.Shuffle(2)),
    "blosc, lz4": blosc("lz4", "shuffle"),
    "blosc, small blocks": blosc("zstd", "shuffle", blocksize=512),
    "blosc, zlib": blosc("zlib", "noshuffle", blocksize=1024),
    "hdf5, deflate": {"compression": "gzip", "shuffle": True, "fletcher32": True},
}
CPU_CODECS = {
    "zstd, checksum": {"compressors": codecs.ZstdCodec(checksum=True)},
    "blosc, bits": blosc("lz4", "bitshuffle"),
    "blosclz": blosc("blosclz", "shuffle"),
    "bz2": version_2(numcodecs.BZ2()),
    "hdf5, lzf": {"compression": "lzf"},
}
CODECS = GPU_CODECS | CPU_CODECS


def noise(shape, dtype="i4", seed=0):
    """Runs of equal values, which every compressor shortens."""
    values = np.random.default_rng(seed).integers(1, 100, np.prod(shape) // 8 + 1)
    return values.repeat(8)[: np.prod(shape)].reshape(shape).astype(dtype)


def write(path, codec, values, chunks, **others):
    """A dataset with the one field "data". Chunks that hold only zeros may be missing."""
    options = CODECS[codec] | others
    if "compressors" in options:
        zarr.create_array(path, data=values, chunks=chunks, fill_value=0, **options)
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("data", data=values, chunks=chunks, **options)
    return path


def write_any(path, codec, seed):
    """Gives a loader's options. A sample may have several chunks, with short ones at its edges."""
    rng = np.random.default_rng(seed)
    tile = [int(rng.integers(16, 25)), int(rng.integers(16, 25))]
    shape = [11, tile[0] * int(rng.integers(1, 3)) + int(rng.choice([0, 5])), tile[1]]
    shape[2] += int(rng.choice([0, 0, 3, tile[1]]))
    values = noise(shape, rng.choice(["i2", "f4", "f8"]), seed)
    values[int(rng.integers(11)), : tile[0]] = 0
    is_sharded = "compressors" in CODECS[codec] and "zarr_format" not in CODECS[codec] and seed % 2
    write(path, codec, values, (1, *tile), **{"shards": (4, *tile)} if is_sharded else {})
    cuts = [
        {},
        {"window": {0: 3}, "stride": {0: 1}},
        {"window": {0: [2, 0]}},
        {"window": {0: 1, 1: tile[0]}, "stride": {1: tile[0]}},
        {"select": {0: [7, 1, 1, 4], 2: slice(tile[1])}},
        {"indices": [3, 3, 9, 0, 3]},
        {"stack": {"both": ["data", "data"]}, "fields": ["data"]},
    ]
    order = {"batch_size": int(rng.integers(1, 6)), "shuffle": True, "seed": seed}
    return cuts[int(rng.integers(len(cuts)))] | order
