"""The penalty of a finite sum: ours, whose subgradients are known, or the user's prox."""

import functools
from dataclasses import replace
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
    def of(penalty: Any, space: Space) -> "Prox":
        if penalty is None or penalty == Penalty():
            return Prox()
        return (_Known if isinstance(penalty, Penalty) else _Given)(penalty, space)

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


class _Known(Prox):
    def __init__(self, penalty: Penalty, space: Space) -> None:
        self.penalty = replace(penalty, l1=space.number(penalty.l1), l2=space.number(penalty.l2))
        self.compiled, self.data = not space.exact, (self.penalty.data, space.size)
        formulas = self.penalty.formulas
        self.apply = plain(by_entry, formulas) if space.exact else by_entry(formulas)

    def value(self, x: Array) -> Number:
        return self.penalty.value(x)

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        infeasible = self.penalty.positive and (x < 0).any()
        return None if infeasible else self.penalty.residual(x, gradient)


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
def by_entry(penalty: Formulas) -> Any:
    """The prox of a separable penalty on the first entries."""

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
