"""Each way of installing runs the main job from outside the checkout."""

import os
import re
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import DATA, REPOSITORY, run

JOB = """
import sys, chunkfeed
loader = chunkfeed.Loader(sys.argv[1], batch_size=256, shuffle=True)
print(sum(len(batch["data"]) for batch in loader), loader.stats()["transport"])
print(chunkfeed.__file__)
assert "libprotobuf" not in open("/proc/self/maps").read()  # but the package's own copy
"""
# With the main build's name for the compiler, ccache has these builds' objects already.
CLEAN = {"PYTHONPATH": "", "CC": "cc", "CXX": os.environ.get("CXX", "c++")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own."""
    copy = tmp_path_factory.mktemp("source")
    for folder, folders, files in os.walk(REPOSITORY):
        folders[:] = [name for name in folders if not re.match(r"\.|build|__pycache__", name)]
        target = copy / Path(folder).relative_to(REPOSITORY)
        target.mkdir(exist_ok=True)
        for name in set(files) - {".git"}:
            shutil.copy2(Path(folder, name), target)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in [["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]]:
        run(*command, program="git", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def bundle(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run(folder, program=source / "scripts/gpu-check", env=CLEAN, timeout=1200)
    return folder


def install_and_use(what, folder):
    run("-m", "venv", "--without-pip", folder / "env", program=sys.executable)
    programs = folder / "env/bin"
    pip = ["-m", "pip", "--python", programs / "python", "install", "--no-compile", what]
    run(*pip, program=sys.executable, env=CLEAN, timeout=1200)
    options = {"cwd": folder, "env": CLEAN}
    lines = run("-c", JOB, DATA / "rows.zarr", program=programs / "python", **options).stdout
    assert lines.startswith(f"2048 shared_memory\n{folder}/env/")
    assert (
        "float32" in run("ls", DATA / "rows.zarr", program=programs / "chunkfeed", **options).stdout
    )
    pq.write_table(pa.table({"a": [1.5]}), folder / "a.parquet")
    assert (
        "0 damaged" in run("verify", "a.parquet", program=programs / "chunkfeed", **options).stdout
    )
    assert "--root" in run(program=programs / "chunkfeedd", status=2, **options).stderr


def test_pip_installs_a_folder(source, tmp_path):
    install_and_use(source, tmp_path)


def test_pip_installs_a_repository(source, tmp_path):
    install_and_use(f"git+file://{source}", tmp_path)


def test_the_wheel_needs_no_library_but_the_basic_ones(bundle, tmp_path):
    (wheel,) = bundle.glob("chunkfeed-*-cp311-abi3-manylinux*.whl")
    install_and_use(wheel, tmp_path)
    (package,) = tmp_path.glob("env/lib/*/site-packages/chunkfeed")
    found = run(package / "_native.abi3.so", *package.glob("bin/*"), program="ldd").stdout
    outside = {
        name
        for name, path in re.findall(r"(lib[^. ]+)\S* => (\S+)", found)
        if str(tmp_path) not in path
    }
    assert "libc" in outside
    assert outside <= {"libc", "libm", "libstdc++", "libgcc_s", "libz", "libatomic"}


def test_the_gpu_check_is_small_and_runs_from_its_bundle(bundle, tmp_path):
    assert sum(file.stat().st_size for file in bundle.iterdir()) < 60 * 2**20
    options = {"env": CLEAN | {"PYTHON": sys.executable}, "cwd": tmp_path, "timeout": 600}
    report = run("--device", "cpu", "--quick", program=bundle / "run", **options).stdout
    assert "40 of 40 cases had every byte right\n10 used shared memory" in report
    assert "DataLoader, 2 workers" in report
