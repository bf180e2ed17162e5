"""Compares every word on the device, behind slow kernels. Each step gives wrong words by case."""

import contextlib
import importlib.util
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import machine
import numcodecs
import numpy as np
import zarr
from frameworks import Cupy, Framework, Jax, Torch, nearly_full
from gpu_check import Job

import chunkfeed
import chunkfeed.torch

SAMPLES = 29
USES = ["no delay", "default stream", "own stream", "all kept", "graph capture", "full GPU"]
# For decode="client". Between them they take each of nvCOMP's decoders and each kernel.
COMPRESSORS = {
    "zstd": numcodecs.Zstd(),
    "lz4": numcodecs.LZ4(),
    "gzip": numcodecs.GZip(1),
    "zlib": numcodecs.Zlib(1),
    "blosc": numcodecs.Blosc("lz4", shuffle=numcodecs.Blosc.SHUFFLE),
}


def write(folder: Path, words: int) -> None:
    """Word j of a dataset is j, so a wrong one cannot be another right one."""
    folder.mkdir()
    for name, count in [("narrow", 99), ("wide", words)]:
        values = np.arange(SAMPLES * count, dtype=np.int32).reshape(SAMPLES, count)
        np.save(folder / f"{name}.npy", values)
    for name, compressor in COMPRESSORS.items():
        chunks = (1, words * 3 // 8)  # a sample's last chunk is partly outside it
        zarr.create_array(
            folder / name, data=values, chunks=chunks, compressors=compressor, zarr_format=2
        )


def wrong_words(framework: Framework, loader: chunkfeed.Loader, use: str) -> int:
    """It never waits before the end."""
    results = []
    for batch in list(loader) if use == "all kept" else loader:
        arrays = [framework.take(batch[name]) for name in ("data", "_indices")]
        batch.clear()
        results.append(framework.compare(arrays[0], arrays[1], use))
        if use == "graph capture":
            framework.capture(arrays.clear)
    framework.wait()
    seen = sorted(index for _, indices in results for index in indices.tolist())
    return sum(int(wrong) for wrong, _ in results) + (seen != list(range(SAMPLES)))


def cases(folder: Path, server: str, uses: list[str]) -> Iterator[tuple[dict[str, Any], str]]:
    for name, use in itertools.product(["narrow.npy", "wide.npy"], uses):
        yield {"dataset": folder / name}, use
    for use in ("own stream", "graph capture"):
        yield {"dataset": "wide.npy", "server": server}, use
    for name, use in itertools.product(COMPRESSORS, ["no delay", "graph capture"]):
        yield {"dataset": name, "server": server, "decode": "client"}, use
    yield {"dataset": "zstd", "server": server, "decode": "client"}, "full GPU"


def check(job: Job, framework: Framework, kind: type[chunkfeed.Loader]) -> dict[str, float]:
    warnings.filterwarnings("ignore", ".*on a GPU is unproven")
    folder, gives_tensors = job.data / "checked", kind is chunkfeed.torch.Loader
    if not folder.exists():
        write(folder, 40_000 if job.quick else 400_000)
    results: dict[str, float] = {}
    with machine.daemon(folder, "--listen", "127.0.0.1:0") as (server, _):
        for options, use in cases(folder, server, USES + ["second stream"] * gives_tensors):
            with (
                kind(
                    batch_size=2, shuffle=True, device=job.device, prefetch=2, **options
                ) as loader,
                framework.stream(use),
                nearly_full(job.device, gives_tensors)
                if use == "full GPU"
                else contextlib.nullcontext(),
            ):
                next(iter(loader))  # an abandoned pass comes first
                wrong = wrong_words(framework, loader, use)
                stats = loader.stats()
            way = f"{stats['transport']}, decoded on {stats['decoded_on']['data']}"
            name = Path(options["dataset"]).name
            results[f"{name}, {'tensors' if gives_tensors else 'DLPack'}, {way}, {use}"] = wrong
    return results


def in_torch(job: Job) -> dict[str, float]:
    framework = Torch(job.device)
    return check(job, framework, chunkfeed.torch.Loader) | check(job, framework, chunkfeed.Loader)


def in_jax(job: Job) -> dict[str, float]:
    needed = ["jax", *["jax_plugins"] * job.on_gpu]
    is_there = all(map(importlib.util.find_spec, needed))
    return check(job, Jax(job.device), chunkfeed.Loader) if is_there else {}


def in_cupy(job: Job) -> dict[str, float]:
    is_there = not job.on_gpu or importlib.util.find_spec("cupy")
    return check(job, Cupy(job.device), chunkfeed.Loader) if is_there else {}
