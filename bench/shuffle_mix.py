"""How well batches mix the labels of a dataset that is sorted by label. Prints a table.

PYTHONPATH=build/python scripts/python bench/shuffle_mix.py
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import zarr

import chunkfeed

SAMPLES, LABELS, BATCH, ROW_BYTES = 512_000, 100, 256, 64


def report(name: str, batches: Iterable[Any]) -> None:
    counts = np.array([np.bincount(each * LABELS // SAMPLES, minlength=LABELS) for each in batches])
    shares = counts / BATCH
    entropy = -(shares * np.log2(np.where(counts > 0, shares, 1))).sum(1)
    labels, commonest = (counts > 0).sum(1).mean(), shares.max(1).mean()
    print(f"| {name} | {labels:.1f} | {entropy.mean():.2f} | {commonest:.0%} |")


def main() -> None:
    print("| Order | Labels in a batch | Entropy, bits | Commonest label |\n|---|---|---|---|")
    report("uniform, by NumPy", np.random.default_rng(0).permutation(SAMPLES).reshape(-1, BATCH))
    with tempfile.TemporaryDirectory() as folder:
        for chunks in [4000, 1000, 250, 80, 40]:
            path = Path(folder, str(chunks))
            shape, chunk = (SAMPLES, ROW_BYTES), (SAMPLES // chunks, ROW_BYTES)
            zarr.create_array(path, shape=shape, chunks=chunk, dtype="u1")
            buffer = SAMPLES * ROW_BYTES // 10
            loader = chunkfeed.Loader(path, batch_size=BATCH, shuffle=True, shuffle_buffer=buffer)
            report(
                f"{chunks} chunks, {chunks // 10} to the buffer", (b["_indices"] for b in loader)
            )
    report("no shuffle", np.arange(SAMPLES).reshape(-1, BATCH))


if __name__ == "__main__":
    main()
