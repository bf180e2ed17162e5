"""Copies the built extension and programs into the package, with the libraries that they need.

A Python process may hold other versions of libstdc++, Protobuf, Abseil, gRPC and OpenSSL, loaded
before or after chunkfeed. The dynamic linker would share a library of the same soname, and bind a
symbol to whichever came first. So each copy gets a soname of its own, and each symbol that the
libraries of the extension or its module define gets a prefix.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Every manylinux system has these, and a process must have only one of each.
HOST_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|util|resolv|pthread|gcc_s))\.so")
# It is under the GPL. Debian's libtiff names it, and the TIFF module has stubs in its place.
LEFT_OUT = "libjbig.so.0"
SYMBOL_PREFIX = "cf_"
# Versions of the carried libraries' symbols, which auditwheel would take for demands on the host.
# The dynamic linker only compares them, so it is enough to spell them alike on both sides.
SYMBOL_VERSION = re.compile(rb"(?<=\0)(GLIBCXX|CXXABI|LIBATOMIC|ZLIB)_(?=[0-9]|TM_|FLOAT128\0)")
# conda-forge's Highway wants float16 conversions from a later libgcc_s than RHEL 8 has. It gets a
# copy to itself, which is safe since no exception passes through it.
NEW_LIBGCC = re.compile(rb"\0GCC_[1-9][0-9]\.0\.0\0")
LIBGCC_VERSION = re.compile(rb"(?<=\0)GCC_(?=[0-9.]+\0)")
OWN_LIBGCC = {"libgcc_s.so.1": "libchunkfeed_gcc_s.so.1"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_by(binary: Path) -> dict[str, Path]:
    """Each library that loads with it, by soname."""
    listing = output_of("ldd", binary)
    if "not found" in listing:
        raise SystemExit(f"{binary} needs a library that is not found:\n{listing}")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}


def symbols_of(libraries: Iterable[Path], nm: str) -> set[str]:
    listing = output_of(nm, "--dynamic", "--defined-only", *libraries)
    # Absolute symbols are the names of versions.
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\n]+)", listing, re.MULTILINE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("extension", type=Path)
    parser.add_argument("--program", type=Path, action="append", default=[])
    parser.add_argument("--module", type=Path, action="append", default=[], help="of the daemon")
    parser.add_argument("--client-module", type=Path, required=True, help="of the extension")
    parser.add_argument("--patchelf", required=True)
    parser.add_argument("--nm", required=True)
    parser.add_argument("--strip", help="the program, if symbol tables are to go")
    parser.add_argument("--origins", type=Path, help="gets the paths of the libraries, as JSON")
    given = parser.parse_args()

    folder = given.package / "lib"
    copies = {given.package / given.extension.name: given.extension}
    copies |= {given.package / "bin" / path.name: path for path in given.program}
    modules = [*given.module, given.client_module]
    copies |= {folder / "chunkfeed" / path.name: path for path in modules}
    needed: dict[str, Path] = {}
    for binary in copies.values():
        needed = needed_by(binary) | needed
    needed.pop(LEFT_OUT, None)
    host = {name: path for name, path in needed.items() if HOST_LIBRARY.match(name)}
    sonames = {name: "libchunkfeed_" + name.removeprefix("lib") for name in needed.keys() - host}
    copies |= {folder / own: needed[name] for name, own in sonames.items()}
    loaded = needed_by(given.extension) | needed_by(given.client_module)
    in_python = [needed[name] for name in loaded if name in sonames]
    symbols = symbols_of(in_python, given.nm) - symbols_of(host.values(), given.nm)
    with_own_libgcc = {
        copy
        for copy, path in copies.items()
        if path.name.startswith("libhwy.") and NEW_LIBGCC.search(path.read_bytes())
    }
    for name, own in OWN_LIBGCC.items() if with_own_libgcc else ():
        copies[folder / own] = needed[name]
        with_own_libgcc.add(folder / own)

    def carry(copy: Path) -> None:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # a running process may have it mapped
        content, renamed = copies[copy].read_bytes(), sonames
        content = SYMBOL_VERSION.sub(lambda at: at[0].lower(), content)
        if copy in with_own_libgcc:
            content, renamed = LIBGCC_VERSION.sub(b"gcc_", content), sonames | OWN_LIBGCC
        copy.write_bytes(content)
        copy.chmod(0o755)
        if given.strip:
            output_of(given.strip, "--strip-unneeded", copy)
        flags = ["--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, copy.parent)}"]
        flags += ["--set-soname", copy.name] if copy.parent == folder else []
        for name, own in renamed.items():
            flags += ["--replace-needed", name, own]
        output_of(given.patchelf, *flags, copy)
        if LEFT_OUT.encode() in content:
            output_of(given.patchelf, "--remove-needed", LEFT_OUT, copy)
        output_of(given.patchelf, "--rename-dynamic-symbols", renames.name, copy)

    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.NamedTemporaryFile("w") as renames, ThreadPoolExecutor(os.cpu_count()) as pool:
        renames.writelines(f"{symbol} {SYMBOL_PREFIX}{symbol}\n" for symbol in symbols)
        renames.flush()
        list(pool.map(carry, copies))
    if given.origins:
        given.origins.write_text(json.dumps([str(copies[c]) for c in copies if c.parent == folder]))


if __name__ == "__main__":
    main()
