"""Writes a small weather-like Zarr group, as zarr-python would for xarray."""

import sys

import numpy as np
import zarr
from zarr.codecs import BloscCodec


def main(path: str) -> None:
    rng = np.random.default_rng(0)
    group = zarr.create_group(path)
    group.create_array("time", data=np.arange(256), dimension_names=["time"])
    for name in ["u", "v", "z"]:
        group.create_array(
            name,
            data=rng.standard_normal((256, 181, 360), np.float32).cumsum(axis=2),
            chunks=(4, 181, 360),
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            dimension_names=["time", "lat", "lon"],
        )


if __name__ == "__main__":
    main(sys.argv[1])
