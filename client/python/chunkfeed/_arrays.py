"""Turns a batch's memory into arrays."""

import importlib
import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from chunkfeed import _native

Shape: TypeAlias = tuple[int, ...]
Maker: TypeAlias = Callable[[_native.Memory, Shape], Any]


class Allocation(Protocol):
    """A framework's own GPU memory for one batch, which the loader copies straight into."""

    addresses: list[int]
    stream_handle: int  # work that is queued there may still be using the memory

    def hand_over(self, memory: _native.Memory) -> list[Any]:
        """The batch's arrays, once a stream waits for `memory`, which is that of any of them."""


# From a GPU's number, and each array's type and shape.
Allocator: TypeAlias = Callable[[int, list[tuple[str, Shape]]], Allocation]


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
