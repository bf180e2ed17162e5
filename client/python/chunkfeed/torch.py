"""The loader for PyTorch."""

import functools
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from chunkfeed import (
    _accelerate,
    _arrays,
    _epochs,
    _loader,
    _native,
    _options,
    _torch_memory,
    _torch_parts,
)

__all__ = ["Loader"]


def _or_copy(construct: Callable[..., None]) -> Callable[..., None]:
    """A constructor that is given another loader's steps makes a copy of that loader instead."""

    @functools.wraps(construct)
    def __init__(self: "Loader", *arguments: Any, **options: Any) -> None:
        steps: Any = options.get("batch_sampler")
        if getattr(steps, "is_chunkfeed_steps", False):
            self._copy_with_sampler(steps.sampler)
        else:
            construct(self, *arguments, **options)

    return __init__


class Loader(_loader.Loader, torch.utils.data.DataLoader[Any]):  # type: ignore[misc]
    """A `chunkfeed.Loader` that yields tensors. It is a DataLoader, and needs no other around it.

    With `device="cuda"`, a batch is ready on the stream that is current when it is handed over.
    """

    # Frameworks read these from a DataLoader. DataLoader's own constructor is never called.
    num_workers = 0
    pin_memory = False
    persistent_workers = False
    prefetch_factor = None
    timeout = 0
    generator = None
    worker_init_fn = None
    multiprocessing_context = None
    _iterator = None

    _PARTS = (
        *_loader.Loader._PARTS,
        *("batch_sampler", "_sampler", "use_stateful_dataloader", "__init__"),
    )

    _allocator = _torch_memory.Allocation

    if not TYPE_CHECKING:
        __init__ = _or_copy(_loader.Loader.__init__)

        def __init_subclass__(cls, **options):
            super().__init_subclass__(**options)
            if "__init__" in vars(cls):
                cls.__init__ = _or_copy(cls.__init__)

        def __getitem__(self, _):
            raise TypeError(
                "a loader gives whole batches, and is no dataset to wrap in another DataLoader. "
                "For Hugging Face's Trainer, return it from get_train_dataloader, "
                "get_eval_dataloader or get_test_dataloader; for one sample, use loader.dataset[i]"
            )

        @property
        def collate_fn(self):
            return _torch_parts.collate

        @collate_fn.setter
        def collate_fn(self, _):
            _epochs.warn("a loader's batches come whole, so collate_fn is not used; give transform")

    def _copy_with_sampler(self, sampler: Any) -> None:
        """Lightning constructs a loader anew: to predict, with its own sampler, and under
        `overfit_batches`, with a SequentialSampler of its dataset."""
        part = getattr(sampler, "data_source", sampler)
        if not isinstance(part, _torch_parts.Sampler | _torch_parts.Samples):
            _torch_parts.refuse_rebuilding()
        original = part.loader and part.loader()
        if original is None:
            _torch_parts.refuse_rebuilding()
        attributes, state = cast(_loader.Loader, original).__getstate__()
        vars(self).update(attributes)
        if part is not sampler:
            self._plain = self._plain | {"shuffle": False}
            if callable(self._indices):
                self._indices = _options.indices(self._indices(0))
        self._open()
        _native.take_warnings(self._epochs.feed)  # the original has given them
        self.set_epoch(state["epoch"])

    def _make_parts(self, epochs: _epochs.Epochs) -> None:
        in_order = not (epochs.options["shuffle"] or callable(epochs.indices))
        samples = _torch_parts.Samples(epochs)
        self._sampler = (_torch_parts.InOrderSampler if in_order else _torch_parts.Sampler)(epochs)
        samples.loader = self._sampler.loader = weakref.ref(self)
        self.dataset, self.sampler = samples, self._sampler
        self.drop_last = epochs.options["last_batch"] == "drop"
        steps: Any = _torch_parts.Steps(self._sampler, self.batch_size, self.drop_last)
        self.batch_sampler = steps
        # Lightning checks this signature before it constructs a copy, which needs no argument.
        vars(self)["__init__"] = lambda *arguments, **options: None

    @staticmethod
    def _maker(dtype: str, device: str, copy: bool) -> _arrays.Maker:
        make = _arrays.host_maker(np.dtype("int16" if dtype == "bfloat16" else dtype), copy)
        if dtype == "bfloat16":
            return lambda memory, shape: torch.from_numpy(make(memory, shape)).view(torch.bfloat16)
        return lambda memory, shape: torch.from_numpy(make(memory, shape))

    @staticmethod
    def _deliverer(device: str) -> _epochs.Deliver:
        return _tensor_like

    def _start_pass(self) -> _epochs.Pass:
        return self._sampler.start_pass()

    @property
    def _is_accelerate_prepared(self) -> bool:
        # Accelerate has no hook. That it reads this is the only sign of which Accelerator it is.
        caller = sys._getframe(1).f_locals.get("self")
        if self._sampler.preparation is None and _accelerate.is_accelerator(caller):
            accelerator: Any = caller
            self._sampler.preparation = _accelerate.Preparation(accelerator, self._epochs)
            self.use_stateful_dataloader = accelerator.use_stateful_dataloader
        return self._sampler.preparation is not None

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        """Accelerate sets it on all that it has prepared."""


def _tensor_like(rows: NDArray[Any], other: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(rows).to(other.device, non_blocking=True)
