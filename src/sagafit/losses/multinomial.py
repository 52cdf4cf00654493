"""log Σₖ exp(zₖ) − z_y, for y the index of a class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.jit import Array, Formulas, inline
from sagafit.jit.elementary import exp, log1p
from sagafit.jit.intrinsics import flat, scratch
from sagafit.jit.struct import Pointer
from sagafit.losses.base import Loss


@inline
def _evaluate(
    z: Array, y: Array, value: Array, slope: Array, curvature: Array, more: Any, damping: float
) -> None:
    classes = z.shape[1]
    for i in range(len(y)):
        top = z[i, 0]
        for k in range(classes):
            top = z[i, k] if z[i, k] > top else top
        for k in range(classes):
            slope[i, k] = z[i, k] - top
        value[i] = top - z[i, int(y[i])]
    odds = flat(slope)
    for m in range(len(y) * classes):  # one long loop vectorises better than many short ones
        odds[m] = exp(odds[m])
    excess, values = scratch(64, odds), flat(value)
    for first in range(0, len(y), 64):
        count = min(64, len(y) - first)
        for i in range(first, first + count):
            label = int(y[i])
            own, others = slope[i, label], 0.0
            slope[i, label] = 0.0
            for k in range(classes):
                others += slope[i, k]
            scale = 1.0 / (own + others)
            for k in range(classes):
                slope[i, k] *= scale
                curvature[i, k] = slope[i, k] * (1.0 - slope[i, k])
            # Working from the other classes keeps the precision of a confident, right prediction.
            slope[i, label] = -others * scale
            curvature[i, label] = own * others * scale * scale
            excess[i - first] = others if own == 1.0 else own + others - 1.0
        for i in range(count):
            values[first + i] += log1p(excess[i])


@inline
def probability(slope: Pointer, label: int, k: int) -> float:
    """Off its diagonal, a row's Hessian is minus the products of these."""
    return slope[k] + (1.0 if k == label else 0.0)


@inline
def respond(classes: int, slope: Pointer, label: int, change: Pointer, out: Pointer) -> None:
    """A row's Hessian times a change of its predictions, which becomes relative to its label's."""
    own, mean = change[label], 0.0
    for k in range(classes):
        change[k] -= own
        mean += slope[k] * change[k]
    for k in range(classes):
        out[k] = probability(slope, label, k) * (change[k] - mean)


@dataclass(frozen=True)
class Multinomial(Loss):
    """For three or more classes."""

    classes: int

    concordant = True
    largest_curvature = 0.5
    no_optimum = "some class is separable from the others, or has no weight"
    formulas = Formulas(evaluate=_evaluate)

    @property
    def width(self) -> int:
        return self.classes

    def mean(self, z: Array) -> Array:
        odds = np.exp(z - z.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return np.arange(float(self.width)), np.bincount(y.astype(np.intp), weights, self.width)

    def null_intercept(self, y: Array, weights: Array) -> Array:
        logs = np.log(np.maximum(self.pooled(y, weights)[1], 1e-30))
        return logs - logs.mean()
