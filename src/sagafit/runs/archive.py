"""Our files: a zip of one JSON header and NumPy arrays. Nothing in them is code."""

import contextlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from sagafit.jit import Array

ReadArray = Callable[[int | str, Array | None], Array]  # by its name, into this room if it fits

_CHUNK = 2**24  # bytes


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    path = Path(path)
    # One name for each path, so that what a killed run left behind is replaced too.
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_archive(
    path: Any, kind: str, version: int, content: Any, arrays: dict[str, Array] | list[Array]
) -> None:
    """The arrays of a list are named by their numbers."""
    header = {"format": f"sagafit {kind}", "version": version, "content": content}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (2, 0), allow_pickle=False)


@contextlib.contextmanager
def read_archive(path: Any, kind: str, version: int) -> Iterator[tuple[Any, ReadArray]]:
    """The content, and a reader of arrays. A fault in the file, or in using it, is a ValueError."""

    def read_array(name: int | str, room: Array | None) -> Array:
        with archive.open(f"{name}.npy") as member:
            np.lib.format.read_magic(member)
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(member)
            size = int(np.prod(shape, dtype=object)) * dtype.itemsize
            if dtype.hasobject or size > os.path.getsize(path):
                raise TypeError(f"array {name} is not what its header says")
            if room is None or fortran or (room.shape, room.dtype) != (shape, dtype):
                room = np.empty(shape, dtype, "F" if fortran else "C")
            raw = room.reshape(-1, order="A").view(np.uint8)
            for start in range(0, size, _CHUNK):  # a table on disk need not fit in memory
                raw[start : start + _CHUNK] = np.frombuffer(member.read(_CHUNK), np.uint8)
            return room

    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read("header.json"))
                if header["format"] != f"sagafit {kind}":
                    raise TypeError(f"it is a {header['format']!r}")
                if header["version"] > version:
                    raise Refusal(
                        f"{str(path)!r} was written by a newer sagafit. Upgrade to open it."
                    )
                yield header["content"], read_array
        except (Refusal, MemoryError):
            raise
        except Exception as error:
            words = f"{str(path)!r} is damaged, or is not a sagafit {kind}"
            raise ValueError(f"{words}: {type(error).__name__}: {error}") from error


class Refusal(ValueError):
    """The file is sound, but cannot be used here."""
