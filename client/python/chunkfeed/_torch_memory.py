"""Batches that are copied straight into torch's own GPU memory."""

import torch

from chunkfeed import _arrays, _native


class Allocation:
    """Ordinary tensors of the stream that is current a few steps before their batch."""

    def __init__(self, gpu: int, arrays: list[tuple[str, _arrays.Shape]]) -> None:
        self._gpu = gpu
        self.stream_handle: int = torch.cuda.current_stream(gpu).cuda_stream
        with torch.inference_mode(False):  # their own step may be one that trains
            self._tensors = [
                torch.empty(shape, dtype=getattr(torch, dtype), device=torch.device("cuda", gpu))
                for dtype, shape in arrays
            ]
        self.addresses = [tensor.data_ptr() for tensor in self._tensors]

    def hand_over(self, memory: _native.Memory) -> list[torch.Tensor]:
        stream = torch.cuda.current_stream(self._gpu)
        if stream.cuda_stream != self.stream_handle:
            for tensor in self._tensors:
                tensor.record_stream(stream)
        _native.fence(memory, stream.cuda_stream, True)
        tensors, self._tensors = self._tensors, []
        return tensors
