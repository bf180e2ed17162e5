"""GPU arrays for DLPack, and the fences that each kind of consumer needs."""

import collections
import functools
import sys
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chunkfeed import _arrays, _native

_LEGACY_DEFAULT_STREAM = 1
_NO_STREAM = -1

# A batch's last fence is put on its consumer's stream, which CuPy would otherwise destroy.
_cupy_streams: dict[int, Any] = {}


class DeviceArray:
    """An array in GPU memory, for the `from_dlpack` of JAX, CuPy or torch.

    The stream that takes it waits for its copy. Its memory is used again only after the last
    reference has gone, and the work that was then queued on that stream, or by JAX, has run.
    """

    def __init__(self, memory: _native.Memory, shape: _arrays.Shape, dtype: str) -> None:
        self._memory = memory
        self.shape = shape
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on cuda:{self.__dlpack_device__()[1]}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        raise TypeError(f"{self!r} is in GPU memory; give it to a from_dlpack function")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _native.device_of(self._memory)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"{self!r} can only be lent where it is, not copied")
        handle = _LEGACY_DEFAULT_STREAM if stream is None or stream == _NO_STREAM else stream
        _native.fence(self._memory, handle, stream != _NO_STREAM)
        if (cupy := sys.modules.get("cupy")) and cupy.cuda.get_current_stream().ptr == handle:
            _cupy_streams[handle] = cupy.cuda.get_current_stream()
        by_jax = _is_called_by_jax()
        if by_jax:
            jax_batches.release_finished()
        versioned = max_version is not None and max_version[0] >= 1
        return _native.capsule(self._memory, versioned, by_jax)


def _is_called_by_jax() -> bool:
    frame = sys._getframe(2) if "jax" in sys.modules else None
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("jax."):
        frame = frame.f_back
    return frame is not None


class _JaxBatches:
    """Keeps the batches that JAX has let go of, until its queued work has run.

    The stream that JAX names for DLPack is not the one that it computes on, and it lets go of an
    array as soon as the last kernel is queued. But it runs a GPU's computations in order, so a
    trivial one that is queued afterwards marks the end of them all.
    """

    # More would let the host run ahead, with a batch's memory for each step.
    _MOST_MARKS = 2

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._marks: collections.deque[tuple[list[Any], list[_native.Memory]]] = collections.deque()

    def release_finished(self, most_marks: int = _MOST_MARKS) -> None:
        with self._lock:
            if memories := _native.take_returned():
                gpus = {_native.device_of(memory)[1] for memory in memories}
                self._marks.append(([-_jax_scalar(gpu) for gpu in gpus], memories))
            while self._marks and (
                len(self._marks) > most_marks or all(mark.is_ready() for mark in self._marks[0][0])
            ):
                for mark in self._marks[0][0]:
                    mark.block_until_ready()
                self._marks.popleft()


@functools.cache
def _jax_scalar(gpu: int) -> Any:
    jax = sys.modules["jax"]
    (device,) = (each for each in jax.local_devices(backend="gpu") if each.local_hardware_id == gpu)
    return jax.device_put(np.int32(0), device)


jax_batches = _JaxBatches()
