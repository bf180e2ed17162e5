"""Checks every byte that chunkfeed delivers to a GPU, and times it against its targets.

It ends within eight minutes, and writes 15 GB to the folder for temporary files. The exit status is
1 if a byte is wrong or a step fails. With `--device cpu` the same steps run in host memory, which
tests this script and says nothing about a GPU.
"""

import argparse
import contextlib
import dataclasses
import importlib
import importlib.util
import json
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, cast

import report
import scenarios
import workloads

Figures: TypeAlias = Iterator[tuple[str, float]]
FAILED = -1  # in the place of a count of wrong words

# Each step's module, and its limit in seconds.
STEPS = {
    "write_datasets": ("gpu_check", 70),
    "in_torch": ("byte_checks", 60),
    "in_jax": ("byte_checks", 35),
    "in_cupy": ("byte_checks", 25),
    "delivery": ("rates", 35),
    "client_decoding": ("rates", 30),
    "against_dataloader": ("rates", 65),
    "against_cufile": ("rates", 30),
    "scaling": ("gpu_check", 115),
}

# Each divides chunkfeed's figure by the other.
TARGETS = [
    ("tiles", "page-locked copy", 0.9),
    ("weather", "weather by DataLoader", 5),
    ("files", "files by DataLoader", 5),
    ("weather, direct", "weather by cuFile, not decoded", 1),
    ("files, direct", "files by cuFile, not decoded", 1),
    ("zstd, decoded by the client", "zstd, decoded on two cores", 5),
]
WAITED = "% of a training loop's time waited"


@dataclasses.dataclass(frozen=True)
class Job:
    data: Path
    device: str
    quick: bool

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def scaled(self) -> list[str]:
        has_table = importlib.util.find_spec("pyarrow") and not self.quick
        return [name for name in scenarios.SCALED if name != "table" or has_table]

    def shrink_workloads(self) -> None:
        small = {
            "weather": workloads.weather("blosc", samples=4),
            "weather-rounded-zstd": workloads.weather("zstd", rounded=True, samples=4),
            "rows": workloads.rows(64, 1),
            "tiles": workloads.tiles(16),
            "files": workloads.files(64),
        }
        for name, work in small.items() if self.quick else []:
            workloads.WORKLOADS[name] = dataclasses.replace(work, batch_size=work.samples // 2)


def write_datasets(job: Job) -> Figures:
    names = [*job.scaled, "weather-rounded-zstd"]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        list(pool.map(workloads.prepare, [job.data] * len(names), names))
    return iter(())


def scaling(job: Job) -> Figures:
    for name in job.scaled:
        yield from scenarios.scaling(job.data, [name], 0.1 if job.quick else 1.5).items()


def save_step(name: str, job: Job) -> None:
    os.setsid()
    job.shrink_workloads()
    with (job.data / name).with_suffix(".jsonl").open("a") as saved:
        for figure in getattr(importlib.import_module(STEPS[name][0]), name)(job):
            print(json.dumps(figure), file=saved, flush=True)


def run_step(name: str, job: Job) -> tuple[dict[str, float], bool]:
    """Its figures so far, and whether it has ended well. A crash or a hang costs no other step."""
    (saved := (job.data / name).with_suffix(".jsonl")).touch()
    process = multiprocessing.get_context("spawn").Process(target=save_step, args=(name, job))
    process.start()
    try:
        process.join(STEPS[name][1])
        status = process.exitcode
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(cast(int, process.pid), signal.SIGKILL)  # with its daemons and workers
    if status != 0:
        print(f"FAILED: {name}: {'it ran out of time' if status is None else f'status {status}'}")
    return dict(map(json.loads, saved.read_text().splitlines())), status == 0


def print_checks(name: str, wrong: dict[str, float]) -> None:
    for case, count in wrong.items():
        if count:
            print(f"FAILED: {case}" if count == FAILED else f"WRONG: {count} words in: {case}")
    right, on_gpu = list(wrong.values()).count(0), sum("decoded on gpu" in case for case in wrong)
    summary = f"{right} of {len(wrong)} cases had every byte right, {on_gpu} decoded on the GPU"
    print(f"{name.removeprefix('in_')}: {summary if wrong else 'no case has run'}")


def target_table(figures: dict[str, float]) -> str:
    rows = [["Work", "GB/s", "Against", "GB/s", "Ratio", "Target", "Met"]]
    for ours, other, target in TARGETS:
        rates = [f"{figures[name]:.2f}" if name in figures else "not run" for name in (ours, other)]
        ratio = figures[ours] / figures[other] if "not run" not in rates else None
        met = "" if ratio is None else "yes" if ratio >= target else "NO"
        shown = "" if ratio is None else f"{ratio:.2f}"
        rows.append([ours, rates[0], other, rates[1], shown, str(target), met])
    if (waited := figures.get(WAITED)) is not None:
        rows.append([WAITED, "", "", "", f"{waited:.2f}", "under 1", "yes" if waited < 1 else "NO"])
    return report.table(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--quick", action="store_true", help="time tiny datasets, briefly")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    import torch

    if arguments.device != "cpu" and not torch.cuda.is_available():
        parser.error("torch sees no GPU here; to rehearse without one, give --device cpu")
    title = (
        "host memory (a rehearsal)" if arguments.device == "cpu" else torch.cuda.get_device_name()
    )
    print(f"{title}, {len(os.sched_getaffinity(0))} cores, torch {torch.__version__}", flush=True)
    results: dict[str, Any] = {"device": title}
    rates: dict[str, float] = {}
    all_well = True
    with tempfile.TemporaryDirectory() as folder:
        for name in STEPS:
            figures, is_well = run_step(name, Job(Path(folder), arguments.device, arguments.quick))
            if STEPS[name][0] == "byte_checks":
                print_checks(name, figures)
                is_well = is_well and not any(figures.values())
            else:
                rates |= figures
                for label, value in figures.items():
                    print(f"{label}: {value:.2f}")
            all_well, results[name] = all_well and is_well, figures
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=2))
    print(f"\n{target_table(rates)}")
    return int(not all_well)


if __name__ == "__main__":
    raise SystemExit(main())
