"""Folders, globs, lists and dicts, with and without `concat`."""

import os
import resource
import shutil

import numpy as np
import pytest
import zarr
from conftest import SANITIZED, assert_same, epoch, run

import chunkfeed

VALUES = np.arange(12 * 5 * 3, dtype="f4").reshape(12, 5, 3)


@pytest.fixture
def folder(tmp_path):
    for number, values in enumerate(VALUES):
        path = tmp_path / f"set [1]/{'ab'[number // 6]}/img_{number}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, values)
    return tmp_path / "set [1]"


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("", range(12)),
        ("**/*.npy", range(12)),
        ("b/*", range(6, 12)),
        ("*/img_1*.npy", [1, 10, 11]),
        ("?/img_[2-7].npy", range(2, 8)),
        ("[b]", range(6, 12)),
    ],
)
def test_a_glob(folder, pattern, numbers):
    (folder / "b/notes.txt").write_text("no array")
    assert_same(epoch(folder / pattern), {"data": VALUES[list(numbers)]})
    files = chunkfeed.Loader(folder / pattern, batch_size=1).files
    assert files == [str(folder / f"{'ab'[n // 6]}/img_{n}.npy") for n in numbers]


def test_a_list_keeps_its_order_and_its_state_survives_a_move(folder, monkeypatch, serve):
    names = ["b/img_10.npy", "a/img_2.npy", "b/img_10.npy", "b/img_[67].npy"]
    wanted = {"data": VALUES[[10, 2, 10, 6, 7]]}
    monkeypatch.chdir(folder)
    assert_same(epoch(names), wanted)
    assert_same(epoch(["*/img_2.npy", "*/img_10.npy"]), {"data": VALUES[[2, 10]]})
    assert_same(epoch(names[:1]), {"data": VALUES[10:11]})
    loader = chunkfeed.Loader(names, batch_size=2)
    next(iter(loader))
    moved = shutil.copytree(folder, folder.parent / "moved")
    remote = chunkfeed.Loader(names, batch_size=9, server=serve(moved).address)
    remote.load_state_dict(loader.state_dict())
    np.testing.assert_array_equal(next(iter(remote))["data"], wanted["data"][2:])
    assert remote.files == [*names[:3], "b/img_6.npy", "b/img_7.npy"]
    with pytest.raises(ValueError, match="files' names"):
        chunkfeed.Loader(names[::-1], batch_size=2).load_state_dict(loader.state_dict())
    assert run("ls", *names[:2], "--json").stdout.count("npy folder") == 1


def test_a_dict(folder, tmp_path):
    np.save(tmp_path / "labels", np.arange(12))
    np.savez(tmp_path / "more", w=np.ones(12), unused=np.ones(3))
    zarr.create_array(tmp_path / "z.zarr", data=-VALUES, chunks=(5, 5, 3))
    places = {"x": folder, "y": "labels.npy", "w": "more.npz", "z": "z.zarr"}
    dataset = {key: tmp_path / path for key, path in places.items()}
    wanted = {"x": VALUES, "y": np.arange(12), "w": np.ones(12), "z": -VALUES}
    assert_same(epoch(dataset, shuffle=True), wanted)
    assert_same(epoch(dataset, stack={"s": ["x", "z"]}), {"s": np.stack([VALUES, -VALUES], 1)})
    with pytest.raises(ValueError, match=r'more\.npz: there is no field "v".*"unused"'):
        epoch({"v": tmp_path / "more.npz"})
    (tmp_path / "z.zarr/c/1/0/0").write_bytes(b"?")
    with pytest.raises(chunkfeed.Error, match=r'z\.zarr: field "z", chunk c/1/0/0'):
        epoch(dataset)


