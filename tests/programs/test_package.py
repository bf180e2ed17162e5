"""The installed CMake package, used from outside the checkout."""

import re
import shutil

import pytest
from conftest import BUILD, DATA, REPOSITORY, SANITIZED, run


@pytest.mark.skipif(SANITIZED, reason="a sanitized library needs a sanitized program")
def test_the_example_builds_against_the_installed_package(tmp_path):
    prefix, source, build = tmp_path / "prefix", tmp_path / "example", tmp_path / "build"
    run("--install", BUILD, "--prefix", prefix, program="cmake")
    headers = "".join(header.read_text() for header in prefix.glob("include/**/*.h"))
    includes = re.findall(r"#include (\S+)", headers)
    assert includes
    assert all(re.fullmatch(r'<\w+>|"chunkfeed/\w+\.h"', name) for name in includes)
    shutil.copytree(REPOSITORY / "examples/cpp", source)
    run("-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", program="cmake")
    run("--build", build, program="cmake")
    assert run(DATA / "rows.zarr", program=build / "epochs").stdout.splitlines() == [
        f"epoch {epoch}: 2048 samples, 2097152 bytes" for epoch in range(3)
    ]
