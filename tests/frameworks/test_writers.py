"""Files as other writers leave them, which other readers have stumbled over."""

import json

import ml_dtypes
import numcodecs
import numpy as np
import pyarrow as pa
import pytest
import tensorstore
import zarr
from conftest import assert_same, epoch

import chunkfeed

VALUES = np.random.default_rng(0).integers(1, 1000, size=(40, 3000), dtype="i4")


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("direct", ["off", "on"])
@pytest.mark.parametrize("start", [4096, 75])
def test_npy_data_may_start_anywhere(tmp_path, serve, start, direct):
    header = b"{'descr':'<i4','fortran_order':False,'shape':(40,3000)}".ljust(start - 10)
    front = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header
    (tmp_path / "a.npy").write_bytes(front + VALUES.tobytes())
    server = serve(tmp_path, "--direct", direct).address
    for options in [{}, {"shuffle": True}, {"shuffle": True, "dtype": "int32"}]:
        assert_same(epoch("a.npy", server=server, **options), {"data": np.load(tmp_path / "a.npy")})
    assert_same(epoch(".", server=server), {"data": VALUES[None]})


def test_an_npy_file_cut_four_bytes_short(tmp_path):
    np.save(path := tmp_path / "a.npy", VALUES)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(chunkfeed.Error, match=r"a\.npy: .* 480128 bytes, but it has 480124"):
        chunkfeed.Loader(path, batch_size=1)


def test_zstd_without_a_content_size_or_in_several_frames(tmp_path):
    zarr.create_array(tmp_path, data=VALUES, chunks=(20, 3000))
    with pa.CompressedOutputStream(str(tmp_path / "c/0/0"), "zstd") as stream:
        stream.write(VALUES[:20].tobytes())
    assert (tmp_path / "c/0/0").read_bytes()[4] & 0b11100000 == 0  # the flags of a size
    (tmp_path / "c/1/0").write_bytes(b"".join(map(numcodecs.Zstd().encode, VALUES[20:])))
    assert_same(epoch(tmp_path), {"data": VALUES})


@pytest.mark.parametrize("name", ["default", "v2"])
def test_a_key_encoding_without_a_configuration(tmp_path, name):
    separator = {"default": "/", "v2": "."}[name]
    keys = {"name": name, "separator": separator}
    zarr.create_array(tmp_path, data=VALUES, chunks=(20, 1000), chunk_key_encoding=keys)
    edit(tmp_path / "zarr.json", lambda array: array["chunk_key_encoding"].pop("configuration"))
    assert_same(epoch(tmp_path), {"data": VALUES})


def test_a_bare_nan_in_the_attributes(tmp_path):
    zarr.create_array(tmp_path, data=VALUES)
    edit(tmp_path / "zarr.json", lambda array: array["attributes"].update(range=[np.nan, np.inf]))
    assert "[NaN, Infinity]" in (tmp_path / "zarr.json").read_text()
    assert_same(epoch(tmp_path), {"data": VALUES})


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_bfloat16_as_tensorstore_writes_it(tmp_path, driver):
    values = VALUES.astype(ml_dtypes.bfloat16)
    values[20:] = 1.5
    store = tensorstore.open(
        {"driver": driver, "kvstore": f"file://{tmp_path}/"},
        create=True,
        dtype=tensorstore.bfloat16,
        shape=values.shape,
        fill_value=values[-1, 0],
        chunk_layout=tensorstore.ChunkLayout(chunk_shape=[10, 3000]),
    ).result()
    store[:20] = values[:20]
    assert_same(epoch(tmp_path), {"data": values})
    assert_same(epoch(tmp_path, dtype="float32"), {"data": values.astype("f4")})


@pytest.mark.parametrize("change", ["append", "rewrite"])
def test_a_store_that_changes_while_the_daemon_runs(tmp_path, serve, change):
    array = zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(3, 3000))
    reach = {"server": serve(tmp_path).address, "prefetch": 1}
    assert_same(epoch("a.zarr", **reach), {"data": VALUES})  # which fills the cache
    running = iter(chunkfeed.Loader("a.zarr", batch_size=3, **reach))
    next(running)
    if change == "append":
        array.append(-VALUES)
    else:
        array[:] = -VALUES
    with pytest.raises(chunkfeed.Error, match="changed while the dataset was being read"):
        list(running)
    assert_same(epoch("a.zarr", **reach), {"data": array[:]})