@pytest.mark.parametrize(
    ("dataset", "error", "words"),
    [
        ([], ValueError, "empty"),
        ({}, ValueError, "empty"),
        ({"a/img_1.npy"}, TypeError, "list of paths"),
        ([3], TypeError, "a path"),
        ({"x": {"y": "a"}}, TypeError, "list of paths"),
        ("c/*.npy", chunkfeed.Error, r"c/\*\.npy: "),
        ("a/*.npz", chunkfeed.Error, r"a/\*\.npz: .*no \.npy"),
        (["a/img_1.npy", "a/gone.npy"], chunkfeed.Error, r"gone\.npy: it is missing"),
    ],
)
def test_what_is_no_dataset(folder, monkeypatch, dataset, error, words):
    monkeypatch.chdir(folder)
    with pytest.raises(error, match=words):
        epoch(dataset)


def test_cold_files_of_one_size_each_go_by_their_own_header(tmp_path):
    values = np.random.default_rng(0).random((40, 20, 700), "f4")
    forms = [np.asarray, np.asfortranarray, lambda each: each.astype(">f4")]

    def save_cold(number, array):
        with (tmp_path / f"{number}.npy").open("wb") as file:
            np.save(file, array)
            file.flush()
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    for number, each in enumerate(values):
        save_cold(number, forms[number % 3](each))
    assert_same(epoch(tmp_path, shuffle=True), {"data": values})
    save_cold(33, values[33].view("i4"))
    with pytest.raises(chunkfeed.Error, match=r"33\.npy.*int32.*unlike the first file"):
        epoch(tmp_path)


def test_cold_chunks_that_are_missing_linked_or_damaged(tmp_path):
    values = np.random.default_rng(0).random((200, 500), "f4")
    values[::7] = 0
    store = tmp_path / "rows.zarr"
    zarr.create_array(store, data=values, chunks=(1, 500), fill_value=0)
    assert not (store / "c/7").exists()
    for row in (1, 2, 199):
        (store / f"c/{row}/0").rename(store / f"c/{row}/target")
        (store / f"c/{row}/0").symlink_to("target")

    def cold_epoch():
        for path in store.glob("c/*/0"):
            with path.open("rb") as file:
                os.fsync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return epoch(store, shuffle=True)

    assert_same(cold_epoch(), {"data": values})
    os.truncate(store / "c/100/0", 50)
    with pytest.raises(chunkfeed.Error, match="c/100/0"):
        cold_epoch()
    (store / "c/100/0").unlink()
    (store / "c/100/0").symlink_to("nowhere")
    with pytest.raises(chunkfeed.Error, match=r"c/100/0.*leads nowhere"):
        cold_epoch()


def test_a_folder_of_npz_files(tmp_path):
    for number, values in enumerate(VALUES):
        save = [np.savez, np.savez_compressed][number % 3 == 1]
        records = np.rec.fromarrays([values[0], values[1] > 20], names="a,b")
        save(tmp_path / f"{number}.npz", x=values.copy("CF"[number % 2]), y=number, r=records)
    (tmp_path / "README").write_text("twelve samples")
    (tmp_path / "._3.npz").write_bytes(b"\0\5\26\7")
    wanted = {"x": VALUES, "y": np.arange(12), "r/a": VALUES[:, 0], "r/b": VALUES[:, 1] > 20}
    assert_same(epoch(tmp_path, shuffle=True), wanted)
    for empty in ["5.npz", "0.npz"]:
        (tmp_path / empty).write_bytes(b"")
        with pytest.raises(chunkfeed.Error, match=f"{empty}: the file is empty"):
            epoch(tmp_path)
    np.save(tmp_path / "mean", VALUES[0])
    with pytest.raises(chunkfeed.Error, match=r"several kinds.*mean\.npy.*glob"):
        epoch(tmp_path)


