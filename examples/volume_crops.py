"""Segments random 3-D crops of an OME-Zarr image of (c, z, y, x), with labels of (z, y, x).

python examples/volume_crops.py cells.ome.zarr
"""

import sys
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from training import fit

import chunkfeed.torch

IMAGE, LABELS = "0", "labels/cells/0"  # the finest scale of each


def draw(epoch: int) -> Any:
    return np.random.default_rng(epoch).integers(loader.num_samples, size=64)


# With a stride of 1 every possible crop is a sample, and each epoch draws some.
loader: chunkfeed.Loader = chunkfeed.torch.Loader(
    sys.argv[1],
    batch_size=8,
    fields=[IMAGE, LABELS],
    window={"z": 16, "y": 32, "x": 32},
    stride={"z": 1, "y": 1, "x": 1},
    indices=draw,
    shuffle=True,
    normalize={IMAGE: (500, 250)},
    dtype={LABELS: "bool"},
)
model = torch.nn.Conv3d(chunkfeed.info(sys.argv[1])["fields"][IMAGE]["shape"][0], 1, kernel_size=1)


def loss_of(batch: dict[str, Any]) -> torch.Tensor:
    return binary_cross_entropy_with_logits(model(batch[IMAGE])[:, 0], batch[LABELS].float())


fit(model, loader, loss_of)
