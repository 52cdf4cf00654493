"""Large arrays in temporary files, which the system pages in and out as memory allows.

The files have no names, so nothing is left of them however the process ends.
"""

import contextlib
import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from sagafit.jit.factory import Array

SMALL = 2**23  # bytes, below which a table or a matrix stays in memory
_SEGMENT = 2**26  # bytes; arrays share a file, since each file holds a descriptor

_cap: int | None = None
_lock = threading.Lock()
_free: "weakref.WeakKeyDictionary[mmap.mmap, int]" = weakref.WeakKeyDictionary()  # from there on


@contextlib.contextmanager
def capped(size: int | None) -> Iterator[None]:
    """Limit the process's own memory to so many bytes. None follows what the machine has free."""
    global _cap
    before, _cap = _cap, size
    try:
        yield
    finally:
        _cap = before


def spare() -> int:
    """The bytes of memory that the process may still take."""
    import psutil

    if _cap is None:
        return psutil.virtual_memory().available
    used = psutil.Process().memory_info()
    return _cap - used.rss + getattr(used, "shared", 0)  # pages of files are not its own


def empty(shape: tuple[int, ...], dtype: Any = np.float64, order: Any = "C") -> Array:
    """On disk, unless they take only a small part of the spare memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # Without a cap, asking the system would slow the usual fits.
    fits = size < SMALL * (1 if _cap else 32) or size < spare() / (8 if _cap else 2)
    return np.empty(shape, dtype, order) if fits else on_disk(shape, dtype, order)


def parked(array: Array) -> Array:
    """One of many pieces that must wait. It moves to disk if memory is short."""
    if array.nbytes < SMALL / 64 or (_cap is None and spare() > 256 * SMALL):
        return array
    moved = on_disk(array.shape, array.dtype)
    moved[...] = array
    return moved


def on_disk(shape: tuple[int, ...], dtype: Any = np.float64, order: Any = "C") -> Array:
    size = -(-math.prod(shape) * np.dtype(dtype).itemsize // 64) * 64  # whole cache lines
    with _lock:
        roomy = (one for one, start in _free.items() if start + size <= len(one))
        segment = next(roomy, None) or _segment(max(size, _SEGMENT))
        start = _free.get(segment, 0)
        _free[segment] = start + size
    return np.ndarray(shape, dtype, segment, start, order=order)


def release() -> None:
    """Hand the pages that were read back to the system. Their content stays in the files."""
    with _lock:
        for segment in _free if hasattr(mmap, "MADV_DONTNEED") else ():
            segment.madvise(mmap.MADV_DONTNEED)


def _segment(size: int) -> mmap.mmap:
    with tempfile.TemporaryFile(prefix="sagafit-") as file:
        # A full disk must show now: a write to a mapped page would end the process.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.writelines(bytes(SMALL) for _ in range(0, size, SMALL))
            file.flush()
        return mmap.mmap(file.fileno(), size)
