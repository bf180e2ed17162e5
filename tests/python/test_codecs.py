"""numcodecs' codecs and filters, and shards in every position, as zarr-python reads them."""

import json
import lzma

import numcodecs
import numpy as np
import pytest
import zarr
from conftest import DATA
from zarr import codecs

import chunkfeed

pytestmark = pytest.mark.filterwarnings("ignore")
RAW = [{"id": lzma.FILTER_DELTA, "dist": 4}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
CHECKED = [
    ("bz2", {}),
    ("lzma", {}),
    ("crc32", {}),
    ("crc32", {"location": "end"}),
    ("crc32c", {"location": "start"}),
    ("adler32", {}),
    ("fletcher32", {}),
]
UNCHECKED = [
    ("lz4", {}),
    ("lzma", {"format": lzma.FORMAT_ALONE}),
    ("lzma", {"format": lzma.FORMAT_RAW, "filters": RAW}),
    ("shuffle", {"elementsize": 4}),
    ("shuffle", {"elementsize": 3}),
]
FILTERS = [
    ("<i4", "delta", {"dtype": "<i4", "astype": "<i2"}),
    ("<u1", "delta", {"dtype": "|u1"}),
    (">i8", "delta", {"dtype": ">i8"}),
    ("<f4", "delta", {"dtype": "<f4"}),
    ("<f8", "delta", {"dtype": "<f8", "astype": "<f2"}),
    ("<f4", "fixedscaleoffset", {"dtype": "<f4", "astype": "<i2", "scale": 7.3, "offset": 0.1}),
    ("<f8", "fixedscaleoffset", {"dtype": "<f8", "astype": "<f4", "scale": 7.3, "offset": 0.1}),
    (">i2", "fixedscaleoffset", {"dtype": ">i2", "astype": "|i1", "scale": 0.3, "offset": 50}),
    ("<f8", "quantize", {"dtype": "<f8", "astype": "<f2", "digits": 1}),
    ("<f4", "quantize", {"dtype": "<f4", "digits": 1}),
    ("<f8", "astype", {"decode_dtype": "<f8", "encode_dtype": "<f4"}),
    ("<i8", "astype", {"decode_dtype": "<i8", "encode_dtype": "|u1"}),
    ("<f4", "bitround", {"keepbits": 4}),
    ("?", "packbits", {}),
]


@pytest.fixture(scope="module", autouse=True)
def one_daemon():
    with chunkfeed.Loader(DATA / "ten.npy", batch_size=1):
        yield


def write(path, dtype="<i4", **options):
    values = np.random.default_rng(0).random((13, 10, 7)) * 100
    values = (values > 50 if dtype == "?" else values).astype(dtype)
    values[:4, :6] = 1
    return zarr.create_array(path, data=values, **{"chunks": (4, 6, 7), "fill_value": 1} | options)


def spelled(version, name, parameters):
    if version == 2:
        return [numcodecs.get_codec({"id": name} | parameters)]
    return [{"name": f"numcodecs.{name}", "configuration": parameters}]


def assert_read_alike(path):
    wanted = zarr.open_array(path)[...]
    assert chunkfeed.read(path).tobytes() == wanted.astype(wanted.dtype.newbyteorder("=")).tobytes()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("name", "parameters"), CHECKED + UNCHECKED)
def test_a_codec_reads_sound_chunks_and_refuses_others(tmp_path, version, name, parameters):
    write(tmp_path / "a", zarr_format=version, compressors=spelled(version, name, parameters))
    assert_read_alike(tmp_path / "a")
    chunk = tmp_path / "a" / ("1.0.0" if version == 2 else "c/1/0/0")
    whole = chunk.read_bytes()
    flipped = [whole[:40] + bytes([whole[40] ^ 4]) + whole[41:]] * ((name, parameters) in CHECKED)
    for damaged in [whole[:-12], whole[:3], *flipped]:
        chunk.write_bytes(damaged)
        with pytest.raises(chunkfeed.Error, match=r"chunk (c/)?1.0.0"):
            chunkfeed.read(tmp_path / "a")


