"""`chunkfeed verify`."""

import json
import os

import numpy as np
import pytest
import zarr
from conftest import flip, run

VALUES = np.random.default_rng(0).integers(1, 1000, size=(40, 5000), dtype="i4")


def found(*arguments, status):
    report = json.loads(run("verify", *arguments, "--json", status=status).stdout)
    kinds = ["damaged", "missing", "not_served"]
    return {
        k: sorted(f"{each['field']} {each['where']}" for each in report[k])
        for k in kinds
        if report[k]
    }


def test_it_names_each_damaged_or_missing_chunk(tmp_path):
    group = zarr.create_group(tmp_path)
    group.create_array("u", data=VALUES, chunks=(4, 5000), compressors=zarr.codecs.GzipCodec())
    group.create_array("v", data=VALUES, chunks=(2, 5000), shards=(10, 5000))
    group.create_array("text", shape=(2,), dtype=str)
    assert "30 chunks, 1.6MiB: 0 damaged, 0 missing" in run("verify", tmp_path).stdout
    (tmp_path / "u/c/3/0").unlink()
    assert found(tmp_path, status=0) == {"missing": ["u chunk c/3/0"], "not_served": ["text "]}
    assert "chunk c/3/0" in run("verify", tmp_path, "--missing-chunks=error", status=1).stderr
    flip(tmp_path / "u/c/1/0", 99)
    os.truncate(tmp_path / "u/c/9/0", 99)
    flip(tmp_path / "v/c/2/0", -9)
    assert found(tmp_path, "--fields", "u,v", status=1) == {
        "damaged": ["u chunk c/1/0", "u chunk c/9/0", "v shard c/2/0, chunk (0, 0)"],
        "missing": ["u chunk c/3/0"],
    }


def test_it_holds_a_large_stored_member_against_its_checksum(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=VALUES, y=VALUES)
    assert found(path, status=0) == {}
    flip(path, 1_200_000)
    assert (
        'field "y", chunk at row 0: the zip entry "y.npy": its CRC-32'
        in run("verify", path, status=1).stderr
    )


@pytest.mark.parametrize("first", [0, 1])
def test_a_bad_file_hides_no_other(tmp_path, first):
    for number in range(6):
        np.save(tmp_path / f"{number}", VALUES[: 1 + number])
    assert found(tmp_path, "--ragged", "pad", status=0) == {}
    for number in (first, 4):
        os.truncate(tmp_path / f"{number}.npy", 200)
    lines = run("verify", tmp_path, "--ragged", "pad", status=1).stdout
    assert [n for n in range(6) if f"{n}.npy: " in lines] == [first, 4]
