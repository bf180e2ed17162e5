"""The loader: its options, epochs and state."""

import copy
import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

from numpy.typing import ArrayLike

from chunkfeed import (
    _arrays,
    _dataloader_options,
    _dataset_options,
    _device_array,
    _epochs,
    _in_memory,
    _loader_options,
    _location,
    _native,
    _options,
    _samples,
    _server,
    _views,
)

_Chosen: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]


class Loader(_views.Views):
    """Streams a dataset's batches, each a dict from name to array. Each pass is one epoch.

    Besides its fields, a batch has `_indices`, the samples' numbers, and `_valid`, which is false
    for a repeat that fills the last step. Its arrays stay intact while anything refers to them.

    Args:
        dataset: A file, folder or glob, a list of those, or a dict with one for each field. Paths
            are local, or URLs such as "s3://bucket/era5.zarr", or under the root of `server`.
            A dict may also have arrays in memory, with an entry for each sample.
        batch_size: Samples a step, on this rank.
        server: "host:port" or "unix:PATH", or a list of daemons that hold the same data. They share
            the work, and take over from each other. By default a private daemon starts by itself.
        fields: Names to deliver besides the stacks and outputs. If there are none, every servable
            array that is not a coordinate.
        device: "cpu", or "cuda" or "cuda:N" for DLPack objects in GPU memory.
        decode: "client" has chunks sent as they are stored, where a sample is made of whole ones
            that need no conversion. They are decoded on this host: on the GPU if `device` is one
            and nvCOMP has the codec. `stats()["decoded_on"]` says where.
        shuffle: Whether to shuffle, anew in each epoch.
        seed: The shuffle's seed. All ranks must give the same.
        shuffle_buffer: How much decoded data to mix at one time.
        shuffle_block: A size or `{dim: length}`: the neighbours that a shuffle reads together.
        rank: By default from `torch.distributed`, else RANK, at the first `len` or `iter`.
        world_size: Likewise, from WORLD_SIZE.
        last_batch: What an incomplete step gets: "keep", "pad" with repeats, "drop", or "wrap",
            which pads so that the repeats come last when the ranks' batches are gathered.
        drop_last: True means `last_batch="drop"`.
        indices: An epoch's sample numbers, a boolean mask, `{dim: origins}` for windows at just
            those stored positions, a torch sampler, or a function from the epoch to any of the
            first three. The function must give all ranks the same answer.
        epoch_size: An epoch is the next so many of an endless sequence, in which no sample repeats
            before all have come.
        weights: For each entry of a list of datasets, its share of `epoch_size`.
        flip: Dimensions along which a sample is reversed, each with probability one half.
        labels: "folder" adds `label`, the place of each file's top folder in `classes`.
        select: `{dim: int, slice or list}`, as xarray's `isel`, before anything else. A dimension
            is a stored name or an axis number.
        sel: `{dim: label, slice or list}`, as xarray's `sel`: numbers, text or dates.
        periodic: `{dim: period}`, such as `{"longitude": 360}`, for slices and windows that wrap.
        window: `{dim: length}` or `{dim: [offsets]}`. Without it a sample is one position along
            the first dimension.
        stride: `{dim: step}`, or one step for all. By default a window's length, or 1 for offsets.
        edges: What follows the last whole window: "drop" it, "shift" one more window to end at the
            edge, or "pad" more windows with zeros.
        boundaries: `{dim: "gaps", "files" or positions}`: what no window spans.
        scale: `{field: {dim: factor}}`, for a field with so many positions for one of the others'.
        min_valid: `{field: share}`. Samples with less of it finite and unmasked are left out.
        origins: Whether to add `_origin/DIM`, and where they apply `_file`, `_source` and
            `_flipped/DIM`.
        mask_and_scale: Whether to apply CF attributes such as `scale_factor`, as xarray does.
        stack: `{name: [fields]}`, for one array with a channel axis after the batch axis.
        outputs: `{name: {"fields", "channels", "window"}}`, or `{name: fields}`. A list of fields
            gives a channel axis, which takes in the `channels` dimensions. `window` gives the
            output its own offsets.
        normalize: What `chunkfeed.statistics` returns, or `{name: (mean, std)}` with numbers or
            arrays of one sample's rank. Gives float32.
        fill_nan: What replaces NaN after normalising: a number, or `{name: number}`.
        dtype: `{name: type}`, or one type for all floats or all integers.
        transpose: `{name: axes}`, over one sample's axes.
        transform: Applied to each batch as it is handed over.
        concat: Whether files or stores are joined end to end, instead of each being a sample. A
            dimension's name joins them along that, in the order of its coordinate.
        groups: A glob, such as "data/demo_*". Each matching group of an HDF5 file or Zarr store
            counts as a file.
        decode_times: Whether CF times come as nanoseconds since 1970, like other times.
        raw: For files of bare values: their type, or `{"dtype", "shape", "offset"}`. One length
            may be -1.
        categories: `{name: list, "auto" or int}`, for a column of text as int64: its place in the
            list or among the sorted distinct values, or its hash modulo so many buckets.
        filters: Tests such as `[("day", ">=", "2026-01-02")]`, as pyarrow's. A table's rows that
            fail are no samples.
        ragged: "pad" fills files or lists of unequal shapes with zeros to the batch's largest, and
            adds `_shape/NAME` with the true shapes. "join" makes a column of lists one vector.
            "window" cuts each file into windows by itself, whatever its shape.
        missing_chunks: "error" treats an absent Zarr chunk as damage, instead of "fill".
        fill_nulls: `{name: value}` for Parquet fields or their stacks. Without it a null float is
            NaN, and any other null an error.
        storage_options: For URLs: `anon`, `endpoint_url`, `region`, `profile`, `requester_pays` and
            `account_name`. Credentials come from where each cloud's own tools keep them.
        allow_urls: Prefixes that redirects and references inside the data may lead to.
        disk_cache: A folder that keeps what is fetched from URLs, across epochs and runs. By
            default from CHUNKFEED_DISK_CACHE.
        disk_cache_size: Its limit. By default half of its disk.
        revision: An Icechunk repository's branch, tag or snapshot. By default "main".
        prefetch: Batches held ready.
        timeout: Seconds without progress before an error.
        token: For daemons that ask for one. By default from CHUNKFEED_TOKEN.
        tls_ca: A PEM file of the authorities that vouch for the daemons. It turns TLS on. By
            default from CHUNKFEED_TLS_CA.
        tls_cert: This client's certificate, for daemons that ask for one. Likewise.
        tls_key: Its key. Likewise.
        **dataloader_options: `sampler` stands for `indices`. `num_workers`, `pin_memory` and the
            other options of a DataLoader's workers are accepted, and have no effect.

    Attributes:
        dataset: Has `len()`, and `[i]` gives sample i without the batch axis.
        sampler: Has `set_epoch`, and as its length this rank's samples in an epoch.

    Raises:
        chunkfeed.Error: For a failure of data, daemon, network or GPU.
    """

    _unpickled = False
    # A loader that an earlier version pickled has neither.
    _arguments: dict[str, Any] | None = None
    _own_arrays: _in_memory.Arrays | None = None
    _PARTS: tuple[str, ...] = ("_epochs", "dataset", "sampler")  # which a copy makes anew
    _allocator: _arrays.Allocator | None = None  # on a GPU, in the place of `_maker`

    def __init__(
        self,
        dataset: _location.Location,
        *,
        batch_size: int,
        server: _server.Addresses = None,
        fields: str | Iterable[str] | None = None,
        device: object = "cpu",
        decode: Literal["daemon", "client"] = "daemon",
        shuffle: bool = False,
        seed: int = 0,
        shuffle_buffer: str | int = "1GiB",
        shuffle_block: str | int | Mapping[Any, int] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        last_batch: Literal["keep", "pad", "drop", "wrap"] = "keep",
        drop_last: bool = False,
        indices: _Chosen | Iterable[int] | Callable[[int], _Chosen] | None = None,
        epoch_size: int | None = None,
        weights: Iterable[float] | None = None,
        flip: str | int | Iterable[str | int] | None = None,
        labels: Literal["folder"] | None = None,
        select: Mapping[Any, ArrayLike | slice] | None = None,
        sel: Mapping[Any, Any] | None = None,
        periodic: Mapping[Any, float] | None = None,
        window: Mapping[Any, int | Sequence[int]] | None = None,
        stride: int | Mapping[Any, int] | None = None,
        edges: Literal["drop", "shift", "pad"] = "drop",
        boundaries: Mapping[Any, str | ArrayLike] | None = None,
        scale: Mapping[str, Mapping[Any, int]] | None = None,
        min_valid: Mapping[str, float] | None = None,
        origins: bool = False,
        mask_and_scale: bool | None = None,
        stack: Mapping[str, Sequence[str]] | None = None,
        outputs: Mapping[str, str | Sequence[str] | Mapping[str, Any]] | None = None,
        normalize: Mapping[str, tuple[ArrayLike, ArrayLike] | Mapping[str, Any]] | None = None,
        fill_nan: float | Mapping[str, float] | None = None,
        dtype: object = None,
        transpose: Mapping[str, Sequence[int]] | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        concat: bool | str = False,
        groups: str | None = None,
        decode_times: bool = False,
        raw: object = None,
        categories: _dataset_options.Categories | None = None,
        filters: _dataset_options.Filters | None = None,
        ragged: _dataset_options.Ragged = "error",
        missing_chunks: Literal["fill", "error"] = "fill",
        fill_nulls: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, object] | None = None,
        allow_urls: str | Iterable[str] | None = None,
        disk_cache: _server.File = None,
        disk_cache_size: str | int | None = None,
        revision: str | None = None,
        prefetch: int | None = None,
        timeout: float = 60,
        token: str | None = None,
        tls_ca: _server.File = None,
        tls_cert: _server.File = None,
        tls_key: _server.File = None,
        **dataloader_options: Any,
    ) -> None:
        given = dict(locals())
        del given["self"], given["dataloader_options"]
        self._configure(given | dataloader_options)

    def _configure(self, given: dict[str, Any], snapshots: str = "") -> None:
        """`given` has all the constructor's arguments."""
        others = {name: given.pop(name) for name in list(given) if name not in _PARAMETERS}
        sampler, chosen = _dataloader_options.sampler_among(others), given.pop("indices")
        if sampler is not None and chosen is not None:
            raise ValueError("give indices or sampler, not both")
        self._transform = transform = given.pop("transform")
        if transform is not None and not callable(transform):
            raise _options.wrong_type("transform", "a function", transform)
        dataset, arrays = _in_memory.split(given.pop("dataset"))
        if given["fields"] is not None:  # it may be an open file, which stands for its keys
            given["fields"] = _options.names("fields", given["fields"])
        given = _loader_options.snapshot(given)
        self._plain: dict[str, Any] = _loader_options.plain(given)
        self._own_arrays = _in_memory.choose(arrays, self._plain)

        chosen = chosen if sampler is None else sampler
        self._indices: _epochs.Indices
        if _dataloader_options.is_torch_sampler(chosen):
            seed, world_size = given["seed"], given["world_size"]
            self._indices = _dataloader_options.SamplerIndices(chosen, seed, world_size)
        elif chosen is None or callable(chosen):
            self._indices = chosen
        else:
            self._indices = chosen = copy.deepcopy(_options.indices(chosen))
        options: Any = {name: given[name] for name in _location.Options.__annotations__}
        self._dataset = _location.plain(dataset, given["server"], options)

        place = _location.place(self._dataset)
        dataset = place | arrays if arrays else place
        self._arguments = given | {"dataset": dataset, "indices": chosen, "transform": transform}
        self._open(snapshots)
        self._epochs.tell_warnings()

    def _open(self, snapshots: str = "") -> None:
        self._epochs = _epochs.Epochs(
            self._dataset,
            self._plain,
            self._indices,
            self._maker,
            self._transform,
            snapshots,
            self._own_arrays,
            self._deliverer(self._plain["device"]) if self._own_arrays else _epochs.as_it_is,
            allocator=self._allocator,
        )
        vars(self)["batch_size"] = self.batch_size  # Fabric's wrapper copies the instance's dict
        self._make_parts(self._epochs)

    def _make_parts(self, epochs: _epochs.Epochs) -> None:
        self.dataset = _samples.Samples(epochs)
        self.sampler = _samples.Sampler(epochs)

    @staticmethod
    def _maker(dtype: str, device: str, copy: bool) -> _arrays.Maker:
        if device == "cpu":
            return _arrays.host_maker(_arrays.numpy_type(dtype), copy)
        return functools.partial(_device_array.DeviceArray, dtype=dtype)

    @staticmethod
    def _deliverer(device: str) -> _epochs.Deliver:
        if device != "cpu":
            raise ValueError(
                "only chunkfeed.torch.Loader copies an array in memory to a GPU; use that, or save "
                "the array as a .npy file"
            )
        return _epochs.as_it_is

    @property
    def batch_size(self) -> int:
        """Samples a step, on this rank."""
        return int(self._plain["batch_size"])

    @property
    def num_samples(self) -> int:
        """How many samples the dataset has, whatever `indices` chooses from them."""
        return self._epochs.num_samples

    @functools.cached_property
    def files(self) -> list[str]:
        """The files or stores in the order used, and for a dict each key's in turn.

        They are absolute, or under the root of `server`.
        """
        return _native.files(self._epochs.feed)

    def replace(self, **options: Any) -> Self:
        """A new loader with those options changed, at the start of this one's epoch."""
        if self._arguments is None:
            raise ValueError("an earlier version pickled this loader; make a new one")
        given = dict(self._arguments)
        if options.keys() & {"last_batch", "drop_last"}:
            given |= {"last_batch": "keep", "drop_last": False}
        if "sampler" in options:
            given["indices"] = None
        is_elsewhere = options.keys() & {"dataset", "server", "revision"}
        attributes, state = self.__getstate__()
        other = type(self).__new__(type(self))
        vars(other).update(attributes, _unpickled=False)
        vars(other).pop("files", None)
        other._configure(given | options, "" if is_elsewhere else self._epochs.snapshots)
        chosen = self._epochs.chosen_epoch
        other.set_epoch(state["epoch"] if chosen is None else chosen)
        return other

    def __len__(self) -> int:
        """The steps in a whole epoch, which are the same on every rank."""
        return self._epochs.steps()

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch. Earlier iterators go on to the end of their own."""
        data = sys.modules.get("torch.utils.data")
        if self._unpickled and data is not None and data.get_worker_info() is not None:
            raise _native.Error(
                "a loader needs no DataLoader workers, each of which would give every sample"
            )
        batches = self._start_pass()
        self._epochs.tell_warnings()
        return batches

    def _start_pass(self) -> _epochs.Pass:
        self._epochs.settle_rank()
        return _epochs.Pass(self._epochs)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass, or of this one if it has yielded nothing yet."""
        self._epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """JSON data that counts only the samples handed over, and is the same on every rank."""
        state: dict[str, Any] = json.loads(_native.save_state(self._epochs.feed))
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The next pass gives the rest of that epoch, under any batch_size and world_size.

        A loader on an Icechunk branch goes back to the state's snapshot.

        Raises:
            ValueError: If the state is from another order. It names what differs. A state at the
                start of an epoch is loaded all the same, with a warning.
        """
        if not isinstance(state_dict, Mapping):
            raise _options.wrong_type("the state", "a dict", state_dict)
        _native.load_state(self._epochs.feed, json.dumps(dict(state_dict)))
        self._epochs.chosen_epoch = None
        if self._epochs.read_schema():
            self._make_parts(self._epochs)
        self._epochs.tell_warnings()

    def stats(self) -> dict[str, Any]:
        """Rates, time waited, `decode_amplification` and `bottleneck`, over all passes so far."""
        stats: dict[str, Any] = json.loads(_native.stats(self._epochs.feed))
        return stats

    def close(self) -> None:
        """Lets go of the daemon. Batches, `state_dict` and `stats` remain."""
        _native.close(self._epochs.feed)
        _device_array.jax_batches.release_finished(most_marks=0)
        if isinstance(self.dataset, _samples.Samples):
            self.dataset._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A copy, as a spawned process gets, opens the dataset anew and has the same state."""
        kept = {key: value for key, value in vars(self).items() if key not in self._PARTS}
        return kept, self.state_dict()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0], _unpickled=True)
        self._open()
        _native.take_warnings(self._epochs.feed)  # the original has given them
        self.load_state_dict(state[1])


_PARAMETERS = frozenset(inspect.signature(Loader.__init__).parameters) - {
    "self",
    "dataloader_options",
}
