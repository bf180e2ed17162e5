"""Trains an autoencoder on a folder of (20, 700) .npy files, each of which is one sample.

python examples/small_files.py features/
"""

import sys

import torch
from torch.nn.functional import mse_loss
from training import fit

import chunkfeed.torch

loader = chunkfeed.torch.Loader(sys.argv[1], batch_size=1024, shuffle=True, dtype="float32")
model = torch.nn.Sequential(torch.nn.Conv1d(20, 4, 1), torch.nn.Conv1d(4, 20, 1))
fit(model, loader, lambda batch: mse_loss(model(batch["data"]), batch["data"]))
