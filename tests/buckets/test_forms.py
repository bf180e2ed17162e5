"""Every format and form of dataset gives from a URL what it gives from a disk."""

import gzip
import json
import shutil
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import tifffile
import xarray
import zarr
from bucket_fixtures import SCHEMES, age, values, write_array
from conftest import DATA, assert_same, epoch, run
from mock_cloud import Reply

import chunkfeed

pytest_plugins = ["bucket_fixtures"]
ODD_NAMES = ["a b", "a+b", "a=b&c", "100%", "é€", "a'b;c", "(x)"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    top = tmp_path_factory.mktemp("written")
    for name in ["blocks.zarr", "shards.zarr", "volume.zarr", "ragged"]:
        shutil.copytree(DATA / name, top / name)
    for year in (0, 1):
        time = np.arange(12) + 12 * year
        fields = {name: (("time", "x"), values(12, 5, seed=year + ord(name))) for name in "uv"}
        weather = xarray.Dataset(fields, {"time": time, "x": np.arange(5)})
        chunks = {name: {"chunks": (4, 5)} for name in "uv"}
        weather.to_zarr(top / f"years/{year}.zarr", encoding=chunks, zarr_format=2)
    weather.to_zarr(top / "v3.zarr", encoding=chunks, zarr_format=3)
    with zipfile.ZipFile(top / "v3.zip", "w") as archive:
        for path in (top / "v3.zarr").rglob("*"):
            archive.write(path, path.relative_to(top / "v3.zarr"))
    np.save(top / "rows.npy", values(300, 400))
    np.save(top / "labels.npy", np.arange(len(ODD_NAMES)))
    np.savez_compressed(top / "pair.npz", x=values(30, 4), y=np.arange(30))
    for folder in ("odd", "npz", "table/day=1", "table/day=2"):
        (top / folder).mkdir(parents=True)
    for number, name in enumerate(ODD_NAMES):
        np.save(top / f"odd/{name}.npy", values(3, 2, seed=number))
        np.savez(top / f"npz/{number}.npz", x=values(3, seed=number), y=np.array(number))
    for day in (1, 2):
        columns = {name: values(500, seed=day + ord(name)) for name in "abcde"}
        pq.write_table(pa.table(columns), top / f"table/day={day}/0.parquet", row_group_size=200)
    write_other_formats(top)
    age(top)
    return top


def write_other_formats(top):
    for folder in ("nc", "tif", "bin"):
        (top / folder).mkdir()
    for year, form in enumerate(["NETCDF4", "NETCDF3_CLASSIC", "NETCDF4"]):
        time = np.datetime64(f"200{5 - year}-01-01", "ns") + np.arange(9).astype("m8[D]")
        weather = xarray.Dataset({"u": (("time", "x"), values(9, 5, seed=year))}, {"time": time})
        weather.to_netcdf(top / f"nc/{year}.nc", format=form, unlimited_dims=["time"])
        image = values(40, 48, seed=year)
        tifffile.imwrite(top / f"tif/{year}.tif", image, tile=(16, 16), compression="lzw")
        values(50, seed=year).tofile(top / f"bin/{year}.bin")
    with h5py.File(top / "demos.h5", "w") as file:
        for number in range(12):
            data = values(70 + number, 3, seed=number)
            file.create_dataset(f"demo_{number}/x", data=data, chunks=(1, 3), compression="gzip")
    safetensors.numpy.save_file({"x": values(30, 4)}, top / "a.safetensors")
    lists = pa.table({"ids": [list(range(i % 7)) for i in range(90)], "kind": list("abc") * 30})
    pq.write_table(lists, top / "lists.parquet", row_group_size=40)
    with pa.ipc.new_stream(str(top / "lists.arrow"), lists.schema) as stream:
        stream.write_table(lists, 40)


# A dataset, given how to spell a path; its options; and whether it needs a listing.
FORMS = {
    "blosc": (lambda at: at("blocks.zarr"), {}, False),
    "shards": (lambda at: at("shards.zarr"), {}, False),
    "volume": (lambda at: at("volume.zarr"), {}, False),
    "v2 group": (lambda at: at("years/0.zarr"), {}, False),
    "v2 array": (lambda at: at("years/0.zarr/u/"), {}, False),
    "v3 group": (lambda at: at("v3.zarr"), {"window": {"time": 3}, "stride": {"time": 1}}, False),
    "named": (lambda at: at("v3.zarr"), {"fields": ["v"], "select": {"x": [1, 3]}}, False),
    "zip": (lambda at: at("v3.zip"), {}, False),
    "npy": (lambda at: at("rows.npy"), {"select": {1: slice(3, 90)}}, False),
    "npz": (lambda at: at("pair.npz"), {}, False),
    "parquet": (lambda at: at("table/day=1/0.parquet"), {}, False),
    "list": (lambda at: [at(f"odd/{name}.npy") for name in ODD_NAMES], {}, False),
    "joined list": (lambda at: [at(f"years/{n}.zarr") for n in (0, 1)], {"concat": True}, False),
    "folder": (lambda at: at("odd"), {}, True),
    "npz folder": (lambda at: at("npz"), {}, True),
    "ragged": (lambda at: at("ragged"), {"ragged": "pad"}, True),
    "glob": (lambda at: at("years/*.zarr"), {"concat": True}, True),
    "table": (lambda at: at("table"), {"fields": list("abcd")}, True),
    "dict": (lambda at: {"x": at("odd/*.npy"), "y": at("labels.npy")}, {}, True),
    "hdf5": (lambda at: at("demos.h5"), {"fields": ["demo_3/x"]}, False),
    "groups": (lambda at: at("demos.h5"), {"groups": "demo_*", "ragged": "pad"}, False),
    "years": (lambda at: at("nc"), {"concat": "time", "window": {"time": 2}}, True),
    "netcdf folder": (lambda at: at("nc"), {"fields": ["u", "time"], "decode_times": True}, True),
    "tiff": (lambda at: at("tif/0.tif"), {"window": {"y": 10, "x": 12}}, False),
    "tiff folder": (lambda at: at("tif"), {}, True),
    "raw": (lambda at: at("bin"), {"raw": "float32", "concat": True}, True),
    "safetensors": (lambda at: at("a.safetensors"), {}, False),
    "arrow": (lambda at: at("lists.arrow"), {"fields": ["ids"], "ragged": "join"}, False),
    "lists": (
        lambda at: at("lists.parquet"),
        {
            "fields": ["ids", "kind"],
            "ragged": "pad",
            "categories": {"kind": "auto"},
            "filters": [("kind", "!=", "b")],
        },
        False,
    ),
}


def assert_same_loaders(remote, local):
    for _ in range(2):
        for got, wanted in zip(remote, local, strict=True):
            assert_same(got, wanted)
            assert remote.state_dict() == local.state_dict()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("form", FORMS)
def test_batches_and_states_are_those_of_a_disk(cloud, written, scheme, form):
    make, options, lists = FORMS[form]
    cloud.folder.rmdir()
    cloud.folder.symlink_to(written)
    cloud.page = 3 if lists else 1000
    remote, local = make(lambda key: cloud.at(scheme, key)), make(lambda key: f"{written}/{key}")
    if lists and scheme == "web":
        with pytest.raises(chunkfeed.Error, match=r"HTTP cannot list|No such file"):
            chunkfeed.Loader(remote, batch_size=1, **options)
        return
    what = {key: options[key] for key in options.keys() & {"concat", "groups", "raw"}}
    assert chunkfeed.info(remote, **what) == chunkfeed.info(local, **what)
    options = options | {"batch_size": 16, "shuffle": True, "seed": 3}
    with chunkfeed.Loader(remote, **options) as ours, chunkfeed.Loader(local, **options) as theirs:
        assert_same_loaders(ours, theirs)
        assert ours.stats()["requests"] > 0 == theirs.stats()["requests"]
        assert [each.removeprefix(cloud.at(scheme)) for each in ours.files] == [
            each.removeprefix(f"{written}/") for each in theirs.files
        ]


@pytest.mark.parametrize("shards", [None, (5, 40)])
def test_a_client_may_decode_what_a_bucket_holds(cloud, shards):
    data = values(20, 40)
    data[3] = 0
    zarr.create_array(cloud.folder / "a", data=data, chunks=(1, 20), shards=shards)
    age(cloud.folder)
    with chunkfeed.Loader(cloud.at("s3", "a"), batch_size=3, decode="client") as loader:
        for _ in range(2):
            assert_same({"data": np.concatenate([each["data"] for each in loader])}, {"data": data})
        assert loader.stats()["decoded_on"] == {"data": "cpu"}


def test_a_folder_of_tiffs_takes_one_request_for_each(cloud):
    for number in range(60):
        tifffile.imwrite(cloud.folder / f"{number}.tif", values(20, 30, seed=number))
    assert len(epoch("s3://b", 60)["data"]) == 60
    assert len(cloud.gets(r"^[1-5]\d.tif")) <= 2 * 50  # the next epoch begins early
    assert all(each.headers["range"] != "bytes=-65536" for each in cloud.gets(r"^[2-5]\d.tif"))


def test_a_dataset_may_span_disks_and_clouds(cloud, tmp_path):
    arrays = [values(4, seed=seed) for seed in range(4)]
    paths = [*(cloud.at(scheme, f"{scheme}.npy") for scheme in SCHEMES[:3]), tmp_path / "own.npy"]
    for array, name in zip(arrays[:3], SCHEMES, strict=False):
        np.save(cloud.folder / f"{name}.npy", array)
    np.save(paths[-1], arrays[-1])
    assert_same(epoch(paths), {"data": np.stack(arrays)})
    assert_same(epoch({"x": paths[0], "y": paths[-1]}), {"x": arrays[0], "y": arrays[-1]})


def test_the_commands_take_urls(cloud, get):
    data = write_array(cloud.folder / "deep/a.zarr", values(20, 3), (4, 3))
    np.testing.assert_array_equal(get("gs://b/deep/a.zarr", "--storage-option", "anon=true"), data)
    listed = json.loads(run("ls", "--json", "az://b").stdout)
    assert listed["datasets"] == [{"path": "deep/a.zarr", "format": "zarr3"}]
    assert "requests " in run("probe", "s3://b/deep/a.zarr").stdout
    run("verify", "s3://b/deep/a.zarr")
    (cloud.folder / "deep/a.zarr/c/2/0").write_bytes(b"rubbish")
    assert "c/2/0" in run("verify", "s3://b/deep/a.zarr", status=1).stdout


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_chunk_takes_one_request_and_a_cached_one_no_bytes(cloud, scheme):
    data = write_array(cloud.folder / "a.zarr", values(64, 500), (2, 500))
    age(cloud.folder)
    with chunkfeed.Loader(cloud.at(scheme, "a.zarr"), batch_size=8, shuffle=True) as loader:
        for _ in range(3):
            assert all((batch["data"] == data[batch["_indices"]]).all() for batch in loader)
        hedges = loader.stats()["retries"]
    fetches = [each for each in cloud.gets("/c/") if each.sent > 1]
    assert 32 <= len(fetches) <= 32 + hedges


def test_a_shard_s_index_and_a_footer_take_one_request(cloud):
    write_array(cloud.folder / "a.zarr", values(64, 500), (2, 500), shards=(32, 500))
    pq.write_table(
        pa.table({"a": values(100_000)}), cloud.folder / "t.parquet", use_dictionary=False
    )
    assert len(epoch("s3://b/a.zarr", 64)["data"]) == 64
    suffixes = [each for each in cloud.gets("/c/") if each.headers["range"].startswith("bytes=-")]
    assert len({each.key for each in suffixes}) == len(suffixes) == 2
    assert len(cloud.gets("/c/")) <= 8, "neighbours are merged"
    chunkfeed.info("s3://b/t.parquet")
    assert len([each for each in cloud.gets("parquet") if each.sent > 1]) == 1


@pytest.mark.parametrize("compressor", [None, zarr.codecs.BloscCodec(cname="lz4")])
@pytest.mark.parametrize("shards", [None, (2, 37, 128, 256)])
def test_one_level_of_a_large_chunk_is_fetched_alone(cloud, compressor, shards):
    data = values(2, 37, 128, 256)
    path = cloud.folder / "a.zarr"
    write_array(path, data, (1, 37, 128, 256), compressors=compressor, shards=shards)
    assert_same(epoch("s3://b/a.zarr", select={1: 20}), {"data": data[:, 20]})
    stored = sum(each.stat().st_size for each in path.rglob("*") if each.is_file())
    assert sum(each.sent for each in cloud.gets("/c/")) < stored / 3


def test_a_large_chunk_is_fetched_in_parts(cloud):
    data = values(1, 10_000_000)
    write_array(cloud.folder / "a.zarr", data, data.shape, compressors=None)
    assert_same(epoch("s3://b/a.zarr"), {"data": data})
    assert 2**22 < max(each.sent for each in cloud.gets("/c/")) <= 2**23


def test_opening_reads_only_the_arrays_that_are_named(cloud):
    group = zarr.create_group(cloud.folder / "g.zarr")
    for number in range(150):
        group.create_array(f"a{number}", data=np.full(4, number + 1))
    assert epoch("s3://b/g.zarr", fields=["a7", "a149"])["a149"][0] == 150
    assert len(cloud.log) < 60


def test_a_server_that_cannot_list_still_shows_undeclared_nested_keys(cloud):
    path = cloud.folder / "a.zarr"
    keys = {"name": "v2", "separator": "/"}
    data = write_array(path, values(6, 4), (2, 2), zarr_format=2, chunk_key_encoding=keys)
    metadata = json.loads((path / ".zarray").read_text())
    del metadata["dimension_separator"]
    (path / ".zarray").write_text(json.dumps(metadata))
    (path / "0/0").unlink()
    data[:2, :2] = 0
    assert_same(epoch(cloud.at("web", "a.zarr")), {"data": data})
    for row in "012":
        shutil.rmtree(path / row)
    with pytest.warns(UserWarning, match="dimension_separator"):
        epoch(cloud.at("web", "a.zarr"))


def test_attributes_that_cannot_be_read_are_not_absent(cloud):
    write_array(
        cloud.folder / "a.zarr", values(4), (2,), zarr_format=2, attributes={"scale_factor": 2}
    )
    cloud.fault = lambda request, _: Reply(400) if request.key.endswith(".zattrs") else None
    with pytest.raises(chunkfeed.Error, match=r"zattrs: .*HTTP 400"):
        epoch(cloud.at("web", "a.zarr"), mask_and_scale=True)


def test_a_group_that_cannot_be_listed_needs_its_fields_named(cloud):
    zarr.create_group(cloud.folder / "g.zarr").create_array("u", data=values(4))
    with pytest.raises(chunkfeed.Error, match="name the fields or consolidate"):
        epoch(cloud.at("web", "g.zarr"))
    assert_same(epoch(cloud.at("web", "g.zarr"), fields="u"), {"u": values(4)})


def test_metadata_may_be_stored_with_gzip_and_chunks_may_not(cloud):
    data = write_array(cloud.folder / "a.zarr", values(4, 3), (2, 3))
    pattern = "zarr.json"

    def encode(request, reply):
        if request.key.endswith(pattern) and reply.status == 206:
            body = gzip.compress((cloud.folder / request.key).read_bytes())
            return Reply(200, body, {"content-encoding": "gzip", "etag": reply.headers["etag"]})

    cloud.fault = encode
    assert_same(epoch(cloud.at("web", "a.zarr")), {"data": data})
    pattern = "c/1/0"
    with pytest.raises(chunkfeed.Error, match=r"c/1/0: .*Content-Encoding: gzip"):
        chunkfeed.read(cloud.at("web", "a.zarr"), storage_options={"anon": True})


def test_small_rows_warn_of_their_requests_and_shuffle_block_mends_it(cloud):
    data = values(4096, 1024)
    np.save(cloud.folder / "a.npy", data)
    with pytest.warns(UserWarning, match='shuffle_block="4MiB"'):
        chunkfeed.Loader("s3://b/a.npy", batch_size=64, shuffle=True)
    assert_same(epoch("s3://b/a.npy", 64, shuffle=True, shuffle_block="4MiB"), {"data": data})
    assert len(cloud.log) < 100


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("hf://datasets/x", {}, "hf:// cannot be read; a URL must begin with s3://"),
        ("s3:///x", {}, "must be followed by a bucket"),
        ("https://me:hunter2@127.0.0.1/x", {}, "must not have a user name or password"),
        ("https://me:ab/hunter2@127.0.0.1/x", {}, "must not have a user name or password"),
        ("s3://me:12/hunter2@b/x", {}, "must not have a user name or password"),
        ("https://127.0.0.1/x?sig=hunter2", {}, "must not have a query"),
        ("az://b/x?sv=1&sig=hunter2", {}, "must not have a query"),
        ("s3://b/x", {"storage_options": {"secret": "hunter2"}}, 'no storage option "secret"'),
        ("s3://b/x", {"storage_options": {"anon": "hunter2"}}, "must be true or false"),
        ("s3://b/x", {"storage_options": {"region": "a.b/"}}, "cannot be a region"),
        ("s3://b/x", {"allow_urls": ["/data"]}, "file:///PATH"),
        ("s3://b/x", {"disk_cache_size": "1GB"}, "needs disk_cache"),
    ],
)
def test_a_wrong_url_or_option_is_refused_and_not_repeated(cloud, url, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        chunkfeed.info(url, **options)
    assert "hunter2" not in str(caught.value)
    assert not cloud.log


def test_options_may_be_spelled_as_for_s3fs(cloud, monkeypatch):
    np.save(cloud.folder / "a.npy", values(3))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{cloud.url}/az")
    options = {"anon": True, "client_kwargs": {"endpoint_url": f"{cloud.url}/s3"}}
    assert_same(epoch("s3://b/a.npy", storage_options=options), {"data": values(3)})
