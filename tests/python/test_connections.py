"""A loader that takes several connections to a daemon, since each alone is slow."""

import contextlib
import itertools
import socket
import socketserver
import threading
import time

import numpy as np
import pytest
import zarr
from conftest import eventually, flip

import chunkfeed

VALUES = np.random.default_rng(0).integers(0, 256, (256, 2**18), "u1")
OPTIONS = {"batch_size": 8, "shuffle": True}


class Relay(socketserver.ThreadingTCPServer):
    """Passes each connection on to a daemon, and its replies at a limited rate."""

    daemon_threads = True
    rate = 30e6  # bytes a second

    def __init__(self, target_of):
        super().__init__(("127.0.0.1", 0), None)
        self.target_of, self.numbers = target_of, itertools.count()
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.sockets, self.carried = {}, {}

    def finish_request(self, request, _):
        number = next(self.numbers)
        if not (target := self.target_of(number)):
            return
        with socket.socket() as daemon:
            daemon.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17)
            daemon.connect(("127.0.0.1", int(target.address.rpartition(":")[2])))
            self.sockets[number] = request
            threading.Thread(target=self.pass_on, args=(request, daemon), daemon=True).start()
            self.pass_on(daemon, request, number)

    def pass_on(self, source, sink, number=None):
        with contextlib.suppress(OSError):
            while data := source.recv(2**17):
                sink.sendall(data)
                if number is not None:
                    self.carried[number] = self.carried.get(number, 0) + len(data)
                    time.sleep(len(data) / self.rate)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def busy(self):
        """The connections after the first that have brought frames."""
        return [number for number, size in list(self.carried.items()) if number and size > 2**20]


@pytest.fixture
def relay():
    with contextlib.ExitStack() as stack:

        def start(target_of):
            server = stack.enter_context(Relay(target_of))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connections")
    np.save(folder / "a.npy", VALUES)
    return folder


class Trainer:
    """Goes through epoch after epoch, and holds each batch against a private daemon's."""

    def __init__(self, root, name, server, **options):
        shared = OPTIONS | options.pop("sampling", {})
        self.loader = chunkfeed.Loader(name, server=server.address, **shared, **options)
        loaders = [self.loader, chunkfeed.Loader(root / name, **shared)]
        self.pairs = (pair for _ in itertools.count() for pair in zip(*loaders, strict=True))

    def take(self, count):
        for got, wanted in itertools.islice(self.pairs, count):
            assert list(got) == list(wanted)
            assert all(np.array_equal(got[name], wanted[name]) for name in wanted)

    def take_until(self, condition):
        eventually(lambda: self.take(1) or condition(), 90)


def test_it_takes_more_connections_and_keeps_them_for_later_epochs(serve, relay, root, pki):
    tls = ["--tls-cert", pki / "daemon.pem", "--tls-key", pki / "daemon.key"]
    daemon = serve(root, *tls, "--max-streams", "2")
    link = relay(lambda _: daemon)
    trainer = Trainer(root, "a.npy", link, tls_ca=pki / "ca.pem")
    trainer.take_until(lambda: len(link.busy()) >= 2)
    trainer.take(100)
    assert len(link.carried) <= 17
    assert link.carried[1] + link.carried[2] > 2**23


def test_closing_during_a_connection_s_handshake_closes_that_too(serve, relay, root):
    daemon = serve(root)
    dialled, answered = threading.Event(), threading.Event()

    def target_of(number):
        if number == 1:
            dialled.set()
            answered.wait(30)
        return daemon

    link = relay(target_of)
    trainer = Trainer(root, "a.npy", link)
    trainer.take_until(dialled.is_set)
    threading.Timer(0.05, answered.set).start()
    trainer.loader.close()

    def is_closed():
        chunkfeed.info("a.npy", daemon.address)  # gRPC reads its sockets only during a call
        return 1 in link.sockets and link.sockets[1].fileno() == -1

    eventually(is_closed)


def test_ragged_batches_come_over_several(serve, relay, tmp_path):
    (tmp_path / "files").mkdir()
    for number, row in enumerate(VALUES[:128]):
        np.save(tmp_path / f"files/{number}.npy", np.tile(row, 2)[: 300_000 + 997 * number])
    daemon = serve(tmp_path)
    link = relay(lambda _: daemon)
    trainer = Trainer(tmp_path, "files", link, sampling={"ragged": "pad"}, prefetch=12)
    trainer.take_until(link.busy)
    trainer.take(40)


def test_stored_chunks_come_over_several(serve, relay, tmp_path):
    zarr.create_array(tmp_path / "a", data=VALUES.reshape(32, -1) // 2, chunks=(1, 3 * 2**19))
    daemon = serve(tmp_path)
    link = relay(lambda _: daemon)
    trainer = Trainer(tmp_path, "a", link, sampling={"batch_size": 2}, decode="client")
    trainer.take_until(link.busy)
    trainer.take(20)
    assert trainer.loader.stats()["decoded_on"] == {"data": "cpu"}


def test_a_cut_connection_loses_no_batch(serve, relay, root):
    daemon = serve(root)
    link = relay(lambda _: daemon)
    trainer = Trainer(root, "a.npy", link)
    trainer.take_until(link.busy)
    link.sockets[link.busy()[0]].shutdown(socket.SHUT_RDWR)
    trainer.take(50)


@pytest.mark.parametrize("others_go", ["nowhere", "to another daemon"])
def test_further_connections_that_miss_the_daemon_do_no_harm(serve, relay, root, others_go):
    daemon, other = serve(root), serve(root) if others_go != "nowhere" else None
    tried = set()
    link = relay(lambda number: tried.add(number) or (other if number else daemon))
    trainer = Trainer(root, "a.npy", link)
    trainer.take_until(lambda: len(tried) > 1)
    trainer.take(35)
    assert not link.busy()
    assert daemon.status()["samples"] >= 35 * 8


def test_a_trainer_may_pause_for_longer_than_the_timeout(serve, relay, root):
    daemon = serve(root)
    link = relay(lambda _: daemon)
    trainer = Trainer(root, "a.npy", link, timeout=3, prefetch=8)
    trainer.take_until(link.busy)
    time.sleep(4.5)
    trainer.take(20)


def test_frames_on_further_connections_count_as_progress(serve, relay, tmp_path):
    """A sample takes longer than the timeout, and meanwhile the first call is silent."""
    np.save(tmp_path / "a.npy", np.broadcast_to(VALUES[:120].reshape(-1), (3, 120 * 2**18)))
    daemon = serve(tmp_path)
    link = relay(lambda _: daemon)
    link.rate = 10e6
    with chunkfeed.Loader("a.npy", server=link.address, batch_size=1, timeout=2) as loader:
        assert [batch["data"].sum() for batch in loader] == [VALUES[:120].sum()] * 3
    assert link.busy()


def test_whole_batches_come_before_an_error(serve, relay, tmp_path):
    codecs = [zarr.codecs.Crc32cCodec()]
    data = np.tile(VALUES, (2, 1))
    zarr.create_array(tmp_path / "a", data=data, chunks=(1, 2**18), compressors=codecs)
    # A batch's last row, since the fragment that fails may begin a few rows earlier.
    flip(tmp_path / "a/c/503/0", 100)
    daemon = serve(tmp_path)
    link = relay(lambda _: daemon)
    batches = iter(chunkfeed.Loader("a", server=link.address, batch_size=4))
    for first in range(0, 500, 4):
        np.testing.assert_array_equal(next(batches)["data"], data[first : first + 4])
    with pytest.raises(chunkfeed.Error, match="c/503/0"):
        next(batches)
    assert link.busy()
