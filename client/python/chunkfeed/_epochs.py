"""An open dataset and the passes over it. The work is done by the C++ client and the daemon."""

import contextlib
import functools
import importlib
import json
import os
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from chunkfeed import _arrays, _dataloader_options, _grid, _in_memory, _native, _options

Indices: TypeAlias = _options.Indices | Callable[[int], Any] | None
# From an array's type, its device and whether to copy it out of the batch.
MakerFactory: TypeAlias = Callable[[str, str, bool], _arrays.Maker]
# Makes the rows of an array in memory like another array of their batch.
Deliver: TypeAlias = Callable[[NDArray[Any], Any], Any]


def as_it_is(rows: NDArray[Any], _: Any) -> Any:
    return rows


def warn(message: str) -> None:
    """Warns at the line that called into the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def _load_nvcomp() -> None:
    """From its wheel, where the dynamic linker does not look. The loader warns if there is none."""
    with contextlib.suppress(ImportError):
        importlib.import_module("nvidia.libnvcomp").load_library()


class Epochs:
    """What a loader shares with its sampler and its iterators.

    It does not refer to the loader, so a loader that is dropped lets go of the daemon at once.
    """

    def __init__(
        self,
        dataset: str,
        options: dict[str, Any],
        indices: Indices,
        maker: MakerFactory,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        snapshots: str = "",
        in_memory: _in_memory.Arrays | None = None,
        deliver: Deliver = as_it_is,
        for_look_ups: bool = False,
        allocator: _arrays.Allocator | None = None,
    ) -> None:
        self.in_memory, self.deliver = in_memory or {}, deliver
        _in_memory.check_indices(self.in_memory, indices)
        self.dataset, self.options, self.indices = dataset, options, indices
        self.maker, self.transform = maker, transform
        # The garbage collector cannot see a cycle that passes through C++.
        if callable(indices):
            indices = functools.partial(_indices_for, weakref.ref(self))
        if options.get("decode") == "client" and options["device"] != "cpu":
            _load_nvcomp()
        self.feed = _native.open(dataset, json.dumps(options), indices, for_look_ups, allocator)
        if snapshots:
            _native.use_snapshots(self.feed, snapshots)
        self.snapshots = ""  # Icechunk's, as in a state
        self.read_schema()
        # From `set_epoch` until the next batch. A state may still name an unfinished epoch.
        self.chosen_epoch: int | None = None
        # A finalizer may run inside any call to the feed, so it only notes its pass here.
        self.dropped_passes: list[int] = []

    def read_schema(self) -> bool:
        """Returns whether it is of other snapshots than before."""
        schema = json.loads(_native.schema(self.feed))
        self.num_samples: int = schema["samples"]
        self.categories: dict[str, list[str]] = schema["categories"]
        self.classes = _native.classes(self.feed)
        self.arrays: list[dict[str, Any]] = schema["arrays"]
        self._grid: dict[str | int, Any] | None = None
        _in_memory.check(self.in_memory, self.num_samples, [each["name"] for each in self.arrays])
        # Keeping labels or `_indices` must not keep the whole batch, so the least are copied.
        least = sum(map(_arrays.sample_bytes, schema["arrays"])) / 100
        self.makers = {
            array["name"]: self.maker(
                array["dtype"], self.options["device"], _arrays.sample_bytes(array) < least
            )
            for array in schema["arrays"]
        }
        before, self.snapshots = self.snapshots, str(schema["snapshots"])
        return before != self.snapshots

    def schema(self) -> dict[str, dict[str, Any]]:
        def entry(shape: Any, dtype: str, dimensions: Any = None) -> dict[str, Any]:
            names = tuple(dimensions or [""] * len(shape))
            return {"shape": tuple(shape), "dtype": dtype, "dimensions": names}

        stored = {
            each["name"]: entry(each["sample_shape"], each["dtype"], each["dimensions"])
            for each in self.arrays
        }
        own = {
            name: entry(each.shape[1:], each.dtype.name) for name, each in self.in_memory.items()
        }
        return _joined(stored, own)

    def grid(self) -> dict[str | int, Any]:
        if self._grid is None:
            grids = json.loads(_native.schema_with_grids(self.feed))["grids"]
            self._grid = _grid.of(grids, self.options)
        return dict(self._grid)

    def with_arrays_in_memory(self, batch: dict[str, Any], numbers: bytes) -> dict[str, Any]:
        at = np.frombuffer(numbers, np.int64)
        own = {
            name: self.deliver(np.ascontiguousarray(array[at]), batch["_indices"])
            for name, array in self.in_memory.items()
        }
        return _joined(batch, own)

    def tell_warnings(self) -> None:
        for message in _native.take_warnings(self.feed):
            warn(message)

    def settle_rank(self) -> None:
        distributed = sys.modules.get("torch.distributed")
        if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
            return
        if _native.set_rank(self.feed, distributed.get_rank(), distributed.get_world_size()):
            warn(
                "the loader was used before torch.distributed was set up, and now takes its rank "
                "from there; a length taken earlier is out of date"
            )

    def set_epoch(self, epoch: int) -> None:
        epoch = _options.unsigned("epoch", epoch)
        _native.set_epoch(self.feed, epoch)
        self.chosen_epoch = epoch
        self.tell_warnings()

    def steps(self) -> int:
        self.settle_rank()
        return _native.size(self.feed)

    def end_dropped_passes(self) -> None:
        while self.dropped_passes:
            _native.end_pass(self.feed, self.dropped_passes.pop())


def _joined(stored: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`_indices` and `_valid` stay last."""
    *first, indices, valid = stored.items()
    return dict([*first, *own.items(), indices, valid])


