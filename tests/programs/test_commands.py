"""ls, get and probe, as a user meets them."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
import zarr
from conftest import CHUNKFEED, DATA, run


@pytest.fixture
def weather(tmp_path):
    group = zarr.create_group(tmp_path / "weather.zarr")
    for name in "uv":
        group.create_array(
            name,
            data=np.arange(60, dtype="f4").reshape(10, 6),
            chunks=(4, 6),
            dimension_names=["time", "x"],
            attributes={"coordinates": "height", "valid_max": float("nan")},
        )
    group.create_array("x", data=np.arange(6), dimension_names=["x"])
    group.create_array("height", data=np.ones(6), dimension_names=["x"])
    group.create_array("crs", data=np.array(4326))
    group.create_array("names", shape=(10,), dtype=str)
    return tmp_path / "weather.zarr"


def test_ls_lists_datasets_and_fields(weather):
    np.save(weather.parent / "labels.npy", np.zeros(3))
    assert json.loads(run("ls", "--json", cwd=weather.parent).stdout)["datasets"] == [
        {"path": "labels.npy", "format": "npy"},
        {"path": "weather.zarr", "format": "zarr3"},
    ]
    fields = {f["name"]: f for f in json.loads(run("ls", weather, "--json").stdout)["fields"]}
    assert fields["u"] == {
        "name": "u",
        "dtype": "float32",
        "shape": [10, 6],
        "chunk_shape": [4, 6],
        "dimensions": ["time", "x"],
        "codecs": ["zstd"],
        "coordinate": False,
    }
    assert "string" in fields["names"]["problem"]
    assert "u       float32  (10, 6)  (4, 6)  zstd    time, x" in run("ls", weather).stdout


def test_probe_delivers_the_arrays_that_are_not_coordinates(weather):
    result = run("probe", weather, "--batch-size", 4, "--shuffle", "--epochs", 2, "--json")
    stats = json.loads(result.stdout)
    assert (stats["batches"], stats["samples"], stats["bytes"]) == (6, 20, 2 * 2 * 60 * 4)
    assert stats["bytes_per_second"] == pytest.approx(stats["bytes"] / stats["seconds"])
    assert stats["decode_amplification"] == 0.5
    assert 'field "names" is left out' in result.stderr
    assert "string" in run("probe", weather, "--fields", "names", status=1).stderr
    assert json.loads(run("probe", weather, "--fields", "u,x", "--json").stdout)["samples"] == 10


def test_probe_takes_its_rank_from_the_environment():
    arguments = ["probe", DATA / "ten.npy", "--batch-size", 2, "--json"]
    assert json.loads(run(*arguments, env={"RANK": "2", "WORLD_SIZE": "3"}).stdout)["samples"] == 3
    for name in ["WORLD_SIZE", "SLURM_NTASKS"]:
        assert "place is unknown" in run(*arguments, env={name: "3"}, status=1).stderr


@pytest.mark.parametrize("dtype", [">f2", ">c16", "?", ">M8[10ms]", "<m8[Y]"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0), (5, 3, 2)])
def test_get_gives_stored_values(tmp_path, get, dtype, shape):
    values = np.array(np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape), dtype, order="F")
    np.save(tmp_path / "in", values)
    got = get("../" + tmp_path.name + "/in.npy", cwd=tmp_path)
    assert got.dtype == values.dtype.newbyteorder("<")
    assert got.flags.c_contiguous
    np.testing.assert_array_equal(got, values, strict=False)
    assert got.shape == shape


def test_get_asks_which_field(weather, get):
    assert get(weather, "--field", "crs") == 4326
    assert '"u", "v"' in run("get", weather, "-o", weather.parent / "out", status=1).stderr


def test_a_folder_is_in_natural_order_without_other_files(tmp_path, get):
    for number, name in enumerate(["a/img_2", "a/img_10", "a10/0", "b"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, [number])
    (tmp_path / "README").write_text("hello")
    (tmp_path / "._b.npy").write_text("Finder")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert get(tmp_path).tolist() == [[0], [1], [2], [3]]


def test_nested_v2_chunks_are_found_without_a_separator(tmp_path, get):
    values = np.arange(24).reshape(4, 6)
    keys = {"name": "v2", "separator": "/"}
    zarr.create_array(tmp_path, data=values, chunks=(2, 2), zarr_format=2, chunk_key_encoding=keys)
    metadata = json.loads((tmp_path / ".zarray").read_text())
    (tmp_path / ".zarray").write_text(json.dumps(metadata | {"dimension_separator": "."}))
    assert 'named like "0/0"' in run("ls", tmp_path, status=1).stderr
    del metadata["dimension_separator"]
    (tmp_path / ".zarray").write_text(json.dumps(metadata))
    np.testing.assert_array_equal(get(tmp_path), values)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["frobnicate"],
        ["get", "x"],
        ["probe", "x", "--batch-size", "0"],
        ["probe", "x", "--seed", "-1"],
        ["probe", "x", "--rank", "2", "--world-size", "2"],
        ["probe", "x", "--shuffle-buffer", "lots"],
    ],
)
def test_wrong_usage_exits_with_2(arguments):
    assert run(*arguments, status=2).stderr


def test_progress_shows_only_on_a_terminal():
    assert run("probe", DATA / "rows.zarr").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([CHUNKFEED, "probe", DATA / "rows.zarr"], stderr=theirs, check=True)
    assert b"%" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")
def test_a_gpu_without_a_driver_is_a_clear_error():
    result = run("probe", DATA / "ten.npy", "--device", "cuda", status=1)
    assert re.search('device "cuda": (no NVIDIA driver|cannot find a usable GPU)', result.stderr)
