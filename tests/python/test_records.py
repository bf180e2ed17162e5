"""Structured .npy files."""

import numpy as np
import pytest

import chunkfeed

RECORD = [
    ("id", ">i8"),
    ("name", "U3"),
    (("a title", "é"), "u1"),
    ("pose", [("xy", "f4", (2, 3)), ("when", "M8[s]")]),
    ("pairs", [("a", "i2"), ("b", "S3")], (2,)),
    ("none", "f4", (0,)),
    ("last", ">c8"),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize(("shape", "order"), [((9001,), "C"), ((1500, 3), "F"), ((), "C")])
def test_each_member_is_a_field(tmp_path, align, shape, order):
    dtype = np.dtype(RECORD + [("温度", "f2")] * align, align=align)
    noise = np.random.default_rng(0).integers(60, size=(*shape, dtype.itemsize), dtype="u1")
    records = noise.view(dtype).reshape(shape)
    np.save(tmp_path / "a", np.array(records, order=order))
    wanted = {name: records[name] for name in ["id", "é", "none", "last"] + ["温度"] * align}
    wanted |= {f"pose/{name}": records["pose"][name] for name in ["xy", "when"]}
    fields = chunkfeed.info(tmp_path / "a.npy")["fields"]
    assert {name for name in fields if "problem" in fields[name]} == {"name", "pairs"}
    for name, values in wanted.items():
        native = values.astype(values.dtype.newbyteorder("="))
        np.testing.assert_array_equal(chunkfeed.read(tmp_path / "a.npy", name), native, strict=True)
    if shape:
        names = ["id", "é", "last", "pose/xy"]
        for batch in chunkfeed.Loader(
            tmp_path / "a.npy", batch_size=999, shuffle=True, fields=names
        ):
            assert all(np.array_equal(batch[n], wanted[n][batch["_indices"]]) for n in names)


def test_records_that_cannot_be_served_say_why(tmp_path):
    np.save(tmp_path / "a", np.zeros(3, [("n", "i4"), ("thing", "O")]))
    with pytest.raises(chunkfeed.Error, match="pickles"):
        chunkfeed.read(tmp_path / "a.npy")
    np.save(tmp_path / "a", np.zeros(3, "u4"))
    np.save(tmp_path / "b", np.zeros(3, [("n", "i2"), ("m", "i2")]))
    with pytest.raises(chunkfeed.Error, match=r"b\.npy: it holds records .* unlike the first"):
        chunkfeed.read(tmp_path)
    (tmp_path / "b.npy").write_bytes((tmp_path / "b.npy").read_bytes()[:-4])
    with pytest.raises(chunkfeed.Error, match="needs a file of 140 bytes, but it has 136"):
        chunkfeed.info(tmp_path / "b.npy")
