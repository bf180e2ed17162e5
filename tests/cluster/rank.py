"""A rank that keeps in step with the others until its loader fails, and records each batch."""

import hashlib
import itertools
import json
import sys
import time

import torch
import torch.distributed as distributed

import chunkfeed.torch

OPTIONS = {"batch_size": 16, "shuffle": True, "shuffle_buffer": "4MiB", "prefetch": 4, "timeout": 8}


def digests(loader):
    for _ in itertools.count():
        for batch in loader:
            yield hashlib.sha1(
                b"".join(array.numpy().tobytes() for array in batch.values())
            ).hexdigest()


def all_go_on(own):
    failures = torch.tensor([int(not own)])
    distributed.all_reduce(failures)
    return failures.item() == 0


def main(folder, server):
    distributed.init_process_group("gloo")
    rank, in_step, asked_at = distributed.get_rank(), True, time.monotonic()
    loader = chunkfeed.torch.Loader("a.zarr", server=server, **OPTIONS)
    try:
        with open(f"{folder}/{rank}.txt", "w", buffering=1) as record:
            for digest in itertools.islice(digests(loader), 100_000):
                print(digest, file=record)
                in_step = in_step and all_go_on(True)
                time.sleep(0.005)
                asked_at = time.monotonic()
    except chunkfeed.Error as error:
        with open(f"{folder}/{rank}.json", "w") as end:
            json.dump({"error": str(error), "seconds": time.monotonic() - asked_at}, end)
        if in_step:
            all_go_on(False)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
