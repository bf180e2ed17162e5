"""The entry points of the two programs, which lie inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from chunkfeed import _native


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(_native.__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def chunkfeed() -> NoReturn:
    _become("chunkfeed")


def chunkfeedd() -> NoReturn:
    _become("chunkfeedd")
