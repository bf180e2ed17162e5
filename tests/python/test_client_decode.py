"""decode="client" on the processors gives the batches that the daemon's decoding gives."""

import json

import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from conftest import DATA, assert_same, flip, run
from resuming import assert_resumes, rows
from stored_datasets import CODECS, noise, write, write_any

import chunkfeed

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def one_daemon():
    with chunkfeed.Loader(DATA / "ten.npy", batch_size=1):
        yield


def decoded(dataset, batch_size=3, **options):
    """Compares two epochs with the daemon's, and gives the statistics."""
    with (
        chunkfeed.Loader(dataset, batch_size=batch_size, **options) as plain,
        plain.replace(decode="client") as loader,
    ):
        for _ in range(2):
            for got, wanted in zip(loader, plain, strict=True):
                assert_same(got, wanted)
        assert set(plain.stats()["decoded_on"].values()) == {"daemon"}
        return loader.stats()


@pytest.mark.parametrize("codec", CODECS)
def test_any_codec_and_layout_gives_the_same_batches(tmp_path, codec):
    for seed in range(4):
        seed += 4 * list(CODECS).index(codec)
        options = write_any(tmp_path / str(seed), codec, seed)
        assert set(decoded(tmp_path / str(seed), **options)["decoded_on"].values()) == {"cpu"}


def test_only_the_stored_bytes_are_sent(tmp_path, serve):
    values = noise((20, 100, 100))
    write(tmp_path / "a", "zstd", values, (1, 100, 100))
    stored = sum(path.stat().st_size for path in tmp_path.glob("a/c/*/*/*"))
    bookkeeping, server = 9 * len(values), serve(tmp_path).address
    for decode, wanted in [("client", stored), ("daemon", values.nbytes)]:
        with chunkfeed.Loader("a", server=server, batch_size=4, decode=decode) as loader:
            assert_same({"data": rows(loader)["data"]}, {"data": values})
            stats = loader.stats()
        assert stats["bytes_received"] == wanted + bookkeeping
        assert (stats["chunks_decoded"], stats["decode_amplification"]) == (20, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": {"data": "float64"}},
        {"select": {1: slice(3, 20)}},
        {"select": {1: slice(None, None, -1)}},
        {"window": {0: 1, 1: 10}, "stride": {1: 5}},
        {"window": {0: 2}, "edges": "pad"},
        {"flip": [2]},
        {"window": {0: 1, 1: 10}, "indices": lambda epoch: {0: [0, 5], 1: [3, 10]}},
    ],
)
def test_the_daemon_decodes_what_it_has_to_cut_or_convert(tmp_path, options):
    write(tmp_path / "a", "zstd", noise((9, 20, 30)), (1, 10, 30))
    assert decoded(tmp_path / "a", **options)["decoded_on"] == {"data": "daemon"}


def test_each_field_is_decoded_where_it_can_be(tmp_path):
    group, values = zarr.create_group(tmp_path / "a", zarr_format=2), noise((12, 40, 50))
    for name, options in {
        "whole": {},
        "filtered": {"filters": [numcodecs.Delta("i4")]},
        "several rows": {"chunks": (4, 40, 50)},
        "raw": {"compressors": None},
        "fortran": {"order": "F"},
        "big-endian": {"data": values.astype(">i4")},
    }.items():
        group.create_array(name, **{"data": values, "chunks": (1, 40, 50)} | options)
    places = decoded(tmp_path / "a", shuffle=True)["decoded_on"]
    assert [name for name in places if places[name] != "daemon"] == ["filtered", "whole"]


def test_other_formats_are_decoded_by_the_daemon(tmp_path):
    pq.write_table(pa.table({"data": range(50)}), tmp_path / "a.parquet", row_group_size=1)
    np.savez_compressed(tmp_path / "a.npz", data=noise((9, 50)))
    for name in ("a.parquet", "a.npz"):
        assert decoded(tmp_path / name)["decoded_on"] == {"data": "daemon"}


