"""Trains a linear model on any number of ranks, and resumes on any other number.

    torchrun --nproc-per-node 2 examples/train_ddp.py data.zarr --checkpoint run.pt

The dataset is a group with features `x` of shape (N, D) and targets `y` of shape (N,).
"""

import argparse
import json
from pathlib import Path

import torch
import torch.distributed as distributed

import chunkfeed.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--server", help="daemons, with commas; otherwise the dataset is a path")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, help="stop sooner, after so many steps")
    parser.add_argument("--checkpoint", type=Path, required=True, help="resumed from if it exists")
    arguments = parser.parse_args()

    distributed.init_process_group("gloo")
    dataset, server = arguments.dataset, arguments.server
    loader = chunkfeed.torch.Loader(
        dataset, server=server, batch_size=arguments.batch_size, shuffle=True
    )
    features = chunkfeed.info(dataset, server=server)["fields"]["x"]["shape"][1]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(features, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    if arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])

    epochs = range(loader.state_dict()["epoch"], arguments.epochs)
    for step, (epoch, batch) in enumerate(((e, batch) for e in epochs for batch in loader), 1):
        errors = (model(batch["x"])[:, 0] - batch["y"]) ** 2
        loss = (errors * batch["_valid"]).mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        samples = batch["_indices"][batch["_valid"]].tolist()
        line = json.dumps({"epoch": epoch, "loss": loss.item(), "samples": samples})
        print(line + "\n", end="", flush=True)  # in one write, since the ranks share the output
        if step == arguments.steps:
            break

    if distributed.get_rank() == 0:
        torch.save(
            {"model": model.state_dict(), "loader": loader.state_dict()}, arguments.checkpoint
        )
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
