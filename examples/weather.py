"""Forecasts from a store with `z`, `u` and `v` of (time, lat, lon), and `t` of (time, level, ...).

python examples/weather.py era5.zarr
"""

import sys
from typing import Any

import torch
from torch.nn.functional import mse_loss
from training import fit, validate

import chunkfeed.torch


def train(path: str, offsets: list[int], fields: list[str]) -> None:
    """The last offset is the target's, and the others are the inputs'."""
    split = chunkfeed.info(path)["fields"]["z"]["shape"][0] * 3 // 4

    def loader(times: slice, shuffle: bool) -> chunkfeed.Loader:
        return chunkfeed.torch.Loader(
            path,
            batch_size=4,
            shuffle=shuffle,
            select={"time": times},  # so no window reaches across the split
            window={"time": offsets},
            stack={"x": fields},  # (batch, channel, time, lat, lon), with a channel for each level
        )

    training, held_out = loader(slice(split), True), loader(slice(split, None), False)
    channels = next(iter(held_out))["x"].shape[1]
    model = torch.nn.Conv2d(channels * (len(offsets) - 1), channels, kernel_size=1)

    def loss_of(batch: dict[str, Any]) -> torch.Tensor:
        return mse_loss(model(batch["x"][:, :, :-1].flatten(1, 2)), batch["x"][:, :, -1])

    fit(model, training, loss_of)
    validate(held_out, loss_of)


if __name__ == "__main__":
    print("From one step to the next")
    train(sys.argv[1], [0, 1], ["z", "u", "v"])
    print("From t-1 and t to t+4, with pressure levels")
    train(sys.argv[1], [-1, 0, 4], ["z", "u", "v", "t"])
