"""The loader: its epochs and state. The work is done by the C++ client and the daemon."""

import functools
import json
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from numpy.typing import ArrayLike, NDArray

from chunkfeed import _arrays, _location, _native, _options, _server, _shaping


class Loader:
    """Streams a dataset's batches, each a dict from name to array. Each pass is one epoch.

    Besides its fields, a batch has `_indices`, the samples' numbers, and `_valid`, which is false
    for a repeat that fills the last step. Its arrays stay intact while anything refers to them.

    Args:
        dataset: A file, folder or glob, a list of those, or a dict with one for each field. Paths
            are local, or under the root of `server`.
        batch_size: Samples a step, on this rank.
        server: "host:port" or "unix:PATH", or a list of daemons that hold the same data. They share
            the work, and take over from each other. By default a private daemon starts by itself.
        fields: Names to deliver besides the stacks. If there are neither, every servable array
            that is not a coordinate.
        device: "cpu", or "cuda" or "cuda:N" for DLPack objects in GPU memory.
        shuffle: Whether to shuffle, anew in each epoch.
        seed: The shuffle's seed. All ranks must give the same.
        shuffle_buffer: How much decoded data to mix at one time.
        rank: By default from `torch.distributed`, else RANK, at the first `len` or `iter`.
        world_size: Likewise, from WORLD_SIZE.
        last_batch: What an incomplete step gets: "keep", "pad" with repeats, or "drop".
        drop_last: True means `last_batch="drop"`.
        indices: An epoch's sample numbers, a boolean mask, or a function from the epoch to
            either. The function must give all ranks the same answer.
        select: `{dim: int, slice or list}`, as xarray's `isel`, before anything else. A dimension
            is a stored name or an axis number.
        window: `{dim: length}` or `{dim: [offsets]}`. Without it a sample is one position along
            the first dimension.
        stride: `{dim: step}`. By default a window's length, or 1 for offsets.
        mask_and_scale: Whether to apply CF attributes such as `scale_factor`, as xarray does.
        stack: `{name: [fields]}`, for one array with a channel axis after the batch axis.
        normalize: `{name: (mean, std)}`, numbers or arrays of one sample's rank. Gives float32.
        dtype: `{name: type}`, or one type for all floats or all integers.
        transpose: `{name: axes}`, over one sample's axes.
        transform: Applied to each batch as it is handed over.
        concat: Whether files or stores are joined end to end, instead of each being a sample.
        ragged: "pad" fills files of unequal shapes with zeros to the batch's largest, and adds
            `_shape/NAME` with the true shapes.
        missing_chunks: "error" treats an absent Zarr chunk as damage, instead of "fill".
        fill_nulls: `{name: value}` for Parquet fields or their stacks. Without it a null float is
            NaN, and any other null an error.
        prefetch: Batches held ready.
        timeout: Seconds without progress before an error.
        token: For daemons that ask for one. By default from CHUNKFEED_TOKEN.
        tls_ca: A PEM file of the authorities that vouch for the daemons. It turns TLS on. By
            default from CHUNKFEED_TLS_CA.
        tls_cert: This client's certificate, for daemons that ask for one. Likewise.
        tls_key: Its key. Likewise.

    Raises:
        chunkfeed.Error: For a failure of data, daemon, network or GPU.
    """

    def __init__(
        self,
        dataset: _location.Location,
        *,
        batch_size: int,
        server: _server.Addresses = None,
        fields: str | Iterable[str] | None = None,
        device: object = "cpu",
        shuffle: bool = False,
        seed: int = 0,
        shuffle_buffer: str | int = "1GiB",
        rank: int | None = None,
        world_size: int | None = None,
        last_batch: Literal["keep", "pad", "drop"] = "keep",
        drop_last: bool = False,
        indices: ArrayLike | Callable[[int], ArrayLike] | None = None,
        select: Mapping[Any, ArrayLike | slice] | None = None,
        window: Mapping[Any, int | Sequence[int]] | None = None,
        stride: Mapping[Any, int] | None = None,
        mask_and_scale: bool | None = None,
        stack: Mapping[str, Sequence[str]] | None = None,
        normalize: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
        dtype: object = None,
        transpose: Mapping[str, Sequence[int]] | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        concat: bool = False,
        ragged: Literal["error", "pad"] = "error",
        missing_chunks: Literal["fill", "error"] = "fill",
        fill_nulls: Mapping[str, Any] | None = None,
        prefetch: int | None = None,
        timeout: float = 60,
        token: str | None = None,
        tls_ca: _server.File = None,
        tls_cert: _server.File = None,
        tls_key: _server.File = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise _options.wrong_type("transform", "a function", transform)
        self._transform = transform
        self._indices = (
            indices if indices is None or callable(indices) else _options.indices(indices).copy()
        )
        self._plain: dict[str, Any] = {
            "server": _server.plain(server, timeout, token, tls_ca, tls_cert, tls_key),
            "batch_size": _options.integer("batch_size", batch_size),
            "fields": [] if fields is None else _options.names("fields", fields),
            "device": f"cuda:{device}"
            if type(device) is int
            else _options.text("device", str(device)),
            "shuffle": _options.flag("shuffle", shuffle),
            "seed": _options.unsigned("seed", seed),
            "shuffle_buffer": _options.size("shuffle_buffer", shuffle_buffer),
            "rank": _options.optional_integer("rank", rank),
            "world_size": _options.optional_integer("world_size", world_size),
            "last_batch": _options.last_batch(last_batch, drop_last),
            "missing_chunks": _options.choice("missing_chunks", missing_chunks, "fill", "error"),
            "ragged": _options.choice("ragged", ragged, "error", "pad"),
            "fill_nulls": _options.fill_nulls(fill_nulls),
            "prefetch": _options.optional_integer("prefetch", prefetch),
            **_shaping.plain(
                select, window, stride, mask_and_scale, stack, normalize, dtype, transpose
            ),
        }
        self._dataset = _location.plain(dataset, concat, server)
        self._unpickled = False
        for warning in self._open():
            warnings.warn(warning, stacklevel=2)

    def _open(self) -> list[str]:
        # The garbage collector cannot see a cycle that passes through C++.
        indices = (
            functools.partial(_indices_for, weakref.ref(self))
            if callable(self._indices)
            else self._indices
        )
        self._feed, described = _native.open(self._dataset, json.dumps(self._plain), indices)
        schema = json.loads(described)
        self._samples: int = schema["samples"]
        self._passes = 0
        # Keeping labels or `_indices` must not keep the whole batch, so the least are copied.
        least = sum(map(_arrays.sample_bytes, schema["arrays"])) / 100
        self._makers = [
            (array["name"], self._maker(array["dtype"], _arrays.sample_bytes(array) < least))
            for array in schema["arrays"]
        ]
        return list(schema["warnings"])

    def _maker(self, dtype: str, copy: bool) -> _arrays.Maker:
        if self._plain["device"] == "cpu":
            return _arrays.host_maker(_arrays.numpy_type(dtype), copy)
        return functools.partial(_arrays.DeviceArray, dtype=dtype)

    def _settle_rank(self) -> None:
        distributed = sys.modules.get("torch.distributed")
        if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
            return
        if _native.set_rank(self._feed, distributed.get_rank(), distributed.get_world_size()):
            warnings.warn(
                "the loader was used before torch.distributed was set up, and now takes its rank "
                "from there; a length taken earlier is out of date",
                stacklevel=3,
            )

    @property
    def batch_size(self) -> int:
        """Samples a step, on this rank."""
        return int(self._plain["batch_size"])

    @property
    def num_samples(self) -> int:
        """How many samples the dataset has, whatever `indices` chooses from them."""
        return self._samples

    @functools.cached_property
    def files(self) -> list[str]:
        """The files or stores in the order used, and for a dict each key's in turn.

        They are absolute, or under the root of `server`.
        """
        return _native.files(self._feed)

    @property
    def sampler(self) -> "_Sampler":
        """For code that calls `loader.sampler.set_epoch`."""
        return _Sampler(self)

    def __len__(self) -> int:
        """The steps in a whole epoch, which are the same on every rank."""
        self._settle_rank()
        return _native.size(self._feed)

    def __iter__(self) -> Iterator[Any]:
        """Ends the previous pass and starts the next epoch."""
        data = sys.modules.get("torch.utils.data")
        if self._unpickled and data is not None and data.get_worker_info() is not None:
            raise _native.Error(
                "a loader needs no DataLoader workers, each of which would give every sample"
            )
        self._settle_rank()
        self._passes += 1
        _native.start_epoch(self._feed)
        return _Pass(self)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass, or of this one if it has yielded nothing yet."""
        _native.set_epoch(self._feed, _options.unsigned("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """JSON data that counts only the samples handed over, and is the same on every rank."""
        state: dict[str, Any] = json.loads(_native.save_state(self._feed))
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The next pass gives the rest of that epoch, under any batch_size and world_size.

        Raises:
            ValueError: If the state is from another order. It names what differs.
        """
        if not isinstance(state_dict, Mapping):
            raise _options.wrong_type("the state", "a dict", state_dict)
        _native.load_state(self._feed, json.dumps(dict(state_dict)))

    def stats(self) -> dict[str, Any]:
        """Rates, time waited, `decode_amplification` and `bottleneck`, over all passes so far."""
        stats: dict[str, Any] = json.loads(_native.stats(self._feed))
        return stats

    def close(self) -> None:
        """Lets go of the daemon. Batches, `state_dict` and `stats` remain."""
        _native.close(self._feed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        dataset = _location.summary(self._dataset)
        return f"<Loader of {dataset}: {self._samples} samples, batch_size={self.batch_size}>"

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A copy, as a spawned process gets, opens the dataset anew and has the same state."""
        kept = {key: value for key, value in vars(self).items() if key not in ("_feed", "_makers")}
        return kept, self.state_dict()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0], _unpickled=True)
        self._open()
        self.load_state_dict(state[1])


def _indices_for(reference: "weakref.ref[Loader]", epoch: int) -> NDArray[Any]:
    loader = reference()
    assert loader is not None
    assert callable(loader._indices)
    return _options.indices(loader._indices(epoch))


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch


class _Pass:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._number = loader._passes

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        loader = self._loader
        while self._number == loader._passes:
            # Signals' handlers run between these short waits, when no batch is half handed over.
            if not _native.wait(loader._feed) or self._number != loader._passes:
                continue
            arrays = _native.take(loader._feed)
            if arrays is None:
                break
            try:
                batch = {
                    name: make(*array)
                    for (name, make), array in zip(loader._makers, arrays, strict=True)
                }
                return batch if loader._transform is None else loader._transform(batch)
            except BaseException:
                _native.withhold(loader._feed)
                raise
        self._number = -1
        raise StopIteration
