"""decode="client" on the simulated GPU, and NVIDIA's own tools as far as they need none."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
import simulation
import zarr
from conftest import BUILD, REPOSITORY, assert_same, flip, python, run
from simulation import cuda, nvcomp, seen_by_kernels, sound_use_of_the_gpu  # noqa: F401
from stored_datasets import CODECS, GPU_CODECS, noise, write, write_any

import chunkfeed

pytestmark = pytest.mark.filterwarnings("ignore")


def decoded(dataset, batch_size=3, **options):
    """Compares an epoch with the daemon's, and says where it was decoded."""
    with (
        chunkfeed.Loader(dataset, batch_size=batch_size, **options) as plain,
        plain.replace(decode="client", device="cuda", prefetch=2) as loader,
    ):
        for got, wanted in zip(seen_by_kernels(loader), plain, strict=True):
            assert_same(got, wanted)
        return loader.stats()["decoded_on"]


@pytest.mark.parametrize("codec", CODECS)
def test_any_codec_and_layout_gives_the_same_batches(tmp_path, serve, codec):
    server = serve(tmp_path).address
    for seed in range(3):
        seed += 3 * list(CODECS).index(codec)
        options = write_any(tmp_path / str(seed), codec, seed)
        places = set(decoded(str(seed), server=server, **options).values())
        assert places == {"gpu" if codec in GPU_CODECS else "cpu"}


