"""Finds a step when L is not declared, from the slopes of the gradients that the run sees."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.finite_sum.evidence import LOCAL
from sagafit.finite_sum.methods.base import SumState
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.space import finite, norm
from sagafit.jit import Array
from sagafit.theory.status import Halt, Status

_SAMPLE, _PROBES = 32, 3
_SUSPECT = 4  # times the least pace so far
_PATIENCE = 20  # blocks without a lesser one
_MOST_RETREATS = 40


@dataclass
class StepSearch:
    rate: float
    gain: float  # how much longer a step can be than one component allows
    best: Array  # where the block with the least pace began
    slope: Array | None = None  # the penalty's subgradient there
    pace: float = 0.0  # the mean length of a step over its rate
    ceiling: float = math.inf
    since_best: int = 0
    path: float = 0.0  # the sum of the blocks' moves since `best`
    retreats: int = 0

    @staticmethod
    def start(oracle: Oracle, state: SumState, batch: int) -> "StepSearch":
        """Power iteration on a sample finds the mean's curvature, and on the way each one's."""
        space, x = oracle.space, state.x
        size = min(oracle.n, _SAMPLE, max(2**22 // len(x), 1))
        sample = np.sort(state.ledger.rng.choice(oracle.n, size, replace=False))
        reach, of_mean, of_each = 1e-3 * (norm(x) or 1.0), 0.0, 0.0
        with state.billing("step search") as count:
            here = oracle.gradients(sample, x, count)
            direction = -here.sum(axis=0).astype(float)
            for _ in range(_PROBES):
                if not 0 < norm(direction) < math.inf:
                    direction = state.ledger.rng.normal(size=len(x))
                move = direction * (reach / norm(direction))
                changes = (oracle.gradients(sample, x + space.numbers(move), count) - here).astype(
                    float
                )
                if not finite(changes):  # the probe left the function's domain
                    reach /= 1000
                    continue
                direction, lengths = changes.mean(axis=0), np.linalg.norm(changes, axis=1)
                overlaps = np.maximum(changes @ move, lengths * reach / 30 + 1e-300)
                of_each = max(of_each, float((lengths**2 / overlaps).max()))
                of_mean = max(of_mean, norm(direction) / reach)
        # Where the function is flat, move by about the size of x.
        of_each = of_each or (norm(here.ravel()) or 1.0) / (norm(x) or 1.0)
        gain = of_each / batch_smoothness(of_each, of_mean or of_each, batch)
        return StepSearch(gain / (3 * of_each), gain, x.copy())

    def review(self, oracle: Oracle, state: Any, pace: float) -> bool:
        """Set the next rate after a block. True if x must go back to `best`."""
        seen, self.since_best = state.evidence.seen, self.since_best + 1
        local, seen[LOCAL] = seen[LOCAL], -1
        suspect = not pace <= _SUSPECT * self.pace or self.since_best > _PATIENCE
        worse = suspect and (pace == math.inf or self._has_risen(oracle, state))
        self.path += norm(state.x - state.origin)
        circling = self.since_best > _PATIENCE and norm(state.x - self.best) < self.path / 4
        if circling and not worse and self.retreats < _MOST_RETREATS:
            self.ceiling, self.retreats = self.rate / 2, self.retreats + 1
        if worse:
            self.retreats += 1
            if self.retreats > _MOST_RETREATS and pace == math.inf:
                raise Halt(
                    Status.NON_FINITE, "Even very short steps lead to values that are not finite."
                )
            self.ceiling, self.since_best, self.path = self.rate / 2, 0, 0.0
        elif suspect or pace < self.pace:
            # x itself may be outside the function's domain.
            self.best, self.slope = state.origin, state.origin_slope
            self.pace, self.since_best, self.path = pace, 0, 0.0
            self.ceiling *= 1.05
        target = self.rate if local < 0 else self.gain / (3 * local + 1e-300)
        self.rate = min(max(target, self.rate / 16), 2 * self.rate, self.ceiling)
        return worse

    def _has_risen(self, oracle: Oracle, state: SumState) -> bool:
        """By the trapezium rule on the subgradients at `best` and at x."""
        move = state.x - self.best
        with state.billing("step search") as count:
            now = oracle.whole(state.x, count).gradient
            then = state.first
            if then is None or not np.array_equal(then.x, self.best):
                then = oracle.whole(self.best, count)
        slopes = [slope for slope in (self.slope, state.subgradient()[0]) if slope is not None]
        return not (now + then.gradient + sum(slopes)) @ move <= 0


def batch_smoothness(L: float, L_mean: float, batch: int) -> float:
    """The expected smoothness of the mean of so many independent draws."""
    return (L + (batch - 1) * L_mean) / batch
