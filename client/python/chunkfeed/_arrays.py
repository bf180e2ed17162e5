"""Turns a batch's memory into arrays."""

import importlib
import math
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from chunkfeed import _native

Shape: TypeAlias = tuple[int, ...]
Maker: TypeAlias = Callable[[_native.Memory, Shape], Any]

_LEGACY_DEFAULT_STREAM = 1
_NO_STREAM = -1


def numpy_type(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        return np.dtype(cast("type[np.generic]", importlib.import_module("ml_dtypes").bfloat16))
    except ImportError:
        raise ValueError(
            "NumPy has no bfloat16; install ml_dtypes, use chunkfeed.torch.Loader, or give "
            "another dtype"
        ) from None


def sample_bytes(array: dict[str, Any]) -> int:
    item_bytes = 2 if array["dtype"] == "bfloat16" else np.dtype(array["dtype"]).itemsize
    return int(math.prod(array["sample_shape"]) * item_bytes)


def host_maker(dtype: np.dtype[Any], copy: bool) -> Maker:
    def make(memory: _native.Memory, shape: Shape) -> NDArray[Any]:
        array: NDArray[Any] = np.ndarray(shape, dtype, memory)
        return array.copy() if copy else array

    return make


class DeviceArray:
    """An array in GPU memory, for the `from_dlpack` of JAX, CuPy or torch.

    The stream that takes it waits for its copy. Its memory is used again only after the last
    reference has gone, and all the work that was then queued on the GPU has run.
    """

    def __init__(self, memory: _native.Memory, shape: Shape, dtype: str) -> None:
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
        _native.fence(self._memory, handle, False)
        return _native.capsule(self._memory, max_version is not None and max_version[0] >= 1)
