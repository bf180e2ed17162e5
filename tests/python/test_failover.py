"""Daemons that go and come back, while a loader's batches stay the same."""

import concurrent.futures
import itertools
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import grpc
import numpy as np
import pytest
import zarr
from conftest import epoch, eventually, flip, run

import chunkfeed

VALUES = np.random.default_rng(0).integers(0, 99, (400, 64), "i4")
OPTIONS = {"batch_size": 8, "shuffle": True, "prefetch": 2}


@pytest.fixture
def daemons(serve, tmp_path):
    zarr.create_array(tmp_path / "0/a", data=VALUES, chunks=(10, 64))
    shutil.copytree(tmp_path / "0", tmp_path / "1")
    return [serve(tmp_path / name) for name in "01"]


class Trainer:
    """Goes through epoch after epoch, and holds each batch against a private daemon's."""

    def __init__(self, path, server, **options):
        loaders = [chunkfeed.Loader("a", server=server, **OPTIONS, **options)]
        loaders.append(chunkfeed.Loader(path, **OPTIONS))
        self.loader = loaders[0]
        self.pairs = (pair for _ in itertools.count() for pair in zip(*loaders, strict=True))

    def take(self, count):
        for got, wanted in itertools.islice(self.pairs, count):
            assert got["_indices"].tolist() == wanted["_indices"].tolist()
            np.testing.assert_array_equal(got["data"], VALUES[wanted["_indices"]])

    def take_until_it_uses(self, daemon):
        before = daemon.status()["samples"]
        eventually(lambda: self.take(3) or daemon.status()["samples"] > before)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_lost_daemon_is_replaced_and_a_returning_one_used(daemons, tmp_path, capfd, how):
    trainer = Trainer(tmp_path / "0/a", [daemon.address for daemon in daemons], timeout=8)
    for daemon in daemons:
        trainer.take(7)
        daemon.send(how)
        trainer.take(60)
        if how == signal.SIGSTOP:
            daemon.send(signal.SIGCONT)
        else:
            assert daemon.process.wait() == (0 if how == signal.SIGTERM else -how)
            daemon.start()
        trainer.take_until_it_uses(daemon)
        lost, back = capfd.readouterr().err.splitlines()
        assert daemon.address in lost
        assert lost.endswith("going on with 1 of 2 daemons")
        assert back.endswith(f"{daemon.address} is in use again")


@pytest.mark.parametrize("count", [1, 2])
def test_a_client_that_decodes_loses_no_batch_with_a_daemon(serve, tmp_path, count):
    zarr.create_array(tmp_path / "a", data=VALUES, chunks=(1, 32))
    daemons = [serve(tmp_path) for _ in range(count)]
    trainer = Trainer(tmp_path / "a", [daemon.address for daemon in daemons], decode="client")
    for daemon in daemons:
        trainer.take(7)
        daemon.kill()
        daemon.start()
        trainer.take(60)
        trainer.take_until_it_uses(daemon)
    assert trainer.loader.stats()["decoded_on"] == {"data": "cpu"}


@pytest.mark.parametrize("count", [1, 2])
def test_a_loader_waits_for_daemons_that_are_all_restarting(daemons, tmp_path, count):
    addresses = [daemon.address for daemon in daemons[:count]]

    def restart():
        for daemon in daemons:
            daemon.kill()
        timer = threading.Timer(0.3, daemons[count - 1].start)
        timer.start()
        return timer

    timer = restart()
    trainer = Trainer(tmp_path / "0/a", addresses)
    timer.join()
    for use in [
        lambda: trainer.take(70),
        lambda: np.testing.assert_array_equal(chunkfeed.read("a", server=addresses), VALUES),
    ]:
        trainer.take(5)
        timer = restart()
        use()
        timer.join()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_with_all_daemons_gone_the_error_names_them(daemons, tmp_path, how):
    addresses = [daemon.address for daemon in daemons]
    trainer = Trainer(tmp_path / "0/a", addresses, timeout=3)
    trainer.take(3)
    for daemon in daemons:
        daemon.send(how)
    with pytest.raises(chunkfeed.Error, match=".*".join(addresses)):
        trainer.take(20)
    with pytest.raises(chunkfeed.Error, match=".*".join(addresses)):
        chunkfeed.Loader("a", server=addresses, batch_size=1, timeout=0.3)
    for daemon in daemons:
        daemon.kill()


