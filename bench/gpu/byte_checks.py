"""Compares every word on the device, behind slow kernels. Each step gives wrong words by case."""

import contextlib
import importlib.util
import itertools
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import machine
import numcodecs  # type: ignore[import-untyped]
import numpy as np
import zarr
from frameworks import Cupy, Framework, Jax, Torch, nearly_full
from gpu_check import FAILED, Figures, Job

import chunkfeed
import chunkfeed.torch

SAMPLES = 29
USES = ["no delay", "default stream", "own stream", "all kept", "graph capture"]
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


def cases(folder: Path, server: str, gives_tensors: bool) -> Iterator[tuple[dict[str, Any], str]]:
    """Those that are likelier to leave the GPU unusable come later."""
    for name, use in itertools.product(
        ["narrow.npy", "wide.npy"], ["second stream"] * gives_tensors + USES
    ):
        yield {"dataset": folder / name}, use
    for use in ("own stream", "graph capture"):
        yield {"dataset": "wide.npy", "server": server}, use
    yield {"dataset": folder / "wide.npy"}, "full GPU"
    for name, use in itertools.product(COMPRESSORS, ["no delay", "graph capture"]):
        yield {"dataset": name, "server": server, "decode": "client"}, use
    yield {"dataset": "zstd", "server": server, "decode": "client"}, "full GPU"


def check_case(
    job: Job, framework: Framework, loader: chunkfeed.Loader, use: str
) -> tuple[str, int]:
    """How the batches came, and the wrong words."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(loader)
        stack.enter_context(framework.stream(use))
        if use == "full GPU":
            stack.enter_context(nearly_full(job.device, isinstance(loader, chunkfeed.torch.Loader)))
        next(iter(loader))  # an abandoned pass comes first
        wrong = wrong_words(framework, loader, use)
        stats = loader.stats()
    return f"{stats['transport']}, decoded on {stats['decoded_on']['data']}", wrong


def check(job: Job, framework: Framework, kind: type[chunkfeed.Loader]) -> Figures:
    warnings.filterwarnings("ignore", ".*on a GPU is unproven")
    folder, gives_tensors = job.data / "checked", kind is chunkfeed.torch.Loader
    if not folder.exists():
        write(folder, 40_000 if job.quick else 400_000)
    with machine.daemon(folder, "--listen", "127.0.0.1:0") as (server, _):
        for options, use in cases(folder, server, gives_tensors):
            case = f"{Path(options['dataset']).name}, {'tensors' if gives_tensors else 'DLPack'}"
            try:
                loader = kind(batch_size=2, shuffle=True, device=job.device, prefetch=2, **options)
                way, wrong = check_case(job, framework, loader, use)
            except Exception:
                traceback.print_exc()
                way, wrong = "with the error above", FAILED
            if job.on_gpu and use != "full GPU" and way.endswith("decoded on cpu"):
                wrong = wrong or FAILED
            yield f"{case}, {way}, {use}", wrong


def in_torch(job: Job) -> Figures:
    for kind in (chunkfeed.torch.Loader, chunkfeed.Loader):
        yield from check(job, Torch(job.device), kind)


def in_jax(job: Job) -> Figures:
    if all(map(importlib.util.find_spec, ["jax", *["jax_plugins"] * job.on_gpu])):
        yield from check(job, Jax(job.device), chunkfeed.Loader)


def in_cupy(job: Job) -> Figures:
    if not job.on_gpu or importlib.util.find_spec("cupy"):
        yield from check(job, Cupy(job.device), chunkfeed.Loader)