def test_concat_joins_files(tmp_path):
    values = np.random.default_rng(0).random((9000, 20))
    for number, part in enumerate(np.split(values, [4000, 4000, 4001, 5000])):
        part = part.astype("<>"[number % 2] + "f8", order="CF"[number == 3])
        [np.savez, np.savez_compressed][number == 4](tmp_path / f"{number}", x=part, y=part[:, 0])
    wanted = {"x": values, "y": values[:, 0]}
    for buffer in [0, "1GiB"]:
        assert_same(epoch(tmp_path, 500, concat=True, shuffle=True, shuffle_buffer=buffer), wanted)
    np.testing.assert_array_equal(chunkfeed.read(tmp_path, "x", concat=True), values)
    np.savez(tmp_path / "9", x=values[:, :3])
    for name, words in [
        ("x", r"\(4000, 20\) in 0\.npz.*\(9000, 3\) in 9\.npz"),
        ("y", r"9\.npz does not"),
    ]:
        with pytest.raises(chunkfeed.Error, match=words):
            epoch(tmp_path, concat=True, fields=name)


def write_year(path, start, fill=0, **attributes):
    group = zarr.create_group(path)
    values = VALUES[start : start + 6].copy()
    values[4:] = fill
    group.create_array(
        "u",
        data=values,
        chunks=(4, 5, 3),
        fill_value=fill,
        dimension_names=["t", "y", "x"],
        attributes=attributes,
    )
    group.create_array(
        "t",
        data=np.arange(6),
        dimension_names=["t"],
        attributes={"units": f"days since {2000 + start}-01-01"},
    )
    return values


def test_stores_keep_their_own_fill_values_and_scales(tmp_path):
    parts = [write_year(tmp_path / f"{n}.zarr", n, fill=n, scale_factor=n + 1) for n in (0, 6)]
    with pytest.raises(chunkfeed.Error, match="join them with concat"):
        epoch(tmp_path)
    assert_same(epoch(tmp_path, concat=True, mask_and_scale=False), {"u": np.concatenate(parts)})
    scaled = epoch(tmp_path, concat=True, fields="u", mask_and_scale=True)
    assert_same(scaled, {"u": np.concatenate([parts[0], 7 * parts[1]]).astype("f4")})


def test_a_store_renamed_into_place_fails_the_epoch(tmp_path):
    for name in ["all/0.zarr", "all/1.zarr", "other.zarr"]:
        zarr.create_array(tmp_path / name, data=np.full((8, 10**5), len(name)), chunks=(1, 10**5))
    batches = iter(chunkfeed.Loader(tmp_path / "all", batch_size=1, concat=True, prefetch=1))
    next(batches)
    (tmp_path / "all/1.zarr").rename(tmp_path / "old.zarr")
    (tmp_path / "other.zarr").rename(tmp_path / "all/1.zarr")
    with pytest.raises(chunkfeed.Error, match=r"1\.zarr, chunk .*changed"):
        list(batches)


def test_a_new_file_is_seen_by_a_new_loader_and_fails_an_old_one(folder, serve):
    server = serve(folder).address
    loader = chunkfeed.Loader(".", batch_size=4, server=server)
    np.save(folder / "b/img_12.npy", VALUES[0])
    assert chunkfeed.Loader(".", batch_size=4, server=server).num_samples == 13
    for use in [list, lambda old: old.files]:
        with pytest.raises(chunkfeed.Error, match="changed since it was opened"):
            use(loader)


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def test_a_large_folder_gives_its_first_batch_without_opening_the_rest(tmp_path, serve):
    count = int(os.environ.get("CHUNKFEED_TEST_FILES", 3000 if SANITIZED else 30_000))
    for number in range(count):
        if number % 50_000 == 0:
            np.save(original := tmp_path / f"{number}.npy", VALUES[0])
        else:
            os.link(original, tmp_path / f"{number}.npy")
    daemon = serve(tmp_path, preexec_fn=few_descriptors)
    loader = chunkfeed.Loader(".", batch_size=64, shuffle=True, prefetch=1, server=daemon.address)
    assert next(iter(loader))["data"].shape == (64, 5, 3)
    assert int(daemon.proc("io").read_text().split("syscr: ")[1].split()[0]) < 1500
    assert loader.files == [f"{number}.npy" for number in range(count)]
    assert len(epoch(".", count, server=daemon.address)["data"]) == count


