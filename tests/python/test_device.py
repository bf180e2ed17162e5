"""DLPack objects on the simulated GPU, taken as JAX or CuPy would take them."""

import ctypes
import sys

import numpy as np
import pytest
from conftest import BUILD, DATA, run

import chunkfeed


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    ]


def consume(versioned, server):
    cuda = ctypes.CDLL("libcuda.so.1")
    cuda.SimulatedStream.restype = ctypes.c_void_p
    pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
    pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    name, offset = (b"dltensor_versioned", 32) if versioned else (b"dltensor", 0)
    dataset = "wide.npy" if server else DATA / "wide.npy"
    loader = chunkfeed.Loader(
        dataset, server=server or None, batch_size=2, device="cuda", prefetch=2
    )
    seen, addresses = np.zeros((24, 2, 100_000), "f4"), set()
    for batch, saw in zip(loader, seen, strict=True):
        array = batch["data"]
        assert (array.shape, array.dtype) == ((2, 100_000), "float32")
        assert array.__dlpack_device__() == (2, 0)
        stream = cuda.SimulatedStream()
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1) if versioned else None)
        tensor = Tensor.from_address(pointer_of(capsule, name) + offset)
        assert (tensor.device[:], tensor.type[:]) == ([2, 0], [2, 32, 1, 0])
        assert tensor.shape[: tensor.rank] == [2, 100_000]
        addresses.add(tensor.data)
        # The kernel is still queued when the batch is let go.
        arguments = [stream, tensor.data, saw.nbytes, saw.ctypes.data]
        cuda.SimulatedKernel(*map(ctypes.c_void_p, arguments))
    assert cuda.SimulatedFaults() == 0
    assert seen.tobytes() == np.load(DATA / "wide.npy").tobytes()
    assert len(addresses) < 8
    with pytest.raises(TypeError, match="in GPU memory"):
        np.asarray(array)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(1, 0))


@pytest.mark.parametrize(("kind", "daemons"), [("legacy", 0), ("versioned", 0), ("versioned", 2)])
def test_kernels_on_any_stream_see_the_right_bytes(serve, kind, daemons):
    paths = {
        "LD_LIBRARY_PATH": str(BUILD / "tests/simulated"),
        "PYTHONPATH": ":".join(sys.path),
    }
    run(
        __file__,
        kind,
        *(serve().address for _ in range(daemons)),
        program=sys.executable,
        env=paths,
    )


if __name__ == "__main__":
    consume(sys.argv[1] == "versioned", sys.argv[2:])
