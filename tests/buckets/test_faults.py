"""A server that fails gives right bytes or a clear error, and never a fill value."""

import collections
import dataclasses
import json
import random
import threading
import time

import numpy as np
import pytest
from bucket_fixtures import SCHEMES, age, free_port, values, write_array
from conftest import assert_same, epoch, eventually, run
from mock_cloud import Reply, error

import chunkfeed

pytest_plugins = ["bucket_fixtures"]
CHUNK = "a.zarr/c/5/0"
# Too little to read the whole dataset ahead.
TIGHT = ["--memory", "16MiB", "--cache", "0"]


@pytest.fixture
def data(cloud):
    written = write_array(cloud.folder / "a.zarr", values(32, 3000), (2, 3000), compressors=None)
    age(cloud.folder)
    return written


def first_times(count, make):
    """A fault for the first so many requests for CHUNK."""
    tries = iter(range(count))
    return lambda request, reply: (
        make(reply) if request.key == CHUNK and next(tries, None) is not None else None
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_404_is_a_missing_chunk(cloud, data, scheme):
    (cloud.folder / CHUNK).unlink()
    data[10:12] = 0
    assert_same(epoch(cloud.at(scheme, "a.zarr")), {"data": data})
    with pytest.raises(chunkfeed.Error, match="chunk c/5/0"):
        epoch(cloud.at(scheme, "a.zarr"), missing_chunks="error")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (error(403, "AccessDenied"), "access is denied.*s3:ListBucket"),
        (error(404, "NoSuchBucket"), "there is no bucket s3://b"),
        (error(404, "ResourceNotFound"), "access is denied"),
        (error(400, "InvalidObjectState"), "HTTP 400 InvalidObjectState"),
        (Reply(404, "page not found"), "HTTP 404"),
        (Reply(204), "HTTP 204"),
        (Reply(304), "HTTP 304"),
        (Reply(200, b"<html>Please sign in</html>"), "was changed|has 27 bytes"),
        (Reply(206, b"x", {"content-range": "bytes 7-7/*"}), "Content-Range"),
        (Reply(206, b"x", {"content-range": "bytes 7-7/24000"}), "another range"),
        (Reply(302, headers={"location": "/s3/b/" + CHUNK}), "redirects"),
    ],
)
def test_nothing_else_is(cloud, data, reply, message):
    cloud.fault = lambda request, _: reply if request.key == CHUNK else None
    with pytest.raises(chunkfeed.Error, match=f"s3://b/a.zarr: .*chunk c/5/0: .*({message})"):
        epoch("s3://b/a.zarr")


def test_a_bucket_that_cannot_be_listed_serves_what_it_has(cloud):
    data = write_array(cloud.folder / "a.zarr", values(8, 3), (2, 3), zarr_format=2)
    cloud.lists = False
    assert_same(epoch("s3://b/a.zarr"), {"data": data})
    (cloud.folder / "a.zarr/1.0").unlink()
    with pytest.raises(chunkfeed.Error, match=r"chunk 1.0: .*without s3:ListBucket"):
        epoch("s3://b/a.zarr")


@pytest.mark.parametrize(
    "make",
    [
        lambda _: error(503, "SlowDown"),
        lambda _: error(429, "TooManyRequests", retry_after="0"),
        lambda _: error(500, "InternalError"),
        lambda _: error(400, "RequestTimeout"),
        lambda _: Reply(0),
        lambda reply: dataclasses.replace(reply, cut_at=0),
    ],
)
def test_a_fault_that_passes_is_retried(cloud, data, make):
    cloud.fault = first_times(3, make)
    with chunkfeed.Loader("s3://b/a.zarr", batch_size=32) as loader:
        np.testing.assert_array_equal(next(iter(loader))["data"], data)
        # curl itself repeats a request whose connection was closed without a word.
        assert loader.stats()["retries"] >= (3 if make(Reply()).status else 0)
    assert len(cloud.gets(CHUNK)) >= 4


@pytest.mark.parametrize("stalls", [False, True])
def test_a_body_that_is_cut_or_stops_is_resumed(cloud, data, stalls):
    over = threading.Event()
    stall = over if stalls else None
    cloud.fault = first_times(2, lambda reply: dataclasses.replace(reply, cut_at=5000, stall=stall))
    assert_same(epoch("s3://b/a.zarr"), {"data": data})
    over.set()
    ranges = [each.headers["range"] for each in cloud.gets(CHUNK)]
    assert {"bytes=5000-23999", "bytes=10000-23999"} <= set(ranges)


