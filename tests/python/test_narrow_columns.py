"""A shuffle caches narrow columns side by side, as records."""

import numpy as np
import pytest
import zarr
from conftest import assert_same, epoch

import chunkfeed


@pytest.fixture(autouse=True)
def no_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CHUNKFEED_CACHE", "0")
    monkeypatch.setenv("SLURM_JOB_ID", str(tmp_path))


def test_they_are_decoded_once_and_converted(tmp_path):
    rng = np.random.default_rng(0)
    group, names = zarr.create_group(tmp_path / "g"), [f"c{i}" for i in range(9)]
    table = rng.integers(1000, size=(50_001, 9))
    for i, name in enumerate(names):
        values = table[:, i].astype("i2" if i < 4 else "f4")
        group.create_array(name, data=values, chunks=(1000 << i % 2,))
    options = {"stack": {"x": names}, "dtype": {"x": "i4"}, "batch_size": 999, "shuffle": True}
    assert np.array_equal(epoch(tmp_path / "g", shuffle_buffer="500kB", **options)["x"], table)
    with chunkfeed.Loader(tmp_path / "g", shuffle_buffer="500kB", **options) as loader:
        list(loader)
    assert loader.stats()["decode_amplification"] == 1
    mean = np.arange(9, dtype="f4")
    got = epoch(tmp_path / "g", **options | {"normalize": {"x": (mean, 4)}, "dtype": None})
    assert np.array_equal(got["x"], (table - mean) / 4)
    got = epoch(tmp_path / "g", 16, stack={"x": names[4:], "y": names[:2]}, shuffle=True)
    assert np.array_equal(got["x"], table[:, 4:])
    with pytest.raises(chunkfeed.Error, match=r'field "c0": the value .* does not fit in int8'):
        epoch(tmp_path / "g", **options | {"dtype": {"x": "i1"}})
    (tmp_path / "g/c4/c/7").write_bytes(b"no zstd")
    with pytest.raises(chunkfeed.Error, match='field "c4", chunk c/7'):
        epoch(tmp_path / "g", **options)


@pytest.mark.parametrize("shuffle_buffer", ["1GB", "9MB"])
def test_long_ones_of_unlike_layouts(tmp_path, shuffle_buffer):
    """Their records fill many slices, and the columns' chunks end inside some of those."""
    rng = np.random.default_rng(0)
    rows, group = 300_001, zarr.create_group(tmp_path / "g", zarr_format=2)
    layouts = [(t, (), (120_000,), "C") for t in ["u1", "u1", "i2", ">i2", "f8", ">i8", "c16"]]
    layouts += [("f4", (), (length,), "C") for length in [120_000, 60_000, 40_000] * 2]
    layouts += [("i2", (3,), (120_000, 3), "C")]
    odd = [("i2", (3,), (120_000, 4), "C"), ("i4", (2,), (120_000, 2), "F")]
    columns = {}
    for i, (dtype, row, chunks, order) in enumerate(layouts + odd):
        columns[f"c{i}"] = values = rng.integers(1, 250, (rows, *row)).astype(dtype)
        values[240_000:] *= i != 8  # so that a chunk is missing
        group.create_array(f"c{i}", data=values, chunks=chunks, order=order, fill_value=0)
    for more in [], ["c14"], ["c15"]:
        fields = [*list(columns)[: len(layouts)], *more]
        options = {"fields": fields, "shuffle": True, "shuffle_buffer": shuffle_buffer}
        got = epoch(tmp_path / "g", 50_000, **options)
        assert_same(got, {name: columns[name] for name in fields})
