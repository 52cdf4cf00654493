"""The points of a path, put together from the batches in which the solver gives them."""

from typing import Any, NamedTuple

import numpy as np

from sagafit.jit import Array
from sagafit.theory.status import Status


class Points(NamedTuple):
    """`x` goes by point, row, and class or target. The intercept's row is the last."""

    used: Array  # the rows of a whole x that may not be zero, rising
    x: Array
    objectives: Array
    gaps: Array
    iterations: Array
    statuses: list[Status]

    @property
    def certified(self) -> Array:
        return np.fromiter(map(Status.CERTIFIED.__eq__, self.statuses), bool)

    def whole(self, k: int) -> Array:
        x = np.zeros((self.used[-1] + 1, self.x.shape[2]))
        x[self.used] = self.x[k]
        return x


def joined(paths: list[list[Any]], size: int, dense: bool = False) -> Points:
    """From each target's batches of `Fits` or `Points`, which are removed to free their memory.

    The targets' objectives and gaps add up, and a point is certified if it is for all of them.
    """
    rows = [batch.used for path in paths for batch in path]
    if dense or any(own is None for own in rows):
        used = np.arange(size)
    else:
        used = np.unique(np.concatenate(rows)) if len(rows) > 1 else rows[0]
    batch = paths[0][0]
    if len(rows) == 1 and batch.x.shape[1] == len(used):
        return Points(used, batch.x, batch.objectives, batch.gaps, batch.iterations, batch.statuses)
    count, K = sum(len(batch.x) for batch in paths[0]), batch.x.shape[2]
    x, (objectives, gaps) = np.zeros((count, len(used), K * len(paths))), np.zeros((2, count))
    certified = Status.CERTIFIED
    iterations, statuses = np.zeros(count, int), [certified] * count
    for target, path in enumerate(paths):
        stop = count
        while path:
            batch = path.pop()
            start, whole = stop - len(batch.x), batch.x.shape[1] == len(used)
            places = slice(None) if whole else np.searchsorted(used, batch.used)
            x[start:stop, places, target * K : (target + 1) * K] = batch.x
            objectives[start:stop] += batch.objectives
            gaps[start:stop] += batch.gaps
            iterations[start:stop] = np.maximum(iterations[start:stop], batch.iterations)
            for k, status in enumerate(batch.statuses, start):
                statuses[k] = statuses[k] if status is certified else status
            stop = start
    return Points(used, x, objectives, gaps, iterations, statuses)
