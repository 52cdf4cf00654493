"""What the gradients that a run computes anyway show about L and mu.

Two gradients of one component bound L from below. To pair a fresh gradient with a table entry, the
entry's point must be known: it is for every first visit, and a few witnesses keep theirs for good.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.space import norm
from sagafit.jit import Array, kernel
from sagafit.theory.guarantee import shown

# Gradients may have been computed in float32, and with cancellation.
_NOISE, _EXACT_NOISE = 1e-5, 1e-13
_MARGIN = 100  # times the noise, on L. No certificate rests on L.
# What `seen` holds. STEEPEST ≤ L; CONVEX ≤ L if components are convex; FLATTEST ≥ mu_each; LOCAL is
# a recent guess at L.
STEEPEST, CULPRIT, CONVEX, FLATTEST, LOCAL, SCALE, DECLARED, NOISE = range(8)


@dataclass
class Evidence:
    points: Array  # where the table was filled, then each witness's last visit
    rows: Array  # for each component, its row of `points` or −1; empty if nothing is watched
    seen: Array
    wholes: list[Whole] = field(default_factory=list)
    contradiction: str = ""

    @staticmethod
    def start(oracle: Oracle, tabled: bool) -> "Evidence":
        n, size = oracle.n, oracle.space.size
        witnesses = min(n, max(n // 32, 8), 2**16 // size + 1) * (tabled and oracle.watchable)
        noise = _EXACT_NOISE if oracle.space.exact else _NOISE
        seen = np.array([0, 0, 0, math.inf, -1, 1e-9, oracle.L or 0, noise], float)
        return Evidence(oracle.space.zeros(1 + witnesses, size), np.empty(0, np.int32), seen)

    def anchor(self, oracle: Oracle, x: Array) -> None:
        """Every old gradient is now one at x."""
        self.points[0], self.rows = x, np.full(oracle.n, 0 if oracle.watchable else -1, np.int32)

    def add(self, oracle: Oracle, whole: Whole) -> None:
        """Compare a whole gradient with the first and the latest."""
        self.seen[SCALE] = max(self.seen[SCALE], norm(whole.x))
        if not oracle.watchable:
            return
        (scale, noise), mu, L = self.seen[[SCALE, NOISE]], oracle.mu or 0, oracle.L_mean or 0
        for x, gradient, size in self.wholes:
            move, change = whole.x - x, whole.gradient - gradient
            length, turn = norm(move), norm(change)
            if not (length and length + turn < math.inf):
                continue
            rise = float(change @ move) / length  # of the slope along the move
            error = noise * (whole.size + size) + 1e-14 * L * scale
            if mu and rise + error < mu * (length - noise * scale):
                self._contradict("mu", mu, "the mean has a curvature", rise / length)
            if L and turn - error > L * (length + noise * scale) * (1 + _MARGIN * noise):
                name = "L" if oracle.L_mean == oracle.L else "L_mean"
                self._contradict(name, L, "the mean's gradient has a slope", turn / length)
        self.wholes = [*self.wholes[:1], *self.wholes[1:][-2:], whole]

    def contradicts(self, oracle: Oracle) -> str:
        """How the gradients contradict the declared constants, if they do."""
        seen = self.seen
        if oracle.L and seen[STEEPEST] > oracle.L * (1 + _MARGIN * seen[NOISE]):
            found = f"the gradient of component {seen[CULPRIT]:.0f} has a slope"
            self._contradict("L", oracle.L, found, seen[STEEPEST])
        if oracle.mu_each and seen[FLATTEST] < oracle.mu_each:
            self._contradict(
                "mu_each", oracle.mu_each, "a component has a curvature", seen[FLATTEST]
            )
        return self.contradiction

    def _contradict(self, name: str, value: Any, found: str, size: float) -> None:
        words = f"{name} = {shown(value, 10)} is contradicted: between two points {found}"
        self.contradiction = self.contradiction or f"{words} of {size:.7g}."


@kernel
def watch() -> Any:
    def loop(
        batch: Array,
        fresh: Array,
        old: Array,
        tabled: bool,
        x: Array,
        points: Array,
        rows: Array,
        seen: Array,
    ) -> None:
        for b in range(len(batch)):
            if rows[batch[b]] < 0:
                continue
            new, entry, then = fresh[b], old[batch[b] if tabled else b], points[rows[batch[b]]]
            change = move = overlap = size = reach = 0.0
            for j in range(len(x)):
                turn, shift = new[j] - entry[j], x[j] - then[j]
                change, move = change + turn * turn, move + shift * shift
                overlap += turn * shift
                size, reach = size + new[j] * new[j] + entry[j] * entry[j], reach + x[j] * x[j]
            if not change + size + move + reach < math.inf:
                continue
            seen[SCALE] = max(seen[SCALE], math.sqrt(reach))
            change, move = math.sqrt(change), math.sqrt(move)
            rounding = seen[NOISE] * seen[SCALE]
            sure = change - seen[NOISE] * math.sqrt(size)
            if sure > seen[STEEPEST] * (move + 10 * rounding):
                seen[STEEPEST], seen[CULPRIT] = sure / (move + 10 * rounding), batch[b]
            # A convex function's gradient has ‖change‖² ≤ L·overlap.
            sure = max(sure - max(seen[STEEPEST], seen[DECLARED]) * rounding, 0.0)
            overlap += (change - sure) * move
            needed = sure * sure / overlap if overlap > 0 else math.inf if sure else 0.0
            seen[CONVEX] = max(seen[CONVEX], needed / (1 + _MARGIN * seen[NOISE]))
            if move > 30 * rounding:
                seen[FLATTEST] = min(seen[FLATTEST], overlap / move / (move - rounding))
                seen[LOCAL] = max(seen[LOCAL], min(needed, 30 * change / move))
        for i in batch:
            witness = i + 1 < len(points)
            if witness:
                for j in range(len(x)):
                    points[i + 1, j] = x[j]
            rows[i] = i + 1 if witness else -1

    return loop
