"""What a case gives. As a program, it adds the cases that pins.jsonl lacks.

Run it with PYTHONPATH naming the package of the release that first has those cases.
"""

import contextlib
import hashlib
import json
import tempfile
import warnings
from pathlib import Path

import release_cases
import second_cases

import chunkfeed

FILE = Path(__file__).with_name("pins.jsonl")
CASES = release_cases.CASES | second_cases.CASES


def write_datasets(root):
    release_cases.write(root)
    second_cases.write(root)


def read():
    return {pin.pop("case"): pin for pin in map(json.loads, FILE.read_text().splitlines())}


def open_case(root, case):
    dataset, options = CASES[case]
    with contextlib.chdir(root), warnings.catch_warnings(action="ignore"):
        return chunkfeed.Loader(dataset, batch_size=2 if "list," in case else 7, **options)


def digest(batches):
    """Of the order, and of every array's name, type, shape and bytes."""
    order, contents = hashlib.sha256(), hashlib.sha256()
    for batch in batches:
        order.update(batch["_indices"])
        for name, array in batch.items():
            contents.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return {"order": order.hexdigest()[:16], "batches": contents.hexdigest()[:16]}


def observe(root, case):
    """A whole epoch, the state one batch into the next, and the rest of that."""
    with open_case(root, case) as loader:
        steps, first = len(loader), digest(loader)
        second = iter(loader)
        next(second)
        state = loader.state_dict()
        return {"steps": steps, "first": first, "state": state, "rest": digest(second)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, FILE.open("a") as output:
        write_datasets(Path(folder))
        known = read()
        for name in CASES:
            if name not in known:
                print(json.dumps({"case": name} | observe(folder, name)), file=output)
