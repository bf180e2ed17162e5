"""Random combinations of the options that cut, draw and convert samples, against a naive model."""

import os
from collections import Counter

import numpy as np
import pytest
import sample_model as model
from conftest import SANITIZED
from resuming import assert_resumes, rows
from sample_datasets import LAYOUTS, DatasetDice

import chunkfeed

STORES = int(os.environ.get("CHUNKFEED_TEST_STORES", 5 if SANITIZED else 15))
LOADERS = int(os.environ.get("CHUNKFEED_TEST_LOADERS", 6))  # for each store
OFFSETS = [[0, 1, 2], [2, -1, 0, 0], [1], [-1, 0], [1, 3], range(-2, 2)]


class OptionDice(DatasetDice):
    def labels(self, dim, values, may_drop, is_periodic):
        first, last = sorted(self.rng.integers(len(values), size=2))
        if is_periodic:
            start = self.pick(-180, -50, 100, 300)
            return slice(start, start + self.pick(150, 250, 359.5))
        labels = np.datetime_as_string(values, "s").tolist() if dim == "t" else values.tolist()
        days = slice(labels[first][:10], labels[last][:10]) if dim == "t" else slice(None)
        return self.pick(
            labels[first] if may_drop else slice(labels[first], None),
            slice(labels[first], labels[last], self.pick(None, None, 2)),
            days,
            labels[last:] + labels[:first],
        )

    def selecting(self, data, part, windowed):
        options = {"select": {}, "sel": {}, "periodic": {}}
        if "x" in part.coordinates and self.chance(0.4):
            options["periodic"]["x"] = 360
        scaled = data.options.get("scale", {}).get("fine", {})
        for i, dim in enumerate(part.sizes):
            may_drop = i > 0 and dim not in windowed and dim not in scaled
            is_shared = dim not in data.varying and (dim != "t" or len(data.parts[False]) == 1)
            if dim in part.coordinates and is_shared and dim not in scaled and self.chance(0.3):
                is_periodic = dim in options["periodic"]
                options["sel"][dim] = self.labels(dim, part.coordinates[dim], may_drop, is_periodic)
            elif self.chance(0.25):
                shortest = min(each.sizes[dim] for each in data.parts[False])
                chosen = self.selection(shortest, may_drop)
                if dim not in scaled or abs(getattr(chosen, "step", 1) or 1) == 1:
                    options["select"][dim] = chosen
        return options

    def cutting(self, data, part):
        dims = [d for d in part.sizes if d in data.varying or (d != "file" and self.chance(0.4))]
        dims = [] if data.layout == "files" else self.rng.permutation(dims).tolist()
        options = self.selecting(data, part, dims) | {"window": {}, "stride": {}, "boundaries": {}}
        for dim in dims:
            length = 1 + self.below(max(part.sizes[dim] // 2, 1))
            options["window"][dim] = self.pick(length, length, self.pick(1, *OFFSETS))
            if self.chance(0.5):
                options["stride"][dim] = 1 + self.below(length + 2)
            if self.chance(0.3):
                shortest = min(each.sizes[dim] for each in data.parts[False])
                options["boundaries"][dim] = self.pick(
                    sorted({1 + self.below(shortest - 1) for _ in range(2)}),
                    *["gaps"] * (dim in part.coordinates),
                    *["files"] * (dim == "t" and data.layout == "joined"),
                )
        if dims and self.chance(0.2):
            options["stride"] = self.pick(1, 2, 5)
        if dims and self.chance(0.55):
            options["edges"] = self.pick("shift", "pad")
        return options

    def delivering(self, part, options):
        names = list(part.fields)
        wanted = {"fields": ["data"] + [name for name in names[1:] if self.chance(0.4)]}
        if "c" in names and self.chance(0.3):
            wanted["stack"] = {"s": self.pick(["b", "data"], ["c", "data", "c"])}
        if "c" not in names or self.chance(0.5):
            return wanted
        wanted["outputs"] = {}
        has_levels = "level" in part.sizes and model.selected(part, "level", options).ndim
        for name in ("p", "q")[: self.pick(1, 2)]:
            some = [each for each in names if each != "fine" and self.chance(0.5)]
            some.insert(self.below(len(some) + 1), "data")
            output = {"fields": self.pick("data", some, some, some)}
            is_list = output["fields"] is some
            if is_list and has_levels and "level" not in options["window"] and self.chance(0.7):
                output["channels"] = ["level"]
            if "t" in part.sizes and self.chance(0.5):
                output["window"] = {"t": self.pick(2, *OFFSETS)}
            wanted["outputs"][name] = output
        return wanted | ({"fields": []} if self.chance(0.5) else {})

    def flipping(self, options, axes):
        """Not along a dimension whose positions are channels, or have statistics of their own."""
        dims = {dim for each in axes.values() for dim in each} - {"channel"}
        if options.keys() & {"stack", "outputs", "normalize"}:
            dims.discard("level")
        return [dim for dim in sorted(dims) if self.chance(0.25)]

    def statistics(self, data, part, options, server):
        """Of the first file, which has every level."""
        names = [name for name in ("data", "b", "c") if name in part.fields and self.chance(0.7)]
        by_level = "level" in part.coordinates and "level" not in options["window"]
        return chunkfeed.statistics(
            f"coarse/{data.files[0]}",
            sorted({"data", *names}),
            keep=["level"] if by_level and self.chance(0.7) else [],
            mask_and_scale=False,
            server=server,
        )

    def finishing(self, built, options):
        # A mean or a deviation may not vary along a dimension that is flipped.
        shapes = {
            name: [
                1 if dim in options["flip"] else n for dim, n in zip(dims, array.shape, strict=True)
            ]
            for name, (array, dims) in built.items()
        }
        finish = self.converting(shapes, options.get("stack", {}))
        if "normalize" in options:
            finish["normalize"] = options["normalize"]
        filled = {name: self.pick(0, -1.5) for name in shapes if self.chance(0.5)}
        filled = {name: value for name, value in filled.items() if name not in options["fields"]}
        finish |= self.pick({}, {"fill_nan": 3}, {"fill_nan": filled})
        if finish.get("fill_nan") != 3:  # NaN is no integer
            finish["dtype"] = {k: v.replace("int", "float") for k, v in finish["dtype"].items()}
        return finish

    def at_origins(self, parts, options):
        """Some origins, and the samples that they stand for."""
        origins, samples = [], []
        for number in self.rng.integers(len(parts), size=20).tolist():
            part, origin, cut = parts[number], {"file": number} if len(parts) > 1 else {}, {}
            for dim in model.sample_dimensions(part, options):
                stored = model.selected(part, dim, options).tolist()
                if stored and len(set(stored)) == len(stored):
                    origin[dim] = self.pick(*stored)
                    cut[dim] = model.window_from_origin(part, dim, options, origin[dim])
                else:
                    cut[dim] = None
            if all(cut.values()):
                origins.append(origin)
                samples.append((number, cut))
        return {
            dim: [each[dim] for each in origins] for dim in origins[0]
        } if origins else {}, samples

    def drawing(self, data, samples):
        """The options, and the numbers of the samples that they draw from."""
        options = {"shuffle": self.chance(0.7), "shuffle_buffer": self.pick(0, 30_000, "1GiB")}
        numbers = list(range(len(samples)))
        if self.chance(0.3):
            numbers = self.rng.integers(len(samples), size=25).tolist()
            options["indices"] = numbers
            if self.chance(0.4):
                options["indices"] = np.isin(np.arange(len(samples)), numbers)
                numbers = sorted(set(numbers))
        if data.layout == "weights":
            options["weights"] = [self.pick(1, 0.3, 2.5) for _ in data.files]
        if data.layout == "weights" or len(numbers) > 80 or self.chance(0.3):
            options["epoch_size"] = 1 + self.below(50)
        return options, numbers


def spelled(value, spelling):
    """With numbers for the dimensions that have no names."""
    if isinstance(value, dict):
        return {spelling.get(key, key): spelled(each, spelling) for key, each in value.items()}
    if isinstance(value, list):
        return [spelling.get(each, each) if isinstance(each, str) else each for each in value]
    return value


def open_loader(data, options, **others):
    given = {
        name: value
        for name, value in options.items()
        if not isinstance(value, dict | list) or value
    }
    return chunkfeed.Loader(data.path, **spelled(given, data.spelling), **others)


def bookkeeping(data, number, cut, options):
    """The arrays that say where a sample is from, but for its flips."""
    wanted = {f"_origin/{data.spelling.get(dim, dim)}": each.origin for dim, each in cut.items()}
    if data.layout == "weights":
        wanted["_source"] = number
    elif data.layout == "ragged":
        wanted["_file"] = number
    elif data.layout == "files":
        wanted["_file"] = cut["file"].origin
    elif data.layout == "joined" and "t" in cut:
        joins = data.parts[False][0].joins
        wanted["_file"] = sum(join <= cut["t"].origin for join in joins)
    if "labels" in options:
        wanted["label"] = "abc".index(data.files[wanted["_file"]][0])
    return wanted


def check_sample(row, data, sample, options):
    number, cut = sample
    part = data.parts[options["mask_and_scale"]][number]
    if "_file" in row:  # a dict's files are listed for each key in turn
        row["_file"] %= len(data.files)
    for name, value in bookkeeping(data, number, cut, options).items():
        assert (row[name].dtype, row[name]) == ("int64", value), name
    flips = {dim: row[f"_flipped/{data.spelling.get(dim, dim)}"] for dim in options["flip"]}
    assert all(each.dtype == bool for each in flips.values())
    for name in model.arrays(options):
        wanted, _ = model.build(part, name, cut, options, [dim for dim in flips if flips[dim]])
        assert (row[name].dtype, row[name].shape) == (wanted.dtype, wanted.shape), name
        np.testing.assert_array_equal(row[name].astype("f8"), wanted.astype("f8"), name)


def check_passes(drawn, population, is_shuffled):
    """No sample comes again before all have come."""
    for start in range(0, len(drawn), len(population)):
        one_pass = drawn[start : start + len(population)]
        assert Counter(one_pass) <= Counter(population)
        assert is_shuffled or one_pass == population[: len(one_pass)]


def check_order(epochs, population, sources, options):
    assert {len(each) for each in epochs} == {options.get("epoch_size", len(population))}
    weights = options.get("weights", [1])
    for source, weight in enumerate(weights):
        drawn = [[i for i in epoch if sources[i] == source] for epoch in epochs]
        (count,) = {len(each) for each in drawn}
        assert abs(count - len(epochs[0]) * weight / sum(weights)) < 1
        own = [i for i in population if sources[i] == source]
        check_passes([i for each in drawn for i in each], own, options["shuffle"])


def place(sample):
    return sample[0], *(int(each.origin) for each in sample[1].values())


def check_one(dice, data, server):
    masks = dice.chance(0.5)
    parts = data.parts[masks]
    options = data.options | dice.cutting(data, parts[0]) | {"mask_and_scale": masks}
    options |= dice.delivering(parts[0], options)
    if "fine" not in options["fields"] and "scale" in options:
        options["fields"] = [*options["fields"], "fine"]
    if data.layout in ("ragged", "files") and dice.chance(0.5):
        options["labels"] = "folder"
    samples = model.samples(parts, options)
    has_one_window = not any("window" in each for each in model.arrays(options).values())
    if len(samples) < 200 and has_one_window and dice.chance(0.3):
        options["min_valid"] = {dice.pick("data", *options["fields"]): dice.pick(0.3137, 0.7931, 1)}
        samples = model.samples(data.parts[True], options)  # whatever mask_and_scale says
    reach = {"server": server, "batch_size": 1 + dice.below(20), "seed": dice.below(9)}
    drawing, population = dice.drawing(data, samples) if samples else ({}, [])
    sources = [number if data.layout == "weights" else 0 for number, _ in samples]
    if data.layout == "weights" and not samples:
        drawing = {"weights": [1, 1, 1], "epoch_size": 1}
    if len({sources[i] for i in population}) < len(drawing.get("weights", [1])):
        options["dtype"] = dict.fromkeys(options.get("stack", {}), "float64")
        drawing["epoch_size"] = 50  # so that no entry's share rounds to nothing
        print(data.path, options | drawing)
        with pytest.raises(ValueError, match=r"no whole window|no sample|none"):
            next(iter(open_loader(data, options | drawing, **reach)))
        return

    if data.layout != "files" and dice.chance(0.3):
        options["normalize"] = dice.statistics(data, parts[0], options, server)
        if not all(np.all(np.array(each["std"]) > 0) for each in options["normalize"].values()):
            del options["normalize"]
    number, cut = samples[0]
    built = {name: model.build(parts[number], name, cut, options) for name in model.arrays(options)}
    options["flip"] = dice.flipping(options, {name: dims for name, (_, dims) in built.items()})
    options |= dice.finishing(built, options)
    options |= drawing | {"origins": True}

    chosen = []
    if options["window"] and not options.keys() & {"min_valid", "weights"} and dice.chance(0.25):
        origins, chosen = dice.at_origins(parts, options)
        options |= {"indices": origins} if chosen else {}
    reach["decode"] = "client" if reach["seed"] % 2 else "daemon"
    print(data.path, options, reach)
    with open_loader(data, options, **reach) as loader:
        epochs = [rows(loader) for _ in range(3 if "epoch_size" in options else 2)]
        if chosen:
            # A window that was moved or padded has no number, so its origins tell it.
            places, samples = [place(each) for each in chosen], chosen
            population, sources = [places.index(each) for each in places], [0] * len(places)
            names = [f"_origin/{data.spelling.get(dim, dim)}" for dim in chosen[0][1]]
            for epoch in epochs:
                files = epoch["_file"] if len(parts) > 1 else 0 * epoch["_indices"]
                found = zip(files, *(epoch[name] for name in names), strict=True)
                epoch["_indices"] = np.array([places.index(each) for each in found])
        else:
            assert loader.num_samples == len(samples)
        check_order([each["_indices"].tolist() for each in epochs], population, sources, options)
        for epoch in epochs:
            for i in {0, -1, *dice.rng.integers(len(epoch["_indices"]), size=4).tolist()}:
                row = {name: array[i] for name, array in epoch.items()}
                check_sample(row, data, samples[row["_indices"]], options)
        if dice.chance(0.3):
            assert_resumes(loader, *dice.pick((1, 3), (2, 1), (3, 2)), 1 + dice.below(4))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(STORES))
def test_samples_agree_with_the_model(seed, tmp_path, serve):
    dice = OptionDice(seed)
    data = dice.dataset(tmp_path, LAYOUTS[seed % len(LAYOUTS)])
    # The least memory splits the larger samples.
    small = serve(tmp_path, "--memory", "16MiB", "--cache", "0").address
    local = serve(tmp_path, "--listen", f"unix:{tmp_path}/socket").address
    for i in range(LOADERS):
        dice = OptionDice([seed, i])
        check_one(dice, data, dice.pick(small, local, [small, local]))
