"""The penalty of a finite sum: ours, whose subgradients are known, or the user's prox."""

import contextlib
import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.finite_sum.space import Space, norm
from sagafit.jit import Array, Formulas, kernel
from sagafit.jit.factory import compiled, is_compiled, piece, plain
from sagafit.penalties import Penalty
from sagafit.theory.guarantee import Number


class Separable(NamedTuple):
    """l1·‖x‖₁, within bounds."""

    l1: float
    lower: Array
    upper: Array

    def orthant(self, x: Array, gradient: Array) -> Array:
        """The shortest subgradient, and the box in which the penalty is linear that it leads to."""
        return _orthant()(x, gradient, *self)


class Prox:
    """No penalty. `apply(data, u, step, out)` writes the prox of u."""

    apply: Any = None
    data: Any = None
    compiled = True
    l2 = 0.0
    smooth = True  # there is nothing but l2
    separable: Separable | None = None  # the rest, if it is of that kind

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

    def subgradient(self, x: Array, gradient: Array, shown: Any) -> Any:
        """The penalty's, and the size of what was rounded: what a prox has `shown`, or a better."""
        return shown

    def project(self, x: Array) -> Array:
        """The nearest point at which the penalty is finite."""
        return self.at(x, 1e-100)

    def inward(self, x: Array, move: Array) -> Array:
        """The move, turned away from the bounds: a gradient need not exist beyond them."""
        if not self.apply:
            return move
        forth, back = self.project(x + move) - x, self.project(x - move) - x
        return self.project(x + np.where(abs(forth) < abs(back) / 2, back, forth)) - x


class _Known(Prox):
    def __init__(self, penalty: Penalty, space: Space) -> None:
        self.penalty = replace(penalty, l1=space.number(penalty.l1), l2=space.number(penalty.l2))
        self.compiled, self.data = not space.exact, (self.penalty.data, space.size)
        self.l2, l1, formulas = self.penalty.l2, self.penalty.l1, self.penalty.formulas
        if l1 or penalty.positive:
            far, self.smooth = np.full(space.size, math.inf), False
            self.separable = Separable(l1, np.zeros(space.size) if penalty.positive else -far, far)
        self.apply = plain(by_entry, formulas) if space.exact else by_entry(formulas)

    def value(self, x: Array) -> Number:
        return self.penalty.value(x)

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        infeasible = self.penalty.positive and (x < 0).any()
        return None if infeasible else self.penalty.residual(x, gradient)


class _Given(Prox):
    smooth = False

    def __init__(self, penalty: Any, space: Space) -> None:
        self.penalty, self.space = penalty, space
        self.function = getattr(penalty, "prox", penalty)
        self.compiled = is_compiled(self.function) and len(space.shape) == 1 and not space.exact
        self.apply = _compiled_prox(self.function) if self.compiled else self._apply

    @functools.cached_property
    def separable(self) -> Separable | None:  # type: ignore[override]
        """Bounds, if the prox only clips. That guides the steps, and no certificate rests on it."""
        far, rng = np.full(self.space.size, 1e100), np.random.default_rng(0)
        points = rng.normal(size=(4, len(far))) * [[1e-6], [1], [1e6], [1e50]]
        with np.errstate(all="ignore"), contextlib.suppress(Exception):  # it may fail so far out
            lower, upper = self.at(-far, 1.0), self.at(far, 1.0)
            if all(np.array_equal(self.at(u, 1.0), np.clip(u, lower, upper)) for u in points):
                return Separable(0.0, lower, upper)
        return None

    def subgradient(self, x: Array, gradient: Array, shown: Any) -> Any:
        if not self.separable:
            return shown
        step = 1e30 * (norm(x) or 1.0) / (norm(gradient) or 1.0)  # a long one rounds little
        u = x + step * (self.separable.orthant(x, gradient)[0] - gradient)
        if np.array_equal(self.at(u, step), x):
            return (u - x) / step, norm(x) / step
        self.separable = None
        return None

    def _apply(self, data: None, u: Array, step: Number, out: Array) -> None:
        out[:] = self.space.read(self.function(self.space.show(u), step), "The prox")

    def value(self, x: Array) -> Number:
        return self.penalty.value(self.space.show(x)) if hasattr(self.penalty, "value") else None

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        return None if last is None else gradient + last


@kernel
def _orthant() -> Any:
    def loop(x: Array, gradient: Array, l1: float, lower: Array, upper: Array) -> Array:
        found = np.empty((3, len(x)))
        for j in range(len(x)):
            left = gradient[j] + (l1 if x[j] > 0 else -l1)
            right = gradient[j] + (-l1 if x[j] < 0 else l1)
            falls, rises = left > 0 and x[j] > lower[j], right < 0 and x[j] < upper[j]
            inside = left == right and lower[j] < x[j] < upper[j]
            found[0, j] = left if falls else right if rises else 0.0
            found[1, j] = 0.0 if l1 and x[j] > 0 else lower[j] if falls or inside else x[j]
            found[2, j] = 0.0 if l1 and x[j] < 0 else upper[j] if rises or inside else x[j]
        return found

    return loop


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
