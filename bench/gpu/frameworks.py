"""What the checks do in each framework. In host memory there are no streams, delays or graphs."""

import contextlib
import importlib
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import torch

SLOW_CYCLES = 30_000_000  # some 20 ms, so that the host runs far ahead
CAPTURE_SECONDS = 0.005  # for the loader's threads to make their calls meanwhile


class Framework(Protocol):
    def stream(self, use: str) -> contextlib.AbstractContextManager[Any]:
        """Makes one current."""

    def take(self, array: Any) -> Any: ...

    def compare(self, data: Any, indices: Any, use: str) -> tuple[Any, Any]:
        """Queues a slow kernel, the count of wrong words, and a copy of the indices."""

    def capture(self, meanwhile: Callable[[], None]) -> None:
        """Captures a graph and runs it. A capture that has been spoilt raises."""

    def wait(self) -> None: ...


class Torch:
    def __init__(self, device: str) -> None:
        self._cuda: Any = torch.cuda if device != "cpu" else None
        self._counter = torch.zeros(1, device=device).add_(1)
        self._second: Any = self._cuda and self._cuda.Stream()
        self._graphs: list[Any] = []  # until they have run

    def stream(self, use: str) -> contextlib.AbstractContextManager[Any]:
        is_own = self._cuda and use != "default stream"
        return torch.cuda.stream(self._cuda.Stream()) if is_own else contextlib.nullcontext()

    def take(self, array: Any) -> Any:
        # After DLPack, `record_stream` would ignore a tensor.
        return array if isinstance(array, torch.Tensor) else torch.utils.dlpack.from_dlpack(array)

    def compare(self, data: Any, indices: Any, use: str) -> tuple[Any, Any]:
        with contextlib.ExitStack() as stack:
            if self._cuda and use == "second stream":
                self._second.wait_stream(self._cuda.current_stream())
                data.record_stream(self._second)
                indices.record_stream(self._second)
                stack.enter_context(self._cuda.stream(self._second))
            if self._cuda and use != "no delay":
                self._cuda._sleep(SLOW_CYCLES)
            words = torch.arange(data.shape[1], device=data.device)
            return (data != indices[:, None] * len(words) + words).sum(), indices.clone()

    def capture(self, meanwhile: Callable[[], None]) -> None:
        # torch.cuda.graph would first wait for the GPU, and capture on another stream.
        graph = self._cuda and self._cuda.CUDAGraph()
        if graph:
            graph.capture_begin()
        self._counter.add_(1)
        meanwhile()
        time.sleep(CAPTURE_SECONDS)
        if graph:
            graph.capture_end()
            graph.replay()
            self._graphs.append(graph)

    def wait(self) -> None:
        if self._cuda:
            self._cuda.synchronize()
            self._graphs.clear()


class Jax:
    """It has no streams to choose, and captures each compiled function by itself."""

    def __init__(self, device: str) -> None:
        self._jax = jax = importlib.import_module("jax")
        jax.config.update("jax_platforms", device)
        spin = jax.numpy.ones((2048, 2048) if device != "cpu" else (2, 2))

        def compare(data: Any, indices: Any, matrix: Any, slow: bool) -> tuple[Any, Any]:
            for _ in range(60 * slow):
                matrix = jax.numpy.sin(matrix @ matrix)
            zero = jax.numpy.isnan(matrix).sum()  # the batch is read only after the delay
            words = jax.numpy.arange(data.shape[1])
            return (data + zero != indices[:, None] * len(words) + words).sum(), indices + zero

        compiled = jax.jit(compare, static_argnums=3)
        self.compare = lambda data, indices, use: compiled(data, indices, spin, use != "no delay")

    def stream(self, use: str) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def take(self, array: Any) -> Any:
        return self._jax.dlpack.from_dlpack(array)

    def capture(self, meanwhile: Callable[[], None]) -> None:
        meanwhile()

    def wait(self) -> None:
        """Its arrays wait when they are read."""


class Cupy:
    """In host memory, NumPy stands in for it."""

    def __init__(self, device: str) -> None:
        self._cupy = importlib.import_module("cupy") if device != "cpu" else None
        self._xp: Any = self._cupy or np
        self._counter = self._xp.zeros(1)
        self._counter += 1  # a kernel cannot be loaded during a capture
        source = f"""extern "C" __global__ void spin() {{
            for (const long long start = clock64(); clock64() - start < {SLOW_CYCLES};) {{}} }}"""
        self._spin = self._cupy and self._cupy.RawKernel(source, "spin")

    def stream(self, use: str) -> contextlib.AbstractContextManager[Any]:
        is_own = self._cupy and use != "default stream"
        return self._xp.cuda.Stream(non_blocking=True) if is_own else contextlib.nullcontext()

    def take(self, array: Any) -> Any:
        return self._xp.from_dlpack(array)

    def compare(self, data: Any, indices: Any, use: str) -> tuple[Any, Any]:
        if self._spin and use != "no delay":
            self._spin((1,), (1,), ())
        words = self._xp.arange(data.shape[1])
        return (data != indices[:, None] * len(words) + words).sum(), indices.copy()

    def capture(self, meanwhile: Callable[[], None]) -> None:
        stream = self._cupy and self._cupy.cuda.get_current_stream()
        if stream:
            stream.begin_capture()
        self._counter += 1
        meanwhile()
        time.sleep(CAPTURE_SECONDS)
        if stream:
            stream.end_capture().launch(stream)

    def wait(self) -> None:
        if self._cupy:
            self._cupy.cuda.Device().synchronize()


@contextlib.contextmanager
def nearly_full(device: str, torch_may_use: bool) -> Iterator[None]:
    """Leaves 256 MiB free. Or leaves 64 MiB, and the rest unused in torch's cache."""
    spare = (64 if torch_may_use else 256) * 2**20
    torch.cuda.empty_cache()
    size = torch.cuda.mem_get_info()[0] - spare if device != "cpu" else 0
    held = [torch.empty(max(size, 0), dtype=torch.uint8, device=device)]
    if torch_may_use:
        held.clear()
    try:
        yield
    finally:
        held.clear()
        torch.cuda.empty_cache()
