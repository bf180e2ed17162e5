"""Classifies the tiles in one (N, 224, 224, 8) .npy file, which may be far larger than memory.

python examples/satellite_tiles.py tiles.npy tiles.csv     # a row a tile: label, split
"""

import csv
import sys
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from training import fit, validate

import chunkfeed.torch

with open(sys.argv[2], newline="") as file:
    rows = list(csv.DictReader(file))
labels = torch.tensor([int(row["label"]) for row in rows])


def loader(split: str) -> chunkfeed.Loader:
    return chunkfeed.torch.Loader(
        sys.argv[1],
        batch_size=8,
        shuffle=split == "train",
        indices=[row["split"] == split for row in rows],
        normalize={"data": (1000, 1000)},
        transpose={"data": (2, 0, 1)},
        transform=lambda batch: (batch["data"], labels[batch["_indices"]]),
    )


model = torch.nn.Sequential(
    torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(8, int(labels.max()) + 1)
)


def loss_of(batch: Any) -> torch.Tensor:
    tiles, targets = batch
    return cross_entropy(model(tiles), targets)


fit(model, loader("train"), loss_of)
validate(loader("test"), loss_of)