def test_a_daemon_that_returns_with_other_data_is_left_out(daemons, tmp_path, capfd):
    trainer = Trainer(tmp_path / "0/a", [daemon.address for daemon in daemons], timeout=2)
    trainer.take(5)
    daemons[1].kill()
    zarr.open_array(tmp_path / "1/a")[:] = 1
    daemons[1].start()
    eventually(lambda: trainer.take(1) or "holds other data" in capfd.readouterr().err)
    trainer.take(120)
    daemons[0].kill()
    with pytest.raises(chunkfeed.Error, match=f"{daemons[1].address} holds other data"):
        trainer.take(20)
    assert daemons[1].status()["samples"] == 0


def test_a_lone_daemon_that_returns_with_an_older_version_is_an_error(daemons, serve, tmp_path):
    zarr.open_array(tmp_path / "1/a")[:] = 1
    trainer = Trainer(tmp_path / "0/a", daemons[0].address)
    trainer.take(5)
    daemons[0].kill()
    serve(tmp_path / "1", "--listen", daemons[0].address)
    with pytest.raises(chunkfeed.Error, match="not the data that the loader has been given"):
        trainer.take(20)


@pytest.mark.parametrize("fault", ["other data", "no data", "fresh copy", "damage", "token"])
@pytest.mark.parametrize("taken", [5, 50])  # in an epoch, and between two
def test_a_daemon_that_goes_wrong_unseen_costs_no_batch(daemons, serve, tmp_path, fault, taken):
    trainer = Trainer(tmp_path / "0/a", [daemon.address for daemon in daemons], timeout=5)
    trainer.take(taken)
    daemons[1].kill()
    shutil.rmtree(tmp_path / "1/a")
    if fault != "no data":
        shutil.copytree(tmp_path / "0/a", tmp_path / "1/a", copy_function=shutil.copy)
    if fault == "other data":
        zarr.open_array(tmp_path / "1/a")[:] = 1
    for chunk in (tmp_path / "1/a").glob("c/*/0") if fault == "damage" else []:
        flip(chunk, 2)
    (tmp_path / "tokens").write_text("secret")
    flags = ["--token-file", tmp_path / "tokens"] * (fault == "token")
    serve(tmp_path / "1", "--listen", daemons[1].address, *flags)
    for _ in range(12):
        time.sleep(0.02)
        trainer.take(10)


def test_damage_in_one_copy_is_read_from_the_other(serve, tmp_path, capfd):
    values = np.random.default_rng(0).integers(0, 2**31, (64, 4096), "i4")
    zarr.create_array(tmp_path / "0/a", data=values, chunks=(8, 4096))
    shutil.copytree(tmp_path / "0", tmp_path / "1")
    for chunk in (tmp_path / "1/a").glob("c/*/0"):
        flip(chunk, 2)  # which no hash of its content covers
    server = [serve(tmp_path / name).address for name in "01"]
    np.testing.assert_array_equal(epoch("a", server=server)["data"], values)
    assert re.search(f"{server[1]}: a: .*chunk c/.*going on with 1", capfd.readouterr().err)


@pytest.mark.parametrize("restarted", [False, True])
def test_new_data_counts_once_all_daemons_have_it(daemons, tmp_path, restarted):
    server = [daemon.address for daemon in daemons]
    loader = chunkfeed.Loader("a", server=server, batch_size=100, timeout=2)

    def rewrite(number):
        zarr.open_array(tmp_path / f"{number}/a")[:] = VALUES + 1
        if restarted:
            daemons[number].kill()
            daemons[number].start()

    def values():
        return np.concatenate([batch["data"] for batch in loader])

    rewrite(1)
    np.testing.assert_array_equal(values(), VALUES)
    daemons[0].kill()
    with pytest.raises(chunkfeed.Error, match=f"{server[1]} holds other data"):
        values()
    daemons[0].start()
    rewrite(0)
    np.testing.assert_array_equal(values(), VALUES + 1)
    for daemon in daemons:
        before = daemon.status()["samples"]
        eventually(lambda d=daemon, n=before: values().any() and d.status()["samples"] > n, 8)


