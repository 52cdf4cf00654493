"""The bytes of a data file or of standard input, unpacked if they are compressed."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import unquote

from xopen import xopen

_HIDDEN = ".", "_", "~$"  # the last is Excel's lock on an open workbook


def named(path: str) -> str:
    """How messages refer to an input."""
    return "standard input" if path == "-" else repr(path)


class Part(str):
    """The path of a file in a partitioned folder, with the cells that its folders' names hold."""

    cells: dict[str, str | None]

    @staticmethod
    def of(path: str, cells: dict[str, str | None]) -> str:
        part = Part(path)
        part.cells = cells
        return part if cells else path


def absolute(path: str) -> str:
    return Part.of(os.path.abspath(path), getattr(path, "cells", {}))


def parts(paths: list[str]) -> list[str]:
    """A folder stands for its files, without the markers and checksums that writers leave."""
    found: list[str] = []
    for path in paths:
        if not (own := list(_files(path, {}))):
            raise ValueError(f"The folder {path!r} has no files.")
        found += own
    return found


def _files(path: str, cells: dict[str, str | None]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield Part.of(path, cells)
        return
    if "_delta_log" in (names := os.listdir(path)):
        raise ValueError(f"{path!r} is a Delta table, whose files may hold old rows. Export it.")
    for name in sorted((name for name in names if not name.startswith(_HIDDEN)), key=_by_number):
        inner, own = os.path.join(path, name), {}
        if os.path.isdir(inner):
            key, equals, value = map(unquote, name.partition("="))
            if not (key and equals):
                raise ValueError(
                    f"The folder {path!r} holds another, {name!r}, which is not named like a "
                    "partition, as column=value. Name the inner folders themselves."
                )
            own = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value}
        yield from _files(inner, cells | own)


def _by_number(name: str) -> list[Any]:
    """So that part.2 comes before part.10."""
    return [(int(word), word) if k % 2 else word for k, word in enumerate(re.split(r"(\d+)", name))]


def blocks(path: str, size: int = 2**23) -> Iterator[bytes]:
    """The content, in pieces that end with a line feed or with the file."""
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as raw:
        yield from unpacked(raw, path, size)


def unpacked(raw: IO[bytes], path: str, size: int) -> Iterator[bytes]:
    try:
        file: IO[bytes] = xopen(raw, "rb", threads=0)
        while block := file.read(size):
            yield block + file.readline()
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has an error class of its own
        raise ValueError(f"{named(path)} is damaged or cut short: {error}") from error
