"""Checkpoints of a fit. It resumes as a warm start."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sagafit.glm.problem import Problem
from sagafit.jit import Array
from sagafit.runs.checkpoint import CheckpointFile
from sagafit.runs.result import Record


def identity_of(problems: list[Problem]) -> dict[str, str]:
    """Of the problems of all targets together."""
    each = [problem.identity() for problem in problems]
    return {name: " ".join(dict.fromkeys(one[name] for one in each)) for name in each[0]}


class FitCheckpoint:
    """Targets are fitted in turn. The file has the x of each that was begun, side by side."""

    def __init__(self, checkpoint: Any, problems: list[Problem]) -> None:
        self.file = CheckpointFile(checkpoint, "fit", identity_of(problems))
        self.points: dict[int, Array] = {}
        self.iteration = 0  # of the last of them
        if saved := self.file.load():
            size, K = problems[0].shape
            x = saved.array("x", (size, range(K, K * len(problems) + 1, K)))
            self.points = dict(enumerate(np.hsplit(x, x.shape[1] // K)))
            self.iteration = int(saved.array("iteration", (), int, (0, 2**62)))

    def start(self, target: int, otherwise: Array | None) -> tuple[Array | None, int]:
        """The point to go on from, and its iteration."""
        return self.points.get(target, otherwise), self.iteration * (target == len(self.points) - 1)

    def callback(self, target: int, then: Any) -> Callable[[Array, Record], Any]:
        def offer(x: Array, record: Record) -> Any:
            if self.file.due():
                self.note(target, x, record.iteration)
                self.save()
            return then and then(x, record)

        return offer

    def note(self, target: int, x: Array, iteration: int) -> None:
        self.points[target] = x.reshape(len(x), -1).copy()
        if target == len(self.points) - 1:
            self.iteration = iteration

    def save(self) -> None:
        self.file.save({"x": np.hstack(list(self.points.values())), "iteration": self.iteration})
