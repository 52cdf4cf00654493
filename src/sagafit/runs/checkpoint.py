"""A run saved as named arrays, which are validated as they are taken out.

docs/file-formats.md describes the format.
"""

import math
import os
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.runs import migration
from sagafit.runs.archive import Refusal, read_archive, write_archive
from sagafit.theory.arguments import check_positive

VERSION = 3

Shape = tuple[int | Container[int] | None, ...]  # a length, the lengths allowed, or any length


@dataclass(frozen=True)
class Checkpoint:
    """A file that a run resumes from if it exists, and saves to as it goes.

    Attributes:
        path: The file. A path alone can be passed wherever a `Checkpoint` can.
        every: The seconds between saves. With 0, every outer iteration is saved.
    """

    path: Any
    every: float = 5.0

    def __post_init__(self) -> None:
        os.fspath(self.path)
        check_positive("every", self.every, or_zero=True)


class CheckpointFile:
    """One run's use of a path or `Checkpoint`. `identity` is all that a resumed run must share."""

    def __init__(self, checkpoint: Any, kind: str, identity: dict[str, str]) -> None:
        given = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        self.path, self.every, self.kind, self.identity = given.path, given.every, kind, identity
        self._due = 0.0
        folder = os.path.dirname(self.path) or "."
        if not os.path.isdir(folder):
            raise FileNotFoundError(f"The checkpoint's folder {folder!r} does not exist.")

    def load(self, room_for: Callable[[str], Array | None] = lambda name: None) -> "Saved | None":
        """What was last saved. `room_for` may say where the array of some name is to be read to."""
        if not os.path.exists(self.path):
            return None
        with read_archive(self.path, "checkpoint", VERSION) as (content, read):
            if difference := self._difference(content):
                raise self.refusal(difference)
            if "kind" in content:
                arrays = {name: read(name, room_for(name)) for name in content["arrays"]}
            else:
                arrays = _plain(migration.arrays_of(content, read, room_for))
        return Saved(self.path, arrays)

    def matches(self) -> bool:
        """Whether there is a file, and it has this identity."""
        if not os.path.exists(self.path):
            return False
        with read_archive(self.path, "checkpoint", VERSION) as (content, _):
            return not self._difference(content)

    def _difference(self, content: Any) -> str:
        kind, identity = content.get("kind"), content["identity"]
        if kind is None:
            kind, identity = migration.header_of(content, self.kind, self.identity)
        if kind != self.kind:
            return f"its kind is {kind!r}, not {self.kind!r}"
        differing = (name for name, ours in self.identity.items() if identity.get(name) != ours)
        return next((f"its {name} differs" for name in differing), "")

    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, arrays: Mapping[str, Any]) -> None:
        """A value is anything that NumPy makes an array of. None is left out."""
        started, arrays = time.monotonic(), _plain(arrays)
        content = {"kind": self.kind, "identity": self.identity, "arrays": list(arrays)}
        write_archive(self.path, "checkpoint", VERSION, content, arrays)
        # However large the state, saving takes at most a fifth of the time.
        now = time.monotonic()
        self._due = now + max(self.every, 4 * (now - started)) if self.every else 0.0

    def refusal(self, reason: str) -> Refusal:
        return Refusal(
            f"The checkpoint {str(self.path)!r} is of another run: {reason}. "
            "To start again, delete it or name another file."
        )


class Saved:
    """A checksum vouches for the bytes, but kernels trust the contents too."""

    def __init__(self, path: Any, arrays: dict[str, Array]) -> None:
        self._path, self._arrays = path, arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def array(
        self,
        name: str,
        shape: Shape = (),
        dtype: Any = float,
        within: tuple[float, float] = (-math.inf, math.inf),
        finite: bool = True,
    ) -> Array:
        """The array in C order, or a ValueError. `within` includes its ends; `object` is exact."""
        if name not in self:
            raise self.damage(name, "is missing")
        array, wanted = self._arrays[name], np.dtype(np.uint8 if dtype is object else dtype)
        is_text = array.dtype.kind == wanted.kind == "U"
        if array.dtype != wanted and not is_text:
            raise self.damage(name, f"has the type {array.dtype}, not {wanted.name}")
        if dtype is object:
            try:
                array = _from_text(array).reshape([n if isinstance(n, int) else -1 for n in shape])
            except (ValueError, ZeroDivisionError):
                raise self.damage(name, f"does not hold fractions in the shape {shape}") from None
        if array.ndim != len(shape) or not all(map(_allows, shape, array.shape)):
            raise self.damage(name, f"has the shape {array.shape}, not {shape}")
        if array.size and not is_text:
            # The extremes show NaN too, and need no copy of a table that is on disk.
            values = array.ravel() if dtype is object else (array.min(), array.max())
            if finite and not all(-math.inf < v < math.inf for v in values):
                raise self.damage(name, "is not finite")
            if any(v < within[0] or v > within[1] for v in values):
                raise self.damage(name, f"has a value outside {within[0]} to {within[1]}")
        return np.asarray(array, order="C")

    def damage(self, name: str, fault: str) -> ValueError:
        return ValueError(f"{str(self._path)!r} is damaged: its array {name!r} {fault}.")


def _allows(allowed: Any, length: int) -> bool:
    return length in allowed if isinstance(allowed, Container) else allowed in (None, length)


def _plain(values: Mapping[str, Any]) -> dict[str, Array]:
    arrays = {name: np.asarray(value) for name, value in values.items() if value is not None}
    return {name: _as_text(a) if a.dtype == object else a for name, a in arrays.items()}


def _as_text(numbers: Array) -> Array:
    """Fractions are in hexadecimal, as Python limits the length of decimal integers."""
    words = [
        f"{v.numerator:x}/{v.denominator:x}" if isinstance(v, Rational) else str(np.float64(v))
        for v in numbers.flat
    ]
    return np.frombuffer(" ".join(words).encode(), np.uint8)


def _from_text(text: Array) -> Array:
    words = (word.partition(b"/") for word in text.tobytes().split())
    numbers = [Fraction(int(a, 16), int(b, 16)) if slash else float(a) for a, slash, b in words]
    return np.array(numbers, object)
