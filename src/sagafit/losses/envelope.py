"""The Moreau envelope, which rounds a loss's kinks off: min over p of loss(p) + (z − p)²/(2·step).

A loss's `smoothed(z, y, step)` gives the envelope's slope u and curvature. The prox is z − step·u.
"""

import functools
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from sagafit.jit import EPSILON, Array, Formulas, exact, inline
from sagafit.jit.factory import unpacker
from sagafit.jit.intrinsics import flat
from sagafit.losses.base import Loss, ScalarLoss, damped


class PiecewiseLinear(ScalarLoss):
    """A loss whose envelope has a closed form."""

    kinked, no_optimum = True, ""

    @staticmethod
    def curvature(z: float, y: float, *more: float) -> float:
        return 0.0

    @abstractmethod
    def kinks(self, y: Array) -> tuple[Array, Any, Any]:
        """Where each kink is, and its slopes on either side: a row for each. Their costs add up."""


@exact
def ramp(residual: float, step: float, left: float, right: float) -> tuple[float, float]:
    """`smoothed`, for one kink with these slopes on either side."""
    slope = residual * (1 / step)
    return min(max(slope, left), right), 1 / step if left < slope < right else 0.0


@dataclass(frozen=True)
class Envelope(Loss):
    loss: ScalarLoss
    step: float

    straightens, no_optimum = True, ""

    @property
    def largest_curvature(self) -> float:  # type: ignore[override]
        return 1 / self.step

    @property
    def reach(self) -> float:
        return 3 * self.step

    @property
    def parameters(self) -> tuple[float, ...]:
        return *self.loss.parameters, self.step

    @property
    def formulas(self) -> Formulas:
        return _over_rows(self.loss.value, smoothed_of(self.loss), len(self.loss.parameters))

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return self.loss.pooled(y, weights)

    def null_intercept(self, y: Array, weights: Array) -> float:
        return self.loss.null_intercept(y, weights)


def smoothed_of(loss: Any) -> Any:
    """The loss's own `smoothed`, or one that searches its slopes."""
    return getattr(loss, "smoothed", None) or _by_bisection(loss.slope, loss.curvature)


@functools.cache
def _by_bisection(*formulas: Any) -> Any:
    slope_at, curvature_at = map(exact, formulas)

    def smoothed(z: float, y: float, step: float, *more: float) -> tuple[float, float]:
        """Solve u = slope(z − step·u). The root lies between zero and the slope at z."""
        near, far = 0.0, slope_at(z, y, *more)
        if slope_at(z - step * far, y, *more) == far:
            near = far
        for _ in range(1100):
            if not abs(far - near) > EPSILON * abs(far):
                break
            u = 0.5 * (near + far)
            near, far = (u, far) if (slope_at(z - step * u, y, *more) - u) * far > 0 else (near, u)
        prox, nudge = z - step * far, 4 * EPSILON * (abs(z) + step * abs(far))
        second = curvature_at(prox, y, *more)
        jump = slope_at(prox + nudge, y, *more) - slope_at(prox - nudge, y, *more)
        at_kink = jump > 100 * nudge * second + 1e-9 * abs(far)
        return far, 1 / step if at_kink else second / (1 + step * second)

    return smoothed


@functools.cache
def _over_rows(value_formula: Any, smoothed_formula: Any, count: int) -> Formulas:
    value_at, smoothed, unpack = exact(value_formula), exact(smoothed_formula), unpacker(count)

    @inline
    def evaluate(
        z: Array, y: Array, value: Array, slope: Array, curvature: Array, more: Any, damping: float
    ) -> None:
        zs, slopes, curvatures = flat(z), flat(slope), flat(curvature)
        own, step = unpack(more), more[count]
        for i in range(len(y)):
            u, second = smoothed(zs[i], y[i], step, *own)
            value[i] = cost = value_at(zs[i] - step * u, y[i], *own) + 0.5 * step * u * u
            slopes[i], curvatures[i] = u, damped(second, cost, u, damping)

    return Formulas(evaluate=evaluate)
