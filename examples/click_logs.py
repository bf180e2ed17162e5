"""Predicts clicks from Parquet logs with a label, 13 float columns and 23 integer columns.

python examples/click_logs.py logs/ [BATCH_SIZE]    # label, I1 to I13, and C1 to C23
"""

import sys
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from training import fit

import chunkfeed.torch

BUCKETS = 4096

loader = chunkfeed.torch.Loader(
    sys.argv[1],
    batch_size=int(sys.argv[2]) if len(sys.argv) > 2 else 2**16,
    shuffle=True,
    fields=["label"],
    stack={
        "dense": [f"I{i}" for i in range(1, 14)],  # (batch, 13)
        "sparse": [f"C{i}" for i in range(1, 24)],  # (batch, 23)
    },
    fill_nulls={"dense": 0, "sparse": 0},
    dtype={"label": "float32", "dense": "float32", "sparse": "int64"},
)

dense = torch.nn.Linear(13, 1)
sparse = torch.nn.EmbeddingBag(23 * BUCKETS, 1, mode="sum")
torch.nn.init.zeros_(sparse.weight)


def loss_of(batch: Any) -> torch.Tensor:
    buckets = batch["sparse"] % BUCKETS + torch.arange(23) * BUCKETS
    logits = dense(batch["dense"]) + sparse(buckets)
    return binary_cross_entropy_with_logits(logits[:, 0], batch["label"])


fit(torch.nn.ModuleList([dense, sparse]), loader, loss_of)