def test_a_body_is_not_resumed_from_another_version(cloud, data):
    def replace(reply):
        (cloud.folder / CHUNK).write_bytes(bytes(24_000))
        return dataclasses.replace(reply, cut_at=5000)

    cloud.fault = first_times(1, replace)
    with pytest.raises(chunkfeed.Error, match="c/5/0: it was changed"):
        epoch(cloud.at("web", "a.zarr"))


def test_a_request_that_gets_no_answer_is_hedged(cloud, data):
    over, waits = threading.Event(), []
    cloud.fault = first_times(1, lambda _: waits.append(over.wait(60)))
    assert_same(epoch("s3://b/a.zarr", timeout=10), {"data": data})
    assert not waits, "the first request is still waiting"
    over.set()


def test_a_late_reply_is_not_used_and_does_not_cost_its_connection(cloud, data):
    over, late = threading.Event(), []

    def delay(_):
        late.append(threading.current_thread())  # the mock has one for each connection
        over.wait(60)
        return Reply(403, "late")

    cloud.fault = first_times(1, delay)
    with chunkfeed.Loader("s3://b/a.zarr", batch_size=len(data)) as loader:
        (batch,) = loader
        over.set()
        late[0].join(0.3)
        assert late[0].is_alive()
        for each in (batch, *loader):
            assert_same({"data": each["data"]}, {"data": data})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_mix_of_faults_and_quirks_gives_the_right_bytes(cloud, scheme, seed):
    data = values(60, 700, seed=seed)
    write_array(cloud.folder / "a.zarr", data, (3, 700), shards=(15, 700) if seed % 2 else None)
    age(cloud.folder)
    draw, lock = random.Random(seed), threading.Lock()

    def fault(request, reply):
        with lock:
            kind, cut_at = draw.randrange(14), draw.randrange(len(reply.body) + 1)
        if reply.status != 206:
            return (
                [error(503, "SlowDown"), Reply(0), dataclasses.replace(reply, cut_at=cut_at)][kind]
                if kind < 3
                else None
            )
        whole = (cloud.folder / request.key).read_bytes()
        plain = {name: value for name, value in reply.headers.items() if name != "content-range"}
        first = int(reply.headers["content-range"].split()[1].split("-")[0])
        fewer = {"content-range": f"bytes {first}-{first + cut_at // 2}/{len(whole)}"}
        return [
            error(503, "SlowDown"),
            Reply(0),
            dataclasses.replace(reply, cut_at=cut_at),
            dataclasses.replace(reply, status=200),  # as rclone answers
            Reply(200, whole, plain),
            Reply(200, whole, plain, cut_at=cut_at),
            Reply(200, whole, plain, chunked=True),
            Reply(206, reply.body[: cut_at // 2 + 1], plain | fewer),
            *[None] * 6,
        ][kind]

    cloud.fault = fault
    assert_same(epoch(cloud.at(scheme, "a.zarr"), shuffle=True), {"data": data})


def test_a_server_that_ignores_ranges_cannot_serve_a_large_file(cloud):
    np.save(cloud.folder / "a.npy", values(5000, 1000))
    cloud.fault = lambda request, reply: (
        Reply(200, (cloud.folder / request.key).read_bytes()) if reply.status == 206 else None
    )
    with pytest.raises(chunkfeed.Error, match=r"a.npy: .*ignores Range"):
        epoch(cloud.at("web", "a.npy"))


@pytest.mark.parametrize(
    ("scheme", "shards", "change"),
    [
        ("s3", None, "replace"),
        ("s3", None, "remove"),
        ("az", None, "replace"),
        ("web", None, "replace later"),
        ("web", (400, 20_000), "replace"),
        ("web", (400, 20_000), "remove"),
    ],
)
def test_an_object_that_changes_in_mid_epoch_fails_as_changed(cloud, serve, scheme, shards, change):
    write_array(cloud.folder / "a.zarr", values(400, 20_000), (4, 20_000), shards=shards)
    age(cloud.folder)
    daemon = serve(cloud.at(scheme), *TIGHT)
    batches = iter(chunkfeed.Loader("a.zarr", server=daemon.address, batch_size=4, prefetch=1))
    next(batches)
    if scheme != "web":
        eventually(lambda: any(each.sent > 10_000 and each.is_listing for each in cloud.log))
    last = cloud.folder / ("a.zarr/c/0/0" if shards else "a.zarr/c/99/0")
    if change == "replace later":
        time.sleep(3.1)  # nothing but its date tells
    last.unlink() if change == "remove" else last.write_bytes(last.read_bytes())
    with pytest.raises(chunkfeed.Error, match="it was changed while"):
        collections.deque(batches, 0)


@pytest.mark.parametrize("scheme", ["s3", "web"])
def test_the_next_epoch_has_what_was_written_in_between(cloud, data, scheme):
    with chunkfeed.Loader(cloud.at(scheme, "a.zarr"), batch_size=32) as loader:
        for seed in range(1, 4):
            [batch] = loader
            np.testing.assert_array_equal(batch["data"], data)
            data[10:12] = values(2, 3000, seed=seed)
            (cloud.folder / CHUNK).write_bytes(data[10:12].tobytes())


def test_a_listing_that_never_ends_or_is_no_listing_is_refused(cloud):
    (cloud.folder / "d").mkdir()
    np.save(cloud.folder / "d/0.npy", values(2))
    token = "<IsTruncated>true</IsTruncated><NextContinuationToken>eA==</NextContinuationToken>"
    for body, message in [
        (f"<ListBucketResult>{token}</ListBucketResult>", "the same page"),
        ("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "no way to go on"),
        ("<ListBucketResult><Contents><Key>d/0", "not a whole listing"),
        (bytes(65 * 2**20), "the limit for that is 64MiB"),
    ]:
        cloud.fault = lambda request, _, body=body: Reply(200, body) if request.is_listing else None
        with pytest.raises(chunkfeed.Error, match=f"s3://b/d: .*{message}"):
            chunkfeed.info("s3://b/d")


def test_a_long_listing_is_progress(cloud):
    (cloud.folder / "d").mkdir()
    for number in range(30):
        np.save(cloud.folder / f"d/{number}.npy", values(2))
    cloud.page = 1
    cloud.fault = lambda request, _: time.sleep(0.1 * request.is_listing)
    assert chunkfeed.Loader("s3://b/d", batch_size=1, timeout=2).num_samples == 30


def test_a_wrong_bucket_key_or_host_says_which(cloud):
    for url, message in [
        ("s3://none/a.zarr", "there is no bucket s3://none"),
        ("az://none/a.zarr", "there is no bucket az://none"),
        ("gs://b/none.zarr", "gs://b/none.zarr: No such file"),
        ("s3://b/x/../a.zarr", 'must not have ".."'),
        (f"http://127.0.0.1:{free_port()}/a.zarr", "connect"),
    ]:
        with pytest.raises(chunkfeed.Error, match=message):
            chunkfeed.info(url)


def test_a_folder_that_cannot_be_listed_is_not_just_called_missing(cloud):
    cloud.fault = lambda request, _: error(403, "AccessDenied") if request.is_listing else None
    with pytest.raises(chunkfeed.Error, match=r"s3://b/d: No such file.*cannot be listed.*denied"):
        chunkfeed.info("s3://b/d")


def test_an_endpoint_needs_its_scheme(cloud):
    with pytest.raises(chunkfeed.Error, match="endpoint must begin with http://"):
        chunkfeed.info("s3://b/a.zarr", storage_options={"endpoint_url": cloud.host})


@pytest.mark.slow
def test_a_server_that_has_gone_is_named_within_a_short_timeout(cloud, data):
    with chunkfeed.Loader("s3://b/a.zarr", batch_size=1, timeout=10) as loader:
        cloud.fault = lambda request, _: Reply(0)  # for the connections that are open
        cloud.close()
        with pytest.raises(chunkfeed.Error, match=f"{cloud.host}.*connect"):
            list(loader)


@pytest.mark.slow
def test_an_outage_is_ridden_out_for_as_long_as_the_timeout_allows(cloud, data):
    until = time.monotonic() + 27
    cloud.fault = lambda request, _: (
        error(500, "InternalError") if request.key == CHUNK and time.monotonic() < until else None
    )
    assert_same(epoch("s3://b/a.zarr"), {"data": data})


@pytest.mark.parametrize("verdict", ["latency", "bandwidth", "throttling"])
def test_probe_says_what_holds_a_bucket_back(cloud, data, verdict):
    tries = collections.Counter()

    def fault(request, reply):
        if "/c/" not in request.key:
            return None
        tries[request.key] += 1
        if verdict == "latency":
            return time.sleep(0.5)
        if verdict == "throttling":
            return error(503, "SlowDown") if tries[request.key] < 5 else None
        threading.Timer(0.5, (stall := threading.Event()).set).start()
        return dataclasses.replace(reply, cut_at=15_000, stall=stall)

    cloud.fault = fault
    report = json.loads(run("probe", "--json", "s3://b/a.zarr").stdout)
    assert report["bottleneck"] == verdict
    assert "--disk-cache" in report["advice"]