def test_fields_of_a_batch_are_decoded_in_three_places(tmp_path, serve):
    group, values = zarr.create_group(tmp_path / "a"), noise((14, 20, 30))
    values[3:, :10] = np.random.default_rng(0).integers(2**31, size=(11, 10, 30))
    for name, codec, rows in [("a", "blosc, lz4", 1), ("b", "blosclz", 1), ("c", "zstd", 2)]:
        group.create_array(name, data=values // 2, chunks=(rows, 20, 30), **CODECS[codec])
    group.create_array("d", data=values, chunks=(1, 10, 30), **CODECS["gzip"])
    places = decoded("a", server=[serve(tmp_path).address for _ in range(2)], shuffle=True)
    assert places == {"a": "gpu", "b": "cpu", "c": "daemon", "d": "gpu"}


def test_a_large_batch_takes_several_launches(tmp_path):
    write(tmp_path / "a", "zstd", noise((10, 2**22)), (1, 2**22))
    cuda.SimulatedLimit(700 * 2**20)  # one launch would need 800 MiB
    assert decoded(tmp_path / "a", 10) == {"data": "gpu"}


def test_a_steady_loop_allocates_nothing(tmp_path):
    write(tmp_path / "a", "zstd", noise((40, 5000)), (1, 5000))
    options = {"decode": "client", "device": "cuda", "shuffle": True, "prefetch": 2}
    with chunkfeed.Loader(tmp_path / "a", batch_size=2, **options) as loader:
        for _ in range(6):
            seen_by_kernels(loader)
    assert simulation.counts().allocations < 20  # of 120 steps


def test_the_processors_take_over_once_nvcomp_has_failed_on_a_sound_chunk(tmp_path, capfd):
    write(tmp_path / "a", "blosc, lz4", noise((60, 30, 40)), (1, 30, 20))
    nvcomp.SimulatedDecodeFailures(23)
    assert decoded(tmp_path / "a") == {"data": "cpu"}
    (warning,) = capfd.readouterr().err.splitlines()
    assert re.search('not the GPU: it has failed on .*"data", chunk .*, which is sound', warning)


def test_the_processors_decode_if_the_gpu_has_no_room(tmp_path, capfd):
    write(tmp_path / "a", "zstd", noise((20, 50_000)), (1, 50_000))
    cuda.SimulatedLimit(2**20)  # a batch fits, and nvCOMP's working memory does not
    assert decoded(tmp_path / "a") == {"data": "cpu"}
    (warning,) = capfd.readouterr().err.splitlines()
    assert "not the GPU: cannot allocate GPU memory" in warning


@pytest.mark.parametrize("codec", [name for name in GPU_CODECS if "hdf5" not in name])
def test_damage_has_the_same_outcome_as_in_the_daemon(tmp_path, serve, codec):
    write(tmp_path / "a", codec, values := noise((2, 600)), (1, 600))
    (chunk,) = (path for name in ("1.0", "c/1/0") if (path := tmp_path / "a" / name).exists())
    sound, rng, errors = chunk.read_bytes(), np.random.default_rng(0), 0
    server = serve(tmp_path, "--cache", "0").address

    def outcome(**options):
        with chunkfeed.Loader("a", server=server, batch_size=2, **options) as loader:
            try:
                return (seen_by_kernels if options else list)(loader)[0]["data"].tobytes()
            except chunkfeed.Error as error:
                return str(error)

    for at in [*range(0, 24, 2), *rng.integers(len(sound), size=8), -1, -5, None]:
        chunk.write_bytes(sound if at is not None else sound[:-7])
        if at is not None:
            flip(chunk, at)
        wanted = outcome()
        # Damage after a deflate stream's last value is noticed only by the processors.
        assert outcome(decode="client", device="cuda") in (wanted, values.tobytes()), at
        errors += bool(isinstance(wanted, str) and re.search(r"chunk (c/)?1.0", wanted))
    assert errors > 2


OPEN_TWICE = """
    import ctypes, sys, warnings, chunkfeed
    ctypes.CDLL(sys.argv[2])
    warnings.simplefilter("always")
    if sys.argv[3:]:
        sys.modules["nvidia.libnvcomp"] = None
    for _ in range(2):
        loader = chunkfeed.Loader(sys.argv[1], batch_size=2, device="cuda", decode="client")
    print(loader.stats()["decoded_on"]["data"])
"""


def open_twice(tmp_path, driver, *without):
    write(tmp_path / "a", "zstd", noise((4, 50)), (1, 50))
    library = BUILD / f"tests/{driver}/libcuda.so.1"
    result = python(
        OPEN_TWICE, tmp_path / "a", library, *without, env={"NVCOMP_PREFER_SYSTEM_LIBRARY": "false"}
    )
    return result.stdout.strip(), re.findall(r"UserWarning: (.*)", result.stderr)


def test_nvidias_own_library_suits_and_one_warning_says_that_it_is_unproven(tmp_path):
    place, (warning,) = open_twice(tmp_path, "simulated")
    assert (place, "on a GPU is unproven" in warning) == ("gpu", True)


@pytest.mark.parametrize(
    ("driver", "without", "cause"),
    [
        ("simulated", ["nvcomp"], "pip install 'chunkfeed[nvcomp]'"),
        ("simulated_old", [], "needs a driver for CUDA 13, and the driver is for CUDA 12"),
    ],
)
def test_a_warning_says_why_the_gpu_does_not_decode(tmp_path, driver, without, cause):
    place, warnings = open_twice(tmp_path, driver, *without)
    assert (place, cause in warnings[0]) == ("cpu", True)


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90", "sm_100"])
def test_nvidias_assembler_takes_the_kernels(tmp_path, gpu):
    (folder,) = importlib.util.find_spec("triton").submodule_search_locations  # torch brings it
    source = (REPOSITORY / "client/decoders/gpu_kernels.h").read_text()
    (tmp_path / "kernels.ptx").write_text(re.search(r'R"ptx\((.*)\)ptx"', source, re.DOTALL)[1])
    flags = ["--warning-as-error", "--verbose", "--gpu-name", gpu, "kernels.ptx"]
    report = run(
        *flags,
        program=Path(folder, "backends/nvidia/bin/ptxas"),
        cwd=tmp_path,
        env={"LD_PRELOAD": ""},
    )
    assert report.stderr.count("Compiling entry function") == 2