def _indices_for(reference: "weakref.ref[Epochs]", epoch: int) -> _options.Indices:
    epochs = reference()
    assert epochs is not None
    assert callable(epochs.indices)
    indices = _options.indices(epochs.indices(epoch))
    _in_memory.check_indices(epochs.in_memory, indices)
    return indices


class Pass:
    """The iterator over one epoch."""

    _id = 0  # once it has ended

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        epochs.end_dropped_passes()
        if isinstance(epochs.indices, _dataloader_options.SamplerIndices):
            _native.forget_indices(epochs.feed)  # its weights may have changed since a `len`
        self._id = _native.start_pass(epochs.feed)

    def __del__(self) -> None:
        self._end()

    def _end(self) -> None:
        if self._id:
            self._epochs.dropped_passes.append(self._id)
        self._id = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        epochs = self._epochs
        while pass_id := self._id:
            if epochs.dropped_passes:
                epochs.end_dropped_passes()
            # Signals' handlers run between these short waits, when no batch is half handed over.
            if not _native.wait(epochs.feed, pass_id):
                continue
            taken = _native.take(epochs.feed, pass_id, bool(epochs.in_memory))
            epochs.chosen_epoch = None
            if taken is None:
                break
            try:
                arrays, numbers, allocation = taken
                if allocation is None:
                    made = zip(epochs.makers.values(), arrays, strict=True)
                    values = [make(*array) for make, array in made]
                else:
                    values = allocation.hand_over(arrays[0][0])
                batch = dict(zip(epochs.makers, values, strict=True))
                if epochs.in_memory:
                    batch = epochs.with_arrays_in_memory(batch, numbers)
                return batch if epochs.transform is None else epochs.transform(batch)
            except BaseException:
                _native.withhold(epochs.feed)
                raise
        self._end()
        raise StopIteration

    def skip(self, steps: int) -> None:
        """Passes over the first steps without reading them. No batch may have been taken."""
        _native.skip(self._epochs.feed, self._id, steps)

    def remaining(self) -> tuple[int, int]:
        """This rank's steps, and all the ranks' samples."""
        return _native.remaining(self._epochs.feed, self._id) if self._id else (0, 0)
