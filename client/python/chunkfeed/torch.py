"""The loader for PyTorch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from chunkfeed import _arrays, _loader, _native

__all__ = ["Loader"]


class Loader(_loader.Loader):
    """A `chunkfeed.Loader` that yields tensors. It stands in for a DataLoader, and needs none.

    With `device="cuda"`, a batch is ready on the stream that is current when it is handed over.
    """

    # Lightning reads this from whatever has a `sampler`.
    batch_sampler = None

    def _maker(self, dtype: str, copy: bool) -> _arrays.Maker:
        if self._plain["device"] != "cpu":
            return _gpu_tensor
        make = _arrays.host_maker(np.dtype("int16" if dtype == "bfloat16" else dtype), copy)
        if dtype == "bfloat16":
            return lambda memory, shape: torch.from_numpy(make(memory, shape)).view(torch.bfloat16)
        return lambda memory, shape: torch.from_numpy(make(memory, shape))

    def __iter__(self) -> Iterator[Any]:
        if self._plain["device"] == "cuda":
            _native.set_device(self._feed, f"cuda:{torch.cuda.current_device()}")
        return super().__iter__()


def _gpu_tensor(memory: _native.Memory, _: _arrays.Shape) -> torch.Tensor:
    # `record_stream` silently ignores memory that torch did not allocate, so code that is right
    # for any other tensor could have this one overwritten under a kernel. Hence the clone.
    stream = torch.cuda.current_stream(_native.device_of(memory)[1])
    _native.fence(memory, stream.cuda_stream, True)
    return torch.utils.dlpack.from_dlpack(_native.capsule(memory, False)).clone()
