"""DLPack objects on the simulated GPU, taken as CuPy and JAX take them."""

import os
import sys
import types

import numpy as np
import pytest
import simulation
from conftest import DATA, python
from simulation import Borrowed, cuda, sound_use_of_the_gpu  # noqa: F401

import chunkfeed
from chunkfeed import _device_array

WIDE = np.load(DATA / "wide.npy")


def open_wide(**options):
    dataset = "wide.npy" if options.get("server") else DATA / "wide.npy"
    return chunkfeed.Loader(dataset, **{"batch_size": 2, "device": "cuda", "prefetch": 2} | options)


def assert_all_seen(seen):
    assert simulation.faults() == []
    assert np.concatenate(seen).tobytes() == WIDE.tobytes()


@pytest.mark.parametrize(("versioned", "daemons"), [(False, 0), (True, 0), (True, 2)])
def test_kernels_on_any_stream_see_the_right_bytes(serve, versioned, daemons):
    seen, addresses = [], set()
    with open_wide(server=[serve().address for _ in range(daemons)] or None) as loader:
        for batch in loader:
            array, stream = batch["data"], cuda.SimulatedStream(0)
            assert (array.shape, array.dtype) == ((2, 100_000), "float32")
            taken = Borrowed(array, stream, versioned)
            assert taken.device == array.__dlpack_device__() == (2, 0)
            addresses.add(taken.address)
            seen.append(taken.read_later(stream))
    assert_all_seen(seen)
    assert len(addresses) < 8
    assert (simulation.counts().legacy_stream_uses, simulation.counts().waits_for_context) == (0, 0)
    with pytest.raises(TypeError, match="in GPU memory"):
        np.asarray(array)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(1, 0))


@pytest.mark.parametrize("stream", [None, simulation.LEGACY_STREAM, 2])
def test_the_default_streams_are_fenced_too(stream):
    with open_wide() as loader:
        handle = stream or simulation.LEGACY_STREAM
        assert_all_seen([Borrowed(each["data"], stream).read_later(handle) for each in loader])


@pytest.mark.parametrize("on_own_stream", [False, True])
def test_a_batch_may_go_while_a_graph_is_captured(on_own_stream):
    stream, seen = cuda.SimulatedStream(0), []
    with open_wide() as loader:
        for batch in loader:
            taken = Borrowed(batch.pop("data"), stream)
            seen.append(taken.read_later(stream))
            with simulation.capturing(stream if on_own_stream else cuda.SimulatedStream(0)):
                batch.clear()
                del taken
    assert_all_seen(seen)


def test_a_loop_that_keeps_batches_in_groups_soon_allocates_nothing():
    stream, kept, after = cuda.SimulatedStream(0), [], []
    with open_wide(batch_size=1) as loader:
        for _ in range(5):
            for batch in loader:
                kept = [*kept, Borrowed(batch["data"], stream)] if len(kept) < 8 else []
            after.append(simulation.counts())
    assert (after[-1].allocations, after[-1].frees) == (after[-3].allocations, after[-3].frees)


def test_a_stream_of_cupy_is_kept_for_the_last_fence(monkeypatch):
    class Stream:
        def __init__(self):
            self.ptr = cuda.SimulatedStream(0)

        def __del__(self):
            cuda.SimulatedDestroyStream(self.ptr)

    current = [Stream()]
    cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(get_current_stream=lambda: current[0]))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(_device_array, "_cupy_streams", {})
    seen = []
    with open_wide() as loader:
        for batch in loader:
            seen.append(Borrowed(batch["data"], current[0].ptr).read_later(current[0].ptr))
            current[0] = Stream()
        batch.clear()
    assert_all_seen(seen)


class Jax:
    """It names one stream for DLPack and computes on another, and never waits by itself."""

    def __init__(self):
        self.named, self.computing = cuda.SimulatedStream(0), cuda.SimulatedStream(0)
        scope = {"__name__": "jax._src.dlpack", "Borrowed": Borrowed, "named": self.named}
        self.from_dlpack = eval("lambda array: Borrowed(array, named)", scope)

    def compute(self, taken):
        cuda.SimulatedWait(self.computing, self.named)
        return taken.read_later(self.computing)

    def local_devices(self, backend):
        return [types.SimpleNamespace(local_hardware_id=0)]

    def device_put(self, value, device):
        return self

    def __neg__(self):
        mark = cuda.SimulatedStream(0)
        cuda.SimulatedWait(mark, self.computing)
        return types.SimpleNamespace(
            is_ready=lambda: False, block_until_ready=lambda: cuda.SimulatedWait(None, mark)
        )


def test_memory_waits_for_the_stream_that_jax_computes_on(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", jax := Jax())
    _device_array._jax_scalar.cache_clear()
    seen, addresses = [], set()
    with open_wide() as loader:
        for batch in loader:
            taken = jax.from_dlpack(batch["data"])
            addresses.add(taken.address)
            seen.append(jax.compute(taken))
            with simulation.capturing(cuda.SimulatedStream(0)):
                batch.clear()
                del taken
    assert_all_seen(seen)
    assert len(addresses) < 10


def test_the_visible_gpus_may_be_set_until_the_first_pass():
    code = """
        import os, sys, simulation, chunkfeed
        loader = chunkfeed.Loader(sys.argv[1], batch_size=2, device="cuda:1")
        os.environ.update(CUDA_VISIBLE_DEVICES=sys.argv[2])
        print(next(iter(loader))["data"].__dlpack_device__())
    """
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert python(code, DATA / "ten.npy", "0,1", env=env).stdout == "(2, 1)\n"
    failed = python(code, DATA / "ten.npy", "1", env=env, status=1)
    assert "no such GPU; 1 can be seen" in failed.stderr
