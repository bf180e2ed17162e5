"""Infers parameters from a store with `spectra` of (N, 4096) and `parameters` of (N, P).

python examples/simulations.py runs.zarr
"""

import sys

import numpy as np
import torch
from torch.nn.functional import mse_loss
from training import fit

import chunkfeed.torch

path = sys.argv[1]

# Sums of differences from the first row, which keep their precision where the mean is large.
first, total, squares = None, np.zeros(4096), np.zeros(4096)
with chunkfeed.Loader(
    path, batch_size=512, fields="spectra", dtype="float64", world_size=1
) as rows:
    for each in rows:
        first = each["spectra"][0].copy() if first is None else first
        total += (each["spectra"] - first).sum(0)
        squares += ((each["spectra"] - first) ** 2).sum(0)
shift = total / rows.num_samples
mean, std = np.add(np.asarray(first), shift), np.sqrt(squares / rows.num_samples - shift**2)

loader = chunkfeed.torch.Loader(
    path, batch_size=32, shuffle=True, normalize={"spectra": (mean, std)}, dtype="float32"
)
parameters = chunkfeed.info(path)["fields"]["parameters"]["shape"][1]
model = torch.nn.Sequential(torch.nn.AvgPool1d(256), torch.nn.Linear(16, parameters))
fit(model, loader, lambda batch: mse_loss(model(batch["spectra"]), batch["parameters"]))
