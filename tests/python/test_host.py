"""What clusters do to a process: names from NSS, CPU masks and limits on threads."""

import os

import numpy as np
import pytest
import zarr
from conftest import CHUNKFEEDD, DATA, SANITIZED, preloading, python, run

import chunkfeed


@pytest.mark.parametrize("form", ["storage.invalid:{}", "dns:///storage.invalid:{}"])
def test_a_name_that_only_nss_knows(serve, form):
    names = preloading("nss_names")
    daemon = serve(DATA, "--listen", "storage.invalid:0", "--insecure", env=names)  # on loopback
    port = daemon.address.rpartition(":")[2]
    code = """
        import sys, chunkfeed
        print(len(list(chunkfeed.Loader("ten.npy", server=sys.argv[1], batch_size=2))))
    """
    assert python(code, form.format(port), env=names).stdout == "5\n"
    assert "ten.npy" in run("ls", "--server", form.format(port), env=names).stdout
    unknown = run("ls", "--server", "other.invalid:1", env=names, status=1).stderr
    assert "other.invalid:1: its host name is not found" in unknown


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one core")
def test_the_private_daemon_is_not_bound_to_its_starter_s_core(tmp_path):
    code = """
        import os, sys, chunkfeed, conftest
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        loader = chunkfeed.Loader(sys.argv[1], batch_size=2)
        list(loader)
        (daemon,) = conftest.private_daemons(os.environ["SLURM_JOB_ID"])
        print(all(os.sched_getaffinity(int(task)) >= cores for task in os.listdir(daemon / "task")))
    """
    options = {"cwd": os.path.dirname(os.path.dirname(__file__))}
    result = python(code, DATA / "ten.npy", env={"SLURM_JOB_ID": str(tmp_path)}, **options)
    assert result.stdout == "True\n"


@pytest.mark.skipif(SANITIZED, reason="the sanitizer starts threads itself")
def test_the_daemon_goes_on_with_the_threads_that_it_has(serve, tmp_path):
    (tmp_path / "files").mkdir()
    for number in range(256):  # later batches want more workers
        np.save(tmp_path / f"files/{number}", np.full(10 if number < 128 else 100_000, number))
    daemon = serve(tmp_path, "--threads", "32", env=preloading("thread_limit"), cwd=tmp_path)
    options = {"server": daemon.address, "batch_size": 16, "ragged": "pad", "prefetch": 2}
    batches = iter(chunkfeed.Loader("files", **options))
    first = next(batches)
    (tmp_path / "no-threads").touch()
    assert [n for batch in [first, *batches] for n in batch["data"][:, 0]] == list(range(256))
    with pytest.raises(chunkfeed.Error, match="threads"):
        list(chunkfeed.Loader("files", timeout=0.5, **options))
    options_of_run = {"env": preloading("thread_limit"), "cwd": tmp_path, "program": CHUNKFEEDD}
    refused = run("--root", tmp_path, "--listen", "127.0.0.1:0", status=1, **options_of_run)
    assert "cannot start a thread" in refused.stderr
    (tmp_path / "no-threads").unlink()
    assert len(list(chunkfeed.Loader("files", **options))) == 16


@pytest.mark.skipif(SANITIZED, reason="the sanitizer must be the first library")
def test_a_slow_opening_counts_as_progress(serve, tmp_path):
    folder = tmp_path.joinpath("data", *"d" * 40)  # each can only be read after the one above
    folder.mkdir(parents=True)
    np.save(folder / "0", [7])
    daemon = serve(tmp_path, env=preloading("slow_stat"))
    loader = chunkfeed.Loader("data", server=daemon.address, batch_size=1, timeout=1)
    np.save(folder / "0", [8])  # so that the stream opens it again
    assert [batch["data"].tolist() for batch in loader] == [[[8]]]


def test_few_descriptors_serve_many_arrays(serve, tmp_path):
    group = zarr.create_group(tmp_path / "wide.zarr")
    for number in range(150):
        group.create_array(f"a{number}", data=np.arange(8) + number, chunks=(2,))
    daemon = serve(tmp_path, "--threads", "32", prefix=["prlimit", "--nofile=128:128"])
    (batch,) = chunkfeed.Loader("wide.zarr", server=daemon.address, batch_size=8)
    assert [batch[f"a{number}"][7] for number in range(150)] == list(range(7, 157))
