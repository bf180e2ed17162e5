"""The simulated driver and nvCOMP of tests/support/gpu, and what a framework does with DLPack."""

import contextlib
import ctypes
import gc
import os
import types

import numpy as np
import pytest
from conftest import BUILD

POINTER, SIZE = ctypes.c_void_p, ctypes.c_size_t
LEGACY_STREAM = 1
# The driver ignores such a fence, as if the code under test had left it out.
FENCES = {"host waits": 1, "consumer waits": 2, "copy waits": 3, "consumer records": 4}

# Once they are loaded, they are what their names find.
os.environ["NVCOMP_PREFER_SYSTEM_LIBRARY"] = "true"
cuda = ctypes.CDLL(BUILD / "tests/simulated/libcuda.so.1")
nvcomp = ctypes.CDLL(BUILD / "tests/simulated/libnvcomp.so.6")
for function, result, *arguments in [
    (cuda.SimulatedAllocate, POINTER, ctypes.c_int, SIZE),
    (cuda.SimulatedCapture, None, POINTER, ctypes.c_bool),
    (cuda.SimulatedDestroyStream, None, POINTER),
    (cuda.SimulatedFaults, ctypes.c_char_p),
    (cuda.SimulatedKernel, None, POINTER, POINTER, SIZE, POINTER),
    (cuda.SimulatedLimit, None, SIZE),
    (cuda.SimulatedStream, POINTER, ctypes.c_int),
    (cuda.SimulatedWait, None, POINTER, POINTER),
    (nvcomp.SimulatedDecodeFailures, None, SIZE),
    (ctypes.pythonapi.PyCapsule_GetPointer, POINTER, ctypes.py_object, ctypes.c_char_p),
    (ctypes.pythonapi.PyCapsule_SetName, ctypes.c_int, ctypes.py_object, ctypes.c_char_p),
]:
    function.restype, function.argtypes = result, arguments

_outputs = []  # a kernel may run after its test has failed


@pytest.fixture(autouse=True)
def sound_use_of_the_gpu():
    cuda.SimulatedReset(0)
    nvcomp.SimulatedDecodeFailures(0)
    before = cuda.SimulatedLiveObjects()
    yield
    gc.collect()
    assert faults() == []
    assert cuda.SimulatedLiveObjects() <= before


def faults():
    """After all that is queued has run."""
    return sorted(set(cuda.SimulatedFaults().decode().splitlines()))


def counts():
    names = ["copies", "allocations", "frees", "legacy_stream_uses", "waits_for_context"]
    values = (ctypes.c_int * len(names))()
    cuda.SimulatedCounts(values)
    return types.SimpleNamespace(**dict(zip(names, values, strict=True)))


@contextlib.contextmanager
def capturing(stream):
    cuda.SimulatedCapture(stream, True)
    try:
        yield
    finally:
        cuda.SimulatedCapture(stream, False)


def read_later(stream, address, shape, dtype):
    """The array holds what the kernel saw, once that has run."""
    _outputs.append(saw := np.zeros(shape, dtype))
    cuda.SimulatedKernel(stream, address, saw.nbytes, saw.ctypes.data)
    return saw


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", POINTER),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    ]


class Borrowed:
    """An array that has been taken through DLPack, and is given back with the last reference."""

    def __init__(self, array, stream, versioned=True):
        name, tensor_at, deleter_at = (
            (b"dltensor_versioned", 32, 16) if versioned else (b"dltensor", 0, 56)
        )
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1) if versioned else None)
        self._managed = ctypes.pythonapi.PyCapsule_GetPointer(capsule, name)
        ctypes.pythonapi.PyCapsule_SetName(
            capsule, b"used_dltensor_versioned" if versioned else b"used_dltensor"
        )
        self._deleter = ctypes.CFUNCTYPE(None, POINTER).from_address(self._managed + deleter_at)
        tensor = _Tensor.from_address(self._managed + tensor_at)
        self.address, self.device = tensor.data, tuple(tensor.device)
        self.shape = tuple(tensor.shape[: tensor.rank])
        kind = {0: "i", 1: "u", 2: "f", 6: "b"}[tensor.type[0]]
        self.dtype = np.dtype(f"{kind}{tensor.type[1] // 8}")

    def __del__(self):
        if hasattr(self, "_deleter"):
            self._deleter(self._managed)

    def read_later(self, stream):
        return read_later(stream, self.address, self.shape, self.dtype)


def seen_by_kernels(batches, stream=None):
    """Each batch is let go of while the kernels that read it are still queued."""
    stream = stream or cuda.SimulatedStream(0)
    seen = [
        {name: Borrowed(array, stream).read_later(stream) for name, array in batch.items()}
        for batch in batches
    ]
    cuda.SimulatedWait(None, stream)
    return seen
