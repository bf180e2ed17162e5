"""The daemon's side of a memory link, given memory that it must not write to."""

import fcntl
import os
import socket
import struct

import grpc
import numpy as np
import pytest
from conftest import DATA

GREETING = b"chunkfeed memory link 1\n"


@pytest.fixture
def offer(pb, serve, tmp_path):
    """Streams ten.npy as one batch into a descriptor, and gives the frame that reports it."""
    address = serve(DATA, "--listen", f"unix:{tmp_path}/socket").address

    def stream(memory, offsets=(0, 64, 192)):
        with socket.socket(socket.AF_UNIX) as link, grpc.insecure_channel(address) as channel:
            link.connect(f"{tmp_path}/socket")
            link.sendall(GREETING)
            shared = {"link_key": link.recv(99).removeprefix(GREETING), "array_offsets": offsets}
            socket.send_fds(link, [struct.pack("Q", 7)], [memory])
            start = {"sampling": {"dataset": {"path": "ten.npy"}}, "batch_size": 10}
            requests = [
                pb.StreamRequest(start=start | {"shared_memory": shared}),
                pb.StreamRequest(credit_regions={"regions": [7]}),
            ]
            call = channel.stream_stream(
                "/chunkfeed.v1.Feed/Stream",
                pb.StreamRequest.SerializeToString,
                pb.StreamResponse.FromString,
            )
            return list(call(iter(requests), timeout=60))[-1]

    return stream


def memfd(seals):
    memory = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(memory, 256)
    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, seals)
    return memory


def test_a_batch_is_written_into_a_sealed_memfd(offer):
    frame = offer(memory := memfd(fcntl.F_SEAL_SHRINK))
    assert ([s.length for s in frame.placed], frame.payload) == ([40, 80, 10], b"")
    assert np.frombuffer(os.pread(memory, 40, 0), "i4").tolist() == list(range(10))


def test_other_memory_is_left_alone_and_frames_are_sent(offer, tmp_path):
    (tmp_path / "file").write_bytes(bytes(256))
    file = os.open(tmp_path / "file", os.O_RDWR)
    for memory in [file, memfd(0), memfd(fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)]:
        frame = offer(memory)
        assert (len(frame.placed), len(frame.payload)) == (0, 130)
        assert os.pread(memory, 999, 0) == bytes(256)


@pytest.mark.parametrize("offsets", [(0, 64, 247), (-1, 64, 192), (0, 2**63 - 1, 192), (0, 64), ()])
def test_a_batch_that_would_overrun_its_region_is_refused(offer, offsets):
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        offer(memfd(fcntl.F_SEAL_SHRINK), offsets)
