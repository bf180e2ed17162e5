"""What cutting and converting cost, how they refuse, and their edges."""

import json
import warnings

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from conftest import run

import chunkfeed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def no_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CHUNKFEED_CACHE", "0")
    monkeypatch.setenv("SLURM_JOB_ID", str(tmp_path))


def epoch(path, name="data", **options):
    with chunkfeed.Loader(path, **{"batch_size": 16} | options) as loader:
        batches = list(loader)
    order = np.argsort(np.concatenate([batch["_indices"] for batch in batches]), kind="stable")
    return np.concatenate([batch[name] for batch in batches])[order], loader.stats()


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    path = tmp_path_factory.mktemp("weather") / "w.zarr"
    dims = ("time", "level", "lat", "lon")
    fields = {
        "z": (dims, rng.random((12, 3, 12, 8), "f4")),
        "t2m": (dims[:1] + dims[2:], rng.random((12, 12, 8))),
        "packed": (dims[:1], np.arange(12.0)),
        "land": (dims[2:], rng.random((12, 8)) < 0.5),
    }
    packing = {"packed": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    times = {"time": np.arange(12).astype("M8[D]").astype("M8[ns]")}
    xr.Dataset(fields, times).to_zarr(path, encoding=packing, consolidated=False)
    return path


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"window": {"tme": 2}},
            r'no field has "tme".*"z" \(time: 12, level: 3, lat: 12, lon: 8\)',
        ),
        ({"window": {1: 2}}, "differ in rank"),
        ({"window": {"time": 13}}, "no whole window fits in its 12 positions"),
        ({"window": {"time": 0}}, "at least 1"),
        ({"window": {"time": []}}, "must not be empty"),
        ({"window": {"time": 2, 0: 2}}, "named twice"),
        ({"window": {"time": 2}, "select": {"time": [0, 2, 4]}}, "spanning a gap"),
        ({"window": {"time": 2}, "select": {"time": 0}}, "select has dropped it"),
        ({"window": {"time": 2}, "stride": {"time": 0}}, "stride must be at least 1"),
        ({"stride": {"lat": 2}}, '"lat" has no window'),
        ({"select": {"level": 3}}, '"level" of field "z": 3 is out of range; its length is 3'),
        ({"select": {"level": slice(0, 3, 0)}}, "step must not be 0"),
        ({"fields": ["packed"]}, 'field "packed": it is packed.*mask_and_scale'),
        ({"stack": {"x": ["z", "nope"]}}, 'the fields are: .*"t2m"'),
        ({"stack": {"x": ["z", "t2m"]}}, "has float32 and float64; give it a dtype"),
        ({"stack": {"x": ["z", "time"]}}, "the same axes, windowed alike"),
        ({"stack": {"z": ["z"]}}, 'two arrays of a batch would be called "z"'),
        ({"normalize": {"q": (0, 1)}}, 'normalize names "q", but a batch has "z", "t2m"'),
        (
            {"normalize": {"z": (np.ones(3), 1)}},
            r"\(3,\) does not suit a sample of shape \(3, 12, 8\)",
        ),
        ({"normalize": {"z": (0, 0)}}, "a deviation is 0"),
        ({"normalize": {"z": (np.nan, 1)}}, "nan is no finite float32"),
        ({"dtype": {"z": "float8"}}, '"float8" is none of bool'),
        ({"dtype": {"z": "complex64"}}, "float32 cannot be made complex64"),
        ({"dtype": bool}, "must be a float or an integer"),
        ({"transpose": {"z": (0, 1)}}, r"must name each of \(0, 1, 2\) once"),
    ],
)
def test_a_wrong_option_says_what_exists(weather, options, message):
    with pytest.raises(ValueError, match=message):
        chunkfeed.Loader(weather, **{"batch_size": 1, "fields": ["z", "t2m"]} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"window": 2},
        {"window": {"time": 2.0}},
        {"select": {"time": [True, False]}},
        {"select": {1.5: 0}},
        {"normalize": {"z": 3}},
        {"normalize": {"z": ("a", "b")}},
        {"dtype": {"z": None}},
    ],
)
def test_an_option_of_the_wrong_type_is_named(weather, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        chunkfeed.Loader(weather, batch_size=1, **options)


def test_a_mask_is_not_cut_into_samples_although_it_has_as_many_rows(weather):
    land, _ = epoch(weather, "land", fields=["land", "z"])
    assert np.array_equal(land, [chunkfeed.read(weather, "land")] * 12)


def test_a_negative_axis_reaches_a_mask_by_its_name(weather):
    options = {"fields": ["land", "t2m"], "window": {"time": 1, -2: 6}, "select": {-1: 0}}
    land, _ = epoch(weather, "land", **options)
    assert np.array_equal(land[:2].ravel(), chunkfeed.read(weather, "land")[:, 0])


def test_unlike_dimensions_of_one_length_are_warned_of(weather):
    with pytest.warns(UserWarning, match='unlike dimensions, "lat", "time"'):
        chunkfeed.Loader(weather, batch_size=1, fields=["time", "land"])


def test_slabs_that_cut_through_too_many_chunks_are_warned_of(tmp_path, monkeypatch):
    monkeypatch.setenv("CHUNKFEED_MEMORY", "16MiB")
    zarr.create_array(tmp_path / "a", shape=(2, 2000, 4000), chunks=(1, 25, 4000), dtype="f4")
    with warnings.catch_warnings(action="error"):
        chunkfeed.Loader(tmp_path / "a", batch_size=1)
    with pytest.warns(UserWarning, match="decoded many times"):
        chunkfeed.Loader(tmp_path / "a", batch_size=1, transpose={"data": (1, 0)})


@pytest.mark.parametrize("channels", [2, 3, 8, 13, 20])
@pytest.mark.parametrize("size", [(1, 128), (37, 61), (64, 64)])
def test_images_with_their_channels_moved_first(tmp_path, channels, size):
    images = rng.integers(0, 60000, (5, *size, channels), "u2")
    np.save(tmp_path / "images.npy", images)
    first = images.transpose(0, 3, 1, 2)
    mean = np.arange(channels, dtype="f4").reshape(-1, 1, 1) * 100
    deviation = 2 ** (mean % 3)

    def delivered(**options):
        loader = chunkfeed.Loader(
            tmp_path / "images.npy", batch_size=5, transpose={"data": (2, 0, 1)}, **options
        )
        return next(iter(loader))["data"]

    np.testing.assert_array_equal(delivered(dtype={"data": "f4"}), first.astype("f4"), strict=True)
    moments = (mean.reshape(1, 1, -1), deviation.reshape(1, 1, -1))
    np.testing.assert_array_equal(
        delivered(normalize={"data": moments}), (first - mean) / deviation, strict=True
    )
    with pytest.raises(chunkfeed.Error, match="does not fit in int16"):
        delivered(dtype={"data": "i2"})


def test_one_dtype_changes_only_its_kind_and_times_are_not_masked(weather):
    options = {"fields": ["z", "t2m", "packed", "land", "time"], "mask_and_scale": True}
    batch = next(iter(chunkfeed.Loader(weather, batch_size=3, dtype=np.float16, **options)))
    types = [str(batch[name].dtype) for name in options["fields"]]
    assert types == ["float16", "float16", "float16", "bool", "int64"]
    assert batch["packed"].tolist() == [0, 1, 2]


def test_negative_axes_pass_over_labels(tmp_path):
    group = zarr.create_group(tmp_path / "g")
    group.create_array("x", data=(x := rng.random((5, 4, 6))))
    group.create_array("y", data=np.arange(5))
    options = {"window": {0: 1, -2: 2}, "select": {-1: [5, 0]}, "batch_size": 10}
    (batch,) = chunkfeed.Loader(tmp_path / "g", **options)
    assert np.array_equal(batch["x"], x[..., [5, 0]].reshape(10, 1, 2, 2))
    assert batch["y"].tolist() == [[i // 2] for i in range(10)]
    options["window"] = {-2: 2}
    (batch,) = chunkfeed.Loader(tmp_path / "g", **options)
    assert batch["y"].tolist() == [list(range(5))] * 2


@pytest.mark.parametrize(
    ("stored", "value", "wanted", "shown"),
    [
        ("f4", 65520, "float16", "65520"),
        ("f8", -1e39, "float32", "-1e\\+39"),
        ("f4", 3.4e38, "bfloat16", "3.4e\\+38"),
        ("f4", np.nan, "int32", "nan"),
        ("f8", 255.5, "uint8", "255.5"),
        ("i8", -1, "uint64", "-1"),
        ("u2", 128, "int8", "128"),
    ],
)
def test_overflow_is_an_error_that_gives_the_value(tmp_path, stored, value, wanted, shown):
    values = np.ones((3, 5000), stored)
    values[2, 4321] = value
    np.save(tmp_path / "a", values)
    assert (
        epoch(tmp_path / "a.npy", dtype={"data": wanted}, indices=[0, 1])[0].sum(dtype="f8")
        == 10_000
    )
    with pytest.raises(
        chunkfeed.Error, match=f'"data".*the value {shown} does not fit in {wanted}'
    ):
        epoch(tmp_path / "a.npy", dtype={"data": wanted})


@pytest.mark.parametrize(
    ("version", "dtype", "attributes", "wanted"),
    [
        (3, "f4", {"_FillValue": -9.9}, [0, np.nan, 2]),
        (3, "f4", {"_FillValue": "zczMzMzMI8A="}, [0, np.nan, 2]),
        (3, "f2", {"missing_value": [-9.9, 2]}, [0, np.nan, np.nan]),
        (3, "i1", {"_Unsigned": "true", "_FillValue": 2, "scale_factor": [2]}, [0, 494, np.nan]),
        (3, "i2", {"add_offset": 1}, [1, -8, 3]),
        (2, "i2", {"_ARRAY_DIMENSIONS": ["n"]}, [np.nan, -9, 2]),
        (3, "i2", {"units": "mm since midnight", "_FillValue": 2}, [0, -9, np.nan]),
        (2, "i2", {}, [0, -9, 2]),
    ],
)
def test_markers_as_writers_give_them(tmp_path, version, dtype, attributes, wanted):
    values = np.array([0, -9.9, 2]).astype(dtype)
    zarr.create_array(
        tmp_path / "a", data=values, fill_value=0, attributes=attributes, zarr_format=version
    )
    got, _ = epoch(tmp_path / "a", mask_and_scale=True)
    np.testing.assert_array_equal(got, np.array(wanted, "f4" if attributes else dtype), strict=True)


@pytest.mark.parametrize("codec", [None, "lz4", "zstd", "copied"])
def test_one_level_costs_one_level(tmp_path, codec):
    values = rng.normal(size=(3, 37, 100, 300)).astype("f4")
    blosc = codec and numcodecs.Blosc(
        codec.replace("copied", "lz4"), 5 * (codec != "copied"), 1, 2**14
    )
    options = {"chunks": (1, 37, 100, 300), "compressors": blosc, "zarr_format": 2}
    zarr.create_array(tmp_path / "a", data=values, **options)
    for levels, window in [([20], 1), ([36, 0], 2)]:
        got, stats = epoch(tmp_path / "a", select={1: levels}, window={0: window}, stride={0: 1})
        assert np.array_equal(got, [values[t : t + window, levels] for t in range(4 - window)])
        assert stats["bytes_read"] < 3 * len(levels) * values.nbytes / 37


def test_a_damaged_blosc_table_is_an_error_or_harmless(tmp_path):
    values = rng.integers(9, size=(1, 8, 30_000)).astype("f4")
    options = {"chunks": values.shape, "compressors": numcodecs.Blosc("lz4", 5, 1, 2**14)}
    zarr.create_array(tmp_path / "a", data=values, zarr_format=2, **options)
    keeper = chunkfeed.Loader(tmp_path / "a", batch_size=1)  # so that one daemon serves all
    whole, errors = (tmp_path / "a/0.0.0").read_bytes(), 0
    for at in range(4, 76, 4):
        for word in [0, 17, 2**31 - 1, 2**32 - 5]:
            (tmp_path / "a/0.0.0").write_bytes(
                whole[:at] + word.to_bytes(4, "little") + whole[at + 4 :]
            )
            try:
                assert np.array_equal(epoch(tmp_path / "a", select={1: 5})[0], values[:, 5])
            except chunkfeed.Error as error:
                errors += "chunk 0.0.0" in str(error)
    assert errors > 50
    keeper.close()


def test_a_few_crops_of_uncompressed_data_read_only_their_ranges(tmp_path):
    np.save(tmp_path / "a", values := rng.integers(99, size=(40, 200, 3000), dtype="i2"))
    options = {"window": {0: 4, 1: 10, 2: 50}, "indices": [0, 7777], "dtype": "int32"}
    got, stats = epoch(tmp_path / "a.npy", **options)
    assert np.array_equal(got[1], values[24:28, 90:100, 1850:1900])
    assert stats["bytes_read"] == 2 * 4 * 10 * 50 * 2


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("shape", "chunks", "window", "stride"),
    [
        ((900, 50), [(1, 50)], {0: [0, 1, 5]}, {}),
        ((4000, 9), [(10, 9), (7, 4)], {0: 24}, {0: 1}),
        ((30, 200, 200), [(1, 50, 50), (4, 64, 200)], {0: 1, 1: 32, 2: 32}, {}),
        ((400, 400), [(16, 16)], {0: 20, 1: 20}, {0: 5, 1: 5}),
    ],
)
def test_overlapping_windows_decode_a_chunk_about_once(
    tmp_path, shape, chunks, window, stride, shuffle
):
    group = zarr.create_group(tmp_path / "g")
    for i, each in enumerate(chunks):
        shards = [n * 8 for n in each]
        group.create_array(f"f{i}", data=np.ones(shape, "u2"), chunks=each, shards=shards)
    options = {"window": window, "stride": stride, "shuffle": shuffle, "shuffle_buffer": 0}
    got, stats = epoch(tmp_path / "g", "f0", **options)
    assert got.all()
    assert 1 <= stats["decode_amplification"] <= (1.3 if shuffle else 1)


def test_a_state_belongs_to_its_windows_but_not_to_its_conversions(weather):
    def loader(**options):
        return chunkfeed.Loader(weather, batch_size=2, fields="z", shuffle=True, **options)

    state = loader(window={"time": 2}).state_dict() | {"position": 2}
    loader(window={0: 2}, dtype="float16", transpose={"z": (3, 2, 1, 0)}).load_state_dict(state)
    for other in [{}, {"window": {"time": [0, 1]}}, {"window": {"time": 2}, "select": {"lat": 0}}]:
        with pytest.raises(ValueError, match="another order: select, window or stride differs"):
            loader(**other).load_state_dict(state)


def test_probe_takes_the_options_as_flags(weather):
    flags = "--window time=0,1,5 --stride time=2 --select level=2,0,lat=::2 --select -1=3"
    flags += " --stack x=z,t2m"
    flags += " --normalize x=[[[1]],[[2]],[[3]]],2 --dtype x=float16 --transpose x=2,0,1"
    flags += " --fields packed --mask-and-scale --dtype float64 --json"
    stats = json.loads(run("probe", weather, *flags.split()).stdout)
    assert (stats["samples"], stats["bytes"]) == (4, 4 * (3 * 3 * 6 * 2 + 3 * 8))
    stored = run("probe", weather, "--fields", "packed", "--no-mask-and-scale", "--json").stdout
    assert json.loads(stored)["bytes"] == 24
    for wrong in [
        "--window time",
        "--select time=a:b",
        "--normalize z=[1,[2]],1",
        "--stride t=1,2",
    ]:
        assert wrong.split()[0] in run("probe", weather, *wrong.split(), status=2).stderr
