"""The manylinux wheel, built from environment.yml. It is slow, so `inputs` may skip it."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import installs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from conftest import DATA, REPOSITORY, run

CONDA = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
PREFIX = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "chunkfeed/conda")
CHECKED = Path(__file__).with_name("checked_inputs")
INPUTS = [
    "CMakeLists.txt",
    "client/decoders/*.txt",
    "client/python/CMakeLists.txt",
    "client/python/carry_libraries.py",
    "client/python/requirements.txt",
    "cmake/*",
    "environment.yml",
    "proto/CMakeLists.txt",
    "pyproject.toml",
    "scripts/add_licenses.py",
    "scripts/gpu-check",
    "scripts/wheel",
    "server/parquet/CMakeLists.txt",
    "server/remote/CMakeLists.txt",
    "server/tiff/CMakeLists.txt",
]


@pytest.fixture(scope="module")
def inputs():
    """Their hash. The tests are skipped if they have passed with the same."""
    files = [path for pattern in INPUTS for path in sorted(REPOSITORY.glob(pattern))]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest() + "\n"
    if digest == CHECKED.read_text() and not os.environ.get("CHUNKFEED_TEST_WHEEL"):
        pytest.skip("the build files are as when it last passed; CHUNKFEED_TEST_WHEEL=1 runs it")
    if CONDA is None:
        pytest.skip("there is no micromamba, mamba or conda")
    return digest


def check_tag_and_licenses(wheel, package):
    shown = run("-m", "auditwheel", "show", wheel, program=sys.executable, timeout=600).stdout
    assert 'platform tag: "manylinux_2_28_' in " ".join(shown.split())
    (licenses,) = package.parent.glob("chunkfeed-*.dist-info/licenses")
    with_text = {path.parent.name for path in licenses.glob("*/*") if path.stat().st_size > 200}
    assert with_text >= {"arrow", "blosc", "libabseil", "libgrpc", "libstdcxx", "openssl", "zstd"}
    assert with_text >= {"lerc", "libaec", "libjpeg-turbo", "liblzf", "libtiff", "libwebp-base"}


def check_on_glibc_2_28(package, folder):
    """Python and the daemon both get the sysroot's loader and libraries."""
    (glibc,) = PREFIX.glob("*-conda-linux-gnu/sysroot/lib64")
    old = shutil.copytree(package, folder / "old/chunkfeed")
    loader = glibc / "ld-2.28.so"
    for program in old.glob("bin/*"):
        run("--set-interpreter", loader, program, program=PREFIX / "bin/patchelf")
    (folder / "old/libgcc_s.so.1").symlink_to(PREFIX / "lib/libgcc_s.so.1")
    pq.write_table(pa.table({"data": range(2048)}), folder / "rows.parquet")
    tifffile.imwrite(folder / "rows.tif", np.ones((2048, 8), "u1"), compression="lzw")
    maps = """
import glob, os, re
def libc(process):
    return re.search(r"/libc[-.].*", open(f"{process}/maps").read())[0]
def program(process):
    return os.path.realpath(f"{process}/exe") if os.access(f"{process}/exe", os.R_OK) else ""
daemons = [p for p in glob.glob("/proc/[0-9]*") if program(p).startswith(chunkfeed.__path__[0])]
print({libc(process) for process in ["/proc/self", daemons[0]]})
"""
    environment = {"PYTHONPATH": str(old.parent), "LD_LIBRARY_PATH": f"{glibc}:{old.parent}"}
    for dataset in (DATA / "rows.zarr", folder / "rows.parquet", folder / "rows.tif"):
        job = [PREFIX / "bin/python", "-c", installs.JOB + maps, dataset]
        lines = run(*job, program=loader, env=environment).stdout.splitlines()
        assert (lines[0].split()[0], lines[2]) == ("2048", "{'/libc-2.28.so'}")


def check_in_conda(package, folder, server):
    libraries = [
        "pytorch-cpu",
        "pyarrow",
        "libarrow-flight",
        "scipy",
        "grpcio",
        "jax",
        "jaxlib=*=cpu*",
    ]
    flags = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    run("create", *flags, "--prefix", folder / "conda", *libraries, program=CONDA, timeout=900)
    installs.check_beside_others(folder / "conda/bin/python", package, folder / "conda", server)
    shutil.rmtree(folder / "conda")


def check_gpu_bundle(bundle, folder):
    for each in bundle.parent.glob(f"{bundle.name}*"):
        assert sum(file.stat().st_size for file in each.rglob("*")) < 60 * 2**20
    assert len(list(bundle.parent.glob(f"{bundle.name}*/**/nvidia_libnvcomp*.whl"))) == 1
    options = {"env": installs.CLEAN | {"PYTHON": sys.executable}, "cwd": folder, "timeout": 600}
    report = run("--device", "cpu", "--quick", program=bundle / "run", **options).stdout
    assert "torch: 50 of 50 cases had every byte right" in report


def test_the_wheel_installs_anywhere(inputs, tmp_path, serve):
    bundle, server = tmp_path / "bundle", serve().address
    run(bundle, program=REPOSITORY / "scripts/gpu-check", env={"PYTHONPATH": ""}, timeout=2000)
    (wheel,) = bundle.glob("chunkfeed-*-cp311-abi3-*manylinux_2_28*.whl")
    package = installs.install_in_new_environment(wheel, tmp_path)
    check_tag_and_licenses(wheel, package)
    installs.check_main_job(tmp_path)
    installs.check_needs_only_glibc(package)
    installs.check_beside_others(sys.executable, package, tmp_path, server)
    check_on_glibc_2_28(package, tmp_path)
    check_in_conda(package, tmp_path, server)
    check_gpu_bundle(bundle, tmp_path)
    CHECKED.write_text(inputs)
