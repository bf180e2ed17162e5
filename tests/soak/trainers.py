"""A process of trainers that stall, give up and resume at random, and check every byte."""

import os
import threading
import time
import traceback

import data
import numpy as np

import chunkfeed

COUNTS = ["batches", "bytes", "epochs", "stalls", "cancellations", "damage reports"]


def random_loader(rng, addresses):
    name = str(rng.choice(list(data.SHAPES)))
    count, *shape = data.SHAPES[name]
    options = {
        "batch_size": int(rng.integers(1, 2 + min(2**18 // np.prod(shape), count // 4))),
        "shuffle": bool(rng.integers(4)),
        "shuffle_buffer": str(rng.choice(["1MiB", "16MiB"])),
        "seed": int(rng.integers(4)),
        "prefetch": int(rng.integers(1, 5)),
    }
    if name == "table.parquet":
        options["stack"] = {"data": data.COLUMNS}
    if name == "ragged":
        options["ragged"] = "pad"
    if rng.integers(2):  # so that even under this load some epochs end
        options["indices"] = rng.choice(count, min(count, 8 * options["batch_size"]), False)
    loader = chunkfeed.Loader(name, server=str(rng.choice(addresses)), **options)
    return name, loader, sorted(options.get("indices", range(count)))


def use(rng, name, loader, wanted, count):
    seen = []
    while True:
        for batch in loader:
            truth = data.samples(name, batch["_indices"])
            assert np.array_equal(batch["data"], truth), f"{name}: a wrong byte"
            seen += batch["_indices"].tolist()
            count("batches")
            count("bytes", truth.nbytes)
            luck = rng.random()
            if luck < 0.05:
                count("stalls")
                time.sleep(rng.uniform(0, 5))
            elif luck < 0.09:
                count("cancellations")
                if luck < 0.07:
                    return
                loader.load_state_dict(state := loader.state_dict())
                if state["position"] > 0:
                    break
        else:
            assert sorted(seen) == wanted, f"{name}: an epoch had other samples"
            count("epochs")
            seen = []


def train(seed, addresses, count):
    rng = np.random.default_rng(seed)
    try:
        while True:
            name, loader, wanted = random_loader(rng, addresses)
            try:
                with loader:
                    use(rng, name, loader, wanted, count)
            except chunkfeed.Error as error:
                if name not in ("broken.zarr", "flaky.zarr") or f"{name}: " not in str(error):
                    raise
                count("damage reports")
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main(seed, streams, addresses, counts, last_batch_at):
    """It runs until it is killed, or its parent has gone."""
    parent = os.getppid()
    for number in range(streams):

        def count(what, more=1, number=number):
            counts[COUNTS.index(what)] += more
            last_batch_at[number] = time.monotonic()

        last_batch_at[number] = time.monotonic()
        threading.Thread(target=train, args=([*seed, number], addresses, count)).start()
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