def test_joined_files_may_differ_in_their_compression(tmp_path):
    for i, level in enumerate([1, 0, 9]):
        data = {"t2m": (("time", "y", "x"), noise((5, 30, 40), "f4", i))}
        encoding = {"zlib": level > 0, "complevel": level, "shuffle": i == 0, "_FillValue": None}
        xr.Dataset(data, {"time": np.arange(5) + 5 * i}).to_netcdf(
            tmp_path / f"{i}.nc", encoding={"t2m": encoding | {"chunksizes": (1, 30, 40)}}
        )
    options = {"concat": "time", "window": {"time": 2}, "stride": 1, "shuffle": True}
    assert decoded(f"{tmp_path}/*.nc", origins=True, **options)["decoded_on"] == {"t2m": "cpu"}


def test_chunks_that_have_grown_in_storage_are_read(tmp_path):
    values = np.random.default_rng(0).integers(256, size=(5, 3000), dtype="u1")
    compressors = {"compressors": numcodecs.Zlib(), "filters": [numcodecs.AsType("f8", "u1")]}
    zarr.create_array(tmp_path / "a", data=values, chunks=(1, 3000), zarr_format=2, **compressors)
    write(tmp_path / "b", "bz2", values[:, :4], (1, 2))
    assert decoded(tmp_path / "a")["samples"] == decoded(tmp_path / "b")["samples"] == 10


def test_samples_may_exceed_a_frame_and_the_daemons_memory(tmp_path, serve):
    values = np.random.default_rng(0).integers(2**16, size=(3, 12, 2**19), dtype="i4")
    write(tmp_path / "small", "blosc, lz4", values, (1, 1, 2**17))
    write(tmp_path / "large", "zstd", values, (1, 6, 2**19))
    for name, memory in [("small", "16MiB"), ("large", "1GiB")]:
        server = serve(tmp_path, "--memory", memory, "--cache", "0").address
        assert decoded(name, 2, server=server)["decoded_on"] == {"data": "cpu"}


@pytest.mark.parametrize("daemons", [1, 3])
def test_an_epoch_resumes_on_other_ranks_and_with_other_decoding(tmp_path, serve, daemons):
    write(tmp_path / "a", "blosc, lz4", noise((61, 30, 40)), (1, 15, 40))
    options = {"server": [serve(tmp_path).address for _ in range(daemons)], "shuffle": True}
    assert decoded("a", last_batch="pad", **options)["decoded_on"] == {"data": "cpu"}
    with chunkfeed.Loader("a", batch_size=4, decode="client", **options) as loader:
        assert_resumes(loader)
        batches = iter(loader)
        next(batches)
        with loader.replace(decode="daemon") as plain:
            plain.load_state_dict(loader.state_dict())
            assert_same(rows(batches), rows(plain))


@pytest.mark.parametrize("codec", ["zstd, crc32c", "gzip", "zstd, checksum", "bz2"])
def test_a_damaged_chunk_is_named_after_the_batches_before_it(tmp_path, codec):
    values = noise((9, 500))
    write(tmp_path / "a", codec, values, (1, 500))
    (chunk,) = (path for name in ("6.0", "c/6/0") if (path := tmp_path / "a" / name).exists())
    sound = chunk.read_bytes()
    for damage in [lambda: flip(chunk, 60), lambda: chunk.write_bytes(sound[:-9]), chunk.touch]:
        chunk.unlink() if damage == chunk.touch else chunk.write_bytes(sound)
        damage()
        messages = set()
        for decode in ("daemon", "client"):
            with chunkfeed.Loader(tmp_path / "a", batch_size=2, decode=decode) as loader:
                batches = iter(loader)
                if decode == "client" and damage != chunk.touch:
                    for i in range(3):
                        assert next(batches)["data"].tobytes() == values[2 * i :][:2].tobytes()
                with pytest.raises(chunkfeed.Error, match=r'"data", chunk (c/)?6.0') as error:
                    list(batches)
                messages.add(str(error.value))
        assert len(messages) == 1


def test_probe_says_where_chunks_were_decoded(tmp_path):
    write(tmp_path / "a", "zstd", noise((9, 500)), (1, 500))
    flags = ["probe", tmp_path / "a", "--decode", "client"]
    assert "decoded on data: cpu" in run(*flags).stdout
    assert json.loads(run(*flags, "--json").stdout)["decoded_on"] == {"data": "cpu"}


def test_another_word_is_refused():
    with pytest.raises(ValueError, match=r"decode.*daemon.*client.*gpu"):
        chunkfeed.Loader(DATA / "ten.npy", batch_size=1, decode="gpu")
