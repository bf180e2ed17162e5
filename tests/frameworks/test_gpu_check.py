"""The check for a GPU host, rehearsed in host memory."""

import json
import os
import sys

from conftest import REPOSITORY, python, run

BENCH = REPOSITORY / "bench"
PATHS = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{BENCH}/suite:{BENCH}/gpu"}


def test_every_step_runs_and_every_target_gets_a_figure(tmp_path):
    flags = ["--device", "cpu", "--quick", "--json", tmp_path / "results"]
    report = run(BENCH / "gpu/gpu_check.py", *flags, program=sys.executable, env=PATHS, timeout=500)
    for framework, count in [("torch", 50), ("jax", 24), ("cupy", 24)]:
        assert f"{framework}: {count} of {count} cases had every byte right" in report.stdout
    assert "not run" not in report.stdout
    results = json.loads((tmp_path / "results").read_text())
    assert "wide.npy, tensors, shared_memory, decoded on daemon, all kept" in results["in_torch"]
    assert "blosc, DLPack, frames, decoded on cpu, no delay" in results["in_jax"]
    assert results["scaling"]["files, threads 1, ranks 1: GB/s"] > 0


def test_each_framework_finds_a_wrong_word(tmp_path):
    code = """
        import sys, numpy as np, byte_checks, chunkfeed, frameworks
        values = np.arange(byte_checks.SAMPLES * 9, dtype="i4").reshape(-1, 9)
        values[17, 3] += 1
        np.save(sys.argv[1], values)
        loader = chunkfeed.Loader(sys.argv[1], batch_size=2, shuffle=True)
        for kind in (frameworks.Torch, frameworks.Jax, frameworks.Cupy):
            print(byte_checks.wrong_words(kind("cpu"), loader, "own stream"))
    """
    assert python(code, tmp_path / "a.npy", env=PATHS).stdout.split() == ["1"] * 3
