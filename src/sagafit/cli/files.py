"""Model files and outputs, with - for a pipe."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from sagafit.estimators.model import Model
from sagafit.estimators.model_file import load_model, save_model
from sagafit.runs.archive import replacing


def check_paths(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Refuse at the start what would fail, or destroy an input, after the work is done."""
    if inputs.count("-") > 1:
        raise ValueError("Only one input can be standard input.")
    taken = {_identity(path): "is also an input" for path in inputs if path}
    for path in outputs:
        if path is None or _is_stream(path):
            continue
        if os.path.isdir(path) or not os.path.basename(path):
            raise ValueError(f"The output {path!r} is a folder. Name a file.")
        if not os.access(Path(path).resolve().parent, os.W_OK | os.X_OK):
            raise ValueError(f"The folder of the output {path!r} is missing or cannot be written.")
        if clash := taken.get(_identity(path)):
            raise ValueError(f"The output {path!r} {clash}. Name another file.")
        taken[_identity(path)] = "is named twice"


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """A file is replaced only once it is whole. A link to it stays a link."""
    if path == "-":
        yield sys.stdout.buffer
    else:
        with open(path, "wb") if _is_stream(path) else replacing(Path(path).resolve()) as file:
            yield file


def read_model(path: str) -> Model:
    if not _is_stream(path):
        return load_model(path)
    with tempfile.TemporaryDirectory() as folder:  # a zip is read from its end
        copy = Path(folder, "piped model")
        copy.write_bytes(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
        return load_model(str(copy))


def write_model(path: str, model: Model) -> None:
    if not _is_stream(path):
        save_model(Path(path).resolve(), model)
        return
    with tempfile.TemporaryDirectory() as folder, writing(path) as stream:
        save_model(Path(folder, "model"), model)
        stream.write(Path(folder, "model").read_bytes())


def _is_stream(path: str) -> bool:
    return path == "-" or Path(path).is_char_device() or Path(path).is_fifo()


def _identity(path: str) -> object:
    """Equal for two names of one file, and for a file that is redirected to standard input."""
    try:
        found = os.stat(0 if path == "-" else path)
    except OSError:
        return Path(path).resolve()
    return found.st_dev, found.st_ino
