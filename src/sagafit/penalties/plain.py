"""l1·‖w‖₁ + l2/2·‖w‖²: the penalty that users name, and the prox that kernels inline.

The formulas work on fractions too.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.jit import Array, Formulas, inline


@inline
def _same_terms(data: Any, j: int) -> Any:
    return data


@inline
def _keep(w: float, step: float, terms: Any) -> float:
    return w


@inline
def threshold(w: float, step: float, terms: Any) -> float:
    left, right = step * terms[1], step * terms[2]
    return (w - right if w > right else 0) + (w - left if w < left else 0)


@inline
def leave(w: Array, first: int, classes: int, step: float, terms: Any) -> None:
    pass


_SMOOTH = Formulas(terms=_same_terms, prox=_keep, shrink=leave)
_KINKED = Formulas(terms=_same_terms, prox=threshold, shrink=leave)


@dataclass(frozen=True)
class Penalty:
    """The penalty l1·‖w‖₁ + l2/2·‖w‖².

    Attributes:
        l1: The strength of the l1 term.
        l2: The strength of the l2 term.
        positive: Whether w must be at least zero.
    """

    l1: Any = 0.0
    l2: Any = 0.0
    positive: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.l1 < math.inf and 0 <= self.l2 < math.inf):
            raise ValueError(f"A penalty must be finite and at least 0, not {self}.")

    @property
    def formulas(self) -> Formulas:
        """The prox of all but the l2 term, for kernels, which are given `data`.

        terms(data, j)                          column j's numbers; the first is its l2
        prox(w, step, terms)                    for one coefficient
        shrink(w, first, classes, step, terms)  then for the column's classes together, in place
        """
        return _KINKED if self.l1 or self.positive else _SMOOTH

    @property
    def data(self) -> Any:
        return self.l2, -math.inf if self.positive else -self.l1, self.l1

    def value(self, w: Array) -> Any:
        if self.positive and (w < 0).any():
            return math.inf
        return self.l2 * np.vdot(w, w) / 2 + self.l1 * abs(w).sum()

    def residual(self, w: Array, gradient: Array) -> Array:
        """The shortest vector in gradient + ∂penalty(w): zero exactly at an optimum."""
        residual = self.l2 * w + gradient
        left, right = np.where(w > 0, self.l1, self.data[1]), np.where(w < 0, -self.l1, self.l1)
        return residual + np.minimum(np.maximum(-residual, left), right)
