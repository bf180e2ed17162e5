"""docs/samples.md in xarray and NumPy, a sample at a time. The daemon is compared with this."""

import itertools

import ml_dtypes
import numpy as np
import xarray as xr


def windows(length, selection, window, stride):
    """Each complete window's positions among the selected ones."""
    offsets = np.arange(window) if isinstance(window, int) else np.array(window)
    stored = np.arange(length)[selection]
    for start in range(0, len(stored) + 9, stride or (window if isinstance(window, int) else 1)):
        low, high = start + offsets.min(), start + offsets.max()
        if low < 0 or high >= len(stored):
            continue
        if isinstance(selection, slice) or (np.diff(stored[low : high + 1]) == 1).all():
            yield start + offsets


def cuts(dataset, lead, options):
    """The `isel` of each sample."""
    select, window = options.get("select", {}), options.get("window", {})
    if not window:
        first = dataset.isel(select)[lead].dims[0]
        return [{first: i} for i in range(dataset.isel(select).sizes[first])]
    dims = [dim for dim in dataset[lead].dims if dim in window]
    strides = options.get("stride", {})
    each = [
        windows(dataset.sizes[dim], select.get(dim, slice(None)), window[dim], strides.get(dim))
        for dim in dims
    ]
    return [dict(zip(dims, cut, strict=True)) for cut in itertools.product(*each)]


def stacked(members):
    common = min((member.dims for member in members), key=len)
    channels = []
    for member in members:
        extra = [dim for dim in member.dims if dim not in common]
        channels += list(member.transpose(*extra, *common).values) if extra else [member.values]
    return channels


def finished(channels, name, options, is_stack):
    wanted = options.get("dtype", {}).get(name)
    shape = (len(channels), *channels[0].shape) if is_stack else channels[0].shape
    if name in options.get("normalize", {}):
        moments = [np.broadcast_to(each, shape) for each in options["normalize"][name]]
        for i, values in enumerate(channels):
            work = "f4" if values.itemsize <= 2 or values.dtype == "f4" else "f8"
            mean, std = ((each[i] if is_stack else each).astype(work) for each in moments)
            channels[i] = ((values.astype(work) - mean) / std).astype("f4")
    if wanted == "bfloat16":
        channels = [each.astype("f4").astype(ml_dtypes.bfloat16) for each in channels]
    elif wanted is not None:
        rounds = np.dtype(wanted).kind in "iu"
        channels = [
            (np.rint(c) if rounds and c.dtype.kind == "f" else c).astype(wanted) for c in channels
        ]
    result = np.stack(channels) if is_stack else channels[0]
    return result.transpose(options.get("transpose", {}).get(name, range(result.ndim)))


def sample(dataset, cut, options):
    """`dataset` has been selected from, and unpacked if that is asked for."""
    fields = dataset.isel(cut)
    result = {
        name: finished([fields[name].values], name, options, False) for name in options["fields"]
    }
    for name, members in options.get("stack", {}).items():
        result[name] = finished(stacked([fields[each] for each in members]), name, options, True)
    return result


def open_dataset(path, options):
    stored = xr.open_zarr(path, mask_and_scale=False, consolidated=False, chunks=None).load()
    if not options.get("mask_and_scale"):
        return stored
    unpacked = xr.open_zarr(path, consolidated=False, chunks=None).load()
    marks = {"_FillValue", "missing_value", "scale_factor", "add_offset"}
    for name, field in stored.items():
        if marks & field.attrs.keys():
            unpacked[name] = unpacked[name].astype("f8" if field.dtype == "f8" else "f4")
    return unpacked