def test_an_array_of_a_billion_chunks_opens_and_shuffles(tmp_path):
    array = zarr.create_array(
        tmp_path, shape=(4 * 10**9, 2), chunks=(4, 2), dtype="i4", fill_value=3
    )
    array[-1] = 5
    loader = chunkfeed.Loader(tmp_path, batch_size=8, shuffle=True, prefetch=1)
    assert len(loader) == 5 * 10**8
    assert (next(iter(loader))["data"] == 3).all()
    assert epoch(tmp_path, indices=[4 * 10**9 - 1])["data"].tolist() == [[5, 5]]


@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_metadata_only_stands_in_for_what_is_absent(tmp_path, version):
    group = zarr.create_group(tmp_path, zarr_format=version)
    for name in ["grown", "g/bare", "gone"]:
        group.create_array(
            name, data=VALUES, chunks=(4, 5, 3), fill_value=-1, attributes={"scale_factor": 2}
        )
    zarr.consolidate_metadata(tmp_path)
    group["grown"].append(VALUES)
    shutil.rmtree(tmp_path / "gone")
    for file in (tmp_path / "g/bare").glob("*z*"):
        file.unlink()
    fields = chunkfeed.info(tmp_path)["fields"]
    assert {name: each["shape"][0] for name, each in fields.items()} == {"g/bare": 12, "grown": 24}
    assert_same(epoch(tmp_path, fields="g/bare", mask_and_scale=True), {"g/bare": 2 * VALUES})


def test_concat_refuses_fields_that_are_out_of_step(tmp_path):
    np.savez(tmp_path / "0", x=[0, 1, 2], y=[0, 1])
    np.savez(tmp_path / "1", x=[3, 4], y=[2, 3, 4])
    with pytest.raises(chunkfeed.Error, match='"x" and "y" differ in length within'):
        epoch(tmp_path, concat=True)


def test_concat_joins_along_time_whatever_is_asked_for_and_compares_coordinates(tmp_path):
    def write(name, lat):
        group = zarr.create_group(tmp_path / name)
        group.create_array("a_mask", data=VALUES[0], dimension_names=["lat", "lon"])
        group.create_array(
            "lat", data=np.array(lat), dimension_names=["lat"], chunks=(len(name) - 4,)
        )
        group.create_array("u", data=VALUES[:, :, 0], dimension_names=["time", "lat"])

    write("1.zarr", [0, 0, 2, 3, 4])
    write("10.zarr", [0, 0, 2, 3, 4])
    np.testing.assert_array_equal(chunkfeed.read(tmp_path, "a_mask", concat=True), VALUES[0])
    assert len(epoch(tmp_path, concat=True, fields="u")["u"]) == 24
    write("11.zarr", [4, 3, 2, 0, 0])
    with pytest.raises(chunkfeed.Error, match=r'"lat" differ between 1\.zarr and 11\.zarr'):
        epoch(tmp_path, concat=True, fields="u")
    for chunk in tmp_path.glob("*/lat/c/1"):
        chunk.write_bytes(b"damaged")
    with pytest.raises(chunkfeed.Error, match=r'"lat" cannot be compared .* 1\.zarr'):
        epoch(tmp_path, concat=True, fields="u")


@pytest.mark.parametrize("make", [os.mkdir, lambda path: os.symlink("nowhere", path)])
def test_a_store_that_is_not_there_does_not_drop_out_of_a_join(tmp_path, make):
    zarr.create_array(tmp_path / "0.zarr", data=VALUES)
    make(tmp_path / "1.zarr")
    with pytest.raises(chunkfeed.Error, match=r"1\.zarr"):
        epoch(tmp_path, concat=True)


def test_billions_of_joined_chunks_need_no_table(tmp_path):
    for name in ["0.zarr", "1.zarr"]:
        zarr.create_array(tmp_path / name, shape=(10**10 + 1,), chunks=(2,), dtype="i1")
    loader = chunkfeed.Loader(tmp_path, batch_size=8, concat=True, shuffle=True, shuffle_buffer=99)
    assert next(iter(loader))["_indices"].max() > 10**9
