"""LIBSVM's text format: a target, then index:value pairs, on each line."""

import bz2
import gzip
import io
import zlib
from pathlib import Path
from typing import Any

from sklearn.datasets import load_svmlight_file

from sagafit.jit import Array

MOST_COLUMNS = 50_000_000  # a fit holds about 200 bytes for each, used or not


def read_libsvm(path: str) -> tuple[Any, Array]:
    """X and y. Indices count from 1 unless there is a 0. A .gz or .bz2 file is unpacked."""
    try:
        opener: Any = {".gz": gzip.open, ".bz2": bz2.open}.get(Path(path).suffix.lower(), open)
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            X, y = load_svmlight_file(io.BytesIO(file.read().encode()))
    except (ValueError, OverflowError, EOFError, zlib.error) as error:
        raise ValueError(f"{path!r} is not in LIBSVM format: {error}") from error
    if not len(y):
        raise ValueError(f"{path!r} has no rows.")
    if X.shape[1] > MOST_COLUMNS:
        raise ValueError(f"{path!r} has {X.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    return X, y
