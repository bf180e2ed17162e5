"""An epoch's checks share one round trip, and reading goes on meanwhile."""

import collections
import itertools
import threading
import time

import numpy as np
import pytest
import zarr
from bucket_fixtures import age, values, write_array
from conftest import eventually

import chunkfeed

pytest_plugins = ["bucket_fixtures"]
FIRST = "a.zarr/c/0/0"
METRICS = ["--metrics", "127.0.0.1:0"]


def hedges_of(daemon):
    return daemon.metrics()["chunkfeed_retries_total"]


def test_all_checks_are_under_way_at_once_and_none_is_made_twice(cloud, serve):
    group = zarr.create_group(cloud.folder / "g.zarr")
    for name in "uv":
        group.create_array(name, data=values(32, 9), chunks=(2, 9), dimension_names=["time", "x"])
    age(cloud.folder)
    daemon = serve(cloud.at("s3"), *METRICS)
    options = {"batch_size": 4, "fields": ["u", "v"], "window": {"time": 2}}
    loader = chunkfeed.Loader("g.zarr", server=daemon.address, **options)
    collections.deque(loader, 0)
    daemon.wait_for_early_reads(1)
    cloud.log.clear()
    # The three folders' names, and each array's chunks.
    asked, all_asked, in_time = set(), threading.Event(), []

    def answer_together(request, _):
        if request.is_listing:
            asked.add(request.target)
            if len(asked) == 5:
                all_asked.set()
            in_time.append(all_asked.wait(10))

    cloud.fault = answer_together
    collections.deque(loader, 0)
    assert len(asked) == 5
    assert all(in_time)
    daemon.wait_for_early_reads(2)
    assert sum("delimiter" in each.query for each in cloud.log) <= 3 + hedges_of(daemon)


@pytest.mark.parametrize("scheme", ["s3", "web"])
@pytest.mark.parametrize("changes", [False, True])
def test_a_chunk_that_is_on_its_way_is_fetched_again_only_if_it_has_changed(
    cloud, serve, scheme, changes
):
    data = write_array(cloud.folder / "a.zarr", values(32, 3000), (2, 3000), compressors=None)
    age(cloud.folder)
    daemon = serve(cloud.at(scheme), "--cache", "0", *METRICS)
    loader = chunkfeed.Loader("a.zarr", server=daemon.address, batch_size=2, prefetch=2)
    batches = iter(loader)
    next(batches)
    asked, begun = threading.Event(), threading.Event()

    def hold_the_early_reply(request, reply):
        if request.key == FIRST and not asked.is_set():
            asked.set()
            reply.before_last_byte = begun
        elif asked.is_set() and (request.is_listing or request.key.endswith("zarr.json")):
            begun.set()

    cloud.fault = hold_the_early_reply
    collections.deque(batches, 0)
    assert asked.wait(20)
    cloud.log.clear()
    if changes:
        data[:2] += 1
        (cloud.folder / FIRST).write_bytes(data[:2].tobytes())
        age(cloud.folder / FIRST, 30)
    np.testing.assert_array_equal(next(iter(loader))["data"], data[:2])
    fetched = sum(each.sent == data[:2].nbytes for each in cloud.gets(FIRST))
    assert changes <= fetched <= changes + hedges_of(daemon)


def test_what_the_disk_cache_gives_before_the_listing_has_come_is_checked(cloud, serve, tmp_path):
    data = write_array(cloud.folder / "a.zarr", values(200, 3000), (1, 3000), compressors=None)
    age(cloud.folder)
    daemon = serve(cloud.at("s3"), "--cache", "0", "--disk-cache", tmp_path / "cache")
    loader = chunkfeed.Loader("a.zarr", server=daemon.address, batch_size=1, prefetch=100)
    collections.deque(loader, 0)
    eventually(
        lambda: sum(each.stat().st_size > 12_000 for each in tmp_path.glob("cache/**/*")) >= 200
    )
    # Far enough for the next epoch to start early, with too little credit to reach the change.
    collections.deque(itertools.islice(loader, 128), 0)
    daemon.wait_for_early_reads(2)
    data[95] += 1
    (cloud.folder / "a.zarr/c/95/0").write_bytes(data[95].tobytes())
    age(cloud.folder / "a.zarr/c/95/0", 30)
    cloud.fault = lambda request, _: time.sleep(0.3) if request.is_listing else None
    np.testing.assert_array_equal(np.concatenate([batch["data"] for batch in loader]), data)
