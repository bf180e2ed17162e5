"""What an installed package must be able to do, from outside the checkout."""

import functools
import http.server
import os
import re
import sys
import threading

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from conftest import DATA, run

# With the main build's name for the compiler, ccache has a build's objects already.
CLEAN = {"PYTHONPATH": "", "CC": "cc", "CXX": os.environ.get("CXX", "c++")}
JOB = """
import sys, chunkfeed
loader = chunkfeed.Loader(sys.argv[1], batch_size=256, shuffle=True)
print(sum(len(batch["data"]) for batch in loader), loader.stats()["transport"])
print(chunkfeed.__file__)
"""
BESIDE_OTHERS = """
import sys
def others():
    import torch, pyarrow.flight, pyarrow.parquet, scipy.optimize, scipy.signal, grpc, jax.numpy
    with grpc.insecure_channel(sys.argv[2], [("grpc.enable_http_proxy", 0)]) as channel:
        assert b"ten.npy" in channel.unary_unary("/chunkfeed.v1.Feed/List")(b"")
    assert scipy.optimize.linprog([1], bounds=(2, 3)).fun == 2
    values = pyarrow.array(torch.arange(10).numpy()).to_numpy()
    return int(jax.numpy.asarray(values).sum())
def ours():
    import chunkfeed
    return int(chunkfeed.read("ten.npy", server=sys.argv[2]).sum())
turns = [ours, others] if sys.argv[1] == "first" else [others, ours]
print(*[turn() for turn in turns * 2])
"""


def install_in_new_environment(what, folder):
    """Gives the package's folder."""
    run("-m", "venv", "--without-pip", folder / "env", program=sys.executable)
    pip = ["-m", "pip", "--python", folder / "env/bin/python", "install", "--no-compile", what]
    run(*pip, program=sys.executable, env=CLEAN, timeout=2000)
    (package,) = folder.glob("env/lib/*/site-packages/chunkfeed")
    return package


def check_carried_codecs(folder, get):
    """Those of libtiff, libaec and liblzf. `get` runs `chunkfeed get` in that folder."""
    values = np.arange(4096, dtype="u1").reshape(64, 64) // 8
    with h5py.File(folder / "a.h5", "w") as file:
        for codec in ("szip", "lzf"):
            stored = file.create_dataset(codec, data=values, compression=codec, chunks=(64, 64))
            assert stored.id.get_chunk_info(0).filter_mask == 0
    sources = [["a.h5", "--field", "szip"], ["a.h5", "--field", "lzf"]]
    for codec in ("lzw", "lerc", "jpeg"):
        tifffile.imwrite(folder / f"{codec}.tif", values, compression=codec)
        sources.append([f"{codec}.tif"])
    for source in sources:
        get(*source, "-o", "out.npy")
        slack = 3 if source == ["jpeg.tif"] else 0
        np.testing.assert_allclose(np.load(folder / "out.npy"), values.astype(int), atol=slack)


def check_main_job(folder):
    def output(program, *arguments, **options):
        return run(
            *arguments, program=folder / "env/bin" / program, cwd=folder, env=CLEAN, **options
        )

    lines = output("python", "-c", JOB, DATA / "rows.zarr").stdout
    assert lines.startswith(f"2048 shared_memory\n{folder}/env/")
    assert "float32" in output("chunkfeed", "ls", DATA / "rows.zarr").stdout
    pq.write_table(pa.table({"a": [1.5]}), folder / "a.parquet")
    assert "0 damaged" in output("chunkfeed", "verify", "a.parquet").stdout
    check_carried_codecs(folder, functools.partial(output, "chunkfeed", "get"))
    flags = ["a.h5", "--fields", "szip,lzf", "--window", "0=64", "--decode", "client"]
    assert "decoded on lzf: cpu, szip: cpu" in output("chunkfeed", "probe", *flags).stdout
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/a.parquet"
            assert "0 damaged" in output("chunkfeed", "verify", url).stdout
        finally:
            server.shutdown()
    assert "--root" in output("chunkfeedd", status=2).stderr


def check_needs_only_glibc(package):
    binaries = [package / "_native.abi3.so", *package.glob("bin/*"), *package.glob("lib/*/*")]
    found = re.findall(r"(lib[^. ]+)\S* => (\S+)", run(*binaries, program="ldd").stdout)
    outside = {name for name, path in found if not path.startswith(str(package))}
    assert "libc" in outside
    assert not [name for name, _ in found if "jbig" in name], "libjbig is under the GPL"
    assert outside <= {
        f"lib{name}" for name in ["c", "m", "dl", "rt", "util", "resolv", "pthread", "gcc_s"]
    }


def check_beside_others(python, package, folder, server):
    """`python` has the other libraries, and gets the package alone."""
    (folder / "alone").mkdir()
    (folder / "alone/chunkfeed").symlink_to(package)
    environment = {"PYTHONPATH": str(folder / "alone"), "JAX_PLATFORMS": "cpu"}
    for order in ("first", "last"):
        result = run("-c", BESIDE_OTHERS, order, server, program=python, env=environment)
        assert result.stdout == "45 45 45 45\n"
