"""Copies a shared library so that it shares no state with another version in the same process.

    python isolate_library.py LIBRARY COPY

The dynamic linker gives all libraries one instance of an STB_GNU_UNIQUE symbol, however they were
loaded. Protobuf has such symbols, so beside a module with another Protobuf, such as grpc_tools,
one would use the other's objects and corrupt memory. In the copy they are ordinary weak symbols,
and its soname is its file's name, which must be no longer than the old one.
"""

import struct
import sys
from pathlib import Path

SHT_DYNAMIC, SHT_DYNSYM = 6, 11
DT_SONAME = 14
STB_WEAK, STB_GNU_UNIQUE = 2, 10


def isolate(image: bytearray, soname: bytes) -> None:
    if not image.startswith(b"\x7fELF\x02\x01"):
        sys.exit("the library is not 64-bit little-endian ELF")
    table, entry_bytes, count = struct.unpack_from("<Q10xHH", image, 40)
    sections = [
        struct.unpack_from("<4xI16xQQI", image, table + i * entry_bytes) for i in range(count)
    ]
    for kind, offset, size, link in sections:
        if kind == SHT_DYNSYM:
            for info in range(offset + 4, offset + size, 24):
                if image[info] >> 4 == STB_GNU_UNIQUE:
                    image[info] = STB_WEAK << 4 | image[info] & 15
        elif kind == SHT_DYNAMIC:
            entries = dict(struct.iter_unpack("<qQ", image[offset : offset + size]))
            start = sections[link][1] + entries[DT_SONAME]
            length = image.index(0, start) - start
            if len(soname) > length:
                sys.exit("the copy's name is too long")
            image[start : start + length] = soname.ljust(length, b"\0")


if __name__ == "__main__":
    source, copy = map(Path, sys.argv[1:])
    contents = bytearray(source.read_bytes())
    isolate(contents, copy.name.encode())
    copy.write_bytes(contents)
