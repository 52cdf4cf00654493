"""The penalty of a finite sum: ours, whose subgradients are known, or the user's prox."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sagafit.finite_sum.space import Space
from sagafit.jit import Array, Formulas
from sagafit.jit.factory import compiled, is_compiled, piece, plain
from sagafit.penalties import Penalty
from sagafit.theory.guarantee import Number


class Prox:
    """No penalty. `apply(data, u, step, out)` writes the prox of u."""

    apply: Any = None
    data: Any = None
    compiled = True

    @staticmethod
    def of(penalty: Any, space: Space, penalised: int | None = None) -> "Prox":
        """The penalty applies to the first `penalised` entries, by default all."""
        if penalty is None or penalty == Penalty():
            return Prox()
        if isinstance(penalty, Penalty):
            if type(penalty) is Penalty:
                penalty = replace(penalty, l1=space.number(penalty.l1), l2=space.number(penalty.l2))
            return _Known(penalty, space.exact, space.size if penalised is None else penalised)
        return _Given(penalty, space)

    def value(self, x: Array) -> Number:
        return 0

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        """A vector in gradient + ∂penalty(x), if one is known. The last prox showed `last`."""
        return gradient

    def at(self, u: Array, step: Number) -> Array:
        out = u.copy()
        if self.apply:
            self.apply(self.data, u, step, out)
        return out


@dataclass
class _Known(Prox):
    penalty: Penalty
    exact: bool
    penalised: int

    def __post_init__(self) -> None:
        penalty = self.penalty
        self.compiled, self.data = (
            penalty.separable and not self.exact,
            (penalty.data, self.penalised),
        )
        if not penalty.separable:
            self.apply = self._apply
        else:
            self.apply = (
                plain(_shrink, penalty.formulas) if self.exact else _shrink(penalty.formulas)
            )

    def _apply(self, data: Any, u: Array, step: Number, out: Array) -> None:
        factor, out[:] = 1 / (1 + step * self.penalty.l2), u
        out[: self.penalised] = self.penalty.prox(factor * self._column(u), factor * step)[:, 0]

    def value(self, x: Array) -> Number:
        return self.penalty.value(self._column(x))

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        w = self._column(x)
        if (self.penalty.project(w) != w).any():
            return None
        residual = self.penalty.residual(w, self._column(gradient))
        return np.append(residual, gradient[self.penalised :])

    def _column(self, x: Array) -> Array:
        return x[: self.penalised, None]


class _Given(Prox):
    def __init__(self, penalty: Any, space: Space) -> None:
        self.penalty, self.space = penalty, space
        self.function = getattr(penalty, "prox", penalty)
        self.compiled = is_compiled(self.function) and len(space.shape) == 1 and not space.exact
        self.apply = _compiled_prox(self.function) if self.compiled else self._apply

    def _apply(self, data: None, u: Array, step: Number, out: Array) -> None:
        out[:] = self.space.read(self.function(self.space.show(u), step), "The prox")

    def value(self, x: Array) -> Number:
        return self.penalty.value(self.space.show(x)) if hasattr(self.penalty, "value") else None

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        return None if last is None else gradient + last


@piece
def _shrink(penalty: Formulas) -> Any:
    def apply(data: Any, u: Array, step: Number, out: Array) -> None:
        of_penalty, penalised = data
        for j in range(penalised):
            terms = penalty.terms(of_penalty, j)
            factor = 1 / (1 + step * terms[0])
            out[j] = penalty.prox(factor * u[j], factor * step, terms)
        for j in range(penalised, len(u)):
            out[j] = u[j]

    return apply


@functools.lru_cache(maxsize=64)
def _compiled_prox(prox: Any) -> Any:
    def apply(data: None, u: Array, step: float, out: Array) -> None:
        answer = np.asarray(prox(u.copy(), step))
        if answer.shape != u.shape:
            raise ValueError("The prox does not have the shape of x.")
        for j in range(len(u)):
            out[j] = answer[j]

    return compiled(apply)
