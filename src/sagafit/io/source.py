"""The bytes of a data file or of standard input, unpacked if they are compressed."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import IO

from xopen import xopen


def named(path: str) -> str:
    """How messages refer to an input."""
    return "standard input" if path == "-" else repr(path)


def parts(paths: list[str]) -> list[str]:
    """A folder stands for its files, without the markers and checksums that writers leave."""
    found = []
    for path in paths:
        if not os.path.isdir(path):
            found.append(path)
            continue
        names = sorted(name for name in os.listdir(path) if not name.startswith((".", "_")))
        if not names:
            raise ValueError(f"The folder {path!r} has no files.")
        if inner := [name for name in names if os.path.isdir(os.path.join(path, name))]:
            raise ValueError(
                f"The folder {path!r} holds another, {inner[0]!r}. Name the inner folders "
                "themselves. A value in a folder's name is not read as a column."
            )
        found += [os.path.join(path, name) for name in names]
    return found


def blocks(path: str, size: int = 2**23) -> Iterator[bytes]:
    """The content, in pieces that end with a line feed or with the file."""
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as raw:
        try:
            file: IO[bytes] = xopen(raw, "rb", threads=0)
            while block := file.read(size):
                yield block + file.readline()
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has an error class of its own
            raise ValueError(f"{named(path)} is damaged or cut short: {error}") from error
