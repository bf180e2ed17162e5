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
            yield hashlib.sha1(b"".join(array.numpy().tobytes() for array in batch.values())).hexdigest()


def any_has_failed(own):
    flag = torch.tensor([int(own)])
    distributed.all_reduce(flag)
    return flag.item() > 0


def main(folder, server):
    distributed.init_process_group("gloo")
    rank, alone = distributed.get_rank(), False
    loader = chunkfeed.torch.Loader("a.zarr", server=server, **OPTIONS)
    try:
        with open(f"{folder}/{rank}.txt", "w", buffering=1) as record:
            for digest in itertools.islice(digests(loader), 100_000):
                print(digest, file=record)
                alone = alone or any_has_failed(False)
                time.sleep(0.005)
                asked_at = time.monotonic()
    except chunkfeed.Error as error:
        with open(f"{folder}/{rank}.json", "w") as end:
            json.dump({"error": str(error), "seconds": time.monotonic() - asked_at}, end)
        if not alone:
            any_has_failed(True)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
