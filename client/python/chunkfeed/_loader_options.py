"""A loader's options, as plain data for the C++ client."""

import os
from collections.abc import Iterable, Iterator, KeysView, Mapping, Set, ValuesView
from typing import Any

import numpy as np

from chunkfeed import _labels, _normalization, _options, _server, _shaping


def plain(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` has `Loader`'s arguments by name. Any that is left out has its default."""
    get = given.get
    device = get("device", "cpu")
    files = (get("tls_ca"), get("tls_cert"), get("tls_key"))
    return {
        "server": _server.plain(get("server"), get("timeout", 60), get("token"), *files),
        "batch_size": _options.integer("batch_size", get("batch_size", 1)),
        "fields": [] if get("fields") is None else _options.names("fields", given["fields"]),
        "device": f"cuda:{device}" if type(device) is int else _options.text("device", str(device)),
        "decode": _options.choice("decode", get("decode", "daemon"), "daemon", "client"),
        "rank": _options.optional_integer("rank", get("rank")),
        "world_size": _options.optional_integer("world_size", get("world_size")),
        "last_batch": _options.last_batch(get("last_batch", "keep"), get("drop_last", False)),
        "missing_chunks": _options.choice(
            "missing_chunks", get("missing_chunks", "fill"), "fill", "error"
        ),
        "ragged": _options.ragged(get("ragged", "error")),
        "fill_nulls": _options.fill_nulls(get("fill_nulls")),
        "prefetch": _options.optional_integer("prefetch", get("prefetch")),
        "sel": _options.by_dimension("sel", get("sel"), _labels.selection),
        **_drawing(given),
        **_shaping.cutting(given),
        **_shaping.converting(given),
        **_normalization.plain(get("normalize")),
    }


def _drawing(given: Mapping[str, Any]) -> dict[str, object]:
    get = given.get
    size, labels = get("epoch_size"), get("labels")
    return {
        "shuffle": _options.flag("shuffle", get("shuffle", False)),
        "seed": _options.unsigned("seed", get("seed", 0)),
        "shuffle_buffer": _options.size("shuffle_buffer", get("shuffle_buffer", "1GiB")),
        "shuffle_block": _shaping.shuffle_block(get("shuffle_block")),
        "epoch_size": None if size is None else _options.integer("epoch_size", size, 1),
        "weights": [] if get("weights") is None else _weights(given["weights"], size),
        "flip": _options.dimensions("flip", get("flip")),
        "labels": None if labels is None else _labels_source(labels),
    }


def _weights(weights: object, epoch_size: object) -> list[int]:
    if not isinstance(weights, Iterable) or isinstance(weights, str | bytes | Set | Mapping):
        raise _options.wrong_type("weights", "a list of numbers, one for each dataset", weights)
    if not (shares := [_options.real("each of weights", each) for each in weights]):
        raise ValueError("weights must not be empty")
    if epoch_size is None:
        raise ValueError("weights needs epoch_size, the number of samples that they divide")
    return shares


def _labels_source(labels: object) -> str:
    if not isinstance(labels, str):
        raise TypeError(
            f'labels must be "folder", got {type(labels).__name__}; for an array of labels, give '
            'the dataset as {"x": path, "y": labels}'
        )
    return _options.choice("labels", labels, "folder")


def snapshot(value: Any) -> Any:
    """An argument that can be read again and pickled, whatever the caller does to its own."""
    if type(value) is tuple:
        return tuple(map(snapshot, value))
    if isinstance(value, Mapping):
        return {key: snapshot(each) for key, each in value.items()}
    if isinstance(value, list | Iterator | KeysView | ValuesView):
        return [snapshot(each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.copy() if isinstance(value, np.ndarray) else value
