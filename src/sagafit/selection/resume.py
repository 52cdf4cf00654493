"""Checkpoints of a path, or of all those of a cross-validation: the points that are finished."""

import hashlib
import threading
from typing import Any

import numpy as np

from sagafit.data.dataset import Data
from sagafit.glm.resume import identity_of
from sagafit.runs.checkpoint import CheckpointFile, Saved
from sagafit.selection.points import Points, joined
from sagafit.theory.status import Status


class PathCheckpoint:
    """`paths` holds the batches of each path, by its number.

    `settings` are lists of arrays that must match, beside the problem. A path has `length` points.
    """

    def __init__(
        self, checkpoint: Any, kind: str, data: Data, length: int, **settings: list[Any]
    ) -> None:
        data.check_resumable()
        problems = data.problems(data.objective)
        identity = identity_of(problems) | {name: _digest(v) for name, v in settings.items()}
        self.file, self.shape = CheckpointFile(checkpoint, kind, identity), problems[0].shape
        self.paths: dict[int, list[Any]] = {}
        self._lock = threading.Lock()  # folds run side by side
        if (saved := self.file.load()) and "paths" in saved:
            for number in saved.array("paths", (None,), int).tolist():
                self.paths[number] = [self._read(saved, number, length)]

    def add(self, number: int, batch: Any) -> None:
        with self._lock:
            self.paths.setdefault(number, []).append(batch)
            if self.file.due():
                self.save()

    def save(self) -> None:
        arrays = {"paths": list(self.paths)}
        for number, batches in self.paths.items():
            batches[:] = [joined([batches[:]], self.shape[0])]
            arrays |= {f"{number}.{name}": array for name, array in batches[0]._asdict().items()}
        self.file.save(arrays)

    def _read(self, saved: Saved, number: int, length: int) -> Points:
        size, K = self.shape
        used = saved.array(f"{number}.used", (range(1, size + 1),), int, (0, size - 1))
        if used[-1] != size - 1 or (np.diff(used) <= 0).any():
            raise saved.damage(f"{number}.used", "does not rise to the intercept's row")
        x = saved.array(f"{number}.x", (range(1, length + 1), len(used), K))
        words = saved.array(f"{number}.statuses", (len(x),), str).tolist()
        if not set(words) <= set(Status):
            raise saved.damage(f"{number}.statuses", "has a word that is no status")
        return Points(
            used,
            x,
            saved.array(f"{number}.objectives", (len(x),), finite=False),
            saved.array(f"{number}.gaps", (len(x),), finite=False),
            saved.array(f"{number}.iterations", (len(x),), int),
            list(map(Status, words)),
        )


def _digest(arrays: list[Any]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(repr(np.shape(array)).encode() + np.asarray(array, float).tobytes())
    return total.hexdigest()
