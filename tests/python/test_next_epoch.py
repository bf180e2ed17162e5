"""An epoch's first batches are made while the one before it ends."""

import signal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from conftest import eventually

import chunkfeed

VALUES = np.arange(1, 241).reshape(240, 1) * np.ones(3000, "i4")


def values_of(loader):
    batches = list(loader)
    order = np.argsort(np.concatenate([batch["_indices"] for batch in batches]))
    return np.concatenate([batch["data"] for batch in batches])[order]


def bytes_read_by(daemon):
    return int(daemon.proc("io").read_text().split()[1])


@pytest.mark.parametrize("same_epoch", [False, True])
def test_they_are_read_early_and_once_and_not_counted_before(tmp_path, serve, same_epoch):
    np.save(tmp_path / "a", VALUES)
    daemon = serve(tmp_path, "--cache", "0")
    loader = chunkfeed.Loader(
        "a.npy", batch_size=40, prefetch=3, shuffle=True, server=daemon.address
    )
    for epoch in range(4):
        loader.set_epoch(0 if same_epoch else epoch)
        assert (values_of(loader) == VALUES).all()
        assert loader.stats()["bytes_read"] == (epoch + 1) * VALUES.nbytes
    eventually(lambda: bytes_read_by(daemon) > 4.49 * VALUES.nbytes)
    hashed = 5 * 24 * 4096  # some of each chunk for each epoch, to tell one dataset from another
    assert bytes_read_by(daemon) - hashed < (5.1 if same_epoch else 4.6) * VALUES.nbytes


def write_zarr(path, values):
    zarr.create_array(path, data=values, chunks=(10, 3000), overwrite=True)


def write_in_place(path, values):
    zarr.open_array(path, mode="a", shape=values.shape, dtype="i8", chunks=(10, 3000))[:] = values


def write_attributes(path, values):
    if not path.exists():
        zarr.create_array(path, data=VALUES, zarr_format=2)
    zarr.open_array(path).attrs["scale_factor"] = int(values[0, 0])


def write_npy(path, values):
    with path.open("wb") as file:
        np.save(file, values)


def write_folder(path, values):
    path.mkdir(exist_ok=True)
    for number, row in enumerate(values):
        np.save(path / f"{number}", row)


def write_parquet(path, values):
    pq.write_table(pa.table({"data": values[:, 0]}), path)


@pytest.mark.parametrize(
    "write", [write_zarr, write_in_place, write_attributes, write_npy, write_folder, write_parquet]
)
@pytest.mark.parametrize("prefetch", [2, 99])
def test_data_rewritten_between_epochs_is_never_stale(tmp_path, serve, write, prefetch):
    write(tmp_path / "a", VALUES)
    options = {"batch_size": 40, "prefetch": prefetch, "mask_and_scale": True}
    loader = chunkfeed.Loader("a", server=serve(tmp_path).address, **options)
    for factor in (1, 0 if write is write_in_place else 3, 2):
        write(tmp_path / "a", factor * VALUES)
        assert (values_of(loader).reshape(240, -1) == factor * VALUES[:, :1]).all()


@pytest.mark.parametrize("shape", [(64, 10), (64, 10**5)])
def test_data_rewritten_through_a_memory_map(tmp_path, serve, shape):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "i4", shape)
    daemon = serve(tmp_path)
    loader = chunkfeed.Loader(
        "a.npy", batch_size=8, shuffle=True, prefetch=2, server=daemon.address
    )
    for epoch in range(4):
        mapped[:] = epoch
        assert (values_of(loader) == epoch).all()
        daemon.wait_for_early_reads(epoch + 1)


def test_a_mapped_part_is_watched_among_compressed_ones(tmp_path, serve):
    zarr.create_array(tmp_path / "0.zarr", data=np.ones((64, 10), "i4"))
    zarr.create_array(tmp_path / "1.zarr", data=np.ones((64, 10), "i4"), compressors=None)
    mapped = np.memmap(tmp_path / "1.zarr/c/0/0", "i4", "r+")
    options = {"batch_size": 8, "shuffle": True, "concat": True, "prefetch": 2}
    daemon = serve(tmp_path)
    loader = chunkfeed.Loader("*.zarr", server=daemon.address, **options)
    for epoch in range(2, 5):
        mapped[:] = epoch
        assert set(values_of(loader).ravel()) == {1, epoch}
        daemon.wait_for_early_reads(epoch - 1)


def test_a_mapped_part_that_is_not_read_early_is_never_stale(tmp_path, serve):
    zarr.create_array(tmp_path / "0.zarr", data=np.ones((64, 10), "i4"), chunks=(1, 10))
    zarr.create_array(tmp_path / "1.zarr", data=np.ones((64, 10), "i4"), compressors=None)
    mapped = np.memmap(tmp_path / "1.zarr/c/0/0", "i4", "r+")
    daemon = serve(tmp_path)
    loader = chunkfeed.Loader(
        "*.zarr", server=daemon.address, batch_size=8, concat=True, prefetch=2
    )
    for epoch in range(5):
        mapped[:] = epoch + 2
        assert (values_of(loader)[64:] == epoch + 2).all()
        daemon.wait_for_early_reads(epoch + 1)


def test_an_idle_loader_leaves_room_for_another_s_indices(tmp_path, serve):
    np.save(tmp_path / "a", np.zeros(10**6, "u1"))
    options = {"batch_size": 10**5, "server": serve(tmp_path, "--memory", "64MiB").address}
    loaders = [chunkfeed.Loader("a.npy", indices=range(n), **options) for n in (400_000, 700_000)]
    assert [len(list(loader)) for loader in loaders] == [4, 7]


def test_a_stall_between_epochs_is_forgotten(tmp_path, serve):
    np.save(tmp_path / "a", VALUES[:, :9])
    daemon = serve(tmp_path)
    loader = chunkfeed.Loader("a.npy", batch_size=30, prefetch=8, timeout=1, server=daemon.address)
    batches = iter(loader)
    next(batches)
    daemon.send(signal.SIGSTOP)
    assert len(list(batches)) == 7
    with pytest.raises(chunkfeed.Error):  # which takes until the idle loader's timeout is past
        chunkfeed.info("a.npy", daemon.address, timeout=1.5)
    daemon.send(signal.SIGCONT)
    assert len(list(loader)) == 8