@pytest.mark.parametrize("layout", ["C", "F", "v3"])
@pytest.mark.parametrize(("dtype", "name", "parameters"), FILTERS)
def test_a_filter_gives_the_same_bits(tmp_path, layout, dtype, name, parameters):
    if layout != "v3":
        write(
            tmp_path / "a", dtype, zarr_format=2, order=layout, filters=spelled(2, name, parameters)
        )
    elif dtype.startswith(">") or (name == "quantize" and "astype" in parameters):
        pytest.skip("zarr-python has no such v3 array")
    else:
        write(tmp_path / "a", dtype, filters=spelled(3, name, parameters))
    assert_read_alike(tmp_path / "a")


def test_delta_may_follow_a_transposition_but_not_precede_one(tmp_path):
    filters = [codecs.TransposeCodec(order=(1, 0, 2)), *spelled(3, "delta", {"dtype": "int32"})]
    write(tmp_path / "a", filters=filters)
    assert_read_alike(tmp_path / "a")
    zarr.create_array(tmp_path / "b", shape=(2, 3, 4), dtype="i4", filters=filters[::-1])
    with pytest.raises(chunkfeed.Error, match='"delta" is not supported before "transpose"'):
        chunkfeed.read(tmp_path / "b")


def test_a_quoted_number_is_a_parameter_too(tmp_path):
    wanted = write(tmp_path / "a", "<i2", zarr_format=2, filters=[numcodecs.Shuffle(2)])[...]
    metadata = json.loads((tmp_path / "a/.zarray").read_text())
    metadata["filters"][0]["elementsize"] = "2"
    (tmp_path / "a/.zarray").write_text(json.dumps(metadata))
    assert np.array_equal(chunkfeed.read(tmp_path / "a"), wanted)


def shard(shape, *inside, **options):
    return codecs.ShardingCodec(chunk_shape=shape, codecs=inside, **options)


TURN, BIG = codecs.TransposeCodec(order=(2, 0, 1)), codecs.BytesCodec(endian="big")


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        (
            {"serializer": shard((4, 6, 12), shard((2, 3, 4), TURN, BIG, codecs.GzipCodec()))},
            (4, 6, 12),
        ),
        (
            {"serializer": shard((4, 6, 6), shard((2, 6, 3), BIG), index_location="start")},
            (4, 6, 6),
        ),
        ({"serializer": shard((2, 3, 4), BIG), "compressors": codecs.ZstdCodec()}, (12, 12, 12)),
        ({"filters": [TURN], "serializer": shard((2, 3, 4), TURN, BIG)}, (3, 4, 2)),
        (
            {"filters": [TURN], "serializer": shard((6, 12, 4), TURN, shard((2, 1, 2), BIG))},
            (12, 4, 6),
        ),
    ],
)
def test_shards_may_nest_and_have_codecs_around_them(tmp_path, options, unit):
    write(tmp_path / "a", **{"chunks": (12, 12, 12), "compressors": None} | options)
    assert_read_alike(tmp_path / "a")
    assert chunkfeed.info(tmp_path / "a")["fields"]["data"]["chunk_shape"] == unit


@pytest.mark.parametrize("shards", [None, (8, 12, 7)])
def test_a_missing_chunk_can_be_an_error(tmp_path, shards):
    write(tmp_path / "a", shards=shards)
    options = {"batch_size": 13, "missing_chunks": "error"}
    assert len(list(chunkfeed.Loader(tmp_path / "a", select={0: slice(4, None)}, **options))) == 1
    with pytest.raises(chunkfeed.Error, match=r'field "data", .*c/0/0/0.*: it is missing'):
        list(chunkfeed.Loader(tmp_path / "a", **options))


@pytest.mark.parametrize("compressor", ["lz4", "lz4hc", "zstd"])
@pytest.mark.parametrize("dtype", ["i2", "f4", "i8"])
def test_blosc_streams_of_any_length_and_alignment(tmp_path, compressor, dtype):
    rng = np.random.default_rng(0)
    group = zarr.create_group(tmp_path, zarr_format=2)
    wanted = {}
    for length, block in [(61, 0), (127, 256), (4096, 0), (70_001, 2**14), (600_001, 0)]:
        values = wanted[f"n{length}"] = (rng.random((3, length)) * 700).astype(dtype)
        codec = numcodecs.Blosc(compressor, 1, numcodecs.Blosc.SHUFFLE, block)
        group.create_array(f"n{length}", data=values, chunks=(1, length), compressors=codec)
    (batch,) = chunkfeed.Loader(tmp_path, batch_size=3)
    for name, values in wanted.items():
        np.testing.assert_array_equal(batch[name], values)