def stand_in(channel, stream, options=()):
    """A server and its address. It passes Prepare on to `channel`, and gives Stream to `stream`."""
    prepare = channel.unary_unary("/chunkfeed.v1.Feed/Prepare")
    handlers = {
        "Prepare": grpc.unary_unary_rpc_method_handler(lambda request, _: prepare(request)),
        "Stream": grpc.stream_stream_rpc_method_handler(stream),
    }
    server = grpc.server(
        concurrent.futures.ThreadPoolExecutor(8),
        [grpc.method_handlers_generic_handler("chunkfeed.v1.Feed", handlers)],
        options=options,
    )
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    return server, address


def test_a_daemon_that_answers_but_sends_nothing_is_replaced(daemons, tmp_path, capfd):
    """As one whose disk hangs would."""
    channel = grpc.insecure_channel(daemons[1].address, [("grpc.enable_http_proxy", 0)])
    over = threading.Event()

    def stream(*_):
        over.wait(60)
        yield b""

    hung, address = stand_in(channel, stream, [("grpc.http2.max_ping_strikes", 0)])
    try:
        Trainer(tmp_path / "0/a", [daemons[0].address, address], timeout=3).take(60)
    finally:
        over.set()
        hung.stop(None).wait()
        channel.close()
    assert f"{address} made no progress for 1.5 s; going on" in capfd.readouterr().err


def test_an_older_daemon_is_sent_a_mask_s_samples(daemons, pb):
    channel = grpc.insecure_channel(daemons[0].address, [("grpc.enable_http_proxy", 0)])
    stream, sent = channel.stream_stream("/chunkfeed.v1.Feed/Stream"), []

    def pass_on(requests, _):
        return stream(sent.append(pb.StreamRequest.FromString(each)) or each for each in requests)

    older, address = stand_in(channel, pass_on)
    mask = VALUES[:, 0] < 50
    try:
        got = epoch("a", server=address, indices=mask, shuffle=True)
    finally:
        channel.close()
        older.stop(None).wait()
    np.testing.assert_array_equal(got["data"], VALUES[mask])
    assert sent[1].indices.samples == np.flatnonzero(mask).tolist()


def test_a_name_stands_for_a_daemon_at_each_of_its_addresses(serve, tmp_path, pki):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.2 feed.test\n127.0.0.3 feed.test\n")
    # Names are looked up only in that file, so that no name server is asked.
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    mounts = " && ".join(
        f"mount --bind {tmp_path}/{n} /etc/{n}" for n in ["hosts", "nsswitch.conf"]
    )
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounts + ' && exec "$@"', "-"]
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("there is no right to make a mount namespace")
    zarr.create_array(tmp_path / "a", data=VALUES, chunks=(10, 64))
    tls = ["--tls-cert", pki / "daemon.pem", "--tls-key", pki / "daemon.key", "--insecure"]
    flags = [*tls, "--metrics", "127.0.0.1:0", "--listen"]
    first = serve(tmp_path, *flags, "127.0.0.2:0")
    port = first.address.split(":")[1]
    others = [serve(tmp_path, *flags, f"127.0.0.{n}:{port}") for n in (3, 4)]
    code = f"""
import os, urllib.request, chunkfeed
loader = chunkfeed.Loader("a", server="feed.test:{port}", batch_size=8, tls_ca="{pki}/ca.pem")
assert len(list(loader)) == 50
for url in {[daemon.logged(r"metrics at (.*)")[1] for daemon in (first, others[0])]}:
    text = urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(url).read()
    assert b"chunkfeed_samples_total 0" not in text
open("{hosts}", "w").write("127.0.0.4 feed.test\\n127.0.0.5 feed.test\\n")
os.kill({first.process.pid}, 9), os.kill({others[0].process.pid}, 9)
assert len(list(loader)) == 50
"""
    run(*private[1:], sys.executable, "-c", code, program=private[0])
    assert others[1].metrics()["chunkfeed_samples_total"] >= 400
    first.kill()
    others[0].kill()
