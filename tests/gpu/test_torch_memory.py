"""chunkfeed.torch.Loader on the simulated GPU, with a stand-in for torch's caching allocator."""

import collections
import contextlib
import math
import types

import numpy as np
import pytest
import simulation
import torch
from conftest import DATA, assert_same
from simulation import cuda, sound_use_of_the_gpu  # noqa: F401
from stored_datasets import noise, write

import chunkfeed.torch
from chunkfeed import _torch_memory

pytestmark = pytest.mark.filterwarnings("ignore")
WIDE = np.load(DATA / "wide.npy")


class Tensor:
    """As in torch, its block is free at once for its own stream, and waits for recorded ones."""

    def __init__(self, allocator, shape, dtype):
        self.shape, self.dtype = shape, np.dtype(str(dtype).removeprefix("torch."))
        self.bytes, self.streams = math.prod(shape) * self.dtype.itemsize, []
        self.free = allocator.free[allocator.stream.cuda_stream, self.bytes]
        self.address, marks = self.free.pop() if self.free else (allocator.new(self.bytes), [])
        for mark in marks:
            cuda.SimulatedWait(None, mark)

    def data_ptr(self):
        return self.address

    def record_stream(self, stream):
        self.streams.append(stream.cuda_stream)

    def __del__(self):
        marks = [cuda.SimulatedStream(0) for _ in self.streams]
        for mark, stream in zip(marks, self.streams, strict=True):
            cuda.SimulatedWait(mark, stream)
        if hasattr(self, "address"):
            self.free.append((self.address, marks))


class Allocator:
    def __init__(self):
        self.free, self.blocks, self.most_blocks = collections.defaultdict(list), 0, math.inf
        self.switch_stream()

    def switch_stream(self):
        self.stream = types.SimpleNamespace(cuda_stream=cuda.SimulatedStream(0))

    def new(self, size):
        if self.blocks >= self.most_blocks:
            raise torch.OutOfMemoryError("CUDA out of memory")
        self.blocks += 1
        return cuda.SimulatedAllocate(0, size)

    def step(self, batch):
        """Reads a batch, and then overwrites a temporary of each array's size."""
        stream, seen = self.stream.cuda_stream, {}
        for name, each in batch.items():
            seen[name] = simulation.read_later(stream, each.address, each.shape, each.dtype)
            temporary = Tensor(self, each.shape, each.dtype)
            cuda.SimulatedKernel(stream, temporary.address, temporary.bytes, None)
        return seen


@pytest.fixture
def allocator(monkeypatch):
    made = Allocator()
    monkeypatch.setattr(torch.cuda, "current_stream", lambda gpu: made.stream)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch, "empty", lambda shape, dtype, device: Tensor(made, shape, dtype))
    return made


def open_wide(**options):
    return chunkfeed.torch.Loader(
        DATA / "wide.npy", **{"batch_size": 5, "device": "cuda", "prefetch": 2} | options
    )


def assert_all_seen(seen):
    assert simulation.faults() == []
    assert np.concatenate([each["data"] for each in seen]).tobytes() == WIDE.tobytes()


def test_batches_need_no_gpu_memory_but_torchs(allocator):
    cuda.SimulatedLimit(0)
    made = []
    with open_wide() as loader:
        for _ in range(4):
            assert_all_seen([allocator.step(batch) for batch in loader])
            made.append((allocator.blocks, simulation.counts().allocations))
    assert made[-1] == made[1]
    assert (simulation.counts().legacy_stream_uses, simulation.counts().waits_for_context) == (0, 0)


@pytest.mark.parametrize("fence", ["consumer waits", "copy waits", "consumer records"])
def test_the_simulation_finds_a_fence_that_is_left_out(allocator, fence):
    cuda.SimulatedReset(simulation.FENCES[fence])
    with open_wide() as loader:
        for batch in loader:
            allocator.step(batch)
    assert simulation.faults()
    cuda.SimulatedReset(0)


def test_the_current_stream_may_change_at_every_step(allocator):
    streams, seen = [], []
    for _ in range(2):
        allocator.switch_stream()
        streams.append(allocator.stream)
    with open_wide(batch_size=2) as loader:
        for i, batch in enumerate(loader):
            seen.append(allocator.step(batch))
            allocator.stream = streams[i % 2]
    assert_all_seen(seen)


def test_an_abandoned_pass_gives_its_tensors_back(allocator):
    with open_wide() as loader:
        for _ in range(10):
            allocator.step(next(iter(loader)))
        assert_all_seen([allocator.step(batch) for batch in loader])
    assert sum(map(len, allocator.free.values())) == allocator.blocks < 40


def test_torchs_own_error_is_raised_and_the_loop_can_go_on(allocator):
    kept, allocator.most_blocks = [], 18
    with open_wide() as loader:
        with pytest.raises(torch.OutOfMemoryError):
            kept.extend(loader)
        assert 0 < len(kept) < len(loader)
        allocator.most_blocks = math.inf
        loader.load_state_dict(loader.state_dict())
        assert_all_seen([allocator.step(batch) for batch in [*kept, *loader]])


def test_a_step_may_capture_a_graph_but_not_fetch_in_it(allocator):
    seen = []
    with open_wide() as loader:
        for batch in loader:
            seen.append(allocator.step(batch))
            with simulation.capturing(cuda.SimulatedStream(0)):
                batch.clear()
        assert_all_seen(seen)
        with (
            simulation.capturing(allocator.stream.cuda_stream),
            pytest.raises(chunkfeed.Error, match="captures a CUDA graph"),
        ):
            next(iter(loader))


def test_tensors_are_not_of_inference_mode(monkeypatch):
    stream, empty = types.SimpleNamespace(cuda_stream=0), torch.empty
    monkeypatch.setattr(torch.cuda, "current_stream", lambda gpu: stream)
    monkeypatch.setattr(torch, "empty", lambda shape, dtype, device: empty(shape, dtype=dtype))
    with torch.inference_mode():
        (tensor,) = _torch_memory.Allocation(0, [("bfloat16", (2, 3))])._tensors
    assert (tensor.is_inference(), tensor.dtype, tensor.shape) == (False, torch.bfloat16, (2, 3))


@pytest.mark.parametrize("case", ["decoded", "two daemons", "lost daemon", "ragged"])
def test_other_features_deliver_into_tensors(allocator, tmp_path, serve, case):
    write(tmp_path / "a", "blosc, lz4", noise((23, 20, 30)), (1, 10, 30))
    for i in range(7):
        np.save(tmp_path / f"{i}.npy", noise((3 + 40 * i, 4), seed=i))
    daemons = [serve(tmp_path) for _ in range(1 + ("daemon" in case))]
    options = {"server": [each.address for each in daemons], "batch_size": 2, "shuffle": True}
    options |= {"ragged": "pad"} if case == "ragged" else {"decode": "client"}
    dataset, seen = "*.npy" if case == "ragged" else "a", []
    with contextlib.closing(chunkfeed.Loader(dataset, **options)) as plain:
        wanted = list(plain)
    with chunkfeed.torch.Loader(dataset, device="cuda", prefetch=2, **options) as loader:
        for batch in loader:
            seen.append(allocator.step(batch))
            if case == "lost daemon" and len(seen) == 3:
                daemons[0].kill()
    assert simulation.faults() == []
    for got, each in zip(seen, wanted, strict=True):
        assert_same(got, each)
